/* A sum whose term needs the final value of an earlier reduction, rewritten so that only its result does.
 *
 * Two things can leave the term. One is a factor that does not vary: Σ x·t = t·Σ x. The other is the shift s of a
 * single exp(x − s), where m = max(x) and s is m or `isfinite(m) ? m : c`. With r(m) = m clamped to the finite numbers:
 *
 *   Σ exp(x − s)·w  =  exp(m − s) · Σ exp(x − r(m))·w
 *
 * The sum on the right is a running sum, which `accumulate` keeps scaled to the maximum so far. For a finite m the
 * first factor is 1. Otherwise it restores the 0, inf or NaN of the plain loops, while r keeps a run of −inf from
 * poisoning the terms after it. An empty sum stays 0. Neither rewrite is exact; the language allows both. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/passes/dependence.h"

enum { MAX_BINDERS = 8, MAX_FACTORS = 8 };

typedef struct {
    Value *value;
    OpKind kind; // OP_MUL or OP_DIV.
} Factor;

typedef struct {
    Op *levels[MAX_BINDERS]; // Its accumulator in each reduce of a nest, outermost first.
    int num_levels;
    Factor factors[MAX_FACTORS];
    int num_factors;
    // Of a running sum; else NULL.
    Op *exp, *maximum; // The latter is the first reduce's own accumulator.
    Value *top, *shift;
} LateSum;

/* Whether this late accumulator of the second reduce can join the first. If not, `*reason` may be set to say why. */
bool late_sum_plan(const Dependence *d, Op *accumulator, LateSum *sum, const char **reason);
/* Rewrites the terms, once the second's ops stand in the first. Returns the sum's value, built at the cursor. */
Value *late_sum_apply(Builder *b, const Dependence *d, const LateSum *sum);
