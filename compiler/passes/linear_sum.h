/* The linear rule: a `relaxed` sum is split into one sum for each power of an earlier reduction's result t.
 *
 *   Σ p·(e − a·t)  =  Σ p·e  +  Σ (−p·a)·t
 *
 * In each part t is a mere factor, which late_sum.h moves out. The parts can cancel, so this needs the author's word.
 */
#pragma once

#include "compiler/passes/dependence.h"

typedef struct {
    Op *original;
    Op *reduce;   // Its copy, with a result for each part. It stands just before the original.
    Op *previous; // The op before all that was built.
    int *parts;   // How many of the copy's results, in order, add up to each of the original's.
} LinearSplit;

/* Builds the copy of `second`, if any sum of it has several parts. Then one of the other two calls must follow. */
bool linear_split_begin(Arena *arena, Op *first, Op *second, LinearSplit *split);
/* Replaces the original. */
void linear_split_commit(const LinearSplit *split);
void linear_split_cancel(const LinearSplit *split);
