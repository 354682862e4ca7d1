/* Scalar types, the meaning of elementwise ops, and the builder's simplifications. */
#include "compiler/ir/eval.h"
#include "tests/unit/fixture.h"

#include <math.h>

static const Type halves[] = {TYPE_F16, TYPE_BF16};

START_TEST(halves_round_to_nearest_even_everywhere) {
    for (int i = 0; i < COUNT_OF(halves); i++) {
        Type type = halves[i];
        int wrong = 0;
        for (Bits bits = 0; bits < bits_largest_finite(type); bits++) {
            double value = bits_to_double(type, bits), middle = (value + bits_to_double(type, bits + 1)) / 2;
            wrong += bits_from_double(type, value) != bits || bits_from_double(type, -value) != (bits | 0x8000);
            wrong += bits_from_double(type, middle) != bits + (bits & 1);
            wrong += bits_from_double(type, nextafter(middle, 0)) != bits;
            wrong += bits_from_double(type, nextafter(middle, INFINITY)) != bits + 1;
        }
        ck_assert_int_eq(wrong, 0);
    }
    ck_assert_uint_eq(bits_from_double(TYPE_F16, 1), 0x3c00);
    ck_assert_uint_eq(bits_from_double(TYPE_BF16, 1), 0x3f80);
    ck_assert_uint_eq(bits_from_double(TYPE_F16, 65519.9), 0x7bff);
    ck_assert_uint_eq(bits_from_double(TYPE_F16, 65520), 0x7c00);
}
END_TEST

static int64_t truncated(Type to, double value) {
    return (int64_t)bits_convert(to, TYPE_F64, bits_from_double(TYPE_F64, value));
}

START_TEST(casts_truncate_saturate_and_wrap) {
    ck_assert_int_eq(truncated(TYPE_I32, -2.9), -2);
    ck_assert_int_eq(truncated(TYPE_I8, 1e9), 127);
    ck_assert_int_eq(truncated(TYPE_U8, -3), 0);
    ck_assert_int_eq(truncated(TYPE_I64, 0x1p63), INT64_MAX);
    ck_assert_int_eq(truncated(TYPE_I64, -INFINITY), INT64_MIN);
    ck_assert_int_eq(truncated(TYPE_I32, NAN), 0);
    ck_assert_int_eq((int64_t)bits_convert(TYPE_I8, TYPE_I64, 200), -56);
    ck_assert_uint_eq(bits_convert(TYPE_U16, TYPE_I8, (Bits)-1), 65535);
    ck_assert_uint_eq(bits_convert(TYPE_BOOL, TYPE_I64, 256), 1);
}
END_TEST

/* Through a double, the last bit would be lost, and the tie would then round down. */
START_TEST(wide_integers_round_once) {
    Bits above_tie = ((Bits)1 << 60) + ((Bits)1 << 36) + 1;
    ck_assert(bits_to_double(TYPE_F32, bits_convert(TYPE_F32, TYPE_I64, above_tie)) == 0x1p60 + 0x1p37);
}
END_TEST

static const char *spelled(Type type, double value) {
    Text text = {.arena = &arena};
    bits_print(&text, type, bits_from_double(type, value));
    return text_string(&text);
}

START_TEST(floats_print_shortest) {
    ck_assert_str_eq(spelled(TYPE_F32, 0.1), "0.1");
    ck_assert_str_eq(spelled(TYPE_F32, 100), "100.0");
    ck_assert_str_eq(spelled(TYPE_F32, -0.0), "-0.0");
    ck_assert_str_eq(spelled(TYPE_BF16, 3.14159), "3.14");
    ck_assert_str_eq(spelled(TYPE_F64, 1e300), "1e+300");
}
END_TEST

START_TEST(integer_ops_are_total) {
    static const struct {
        OpKind kind;
        Type type;
        int64_t x, y, result;
    } cases[] = {
        {OP_DIV, TYPE_I64, -7, 2, -4},
        {OP_MOD, TYPE_I64, -7, 2, 1},
        {OP_MOD, TYPE_I32, 7, -2, -1},
        {OP_DIV, TYPE_I32, 7, 0, 0},
        {OP_DIV, TYPE_I64, INT64_MIN, -1, INT64_MIN},
        {OP_MOD, TYPE_I64, INT64_MIN, -1, 0},
        {OP_DIV, TYPE_U64, -1, 2, INT64_MAX},
        {OP_ADD, TYPE_I32, INT32_MAX, 1, INT32_MIN},
        {OP_SUB, TYPE_U32, 0, 1, UINT32_MAX},
        {OP_SHL, TYPE_I32, 1, 32, 0},
        {OP_SHL, TYPE_I64, 1, -1, 0},
        {OP_SHR, TYPE_I32, -8, 99, -1},
        {OP_BIT_WIDTH, TYPE_I32, -1, 0, 32},
        {OP_POPCOUNT, TYPE_I32, -2, 0, 31},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Bits operands[3] = {(Bits)cases[i].x, (Bits)cases[i].y};
        Bits result = eval_elementwise(cases[i].kind, cases[i].type, cases[i].type, operands);
        ck_assert_msg((int64_t)result == cases[i].result, "case %d gives %lld", i, (long long)result);
    }
}
END_TEST

static double in_f32(OpKind kind, double x, double y) {
    Bits operands[3] = {bits_from_double(TYPE_F32, x), bits_from_double(TYPE_F32, y)};
    return bits_to_double(TYPE_F32, eval_elementwise(kind, TYPE_F32, TYPE_F32, operands));
}

START_TEST(float_ops_keep_special_values) {
    ck_assert(isnan(in_f32(OP_MAX, 1, NAN)) && isnan(in_f32(OP_MAX, NAN, 1)) && isnan(in_f32(OP_MIN, 1, NAN)));
    ck_assert(signbit(in_f32(OP_MIN, 0.0, -0.0)) && !signbit(in_f32(OP_MAX, -0.0, 0.0)));
    ck_assert(in_f32(OP_MOD, -1, 4) == 3 && in_f32(OP_ROUND, 2.5, 0) == 2);
    ck_assert(in_f32(OP_SIGMOID, -INFINITY, 0) == 0 && in_f32(OP_SIGMOID, INFINITY, 0) == 1);
}
END_TEST

static const double edges[] = {0, -0.0, 1, -1, 2, 31, 64, -7.5, INFINITY, -INFINITY, NAN};

static Bits edge(Type type, int i) { return bits_convert(type, TYPE_F64, bits_from_double(TYPE_F64, edges[i])); }

/* The value of what was built from constants and one parameter. */
static Bits evaluate(const Value *value, Bits parameter) {
    if (value_is_const(value))
        return value->bits;
    if (value->op->kind == OP_PARAM)
        return parameter;
    Bits operands[3] = {0};
    for (int i = 0; i < value->op->operands.count; i++)
        operands[i] = evaluate(op_operand(value->op, i), parameter);
    return eval_elementwise(value->op->kind, value->type, op_operand(value->op, 0)->type, operands);
}

static void check_built(OpKind kind, Value *x, Value *y) {
    const Value *built = build_binary(&b, kind, x, y);
    for (int i = 0; i < COUNT_OF(edges); i++) {
        Bits input = edge(x->type, i), operands[3] = {evaluate(x, input), evaluate(y, input)};
        Bits found = evaluate(built, input), wanted = eval_elementwise(kind, built->type, x->type, operands);
        if (found != wanted &&
            !(isnan(bits_to_double(built->type, found)) && isnan(bits_to_double(built->type, wanted))))
            ck_abort_msg("%s of %s is wrong at %g", op_info[kind].text, type_name(x->type), edges[i]);
    }
}

START_TEST(simplifying_never_changes_a_result) {
    static const Type types[] = {TYPE_I32, TYPE_I64, TYPE_U32, TYPE_U64, TYPE_F32, TYPE_F64};
    static const OpKind kinds[] = {OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MOD, OP_MIN, OP_MAX, OP_EQ,
                                   OP_NE,  OP_LT,  OP_LE,  OP_AND, OP_OR,  OP_XOR, OP_SHL, OP_SHR};
    for (int t = 0; t < COUNT_OF(types); t++) {
        Value *x = new_param(types[t]);
        for (int k = 0; k < COUNT_OF(kinds) && !(kinds[k] == OP_AND && type_is_float(x->type)); k++) {
            check_built(kinds[k], x, x);
            for (int i = 0; i < COUNT_OF(edges); i++) {
                Value *constant = const_bits(fn, x->type, edge(x->type, i));
                check_built(kinds[k], x, constant);
                check_built(kinds[k], constant, x);
            }
        }
    }
}
END_TEST

START_TEST(only_exact_rewrites_fire) {
    Value *n = new_param(TYPE_I32), *x = new_param(TYPE_F32);
    ck_assert_ptr_eq(build_binary_int(&b, OP_ADD, n, 0), n);
    ck_assert_ptr_ne(build_binary_int(&b, OP_ADD, x, 0), x);
    ck_assert_ptr_eq(build_cast(&b, TYPE_F32, build_cast(&b, TYPE_F64, x)), x);
    ck_assert_ptr_ne(build_cast(&b, TYPE_F32, build_cast(&b, TYPE_BF16, x)), x);
    ck_assert_ptr_ne(build_cast(&b, TYPE_I32, build_cast(&b, TYPE_F32, n)), n);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("scalar", halves_round_to_nearest_even_everywhere, casts_truncate_saturate_and_wrap,
                    wide_integers_round_once, floats_print_shortest, integer_ops_are_total,
                    float_ops_keep_special_values, simplifying_never_changes_a_result, only_exact_rewrites_fire);
}
