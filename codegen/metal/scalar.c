/* Where Metal's scalars differ from C's. Section numbers are those of the Metal Shading Language Specification. */
#include "codegen/metal/emitter.h"

/* `%` is undefined for a negative operand (3.1). Math functions are asked for by their precise names (6.6); those that
 * are missing here never outlive expand-math. */
static const Recipe recipes[] = {
    {OP_DIV, FOR_SIGNED,
     "if (b == 0 || b == -1)\n        return ($T)(($U)a * ($U)b);\n"
     "    return a / b - (a / b * b != a && (a < 0) != (b < 0));"},
    {OP_MOD, FOR_SIGNED,
     "const $T rest = b == 0 || b == -1 ? 0 : a - a / b * b;\n"
     "    return rest != 0 && (a < 0) != (b < 0) ? rest + b : rest;"},
    {OP_MIN, FOR_FLOAT, "return a != a || a < b || (a == b && signbit(a)) ? a : b;"},
    {OP_MAX, FOR_FLOAT, "return a != a || a > b || (a == b && !signbit(a)) ? a : b;"},
    {OP_ABS, FOR_FLOAT, "return fabs(a);"},
    {OP_BIT_WIDTH, FOR_INTEGER, "return ($T)($W - clz(($U)a));"},
    {OP_POPCOUNT, FOR_INTEGER, "return ($T)popcount(($U)a);"},
    {OP_FMA, FOR_FLOAT, "return fma(a, b, c);"},
    {OP_FLOOR, FOR_FLOAT, "return floor(a);"},
    {OP_CEIL, FOR_FLOAT, "return ceil(a);"},
    {OP_ROUND, FOR_FLOAT, "return rint(a);"},
    {OP_SQRT, FOR_FLOAT, "return precise::sqrt(a);"},
    {OP_RSQRT, FOR_FLOAT, "return precise::rsqrt(a);"},
    {OP_EXP2, FOR_FLOAT, "return precise::exp2(a);"},
    {OP_LOG2, FOR_FLOAT, "return precise::log2(a);"},
    {OP_POW, FOR_FLOAT, "return b == 2 ? a * a : b == 3 ? a * a * a : precise::pow(a, b);"},
    {OP_SIN, FOR_FLOAT, "return precise::sin(a);"},
    {OP_COS, FOR_FLOAT, "return precise::cos(a);"},
    {0},
};

static const char *bitcast_body(Arena *arena, Type to) {
    return arena_printf(arena, "return as_type<%s>(a);", c_type(to));
}

/* Two roundings to nearest can differ from one. So a wide integer first keeps 24 bits, the lowest of them set if
 * anything was lost, which f32 holds exactly. */
static const char odd_f32_body[] = "const uint64_t size = a > 0 ? (uint64_t)a : 0 - (uint64_t)a;\n"
                                   "    const uint64_t spare = size >> 24 ? (1ul << (40 - clz(size))) - 1 : 0;\n"
                                   "    const float odd = (float)((size | ((size & spare) + spare)) & ~spare);\n"
                                   "    return a >= 0 ? odd : -odd;";

/* Adding just under half a unit, and the kept part's lowest bit, rounds ties to even. */
static const char bf16_body[] =
    "const uint bits = as_type<uint>(a);\n"
    "    return (ushort)(a != a ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);";

static Expression cast_16_bits(Helpers *helpers, Type to, Type from, Expression x) {
    if (to == TYPE_F32)
        return c_convert_by_helper(
            helpers, to, from, "to",
            from == TYPE_F16 ? "return (float)as_type<half>(a);" : "return as_type<float>((uint)a << 16);", x);
    // An integer that f32 would round is past the largest f16.
    if (to == TYPE_BF16 && type_is_integer(from) && type_bytes(from) > 2)
        x = c_convert_by_helper(helpers, TYPE_F32, from, "to_odd", odd_f32_body, x);
    else if (from != TYPE_F32)
        x = c_plain_cast(helpers->text.arena, TYPE_F32, x);
    return c_convert_by_helper(helpers, to, TYPE_F32, "to",
                               to == TYPE_F16 ? "return as_type<ushort>((half)a);" : bf16_body, x);
}

const ExpressionDialect metal_expressions = {recipes, bitcast_body, cast_16_bits};

const char *metal_stored_type(Type type) {
    static const char *const names[NUM_TYPES] = {
        [TYPE_BOOL] = "uchar", [TYPE_I8] = "char",    [TYPE_I16] = "short",   [TYPE_I32] = "int",
        [TYPE_I64] = "long",   [TYPE_U8] = "uchar",   [TYPE_U16] = "ushort",  [TYPE_U32] = "uint",
        [TYPE_U64] = "ulong",  [TYPE_F16] = "ushort", [TYPE_BF16] = "ushort", [TYPE_F32] = "float",
    };
    return names[type];
}
