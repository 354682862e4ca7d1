/* The part of a function's host code that some ops or values depend on. C compilers warn of anything more. */
#pragma once

#include "codegen/target/launch.h"

/* Start as `needs_create(arena)`. */
typedef struct {
    Map ops, uses;
    ValueList pending;
} Needs;

static inline Needs needs_create(Arena *arena) { return (Needs){.ops.arena = arena, .uses.arena = arena}; }

/* Adds one use of the value, and all that computes it. */
void needs_add_value(Needs *needs, Value *value);
/* Adds an op that has an effect, with all that decides whether and how it runs. */
void needs_add_op(Needs *needs, Op *op);

static inline bool needs_op(const Needs *needs, const Op *op) { return map_get(&needs->ops, op) != NULL; }
/* A loop's carry is counted on the region's argument, with the uses of the loop's result. */
static inline int needs_uses(const Needs *needs, const Value *value) {
    return (int)(uintptr_t)map_get(&needs->uses, value);
}

/* A scan's or a while's carry n. */
static inline Value *carry_argument(const Op *loop, int n) {
    return loop_body(loop)->args.items[n + (loop->kind == OP_SCAN)];
}
static inline Value *carry_first(const Op *loop, int n) { return op_operand(loop, loop->kind == OP_SCAN ? n + 2 : n); }
static inline Value *carry_next(const Op *loop, int n) { return op_operand(loop_body(loop)->last, n + 1); }
