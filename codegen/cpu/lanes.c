#include "codegen/cpu/lanes.h"

#include <stdlib.h>

enum { SMALL_CONSTANT = 1 << 12, MAX_STEP = 1 << 20 };

static const LaneShape varying = {.kind = LANES_VARYING};

static LaneShape operand_shape(const LaneShape *shapes, const Op *op, int i) { return shapes[op_operand(op, i)->id]; }

static bool operand_varies(const LaneShape *shapes, const Op *op, int i) {
    return operand_shape(shapes, op, i).kind != LANES_UNIFORM;
}

bool lanes_diverge(const LaneShape *shapes, const Op *op) {
    if (op->kind == OP_IF)
        return operand_varies(shapes, op, 0);
    bool bounds_vary = op->kind == OP_SCAN && (operand_varies(shapes, op, 0) || operand_varies(shapes, op, 1));
    return bounds_vary || operand_varies(shapes, loop_body(op)->last, 0);
}

static LaneShape linear(int64_t step, bool is_small) {
    return llabs(step) > MAX_STEP ? varying : (LaneShape){LANES_LINEAR, step, is_small};
}

/* Of an elementwise op that has an operand which is not uniform. */
static LaneShape elementwise_shape(const LaneShape *shapes, const Op *op) {
    LaneShape x = operand_shape(shapes, op, 0), y = operand_shape(shapes, op, op->operands.count - 1);
    const Value *last = op_operand(op, op->operands.count - 1);
    Type type = op_result(op, 0)->type;
    if (x.kind == LANES_VARYING || y.kind == LANES_VARYING || (type != TYPE_I32 && type != TYPE_I64))
        return varying;
    int64_t constant = value_is_const(last) && last->bits < SMALL_CONSTANT ? (int64_t)last->bits : -1;
    switch (op->kind) {
    case OP_ADD: return linear(x.step + y.step, false);
    case OP_SUB: return linear(x.step - y.step, false);
    case OP_MUL: return constant < 0 ? varying : linear(x.step * constant, x.is_small);
    case OP_CAST: return type == TYPE_I32 || x.is_small ? linear(x.step, x.is_small) : varying;
    default: return varying;
    }
}

static LaneShape result_shape(const LaneShape *shapes, const Op *op) {
    if (op->kind == OP_THREAD_ID)
        return linear(1, true);
    if (op->kind == OP_SHUFFLE && !operand_varies(shapes, op, 1))
        return (LaneShape){LANES_UNIFORM};
    for (int i = 0; i < op->operands.count; i++)
        if (operand_varies(shapes, op, i))
            return op_has(op, ELEMENTWISE) ? elementwise_shape(shapes, op) : varying;
    return (LaneShape){LANES_UNIFORM};
}

/* Returns whether that is news. */
static bool make_varying(LaneShape *shapes, const Value *value, bool varies) {
    bool is_news = varies && shapes[value->id].kind != LANES_VARYING;
    if (is_news)
        shapes[value->id] = varying;
    return is_news;
}

/* Carries are the last of an op's operands, and of its regions' arguments and yields. */
static bool join_regions(LaneShape *shapes, const Op *op) {
    bool grew = op->kind == OP_SCAN && make_varying(shapes, loop_index(op), operand_varies(shapes, op, 0));
    for (int back = op->results.count; back > 0; back--) {
        bool varies = lanes_diverge(shapes, op);
        VEC_FOR(region, &op->regions)
            varies |= operand_varies(shapes, (*region)->last, (*region)->last->operands.count - back);
        if (op->kind != OP_IF) {
            const ValueList *args = &loop_body(op)->args;
            varies |= operand_varies(shapes, op, op->operands.count - back);
            grew |= make_varying(shapes, args->items[args->count - back], varies);
        }
        grew |= make_varying(shapes, op_result(op, op->results.count - back), varies);
    }
    return grew;
}

static bool visit(LaneShape *shapes, const Region *region) {
    bool grew = false;
    FOR_OPS(op, region) {
        if (op->regions.count) {
            grew |= join_regions(shapes, op);
            VEC_FOR(inner, &op->regions)
                grew |= visit(shapes, *inner);
            grew |= join_regions(shapes, op);
            continue;
        }
        VEC_FOR(result, &op->results)
            shapes[(*result)->id] = result_shape(shapes, op);
    }
    return grew;
}

LaneShape *lanes_analyse(const Op *launch, Arena *arena) {
    LaneShape *shapes = ARENA_ARRAY(arena, LaneShape, op_function(launch)->num_values);
    while (visit(shapes, op_region(launch, 0))) {
    }
    return shapes;
}
