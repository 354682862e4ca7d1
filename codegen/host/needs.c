#include "codegen/host/needs.h"

#include "compiler/ir/matrix.h"

static void use(Needs *needs, Value *value) {
    if (value_is_const(value))
        return;
    if (value_def(value, OP_SCAN) || value_def(value, OP_WHILE))
        value = carry_argument(value->op, value->index);
    uintptr_t uses = (uintptr_t)needs_uses(needs, value);
    map_put(&needs->uses, value, (void *)(uses + 1));
    if (uses == 0)
        VEC_PUSH(needs->ops.arena, &needs->pending, value);
}

/* Those that it needs whichever of its results are used. */
static void use_operands(Needs *needs, Op *op) {
    if (op->kind == OP_ARRAY) // The plan wants only its address.
        return;
    int count = op->kind == OP_WHILE ? 0 : op->kind == OP_SCAN ? 2 : op->operands.count;
    for (int i = 0; i < count; i++)
        use(needs, op_operand(op, i));
    if (op->kind == OP_SCAN || op->kind == OP_WHILE)
        use(needs, op_operand(loop_body(op)->last, 0));
    if (op->kind == OP_LAUNCH) {
        Launch launch = launch_describe(op, needs->ops.arena);
        VEC_FOR(capture, &launch.captures)
            use(needs, *capture);
        VEC_FOR(map, &launch.maps) {
            Value *array = tensor_map_array(*map);
            use(needs, array);
            VEC_FOR(size_or_stride, &array->op->operands)
                use(needs, (*size_or_stride)->value);
        }
    }
}

static void keep(Needs *needs, Op *op) {
    for (; op && !needs_op(needs, op); op = op_parent(op)) {
        map_put(&needs->ops, op, op);
        use_operands(needs, op);
    }
}

static void define(Needs *needs, const Value *value) {
    Op *op = value->op ? value->op : value->region->owner;
    keep(needs, op);
    if (op->kind == OP_IF) {
        VEC_FOR(region, &op->regions)
            use(needs, op_operand((*region)->last, value->index));
    } else if (!value->op && !value_loop(value)) {
        int n = value->index - (op->kind == OP_SCAN);
        use(needs, carry_first(op, n));
        use(needs, carry_next(op, n));
    }
}

static void settle(Needs *needs) {
    while (needs->pending.count)
        define(needs, needs->pending.items[--needs->pending.count]);
}

void needs_add_value(Needs *needs, Value *value) {
    use(needs, value);
    settle(needs);
}

void needs_add_op(Needs *needs, Op *op) {
    keep(needs, op);
    settle(needs);
}
