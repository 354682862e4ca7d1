/* Whether a split pays, and into how many chunks. The host decides at launch, from shapes and the target's figures
 * alone, so the same inputs always give the same chunks. */
#pragma once

#include "codegen/schedule/split/partials.h"
#include "codegen/target/target.h"

typedef struct {
    Value *pays;
    Value *least_length; // Of a chunk.
    Value *most_chunks; // At least 1. For a regular range, of each point; otherwise of all the rows, less one for each.
    int granule;        // For a regular range: what a chunk's length is a multiple of.
    ChunkAxis in_launch, in_memory;
} Cut;

/* Follows the loop's `chunk` word if it has one. */
Cut site_cut(const Site *site, Builder *host, const Target *target);
