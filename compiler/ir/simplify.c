#include "compiler/ir/simplify.h"

#include "compiler/ir/eval.h"

static Value *fold_constants(Function *fn, OpKind kind, Type type, Value *const *operands) {
    Bits bits[3] = {0};
    for (int i = 0; i < op_info[kind].num_operands; i++) {
        if (!value_is_const(operands[i]))
            return NULL;
        bits[i] = operands[i]->bits;
    }
    return const_bits(fn, type, eval_elementwise(kind, type, operands[0]->type, bits));
}

/* Whether every value of `from` survives a cast to `to`. */
static bool cast_is_exact(Type from, Type to) {
    if (from == TYPE_BOOL)
        return true;
    if (to == TYPE_BOOL || type_is_float(from) != type_is_float(to))
        return false;
    return type_bytes(to) > type_bytes(from) && !(type_is_signed(from) && type_is_unsigned(to));
}

static Value *simplify_unary(OpKind kind, Type type, Value *x) {
    bool converts = kind == OP_CAST || kind == OP_BITCAST;
    if (converts && x->type == type)
        return x;
    Op *inner = value_def(x, kind);
    if (!inner || op_operand(inner, 0)->type != type)
        return NULL;
    bool cancels = kind == OP_NEG || kind == OP_NOT || kind == OP_BITCAST;
    return cancels || (kind == OP_CAST && cast_is_exact(type, x->type)) ? op_operand(inner, 0) : NULL;
}

static Value *simplify_select(Value *condition, Value *yes, Value *no) {
    if (value_is_const(condition))
        return condition->bits ? yes : no;
    if (yes == no)
        return yes;
    return yes->type == TYPE_BOOL && value_is_int(yes, 1) && value_is_int(no, 0) ? condition : NULL;
}

/* x + 0.0 is not here: it turns -0.0 into 0.0. */
static Value *simplify_float(Function *fn, OpKind kind, Value *x, Value *y) {
    switch (kind) {
    case OP_SUB: return y == const_int(fn, x->type, 0) ? x : NULL;
    case OP_MUL:
    case OP_DIV: return y == const_int(fn, x->type, 1) ? x : NULL;
    case OP_MIN: return x == y || y == const_identity(fn, MONOID_MIN, x->type) ? x : NULL;
    case OP_MAX: return x == y || y == const_identity(fn, MONOID_MAX, x->type) ? x : NULL;
    default: return NULL;
    }
}

static Value *simplify_integer(Function *fn, OpKind kind, Value *x, Value *y) {
    Value *zero = const_int(fn, x->type, 0), *ones = const_int(fn, x->type, -1);
    switch (kind) {
    case OP_ADD: return y == zero ? x : NULL;
    case OP_SUB:
    case OP_XOR: return y == zero ? x : x == y ? zero : NULL;
    case OP_SHL:
    case OP_SHR: return y == zero || x == zero ? x : NULL;
    case OP_MUL: return y == zero ? zero : value_is_int(y, 1) ? x : NULL;
    case OP_DIV: return value_is_int(y, 1) || x == zero ? x : NULL;
    case OP_MOD: return value_is_int(y, 1) || x == zero ? zero : NULL;
    case OP_AND: return y == zero ? zero : y == ones || x == y ? x : NULL;
    case OP_OR: return y == ones ? ones : y == zero || x == y ? x : NULL;
    case OP_MIN: return x == y || y == const_identity(fn, MONOID_MIN, x->type) ? x : NULL;
    case OP_MAX: return x == y || y == const_identity(fn, MONOID_MAX, x->type) ? x : NULL;
    case OP_EQ:
    case OP_LE: return x == y ? const_bool(fn, true) : NULL;
    case OP_NE:
    case OP_LT:
    case OP_IN_RANGE: return x == y ? const_bool(fn, false) : NULL;
    default: return NULL;
    }
}

Value *simplify_elementwise(Function *fn, OpKind kind, Type type, Value *const *operands) {
    Value *constant = fold_constants(fn, kind, type, operands);
    if (constant)
        return constant;
    if (kind == OP_SELECT)
        return simplify_select(operands[0], operands[1], operands[2]);
    if (op_info[kind].num_operands == 1)
        return simplify_unary(kind, type, operands[0]);
    if (op_info[kind].num_operands != 2)
        return NULL;
    return (type_is_float(operands[0]->type) ? simplify_float : simplify_integer)(fn, kind, operands[0], operands[1]);
}
