/* Shows that a condition holds at one place in a function, from the loops and branches around that place, the host's
 * `require`s and `check`s before it, and how the values are defined. "No" means only that it found no proof.
 *
 * A comparison becomes `E >= 0` for an affine E over the true integers: an op that may wrap is a term of its own. Terms
 * are then replaced by their bounds until E's range decides. For `x[j]` in `j in i + 1`, `i in N`:
 *
 *   N - 1 - j >= 0     follows from j <= i and     N - 1 - i >= 0     follows from i <= N - 1 and     0 >= 0 */
#pragma once

#include "compiler/ir/affine.h"
#include "compiler/ir/range.h"

enum { PROVER_MAX_FACTS = 48 };

typedef struct {
    const Value *condition;
    bool truth;
} Truth;

/* How much is assumed. To withdraw assumptions, save this and put it back. */
typedef struct {
    int num_facts, num_truths;
} Assumed;

typedef struct {
    Ranges ranges;
    Affine facts[PROVER_MAX_FACTS]; // Each is at least 0.
    Truth truths[PROVER_MAX_FACTS];
    Assumed assumed;
    int fuel; // Steps left for the present question.
} Prover;

Prover *prover_create(Arena *arena);
/* Assumes what holds just before `op`, and nothing else. */
void prover_enter(Prover *prover, const Op *op);
void prover_assume(Prover *prover, Value *condition, bool truth);
bool prover_shows(Prover *prover, Value *condition, bool truth);
bool prover_shows_less(Prover *prover, Value *x, Value *y);
bool prover_shows_in_range(Prover *prover, Value *index, Value *size);
