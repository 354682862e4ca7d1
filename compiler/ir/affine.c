#include "compiler/ir/affine.h"

/* Bounds the work on expressions that share their operands. */
enum { MAX_DEPTH = 8 };

static bool add_product(int64_t *sum, int64_t x, int64_t y) {
    int64_t product;
    return !__builtin_mul_overflow(x, y, &product) && !__builtin_add_overflow(*sum, product, sum);
}

bool affine_add(Affine *sum, const Affine *other, int64_t factor) {
    for (int i = 0; i < other->num_terms; i++) {
        int at = 0;
        while (at < sum->num_terms && sum->terms[at].value != other->terms[i].value)
            at++;
        if (at == AFFINE_MAX_TERMS)
            return false;
        if (at == sum->num_terms)
            sum->terms[sum->num_terms++] = (AffineTerm){other->terms[i].value, 0};
        if (!add_product(&sum->terms[at].factor, other->terms[i].factor, factor))
            return false;
        if (sum->terms[at].factor == 0)
            sum->terms[at] = sum->terms[--sum->num_terms];
    }
    return add_product(&sum->constant, other->constant, factor);
}

static Affine expand(Value *value, int depth);

static bool add_operand(Affine *sum, const Op *op, int i, int64_t factor, int depth) {
    Affine operand = expand(op_operand(op, i), depth + 1);
    return affine_add(sum, &operand, factor);
}

static bool expand_op(Affine *sum, const Op *op, int depth) {
    Value *second = op->operands.count == 2 ? op_operand(op, 1) : NULL;
    bool by_constant = second && value_is_const(second);
    switch (op->kind) {
    case OP_ADD: return add_operand(sum, op, 0, 1, depth) && add_operand(sum, op, 1, 1, depth);
    case OP_SUB: return add_operand(sum, op, 0, 1, depth) && add_operand(sum, op, 1, -1, depth);
    case OP_NEG: return add_operand(sum, op, 0, -1, depth);
    case OP_MUL: return by_constant && add_operand(sum, op, 0, (int64_t)second->bits, depth);
    case OP_SHL: return by_constant && second->bits < 63 && add_operand(sum, op, 0, (int64_t)1 << second->bits, depth);
    default: return false;
    }
}

static Affine expand(Value *value, int depth) {
    if (value_is_const(value))
        return (Affine){.constant = (int64_t)value->bits};
    Affine sum = {0};
    if (value->op && value->type == TYPE_I64 && depth < MAX_DEPTH && expand_op(&sum, value->op, depth))
        return sum;
    return (Affine){.num_terms = 1, .terms = {{value, 1}}};
}

Affine affine_of(Value *value) { return expand(value, 0); }

int64_t affine_factor(const Affine *affine, const Value *value) {
    for (int i = 0; i < affine->num_terms; i++)
        if (affine->terms[i].value == value)
            return affine->terms[i].factor;
    return 0;
}

Value *build_affine(Builder *b, const Affine *affine) {
    Value *sum = const_i64(b->fn, 0);
    for (int i = 0; i < affine->num_terms; i++) {
        AffineTerm term = affine->terms[i];
        sum = term.factor == -1 ? build_binary(b, OP_SUB, sum, term.value)
                                : build_binary(b, OP_ADD, sum, build_binary_int(b, OP_MUL, term.value, term.factor));
    }
    return build_binary_int(b, OP_ADD, sum, affine->constant);
}
