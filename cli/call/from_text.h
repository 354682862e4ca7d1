/* Values as they are typed on the command line: `-1.5`, `true`, `[[1, 2], [3, inf]]`.
 * Each function returns NULL, or what is wrong with the text. */
#pragma once

#include "cli/call/array.h"

/* Its elements have no type yet. */
typedef struct {
    Shape shape;
    VEC(const char *) elements; // In row-major order.
} NestedList;

const char *nested_list_from_text(const char *text, Arena *arena, NestedList *list);
/* A float rounds to the type. An integer must fit it. */
const char *scalar_from_text(const char *text, Type type, Arena *arena, Bits *bits);
/* Whether an integer has the same value in both types. */
bool integer_fits(Type to, Type from, Bits bits);
