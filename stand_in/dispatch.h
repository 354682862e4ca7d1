/* Runs a grid: a threadgroup at a time, and a fiber for each of its threads. */
#pragma once

#include "stand_in/shader.h"

typedef struct {
    char *start;
    size_t bytes;
} Binding;

typedef struct {
    const Shader *shader;
    Binding bindings[MAX_BUFFERS]; // From the bound offset to the buffer's end.
    uint32_t groups;
    int threads;
} Dispatch;

/* Runs it twice, with threadgroups and threads in falling and in rising order. Unless it uses atomics, the two must
 * write the same. Returns what went wrong, or NULL. */
const char *dispatch_run(const Dispatch *dispatch, Arena *arena);
