/* What a scan does to its carries, and whether its steps can therefore be taken in groups.
 *
 * A carry h is *associative* if every step has the form
 *
 *   h' = keep ? merge(scale · h, term) : term
 *
 * where keep, scale and term do not depend on h. Two such steps in a row are again one of that form, so threads can
 * compose theirs before they know h. The three may depend on other carries, which then belong to an earlier *stage*. */
#pragma once

#include "compiler/ir/ir.h"

/* Bit n stands for carry n. */
typedef uint32_t CarrySet;
enum { MAX_CARRIES = 16, AFTER_WRITES = 1 << MAX_CARRIES };

typedef struct {
    Value *before, *after; // The step's argument, and what it yields.
    bool merges;           // Without this a step only keeps h or replaces it.
    Monoid monoid;
    const Op *contest; // For a float `if term > h { h = term; }` and the like, the comparison. It ignores NaN terms.
    bool scales;       // Whether `scale` may differ from 1. The monoid is then `add`.
    bool resets;       // Whether `keep` may be false.
} Carry;

typedef struct {
    const Op *scan;
    Carry carries[MAX_CARRIES];
    int num_carries;
    CarrySet stages[MAX_CARRIES];
    int num_stages;
    Map needs;
    const char *obstacle; // Why the steps must run one by one, in the source's terms; or NULL.
} Recurrence;

Recurrence recurrence_of(const Op *scan, Arena *arena);
/* The carries that must be known before an op of the body can run; with AFTER_WRITES, all of them. */
CarrySet op_needs(const Recurrence *r, const Op *op);
bool value_needs(const Recurrence *r, const Value *value, const Carry *carry);
/* The monoid that a binary op applies, if it applies one. */
bool op_monoid(const Op *op, Monoid *monoid);
