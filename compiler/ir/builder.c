#include "compiler/ir/builder.h"

#include "compiler/ir/memory.h"
#include "compiler/ir/simplify.h"

Op *build_op(Builder *b, OpKind kind, Value *const *operands, int count) {
    Op *op = op_create(b->fn, kind, b->span);
    op_move(op, b->region, b->before);
    for (int i = 0; i < count; i++)
        op_add_operand(op, operands[i]);
    return op;
}

Value *build_value(Builder *b, OpKind kind, Type type, Value *const *operands, int count) {
    return op_add_result(build_op(b, kind, operands, count), type);
}

Value *build_elementwise(Builder *b, OpKind kind, Type type, Value *const *operands) {
    Value *swapped[3] = {0};
    if (op_info[kind].flags & COMMUTATIVE && value_is_const(operands[0])) {
        swapped[0] = operands[1];
        swapped[1] = operands[0];
        operands = swapped;
    }
    Value *known = simplify_elementwise(b->fn, kind, type, operands);
    return known ? known : build_value(b, kind, type, operands, op_info[kind].num_operands);
}

Value *build_unary(Builder *b, OpKind kind, Value *x) { return build_elementwise(b, kind, x->type, (Value *[3]){x}); }

Value *build_binary(Builder *b, OpKind kind, Value *x, Value *y) {
    return build_elementwise(b, kind, op_info[kind].rule == RULE_COMPARE ? TYPE_BOOL : x->type, (Value *[3]){x, y});
}

Value *build_binary_int(Builder *b, OpKind kind, Value *x, int64_t y) {
    return build_binary(b, kind, x, const_int(b->fn, x->type, y));
}

Value *build_select(Builder *b, Value *condition, Value *yes, Value *no) {
    return build_elementwise(b, OP_SELECT, yes->type, (Value *[]){condition, yes, no});
}

Value *build_cast(Builder *b, Type type, Value *x) { return build_elementwise(b, OP_CAST, type, (Value *[3]){x}); }

Value *build_cdiv(Builder *b, Value *x, Value *y) {
    Value *raised = build_binary(b, OP_ADD, x, build_binary_int(b, OP_SUB, y, 1));
    return build_binary(b, OP_DIV, raised, y);
}

Value *build_finite_clamp(Builder *b, Value *m) {
    double largest = bits_to_double(m->type, bits_largest_finite(m->type));
    Value *raised = build_binary(b, OP_MAX, m, const_float(b->fn, m->type, -largest));
    return build_binary(b, OP_MIN, raised, const_float(b->fn, m->type, largest));
}

Value *build_num_elements(Builder *b, const Value *array) {
    Value *elements = const_i64(b->fn, 1);
    for (int axis = 0; axis < array_rank(array); axis++)
        elements = build_binary(b, OP_MUL, elements, array_size(array, axis));
    return elements;
}

Value *build_extent(Builder *b, const Op *loop) {
    Value *end = build_binary(b, OP_MAX, loop_hi(loop), loop_lo(loop));
    return build_binary(b, OP_SUB, end, loop_lo(loop));
}

static Op *build_access(Builder *b, OpKind kind, Value *array, Value *predicate, Value *const *indices) {
    Op *op = build_op(b, kind, (Value *[]){array, predicate}, 2);
    for (int axis = 0; axis < array_rank(array); axis++)
        op_add_operand(op, indices[axis]);
    return op;
}

Value *build_stand_in(Builder *b) {
    Value *zero = const_i64(b->fn, 0);
    return build_value(b, OP_ADD, TYPE_I64, (Value *[]){zero, zero}, 2);
}

Value *build_load(Builder *b, Value *array, Value *predicate, Value *const *indices) {
    return op_add_result(build_access(b, OP_LOAD, array, predicate, indices), array->type);
}

Op *build_store(Builder *b, Value *array, Value *predicate, Value *const *indices, Value *value) {
    Op *op = build_access(b, OP_STORE, array, predicate, indices);
    op_add_operand(op, value);
    return op;
}

Op *build_prefetch(Builder *b, Value *array, Value *predicate, Value *const *indices) {
    return build_access(b, OP_PREFETCH, array, predicate, indices);
}

Value *build_scratch(Builder *b, Type element, Space space, Value *const *sizes, int rank) {
    Value *array = build_value(b, OP_SCRATCH, element, sizes, rank);
    op_set_attr(array->op, ATTR_SPACE, space);
    return array;
}

void build_check(Builder *b, Value *condition, const char *message) {
    if (!value_is_int(condition, 1))
        op_set_text(build_op(b, OP_CHECK, &condition, 1), message);
}

Value *build_accumulate(Builder *b, Monoid monoid, Value *keep, Value *term) {
    Value *partial = build_value(b, OP_ACCUMULATE, term->type, (Value *[]){keep, term}, 2);
    op_set_attr(partial->op, ATTR_MONOID, monoid);
    return partial;
}

Op *build_if(Builder *b, Value *condition) {
    Op *op = build_op(b, OP_IF, &condition, 1);
    op_add_region(op);
    op_add_region(op);
    return op;
}

Op *build_loop(Builder *b, OpKind kind, Value *lo, Value *hi, const char *name) {
    Op *op = build_op(b, kind, (Value *[]){lo, hi}, 2);
    region_add_arg(op_add_region(op), lo->type)->name = name ? module_intern(b->fn->module, name) : NULL;
    return op;
}

Op *build_while(Builder *b) {
    Op *op = build_op(b, OP_WHILE, NULL, 0);
    op_add_region(op);
    return op;
}

Value *loop_add_carry(Op *loop, Value *first) {
    op_add_operand(loop, first);
    op_add_result(loop, first->type);
    return region_add_arg(loop_body(loop), first->type);
}

Op *build_yield(Builder *b, Value *const *values, int count) { return build_op(b, OP_YIELD, values, count); }

bool rewrite_region(Region *region, bool (*rewrite)(Builder *b, Op *op, void *context), void *context) {
    bool changed = false;
    FOR_OPS_SAFE(op, region) {
        VEC_FOR(inner, &op->regions)
            changed |= rewrite_region(*inner, rewrite, context);
        Builder b = builder_before(op);
        changed |= rewrite(&b, op, context);
    }
    return changed;
}

typedef struct {
    bool (*rewrite)(Builder *b, Op *op);
} PlainRewrite;

static bool call_plain(Builder *b, Op *op, void *context) { return ((PlainRewrite *)context)->rewrite(b, op); }

bool rewrite_ops(Function *fn, bool (*rewrite)(Builder *b, Op *op)) {
    return rewrite_region(fn->body, call_plain, &(PlainRewrite){rewrite});
}
