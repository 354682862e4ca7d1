/* Values as they are typed on the command line: `-1.5`, `true`, `[[1, 2], [3, inf]]`.
 * Each function returns NULL, or what is wrong with the text. */
#pragma once

#include "cli/array.h"

/* A nested list, whose elements have no type yet. */
typedef struct {
    Shape shape;
    VEC(const char *) elements; // In row-major order.
} Literal;

const char *literal_parse(const char *text, Arena *arena, Literal *literal);
/* A float rounds to the type. An integer must fit it. */
const char *literal_scalar(const char *text, Type type, Arena *arena, Bits *bits);
/* Whether an integer has the same value in both types. */
bool integer_fits(Type to, Type from, Bits bits);
