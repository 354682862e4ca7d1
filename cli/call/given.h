/* The NAME=VALUE words, read as far as they can be before the kernel's alternative is known. */
#pragma once

#include "cli/call/call.h"
#include "cli/call/from_text.h"
#include "cli/job/job.h"

typedef enum { GIVEN_WORD, GIVEN_RANDOM, GIVEN_LIST, GIVEN_FILE } GivenKind;

typedef struct {
    const char *name, *text;
    GivenKind kind;
    NestedList list;
    Array file;
    Shape structs; // For an array of structs, the axes before that of the fields. Else it has rank 0.
} Given;

typedef VEC(Given) GivenList;

/* `fn` is any alternative of the kernel: they all have the same names and ranks. False after an error. */
bool given_read(Job *job, const Function *fn, GivenList *givens);
/* NULL if the name has no value. */
const Given *given_find(const GivenList *givens, const char *name);
/* NULL if it has none. `[]` has fewer axes than its parameter may, and leaves the others open. */
const Shape *given_shape(const Given *given);
/* Fills an array of known type and shape from a list or a file. Returns NULL, or why the values do not suit. */
const char *given_elements(const Given *given, Array *array, Arena *arena);
/* How poorly its values suit the type: 0 if they are the type's own. */
int given_type_distance(const Given *given, Type type, Arena *arena);
