/* C identifiers for the user's names, which may be anything. */
#pragma once

#include "support/map.h"

#include <stdbool.h>

/* Replaces each byte that an identifier cannot hold. */
const char *c_identifier(Arena *arena, const char *name);
/* Whether C, C++, libkiln or the generated code has a use of its own for the name. */
bool c_name_is_reserved(const char *name);
/* Whether a header that the user includes before ours might define it as a macro. */
bool c_name_looks_like_macro(const char *name);

/* The names in one C function. Start as `{.taken.arena = &arena}`. */
typedef struct {
    Map taken;
    int num_temporaries;
} Names;

/* A name that is safe, new, and as close to `wanted` as can be. NULL asks for any. */
const char *names_take(Names *names, const char *wanted);
