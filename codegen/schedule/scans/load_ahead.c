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

int count_loads_ahead(const Op *scan, Arena *arena) {
    OpList ops = repeatable_ops(scan, arena);
    int loads = 0;
    VEC_FOR(op, &ops)
        loads += (*op)->kind == OP_LOAD;
    return value_is_int(region_yielded(loop_body(scan), 0), true) ? loads : 0;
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
    OpList ops = repeatable_ops(scan, arena);
    Builder outside = builder_before(scan), inside = builder_before(loop_body(scan)->first);
    Map first = build_step_at(&outside, scan, &ops, loop_lo(scan), arena);
    Map next = build_step_at(&inside, scan, &ops, build_binary_int(&inside, OP_ADD, loop_index(scan), 1), arena);
    VEC_FOR(load, &ops) {
        if ((*load)->kind != OP_LOAD)
            continue;
        Value *loaded = op_result(*load, 0);
        op_add_operand(loop_body(scan)->last, map_get(&next, loaded));
        op_replace(*load, loop_add_carry(scan, map_get(&first, loaded)));
    }
}
