/* Bring reductions that an `each` keeps apart into one region, where they can share a pass. */
#pragma once

#include "compiler/ir/ir.h"

/* The most points that an `each` may have if a reduction is to be repeated in each of them. */
enum { MAX_SHARING_POINTS = 256 };

/* Whether it is an `each`, or an inner binder of a grid, with a constant number of points from 1 to that limit. */
bool is_small_each(const Op *op);

/* Moves `reduce`, and all that needs it, into the small `each` that follows it. What has an effect is left to the first
 * point. Returns NULL, or else the reason why nothing has changed.
 *
 *   %top = reduce …                         each %d in 0..64 {
 *   each %d in 0..64 { … %top … }    =>       %top = reduce …
 *   store %lse = %top                         … %top …
 *                                             if %d == 0 { store %lse = %top }
 *                                           } */
const char *move_into_each(Arena *arena, Op *reduce, Op *each);

/* Moves the body of `first` to the front of `second`, a later `each` of its region, if the two have one range and the
 * order of their points and of the ops between them does not matter. Returns whether it did, and erased `first`. */
bool merge_eaches(Op *first, Op *second);
