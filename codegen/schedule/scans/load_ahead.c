/* A scan's steps wait for each other, but a load whose place follows from the index alone need not. Each step makes the
 * next one's, so that they are in flight while it computes.
 *
 *                                      %first = load %x[0] if 0 < %T
 *   scan %t in 0..%T {                 scan %t in 0..%T, %first |%v| {
 *     %v = load %x[%t]         =>        %next = load %x[%t + 1] if %t + 1 < %T
 *     …                                  …
 *                                        yield %next
 *
 * The array must be read-only. A check stays in its own step, and the load has its condition as a predicate. */
#include "codegen/schedule/scans/load_ahead.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

/* Maps the index, and each value that follows from it, to itself. */
static Map values_known_ahead(const Op *scan, Arena *arena) {
    Map known = {.arena = arena};
    map_put(&known, loop_index(scan), loop_index(scan));
    FOR_OPS(op, loop_body(scan)) {
        bool is_known = op_has(op, ELEMENTWISE) || (op->kind == OP_LOAD && array_is_read_only(access_array(op)));
        VEC_FOR(use, &op->operands)
            is_known &= !value_is_inside((*use)->value, scan) || map_get(&known, (*use)->value);
        if (is_known)
            map_put(&known, op_result(op, 0), op_result(op, 0));
    }
    return known;
}

OpList loads_known_ahead(const Op *scan, Arena *arena) {
    OpList loads = {0};
    Map known = values_known_ahead(scan, arena);
    FOR_OPS(op, loop_body(scan))
        if (op->kind == OP_LOAD && map_get(&known, op_result(op, 0)))
            VEC_PUSH(arena, &loads, op);
    return value_is_int(region_yielded(loop_body(scan), 0), true) ? loads : (OpList){0};
}

/* Copies the ops that are known ahead, for another index. Returns the map to the copies. */
static Map build_step_at(Builder *b, const Op *scan, const OpList *ops, Value *index, Arena *arena) {
    Map copies = {.arena = arena};
    map_put(&copies, loop_index(scan), index);
    Value *exists = build_binary(b, OP_LT, index, loop_hi(scan));
    VEC_FOR(op, ops) {
        Op *copy = clone_op(b, *op, &copies);
        Builder before = builder_before(copy);
        if (copy->kind == OP_LOAD)
            op_set_operand(copy, 1, build_binary(&before, OP_AND, exists, access_predicate(copy)));
    }
    return copies;
}

void load_ahead(Op *scan, Arena *arena) {
    OpList loads = loads_known_ahead(scan, arena), ops = {0};
    Map known = values_known_ahead(scan, arena);
    FOR_OPS(op, loop_body(scan))
        if (op->results.count == 1 && map_get(&known, op_result(op, 0)))
            VEC_PUSH(arena, &ops, op);
    Builder outside = builder_before(scan), inside = builder_before(loop_body(scan)->first);
    Map first = build_step_at(&outside, scan, &ops, loop_lo(scan), arena);
    Map next = build_step_at(&inside, scan, &ops, build_binary_int(&inside, OP_ADD, loop_index(scan), 1), arena);
    VEC_FOR(load, &loads) {
        Value *loaded = op_result(*load, 0);
        op_add_operand(loop_body(scan)->last, map_get(&next, loaded));
        op_replace(*load, loop_add_carry(scan, map_get(&first, loaded)));
    }
}
