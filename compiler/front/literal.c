#include "compiler/front/literal.h"

#include "compiler/ir/eval.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef __int128 Wide;

Literal literal_from_bits(Type type, Bits bits) {
    if (type_is_float(type))
        return literal_float(bits_to_double(type, bits));
    if (type == TYPE_BOOL)
        return literal_bool(bits);
    return literal_integer(type_is_signed(type) ? (Wide)(int64_t)bits : (Wide)bits);
}

bool literal_from_text(const char *text, Literal *literal) {
    if (strcmp(text, "true") == 0 || strcmp(text, "false") == 0) {
        *literal = literal_bool(text[0] == 't');
        return true;
    }
    const char *digits = text + (text[0] == '-' || text[0] == '+');
    bool special = strcmp(digits, "inf") == 0 || strcmp(digits, "nan") == 0;
    if (!special && !isdigit((unsigned char)digits[0]))
        return false;
    bool hex = digits[0] == '0' && tolower((unsigned char)digits[1]) == 'x';
    char *end;
    if (special || (!hex && strpbrk(digits, ".eE"))) {
        *literal = literal_float(strtod(text, &end));
        return !*end && (special || isfinite(literal->real));
    }
    errno = 0;
    Wide magnitude = strtoull(digits, &end, hex ? 16 : 10);
    *literal = literal_integer(text[0] == '-' ? -magnitude : magnitude);
    return !*end && errno == 0;
}

double literal_real(Literal literal) { return literal.type == TYPE_F32 ? literal.real : (double)literal.integer; }

bool literal_fits(Literal literal, Type type) {
    if (type_is_float(type))
        return !isfinite(literal_real(literal)) || isfinite(bits_to_double(type, literal_convert(literal, type)));
    return literal.type != TYPE_F32 && literal.integer >= literal_from_bits(type, bits_least(type)).integer &&
           literal.integer <= literal_from_bits(type, bits_greatest(type)).integer;
}

/* A type that holds it as exactly as any. */
static Type holder(Literal literal) {
    if (literal.type != TYPE_I64)
        return literal.type == TYPE_BOOL ? TYPE_BOOL : TYPE_F64;
    return literal_fits(literal, TYPE_I64) ? TYPE_I64 : literal_fits(literal, TYPE_U64) ? TYPE_U64 : TYPE_F64;
}

Bits literal_convert(Literal literal, Type type) {
    if (literal.type != TYPE_F32 && type_is_integer(type))
        return bits_wrap(type, (uint64_t)literal.integer);
    Type from = holder(literal);
    return bits_convert(type, from,
                        from == TYPE_F64 ? bits_from_double(from, literal_real(literal)) : (Bits)literal.integer);
}

const char *literal_text(Arena *arena, Literal literal) {
    Text text = {.arena = arena};
    bits_print(&text, holder(literal), literal_convert(literal, holder(literal)));
    return text_string(&text);
}

/* Rounds down, so the remainder has the divisor's sign. */
static bool divide(OpKind kind, Wide a, Wide b, Wide *result) {
    if (b == 0)
        return false;
    if (b == -1)
        return !__builtin_mul_overflow(a, (Wide)(kind == OP_DIV ? -1 : 0), result);
    bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
    *result = kind == OP_DIV ? a / b - rounded_up : a % b + (rounded_up ? b : 0);
    return true;
}

/* Shifts and bit counts see 64 bits, as they would in an i64 or a u64. */
static bool fold_integers(OpKind kind, Wide a, Wide b, Wide *result) {
    bool shifts = b >= 0 && b < 64;
    switch (kind) {
    case OP_ADD: return !__builtin_add_overflow(a, b, result);
    case OP_SUB: return !__builtin_sub_overflow(a, b, result);
    case OP_MUL: return !__builtin_mul_overflow(a, b, result);
    case OP_NEG: return !__builtin_sub_overflow((Wide)0, a, result);
    case OP_ABS: return !__builtin_mul_overflow(a, (Wide)(a < 0 ? -1 : 1), result);
    case OP_SHL: return !__builtin_mul_overflow(a, shifts ? (Wide)1 << b : 0, result);
    case OP_DIV:
    case OP_MOD: return divide(kind, a, b, result);
    case OP_SHR: *result = a >> (shifts ? b : 127); break;
    case OP_MIN: *result = a < b ? a : b; break;
    case OP_MAX: *result = a < b ? b : a; break;
    case OP_AND: *result = a & b; break;
    case OP_OR: *result = a | b; break;
    case OP_XOR: *result = a ^ b; break;
    case OP_NOT: *result = ~a; break;
    case OP_EQ: *result = a == b; break;
    case OP_NE: *result = a != b; break;
    case OP_LT: *result = a < b; break;
    case OP_LE: *result = a <= b; break;
    default: *result = eval_elementwise(kind, TYPE_U64, TYPE_U64, (Bits[]){(Bits)a, (Bits)b});
    }
    return true;
}

bool literal_fold(OpKind kind, const Literal *operands, Literal *result) {
    int count = op_info[kind].num_operands;
    bool compares = op_info[kind].rule == RULE_COMPARE, in_float = op_info[kind].rule == RULE_FLOAT;
    Bits reals[3] = {0};
    for (int i = 0; i < count; i++) {
        in_float |= operands[i].type == TYPE_F32;
        reals[i] = literal_convert(operands[i], TYPE_F64);
    }
    if (in_float) {
        Type type = compares ? TYPE_BOOL : TYPE_F64;
        *result = literal_from_bits(type, eval_elementwise(kind, type, TYPE_F64, reals));
        return true;
    }
    Wide integer = 0;
    bool fits = fold_integers(kind, operands[0].integer, count > 1 ? operands[1].integer : 0, &integer);
    *result = compares || operands[0].type == TYPE_BOOL ? literal_bool(integer & 1) : literal_integer(integer);
    return fits;
}
