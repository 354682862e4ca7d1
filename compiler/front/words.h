/* The schedule words: where each may stand, and which counts it takes. */
#pragma once

#include "compiler/front/literal.h"

typedef enum {
    ON_POINTS = 1 << 0, // A grid or an each.
    ON_REDUCTION = 1 << 1,
    ON_INNER_SCAN = 1 << 2,
    ON_HOST_SCAN = 1 << 3,
} BinderPlace;

typedef struct {
    const char *name;
    AttrKey attr;
    unsigned places;
    const char *places_text;
} Word;

/* NULL if there is none. */
const Word *word_find(const char *name);
/* NULL if the word takes this count; else a phrase such as "the count must be a power of two". */
const char *word_count_problem(const Word *word, Literal count);
