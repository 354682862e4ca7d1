/* A kernel's bindings, read from its text as Metal reads them. */
#pragma once

#include "stand_in/tokens.h"
#include "support/text.h"

#include <stdint.h>

enum { MAX_BUFFERS = 31, MAX_THREADS = 1024 };

/* What the entry gives a kernel, in this order. */
typedef enum {
    POSITION_GROUP,
    POSITION_GRID,
    POSITION_THREAD,
    POSITION_SIMDGROUP,
    POSITION_LANE,
    NUM_POSITIONS
} Position;

typedef void (*KernelEntry)(void *const *buffers, const uint32_t *positions);

typedef struct {
    const char *name;
    int max_threads;
    uint32_t bound, written; // Bit n for buffer n.
} Signature;

/* Reads the first kernel's signature, and appends the parameters and the body of a KernelEntry that calls it. Returns
 * an error, or NULL. */
const char *signature_read(Arena *arena, const Token *tokens, Signature *signature, Text *entry);
