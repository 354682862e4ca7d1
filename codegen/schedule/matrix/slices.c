/* Values that any thread can compute at any indices. */
#include "codegen/schedule/matrix/nest.h"

typedef struct {
    bool is_slice;
    LoopSet loops;
} Slice;

/* A load's array and predicate are no part of a slice. */
static int first_input(const Op *op) { return op->kind == OP_LOAD ? 2 : 0; }

static Slice slice_of(Nest *nest, Value *value) {
    if (!value_is_inside(value, nest->grid))
        return (Slice){true, 0};
    if (value_loop(value))
        return (Slice){true, loop_bit(&nest->deps, value_loop(value))};
    Slice *slice = map_get(&nest->slices, value);
    if (slice)
        return *slice;
    const Op *op = value->op;
    slice = ARENA_NEW(nest->arena, Slice);
    slice->is_slice =
        op && (op_has(op, ELEMENTWISE) || (op->kind == OP_LOAD && !op_may_write(nest->grid, access_array(op))));
    for (int i = op ? first_input(op) : 0; slice->is_slice && i < op->operands.count; i++) {
        Slice input = slice_of(nest, op_operand(op, i));
        slice->is_slice = input.is_slice;
        slice->loops |= input.loops;
    }
    map_put(&nest->slices, value, slice);
    return *slice;
}

bool value_is_slice(Nest *nest, Value *value) { return slice_of(nest, value).is_slice; }

LoopSet value_loops(Nest *nest, Value *value) {
    Slice slice = slice_of(nest, value);
    return slice.is_slice ? slice.loops : dependence_of(&nest->deps, value);
}

static void collect_loads(const Nest *nest, Value *value, Map *seen, OpList *loads) {
    Op *op = value->op;
    if (!op || !value_is_inside(value, nest->grid) || map_get(seen, op))
        return;
    map_put(seen, op, op);
    for (int i = first_input(op); i < op->operands.count; i++)
        collect_loads(nest, op_operand(op, i), seen, loads);
    if (op->kind == OP_LOAD)
        VEC_PUSH(nest->arena, loads, op);
}

OpList slice_loads(const Nest *nest, Value *value) {
    OpList loads = {0};
    collect_loads(nest, value, &(Map){.arena = nest->arena}, &loads);
    return loads;
}

/* `partners` holds the pairs found equal so far, and their converse. */
static bool values_match(const Nest *nest, Value *a, Value *b, Map partners[2]) {
    if (map_get(&partners[0], a) || map_get(&partners[1], b))
        return map_get(&partners[0], a) == b;
    const Op *x = a->op, *y = b->op;
    if (!x || !y || !value_is_inside(a, nest->grid))
        return a == b;
    if (x->kind != y->kind || a->type != b->type || (x->kind == OP_LOAD && access_array(x) != access_array(y)))
        return false;
    for (int i = first_input(x); i < x->operands.count; i++)
        if (!values_match(nest, op_operand(x, i), op_operand(y, i), partners))
            return false;
    map_put(&partners[0], a, b);
    return true;
}

bool slices_match(const Nest *nest, Value *a, Op *const a_loops[2], Value *b, Op *const b_loops[2]) {
    Map partners[2] = {{.arena = nest->arena}, {.arena = nest->arena}};
    for (int i = 0; i < 2; i++) {
        map_put(&partners[0], loop_index(a_loops[i]), loop_index(b_loops[i]));
        map_put(&partners[1], loop_index(b_loops[i]), loop_index(a_loops[i]));
    }
    return values_match(nest, a, b, partners);
}
