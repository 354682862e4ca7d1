/* Metal source, checked and compiled for this machine: by clang, as C++ for OpenCL, with every access instrumented. */
#pragma once

#include "stand_in/signature.h"

typedef struct {
    Arena arena;
    Signature signature;
    void *library;
    KernelEntry entry;
    char *threadgroup_memory;
    size_t threadgroup_bytes;
} Shader;

/* Whether the clang that it needs is installed. */
bool shader_can_compile(void);
/* Fills a zeroed Shader. Returns an error, or NULL. Pair it with shader_destroy either way. */
const char *shader_compile(Shader *shader, const char *source);
/* Compiles many sources in one run of clang, which takes far less time than a run for each, for shader_compile to find.
 * They must last, and no other thread may be compiling. If any has an error, all are left to shader_compile. */
void shader_compile_ahead(const char *const *sources, int count);
void shader_destroy(Shader *shader);
