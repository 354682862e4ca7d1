/* The conditions of checks and the predicates of accesses.
 *
 * A predicate is an `and` of parts. A check's condition is an `or`: of its subject, such as `in_range i, n`, and of
 * excuses, which say that the code it belongs to does not run. */
#pragma once

#include "compiler/ir/prover.h"

enum { MAX_PARTS = 24 };

typedef struct {
    Value *items[MAX_PARTS];
    int count;
} Parts;

static inline bool op_is_predicated(const Op *op) { return op_has(op, ACCESS) || op->kind == OP_DMA; }

/* The operands of a tree of `and`s or of `or`s, from the left, without repeats or identities. */
Parts parts_of(Value *condition, OpKind kind);
bool parts_include(Value *condition, OpKind kind, const Value *part);
void parts_remove(Parts *parts, int i);
Value *build_parts(Builder *b, const Parts *parts, OpKind kind);

/* Whether an integer rests on anything but the host's values and loops' indices, and so may be wild. */
bool value_is_data(Value *value);
/* Makes a loop run no steps unless the condition holds. */
void guard_range(Op *loop, Value *condition);
/* Makes `op` and all in it harmless where `guard` is false: no access, no fault and no wild loop. With a prover, a load
 * of read-only memory that is in range in any case stays as it is. */
void guard_op(Op *op, Value *guard, Prover *prover);

/* Puts `replacement` for `subject` in the predicates of a region's accesses, where none of the excuses can hold. */
void replace_in_predicates(Prover *prover, Region *region, Value *subject, const Parts *excuses, Value *replacement);
/* rewrite_region on the function's body, with a Prover as the context. */
bool rewrite_with_prover(Function *fn, bool (*rewrite)(Builder *b, Op *op, void *prover));
