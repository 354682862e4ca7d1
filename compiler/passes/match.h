/* Whether two pieces of code compute the same thing, whatever their values are called and in whatever order their ops
 * stand. Memory is the caller's concern: two loads of one element match, even if a store lies between them. */
#pragma once

#include "compiler/ir/ir.h"

/* Start one with match_create. */
typedef struct {
    Map partners; // From a region on the left to the region on the right that it is being compared with.
    Map verdicts; // On pairs of ops.
} Match;

static inline Match match_create(Arena *arena) { return (Match){{.arena = arena}, {.arena = arena}}; }
/* From now on the two regions' arguments stand for each other. Neither region may lie in the other. */
void match_assume(Match *match, const Region *left, Region *right);
/* Values outside the regions being compared match only themselves. */
bool match_values(Match *match, const Value *left, const Value *right);
/* Of ops that only compute. Their regions must also check the same conditions. */
bool match_ops(Match *match, const Op *left, const Op *right);
