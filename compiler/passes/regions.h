/* What several passes ask of, and do to, ops with regions. */
#pragma once

#include "compiler/ir/builder.h"

/* Where the carries of a `scan` or a `while` start among its operands, and among its region's arguments. */
static inline int first_carry_operand(const Op *loop) { return loop->kind == OP_SCAN ? 2 : 0; }
static inline int first_carry_arg(const Op *loop) { return loop->kind == OP_SCAN ? 1 : 0; }
static inline bool op_carries(const Op *op) { return op->kind == OP_SCAN || op->kind == OP_WHILE; }
static inline bool op_repeats(const Op *op) { return op_has(op, LOOP) || op->kind == OP_WHILE; }
static inline Value *region_yielded(const Region *region, int i) { return op_operand(region->last, i); }
static inline bool op_is_on_host(const Op *op) { return !op_enclosing(op, OP_GRID) && !op_enclosing(op, OP_LAUNCH); }
static inline bool value_is_on_host(const Value *value) {
    return value_is_const(value) || op_is_on_host(value_region(value)->first);
}
static inline bool loops_share_range(const Op *a, const Op *b) {
    return loop_lo(a) == loop_lo(b) && loop_hi(a) == loop_hi(b);
}
/* The binder's name in the source. */
static inline const char *loop_name(const Op *loop) { return loop_index(loop)->name ? loop_index(loop)->name : "_"; }

/* Whether all it does is to compute its results, for which it may read memory and check. */
bool op_only_computes(const Op *op);
/* The ops directly in a loop that give the same wherever they are repeated for its index: arithmetic and loads of
 * read-only arrays, on that index and what comes from outside. */
OpList repeatable_ops(const Op *loop, Arena *arena);
/* Whether anything before it in its region may fault. */
bool op_follows_check(const Op *op);
/* Moves all but the yield in front of `before`. */
void region_move_ops(Region *region, Op *before);
/* Like value_replace, but hands on the name as op_replace does. Returns whether `old` had uses. */
bool value_forward(Value *old, Value *with);
/* Makes the final value of an accumulator a further result of its reduce. */
Value *reduce_add_result(Value *partial);

static inline Value *keep_of(const Op *accumulator) { return op_operand(accumulator, 0); }
static inline Value *term_of(const Op *accumulator) { return op_operand(accumulator, 1); }
/* Whether it is an `accumulate` with this monoid, and no running sum. `op` may be NULL. */
bool is_plain_accumulator(const Op *op, Monoid monoid);
/* The m of r(m), which build_finite_clamp made; or NULL. */
Value *clamped_value(const Value *shift);
/* The accumulator that gives this value, if it is the result of a reduce in `region`. */
Op *accumulator_of(const Value *value, const Region *region);
