/* Computes a slice at one point, in one thread, whatever the loops' layouts. */
#include "codegen/lower/matrix/block.h"

Map point_with(Block *k, const Op *loop, Value *index) {
    Map point = {.arena = k->l->arena};
    map_put(&point, loop_index(loop), index);
    return point;
}

Value *offset_at(Block *k, Map *point, const Op *access, Value **is_inside) {
    const Value *array = access_array(access);
    Value *offset = const_i64(k->b->fn, 0);
    for (int axis = 0; axis < array_rank(array); axis++) {
        Value *index = slice_at(k, point, access_index(access, axis));
        Value *in_range = build_binary(k->b, OP_IN_RANGE, index, array_size(array, axis));
        *is_inside = build_binary(k->b, OP_AND, *is_inside, in_range);
        if (array_is_strided(array))
            index = build_binary(k->b, OP_MUL, index, array_stride(array, axis));
        else
            offset = build_binary(k->b, OP_MUL, offset, array_size(array, axis));
        offset = build_binary(k->b, OP_ADD, offset, index);
    }
    return offset;
}

static Value *compute(Block *k, Map *point, const Op *op) {
    Type type = op_result(op, 0)->type;
    if (op->kind == OP_LOAD) {
        Value *is_inside = block_true(k), *offset = offset_at(k, point, op, &is_inside);
        return build_value(k->b, OP_READ, type, (Value *[]){access_array(op), is_inside, offset}, 3);
    }
    Value *operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = slice_at(k, point, op_operand(op, i));
    return build_elementwise(k->b, op->kind, type, operands);
}

Value *slice_at(Block *k, Map *point, Value *value) {
    if (!value_is_inside(value, k->nest.grid))
        return value;
    Value *result = map_get(point, value);
    if (!result) {
        result = value_loop(value) ? frame_of(k, value_loop(value)).base : compute(k, point, value->op);
        map_put(point, value, result);
    }
    return result;
}

Value *slice_at_frames(Block *k, Value *value) { return slice_at(k, &(Map){.arena = k->l->arena}, value); }
