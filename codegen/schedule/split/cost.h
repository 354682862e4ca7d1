/* Whether a split pays, and into how many chunks. The host decides at launch, from shapes and the target's figures
 * alone, so the same inputs always give the same chunks. */
#pragma once

#include "codegen/schedule/split/partials.h"
#include "codegen/target/target.h"

typedef struct {
    Value *pays;
    Value *least_length; // Of a chunk.
    Value *most_chunks; // At least 1. For a regular range, of each point; otherwise of all the rows, less one for each.
    Value *most_row_chunks; // For a range that the host does not know. NULL for no limit.
    int granule;            // For a regular range: what a chunk's length is a multiple of.
    ChunkAxis in_launch, in_memory;
} Cut;

/* Follows the loop's `chunk` word if it has one. */
Cut site_cut(const Site *site, Builder *host, const Target *target);
/* For split_outliers. Only a range of more than `least_length` is cut, and `most_chunks` counts those of all rows. */
Cut site_cut_outliers(const Site *site, Builder *b, const Target *target);
/* Whether it has a product that tensor cores might take. */
bool holds_matrix_product(const Op *grid, Arena *arena);
/* The length of a row's chunks: `usual`, unless that would make too many. */
Value *cut_row_length(const Cut *cut, Builder *b, Value *extent, Value *usual);
