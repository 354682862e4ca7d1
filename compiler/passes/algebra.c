#include "compiler/passes/algebra.h"

#include "compiler/ir/multiple.h"
#include "compiler/ir/simplify.h"
#include "support/numbers.h"

#include <math.h>

/* The op of this kind that defines `value`, if its second operand is a constant. */
static Op *def_with_constant(const Value *value, OpKind kind) {
    Op *def = value_def(value, kind);
    return def && value_is_const(op_operand(def, 1)) ? def : NULL;
}

/* (x + 1) + 2 => x + 3. Integers wrap, so they associate. */
static Value *merge_constants(Builder *b, OpKind kind, Value *x, Value *y) {
    Op *inner = def_with_constant(x, kind);
    if (!inner)
        return NULL;
    Value *first = op_operand(inner, 1);
    if (kind == OP_SHL || kind == OP_SHR) {
        bool small = first->bits < 64 && y->bits < 64;
        return small ? build_binary_int(b, kind, op_operand(inner, 0), (int64_t)(first->bits + y->bits)) : NULL;
    }
    bool associates = op_info[kind].flags & COMMUTATIVE && op_info[kind].rule != RULE_COMPARE;
    return associates ? build_binary(b, kind, op_operand(inner, 0), build_binary(b, kind, first, y)) : NULL;
}

/* (8x + 5) >> 2 => (8x >> 2) + 1, as the sum has no carry. A thread's neighbouring indices then share their quotient.
 */
static Value *shift_parts(Builder *b, Value *x, Value *count) {
    Op *sum = def_with_constant(x, OP_ADD);
    if (!sum || count->bits > 16 || op_operand(sum, 1)->bits >= (Bits)known_multiple(op_operand(sum, 0)))
        return NULL;
    Value *high = build_binary(b, OP_SHR, op_operand(sum, 0), count);
    return build_binary_int(b, OP_ADD, high, (int64_t)(op_operand(sum, 1)->bits >> count->bits));
}

/* (8x + 5) & 3 => 1, and (8x + 13) & -8 => (8x + 8) & -8, for the same reason. */
static Value *mask_parts(Builder *b, Value *x, Value *mask) {
    Op *sum = def_with_constant(x, OP_ADD);
    Bits low_ones = (Bits)known_multiple(sum ? op_operand(sum, 0) : x) - 1;
    Bits constant = sum ? op_operand(sum, 1)->bits : 0;
    if (mask->bits <= low_ones)
        return const_bits(b->fn, x->type, constant & mask->bits);
    if (!(constant & low_ones) || mask->bits & low_ones)
        return NULL;
    Value *high = build_binary(b, OP_ADD, op_operand(sum, 0), const_bits(b->fn, x->type, constant & ~low_ones));
    return build_binary(b, OP_AND, high, mask);
}

static Value *simplify_by_constant(Builder *b, OpKind kind, Value *x, Value *y) {
    int64_t number = (int64_t)y->bits;
    if (kind == OP_SUB && type_is_signed(x->type))
        return build_binary(b, OP_ADD, x, build_unary(b, OP_NEG, y));
    // Division rounds down, as a shift does.
    if (kind == OP_DIV && is_power_of_two(number))
        return build_binary_int(b, OP_SHR, x, log2_i64(number));
    if (kind == OP_MOD && is_power_of_two(number))
        return build_binary_int(b, OP_AND, x, number - 1);
    Value *parts = kind == OP_SHR && type_bytes(x->type) >= 4 ? shift_parts(b, x, y) : NULL;
    parts = kind == OP_AND && type_bytes(x->type) >= 4 ? mask_parts(b, x, y) : parts;
    return parts ? parts : merge_constants(b, kind, x, y);
}

/* (x + y) - x => y, and (x - y) + y => x. */
static Value *cancel(OpKind kind, Value *x, Value *y) {
    Op *inner = value_def(x, kind == OP_SUB ? OP_ADD : OP_SUB);
    if (inner && op_operand(inner, 1) == y)
        return op_operand(inner, 0);
    return inner && kind == OP_SUB && op_operand(inner, 0) == y ? op_operand(inner, 1) : NULL;
}

static Value *simplify_by_ranges(Ranges *ranges, OpKind kind, Value *x, Value *y) {
    Range xs = range_of(ranges, x), ys = range_of(ranges, y);
    switch (kind) {
    case OP_MIN: return xs.most <= ys.least ? x : ys.most <= xs.least ? y : NULL;
    case OP_MAX: return xs.least >= ys.most ? x : ys.least >= xs.most ? y : NULL;
    case OP_MOD: return xs.least >= 0 && xs.most < ys.least ? x : NULL;
    case OP_AND: {
        bool low_ones = ys.least == ys.most && (ys.most & (ys.most + 1)) == 0;
        return low_ones && xs.least >= 0 && xs.most <= ys.most ? x : NULL;
    }
    default: return NULL;
    }
}

/* Whether x is an op of this kind on y: then x && y is x, and likewise x || y. */
static bool absorbs(OpKind kind, const Value *x, const Value *y) {
    const Op *inner = value_def(x, kind);
    return inner && (op_operand(inner, 0) == y || op_operand(inner, 1) == y);
}

static Value *simplify_integers(Builder *b, Ranges *ranges, OpKind kind, Value *x, Value *y) {
    Value *simpler = simplify_by_ranges(ranges, kind, x, y);
    if (!simpler && (kind == OP_ADD || kind == OP_SUB))
        simpler = cancel(kind, x, y);
    if (!simpler && (kind == OP_AND || kind == OP_OR))
        simpler = absorbs(kind, x, y) ? x : absorbs(kind, y, x) ? y : NULL;
    if (!simpler && value_is_const(y))
        simpler = simplify_by_constant(b, kind, x, y);
    return simpler;
}

/* x / 4.0 => x * 0.25, where the reciprocal is exact and normal. */
static Value *simplify_float_division(Builder *b, Value *x, const Value *y) {
    if (!value_is_const(y))
        return NULL;
    int exponent = 0;
    double divisor = bits_to_double(y->type, y->bits);
    if (fabs(frexp(divisor, &exponent)) != 0.5 || exponent < -100 || exponent > 100)
        return NULL;
    return build_binary(b, OP_MUL, x, const_float(b->fn, x->type, 1 / divisor));
}

/* Not for floats: NaN makes both x < y and y <= x false. */
static Value *invert_comparison(Builder *b, const Op *compare) {
    if (!compare || op_info[compare->kind].rule != RULE_COMPARE || type_is_float(op_operand(compare, 0)->type))
        return NULL;
    Value *x = op_operand(compare, 0), *y = op_operand(compare, 1);
    switch (compare->kind) {
    case OP_EQ: return build_binary(b, OP_NE, x, y);
    case OP_NE: return build_binary(b, OP_EQ, x, y);
    case OP_LT: return build_binary(b, OP_LE, y, x);
    case OP_LE: return build_binary(b, OP_LT, y, x);
    default: return NULL;
    }
}

static Value *simplify_cast(Builder *b, Ranges *ranges, Type to, Value *x) {
    Op *inner = value_def(x, OP_CAST);
    if (!inner)
        return NULL;
    Value *source = op_operand(inner, 0);
    bool widens = type_bytes(x->type) > type_bytes(source->type);
    if (type_is_float(source->type))
        return type_is_float(x->type) && widens ? build_cast(b, to, source) : NULL;
    bool keeps_value = (widens || source->type == to) && range_is_exact(ranges, inner);
    bool keeps_low_bits = type_is_integer(x->type) && type_is_integer(to) && type_bytes(to) <= type_bytes(x->type);
    return keeps_value || keeps_low_bits ? build_cast(b, to, source) : NULL;
}

static Value *simplify_bool_select(Builder *b, Value *condition, Value *yes, Value *no) {
    if (value_is_const(no))
        return no->bits ? build_binary(b, OP_OR, build_unary(b, OP_NOT, condition), yes)
                        : build_binary(b, OP_AND, condition, yes);
    if (value_is_const(yes))
        return yes->bits ? build_binary(b, OP_OR, condition, no)
                         : build_binary(b, OP_AND, build_unary(b, OP_NOT, condition), no);
    return NULL;
}

/* x < y ? x : y => min(x, y), for integers. */
static Value *select_to_extreme(Builder *b, const Op *compare, Value *yes, Value *no) {
    if (!compare || (compare->kind != OP_LT && compare->kind != OP_LE) || !type_is_integer(yes->type) ||
        yes->type != type_widened(yes->type))
        return NULL;
    if (op_operand(compare, 0) == yes && op_operand(compare, 1) == no)
        return build_binary(b, OP_MIN, yes, no);
    return op_operand(compare, 0) == no && op_operand(compare, 1) == yes ? build_binary(b, OP_MAX, yes, no) : NULL;
}

static Value *simplify_select(Builder *b, Value *condition, Value *yes, Value *no) {
    Op *inverse = value_def(condition, OP_NOT), *first = value_def(yes, OP_SELECT), *second = value_def(no, OP_SELECT);
    if (inverse)
        return build_select(b, op_operand(inverse, 0), no, yes);
    if (first && op_operand(first, 0) == condition)
        return build_select(b, condition, op_operand(first, 1), no);
    if (second && op_operand(second, 0) == condition)
        return build_select(b, condition, yes, op_operand(second, 2));
    // An access whose predicate is false gives zero by itself.
    bool masked = yes->op && op_has(yes->op, ACCESS) && op_operand(yes->op, 1) == condition;
    if (masked && value_is_const(no) && no->bits == 0)
        return yes;
    return yes->type == TYPE_BOOL ? simplify_bool_select(b, condition, yes, no)
                                  : select_to_extreme(b, condition->op, yes, no);
}

Value *algebra_simplify(Builder *b, Ranges *ranges, const Op *op) {
    Value *operands[3] = {op_operand(op, 0), op_operand(op, 0), op_operand(op, 0)};
    for (int i = 1; i < op->operands.count; i++)
        operands[i] = op_operand(op, i);
    Value *x = operands[0], *y = operands[1], *result = op_result(op, 0);
    if (op_has(op, COMMUTATIVE) && value_is_const(x))
        return build_binary(b, op->kind, y, x);
    Value *known = simplify_elementwise(b->fn, op->kind, result->type, operands);
    if (known)
        return known;
    Range range = range_of(ranges, result);
    if (range.least == range.most)
        return const_bits(b->fn, result->type, (Bits)range.least);

    switch (op->kind) {
    case OP_SELECT: return simplify_select(b, x, y, operands[2]);
    case OP_CAST: return simplify_cast(b, ranges, result->type, x);
    case OP_NOT: return invert_comparison(b, x->op);
    case OP_ABS: return range_of(ranges, x).least >= 0 ? x : NULL;
    default: break;
    }
    if (type_is_float(x->type))
        return op->kind == OP_DIV ? simplify_float_division(b, x, y) : NULL;
    return op->operands.count == 2 ? simplify_integers(b, ranges, op->kind, x, y) : NULL;
}
