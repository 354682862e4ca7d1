/* The dependence test: whether code that runs for one index of some loops may touch an element that it, or other code,
 * touches for another index.
 *
 * Two accesses are apart if, for each loop, some axis of the array tells its indices from each other. That is so if
 * both subscripts are the same multiple of the index, plus something that stays within one stride:
 *
 *   y[t, i] and y[t, j]     y[t * W + i], for i in W     y[i], for i in 4 * t..4 * t + 4     but not y[t] and y[t - 1]
 */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    Op *code;      // All its accesses count, but for those of arrays that the first loop declares.
    OpList owners; // The loops, outermost first. Each stands for the other party's loop in the same place.
} Party;

typedef struct {
    Op *write, *other; // NULL if there is no conflict.
    Value *array;
} Conflict;

/* Values defined outside `scope` are the same for both parties. A NULL scope is their own code. Atomic updates of one
 * kind whose results are unused do not conflict. Past a limit on their number, accesses are taken to conflict. */
Conflict find_conflict(Arena *arena, const Op *scope, Party first, Party second);
/* Whether no two steps of a scan conflict. */
Conflict find_conflict_between_steps(Arena *arena, Op *scan);
/* As in "the read of 'a' at 7:12 may touch an element that another point writes at 8:5". `owner` is "point" there. */
const char *conflict_describe(Arena *arena, Conflict conflict, const char *owner);
