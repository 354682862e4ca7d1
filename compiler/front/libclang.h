/* libclang, which is loaded only when a program imports a C header, so that `kiln` otherwise stands alone. */
#pragma once

#include "support/arena.h"

#include <clang-c/Index.h>

typedef struct {
#define CLANG(name) __typeof__(clang_##name) *name;
#include "compiler/front/libclang.def"
#undef CLANG
    const char *builtin_headers; // The folder of <stddef.h> and its like.
} Clang;

/* Returns NULL, or why it cannot be loaded. It stays loaded. */
const char *libclang_load(Clang *clang, Arena *arena);
/* Copies the string, and frees it. */
const char *libclang_string(const Clang *clang, Arena *arena, CXString string);
