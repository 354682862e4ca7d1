/* The workspace through which a reduction's results pass from one launch to the next: an array for each accumulator, in
 * that accumulator's type, with an axis for the chunk and one for each of the site's axes from `first_axis` on. */
#pragma once

#include "codegen/schedule/split/site.h"

typedef enum { CHUNKS_FIRST, CHUNKS_LAST } ChunkAxis;

typedef struct {
    const Site *site;
    int first_axis;
    ChunkAxis chunk_axis;
    ValueList arrays;
} Partials;

int partial_arrays(const Site *site);
/* Of one partial result of the site's loop. */
int64_t partial_bytes(const Site *site);
Partials partials_create(Builder *host, const Site *site, int first_axis, ChunkAxis chunk_axis, Value *num_chunks);
/* Stores the results of `copy`, a copy of the site's loop that ends just before the cursor, if `predicate` holds. */
void partials_store(const Partials *partials, Builder *b, const Map *copies, Op *copy, Value *chunk, Value *predicate);
/* A loop at the cursor that merges these chunks. It has `chunk 0`. */
Op *partials_build_merge(const Partials *partials, Builder *outside, Map *copies, Bounds chunks);
/* Replaces the site's loop by such a one, and returns that. */
Op *partials_merge(const Partials *partials, Bounds chunks);
/* Where the predicate holds, one chunk's stored results stand in for those of the site's loop. */
void partials_override(const Partials *partials, Value *chunk, Value *predicate);
/* Computes the site's loop in a launch of its own, and replaces it by loads. */
void site_compute_first(const Site *site);
/* A chunk's running sum is relative to the chunk's own maximum. As a term it must be relative to the merged one. */
Value *build_rescaled(Builder *b, Value *sum, Value *own_top, Value *merged_top);
