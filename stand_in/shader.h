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
void shader_destroy(Shader *shader);
