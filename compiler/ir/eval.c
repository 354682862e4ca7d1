#include "compiler/ir/eval.h"

#include <assert.h>
#include <math.h>

static bool less(Type type, Bits a, Bits b) { return type_is_signed(type) ? (int64_t)a < (int64_t)b : a < b; }

static Bits divide_down(Type type, Bits a, Bits b) {
    if (b == 0)
        return 0;
    if (!type_is_signed(type))
        return a / b;
    int64_t x = (int64_t)a, y = (int64_t)b;
    return y == -1 ? -a : (Bits)(x / y - (x % y != 0 && (x < 0) != (y < 0)));
}

/* The result is wrapped by the caller. */
static Bits eval_integer(OpKind kind, Type type, Bits a, Bits b) {
    Bits width = 8 * (Bits)type_bytes(type), own_bits = a & (UINT64_MAX >> (64 - width));
    switch (kind) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return divide_down(type, a, b);
    case OP_MOD: return b == 0 ? 0 : a - divide_down(type, a, b) * b;
    case OP_MIN: return less(type, a, b) ? a : b;
    case OP_MAX: return less(type, a, b) ? b : a;
    case OP_NEG: return -a;
    case OP_ABS: return less(type, a, 0) ? -a : a;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    case OP_NOT: return type == TYPE_BOOL ? !a : ~a;
    case OP_SHL: return b < width ? a << b : 0;
    case OP_SHR:
        if (type_is_signed(type))
            return (Bits)((int64_t)a >> (b < width ? b : 63));
        return b < width ? a >> b : 0;
    case OP_BIT_WIDTH: return own_bits ? (Bits)(64 - __builtin_clzll(own_bits)) : 0;
    case OP_POPCOUNT: return (Bits)__builtin_popcountll(own_bits);
    case OP_ALIGNED: return a;
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return less(type, a, b);
    case OP_LE: return !less(type, b, a);
    case OP_IN_RANGE: return a < b;
    default: assert(!"not an integer op"); return 0;
    }
}

static double float_min(double a, double b) { return isnan(a) || a < b || (a == b && signbit(a)) ? a : b; }

static double float_mod(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* A double has more than twice a float's digits, so the basic operations round correctly through it. */
static double eval_float(OpKind kind, double a, double b) {
    switch (kind) {
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_MOD: return float_mod(a, b);
    case OP_MIN: return float_min(a, b);
    case OP_MAX: return -float_min(-a, -b);
    case OP_NEG: return -a;
    case OP_ABS: return fabs(a);
    case OP_FLOOR: return floor(a);
    case OP_CEIL: return ceil(a);
    case OP_ROUND: return nearbyint(a);
    case OP_SQRT: return sqrt(a);
    case OP_RSQRT: return 1 / sqrt(a);
    case OP_EXP: return exp(a);
    case OP_EXP2: return exp2(a);
    case OP_EXPM1: return expm1(a);
    case OP_LOG: return log(a);
    case OP_LOG2: return log2(a);
    case OP_LOG1P: return log1p(a);
    case OP_POW: return pow(a, b);
    case OP_SIN: return sin(a);
    case OP_COS: return cos(a);
    case OP_TANH: return tanh(a);
    case OP_ERF: return erf(a);
    case OP_SIGMOID: return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a));
    case OP_EQ: return a == b;
    case OP_NE: return a != b;
    case OP_LT: return a < b;
    case OP_LE: return a <= b;
    default: assert(!"not a float op"); return 0;
    }
}

Bits eval_elementwise(OpKind kind, Type result_type, Type operand_type, const Bits *operands) {
    if (kind == OP_SELECT)
        return operands[0] ? operands[1] : operands[2];
    if (kind == OP_CAST)
        return bits_convert(result_type, operand_type, operands[0]);
    if (kind == OP_BITCAST)
        return bits_wrap(result_type, operands[0]);
    Bits second = op_info[kind].num_operands > 1 ? operands[1] : 0;
    if (!type_is_float(operand_type))
        return bits_wrap(result_type, eval_integer(kind, operand_type, operands[0], second));
    double a = bits_to_double(operand_type, operands[0]), b = bits_to_double(operand_type, second);
    if (kind == OP_FMA) {
        double c = bits_to_double(operand_type, operands[2]);
        return bits_from_double(result_type,
                                result_type == TYPE_F32 ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c));
    }
    double result = eval_float(kind, a, b);
    return result_type == TYPE_BOOL ? result != 0 : bits_from_double(result_type, result);
}
