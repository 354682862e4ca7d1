/* The simulator: runs thread IR as a GPU would, a thread at a time, and reports what a GPU would silently get wrong. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/interp/interp.h"

/* The figures of `--stats`. An access counts only if its predicate is true. */
typedef struct {
    int64_t launches;
    int64_t workspace_bytes; // The most held at once.
    int64_t shared_bytes;    // The most for one block.
    int64_t barriers;        // Block-wide or cluster-wide, once for each block that executes one.
    int64_t global_read_bytes, global_write_bytes;
    int64_t dma_bytes, mma_flops;
} SimStats;

/* As `interpret`, for a function in thread IR. Fills in `stats`. */
Outcome simulate(const Function *fn, const Target *target, const Argument *arguments, const RunOptions *options,
                 SimStats *stats, Arena *arena);

/* Appends one JSON object, with no newline. */
void sim_stats_print(Text *out, const SimStats *stats);
