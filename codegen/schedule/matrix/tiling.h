/* The sizes of a nest's tiles and rings. */
#pragma once

#include "codegen/schedule/matrix/staging.h"
#include "codegen/target/target.h"

/* What a producer's warpgroup keeps of each thread's registers, and what that leaves for each of the others. */
int producer_registers(const Nest *nest);
int consumer_registers(const Nest *nest);

/* The largest tiles that a variant may have. */
typedef struct {
    int groups;  // Of warpgroups that hold rows.
    int columns; // Of an output that one tile does not cover.
    int stages;
} TileLimits;

/* Gives the loops their layouts, the homes their `ring`, and the grid its `threads`, for the grid's unit and filling.
 * It keeps at most the `store_buffers` that the grid has. The author's words are followed where they fit; with
 * `warns`, the others get a warning. False if not even the smallest tiles fit, or if a third group gains nothing. */
bool choose_tiling(Nest *nest, const Target *target, TileLimits limits, bool warns, Staging *staging);
/* For `explain`: "i 128, j 256, k 64 in 4 stages". */
void describe_tiling(const Nest *nest, Text *out);
