/* Makes ops at a cursor. Elementwise ops are simplified as they are built, so the result may be an older value.
 * Never pass two `build_` calls as arguments of one call: C leaves their order open. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    Function *fn;
    Region *region;
    Op *before; // NULL: the region's end.
    Span span;  // Given to each new op.
} Builder;

static inline Builder builder_before(Op *op) { return (Builder){op_function(op), op->parent, op, op->span}; }
static inline Builder builder_after(Op *op) { return (Builder){op_function(op), op->parent, op->next, op->span}; }
static inline Builder builder_at_end(Region *region, Span span) { return (Builder){region->fn, region, NULL, span}; }

/* Any op, with no results, regions or attributes yet. */
Op *build_op(Builder *b, OpKind kind, Value *const *operands, int count);
/* The same, with one result. */
Value *build_value(Builder *b, OpKind kind, Type type, Value *const *operands, int count);

Value *build_elementwise(Builder *b, OpKind kind, Type type, Value *const *operands);
Value *build_unary(Builder *b, OpKind kind, Value *x);
Value *build_binary(Builder *b, OpKind kind, Value *x, Value *y);
Value *build_binary_int(Builder *b, OpKind kind, Value *x, int64_t y); // y takes x's type.
Value *build_select(Builder *b, Value *condition, Value *yes, Value *no);
Value *build_cast(Builder *b, Type type, Value *x);
/* x / y rounded up, for x >= 0 and y > 0 whose sum does not overflow. */
Value *build_cdiv(Builder *b, Value *x, Value *y);
/* r(m) of the running rule: m clamped to the finite numbers. NaN stays. */
Value *build_finite_clamp(Builder *b, Value *m);
/* The number of indices in a loop's range: 0 if it is empty. */
Value *build_extent(Builder *b, const Op *loop);
Value *build_num_elements(Builder *b, const Value *array);

/* An i64 to use in place of a value that must be built from the one it replaces. The caller ends it with op_replace. */
Value *build_stand_in(Builder *b);

Value *build_load(Builder *b, Value *array, Value *predicate, Value *const *indices);
Op *build_store(Builder *b, Value *array, Value *predicate, Value *const *indices, Value *value);
Op *build_prefetch(Builder *b, Value *array, Value *predicate, Value *const *indices);
Value *build_scratch(Builder *b, Type element, Space space, Value *const *sizes, int rank);
/* Makes nothing if the condition is the constant true. */
void build_check(Builder *b, Value *condition, const char *message);
Value *build_accumulate(Builder *b, Monoid monoid, Value *keep, Value *term);

/* With two empty regions. The caller ends both with build_yield, and adds the results. */
Op *build_if(Builder *b, Value *condition);
/* A grid, each, scan or reduce whose empty body has the index, of lo's type. `name` may be NULL. */
Op *build_loop(Builder *b, OpKind kind, Value *lo, Value *hi, const char *name);
/* With an empty body. */
Op *build_while(Builder *b);
/* Gives a scan or a while one more operand, argument and result, and returns the argument. The caller yields it. */
Value *loop_add_carry(Op *loop, Value *first);
Op *build_yield(Builder *b, Value *const *values, int count);

/* Calls `rewrite` on every op, an op's regions before the op itself, with the cursor just before it. It may change,
 * erase or replace that op; ops that it adds are not visited. Returns whether any call returned true. */
bool rewrite_ops(Function *fn, bool (*rewrite)(Builder *b, Op *op));
bool rewrite_region(Region *region, bool (*rewrite)(Builder *b, Op *op, void *context), void *context);
