#include "codegen/host/expression.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
    OpKind kind;
    unsigned types;
    const char *text;
    Level operands, result;
} Operator;

static const Operator operators[] = {
    {OP_ADD, FOR_UNSIGNED | FOR_FLOAT, "+", LEVEL_ATOM, LEVEL_ANY},
    {OP_SUB, FOR_UNSIGNED | FOR_FLOAT, "-", LEVEL_ATOM, LEVEL_ANY},
    {OP_MUL, FOR_UNSIGNED | FOR_FLOAT, "*", LEVEL_ATOM, LEVEL_ANY},
    {OP_DIV, FOR_FLOAT, "/", LEVEL_ATOM, LEVEL_ANY},
    {OP_AND, FOR_BOOL, "&&", LEVEL_AND, LEVEL_AND},
    {OP_OR, FOR_BOOL, "||", LEVEL_COMPARISON, LEVEL_ANY},
    {OP_XOR, FOR_BOOL, "!=", LEVEL_ATOM, LEVEL_COMPARISON},
    {OP_AND, FOR_INTEGER, "&", LEVEL_ATOM, LEVEL_ANY},
    {OP_OR, FOR_INTEGER, "|", LEVEL_ATOM, LEVEL_ANY},
    {OP_EQ, FOR_ALL, "==", LEVEL_ATOM, LEVEL_COMPARISON},
    {OP_NE, FOR_ALL, "!=", LEVEL_ATOM, LEVEL_COMPARISON},
    {OP_LT, FOR_INTEGER | FOR_FLOAT, "<", LEVEL_ATOM, LEVEL_COMPARISON},
    {OP_LE, FOR_INTEGER | FOR_FLOAT, "<=", LEVEL_ATOM, LEVEL_COMPARISON},
};

static const Recipe recipes[] = {
    {OP_ADD, FOR_SIGNED, "return ($T)(($U)a + ($U)b);"},
    {OP_SUB, FOR_SIGNED, "return ($T)(($U)a - ($U)b);"},
    {OP_MUL, FOR_SIGNED, "return ($T)(($U)a * ($U)b);"},
    {OP_DIV, FOR_SIGNED, "return b == 0 ? 0 : b == -1 ? ($T)(0 - ($U)a) : a / b - (a % b != 0 && (a < 0) != (b < 0));"},
    {OP_DIV, FOR_UNSIGNED, "return b == 0 ? 0 : a / b;"},
    {OP_MOD, FOR_SIGNED, "return b == 0 || b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);"},
    {OP_MOD, FOR_UNSIGNED, "return b == 0 ? 0 : a % b;"},
    {OP_MOD, FOR_FLOAT,
     "a = __builtin_fmod$f(a, b);\n    return a == 0 ? __builtin_copysign$f(0, b) : (a < 0) != (b < 0) ? a + b : a;"},
    {OP_MIN, FOR_INTEGER, "return a < b ? a : b;"},
    {OP_MAX, FOR_INTEGER, "return a > b ? a : b;"},
    {OP_MIN, FOR_FLOAT, "return a != a || a < b || (a == b && __builtin_signbit(a)) ? a : b;"},
    {OP_MAX, FOR_FLOAT, "return a != a || a > b || (a == b && !__builtin_signbit(a)) ? a : b;"},
    {OP_NEG, FOR_INTEGER, "return ($T)(0 - ($U)a);"},
    {OP_NEG, FOR_FLOAT, "return -a;"},
    {OP_ABS, FOR_SIGNED, "return a < 0 ? ($T)(0 - ($U)a) : a;"},
    {OP_ABS, FOR_UNSIGNED, "return a;"},
    {OP_ABS, FOR_FLOAT, "return __builtin_fabs$f(a);"},
    {OP_XOR, FOR_INTEGER, "return a ^ b;"},
    {OP_NOT, FOR_INTEGER, "return ~a;"},
    {OP_SHL, FOR_INTEGER, "return ($U)b < $W ? ($T)(($U)a << b) : 0;"},
    {OP_SHR, FOR_SIGNED, "return a >> (($U)b < $W ? b : $W - 1);"},
    {OP_SHR, FOR_UNSIGNED, "return b < $W ? a >> b : 0;"},
    {OP_BIT_WIDTH, FOR_INTEGER, "return a ? ($T)(64 - __builtin_clzll(($U)a)) : 0;"},
    {OP_POPCOUNT, FOR_INTEGER, "return ($T)__builtin_popcountll(($U)a);"},
    {OP_LT, FOR_BOOL, "return !a && b;"},
    {OP_LE, FOR_BOOL, "return !a || b;"},
    {OP_IN_RANGE, FOR_INTEGER, "return ($U)a < ($U)b;"},
    {OP_ROUND, FOR_FLOAT, "return __builtin_nearbyint$f(a);"},
    {OP_RSQRT, FOR_FLOAT, "return 1 / __builtin_sqrt$f(a);"},
    {OP_SIGMOID, FOR_FLOAT, "$T e = __builtin_exp$f(-__builtin_fabs$f(a));\n    return (a < 0 ? e : 1) / (1 + e);"},
    {0},
};

#define STICKY(overflows) "return a == INT64_MIN || b == INT64_MIN || " overflows " ? INT64_MIN : a;"

static const Recipe checked_recipes[] = {
    {OP_ADD, FOR_SIGNED, STICKY("__builtin_add_overflow(a, b, &a)")},
    {OP_SUB, FOR_SIGNED, STICKY("__builtin_sub_overflow(a, b, &a)")},
    {OP_MUL, FOR_SIGNED, STICKY("__builtin_mul_overflow(a, b, &a)")},
    {OP_SHL, FOR_SIGNED, STICKY("__builtin_mul_overflow(a, (uint64_t)b < 64 ? 1ull << b : 0, &a)")},
    {0},
};

const char *c_type(Type type) {
    static const char *const names[NUM_TYPES] = {
        [TYPE_BOOL] = "bool",    [TYPE_I8] = "int8_t",    [TYPE_I16] = "int16_t",    [TYPE_I32] = "int32_t",
        [TYPE_I64] = "int64_t",  [TYPE_U8] = "uint8_t",   [TYPE_U16] = "uint16_t",   [TYPE_U32] = "uint32_t",
        [TYPE_U64] = "uint64_t", [TYPE_F16] = "kiln_f16", [TYPE_BF16] = "kiln_bf16", [TYPE_F32] = "float",
        [TYPE_F64] = "double",
    };
    return names[type];
}

const char *c_enumerator(Arena *arena, const char *prefix, const char *word) {
    char *name = arena_printf(arena, "%s%s", prefix, word);
    for (char *at = name; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return name;
}

const char *c_string(Arena *arena, const char *string) {
    Text text = {.arena = arena};
    text_quote(&text, string);
    return text_string(&text);
}

const char *c_comment(Arena *arena, const char *string) {
    const char *quoted = c_string(arena, string);
    return strlen(quoted) == strlen(string) + 2 ? string : quoted;
}

const char *c_operand(Arena *arena, Expression x, Level loosest) {
    return x.level <= loosest ? x.text : arena_printf(arena, "(%s)", x.text);
}

static TypeClass class_of(Type type) {
    return type == TYPE_BOOL      ? FOR_BOOL
           : type_is_float(type)  ? FOR_FLOAT
           : type_is_signed(type) ? FOR_SIGNED
                                  : FOR_UNSIGNED;
}

/* For types of 32 and 64 bits. */
static Type unsigned_twin(Type type) { return type_bytes(type) == 8 ? TYPE_U64 : TYPE_U32; }

/* Whether C does arithmetic on it. The 16-bit floats are only bits. */
static bool is_c_float(Type type) { return type == TYPE_F32 || type == TYPE_F64; }

// ---- Helpers

typedef struct {
    Type operand_type, result_type;
    int num_operands;
    const char *verb, *body;
} Helper;

static void append_body(Text *out, const char *body, Type type) {
    for (const char *at = body; *at; at++) {
        if (*at != '$') {
            text_append(out, at, 1);
            continue;
        }
        switch (*++at) {
        case 'T': text_puts(out, c_type(type)); break;
        case 'U': text_puts(out, c_type(unsigned_twin(type))); break;
        case 'W': text_printf(out, "%d", 8 * type_bytes(type)); break;
        default: text_puts(out, type == TYPE_F32 ? "f" : ""); break;
        }
    }
}

static Expression call_helper(Helpers *helpers, Helper helper, const Expression *operands) {
    Text call = {.arena = helpers->text.arena};
    text_printf(&call, "%s_%s(", type_name(helper.operand_type), helper.verb);
    void **defined = map_slot(&helpers->defined, hash_bytes(call.chars, call.length));
    if (!*defined) {
        *defined = helpers;
        text_printf(&helpers->text, "static inline %s %s", c_type(helper.result_type), call.chars);
        for (int i = 0; i < helper.num_operands; i++)
            text_printf(&helpers->text, "%s%s %c", i ? ", " : "", c_type(helper.operand_type), 'a' + i);
        text_puts(&helpers->text, ") {\n    ");
        append_body(&helpers->text, helper.body, helper.operand_type);
        text_puts(&helpers->text, "\n}\n\n");
    }
    for (int i = 0; i < helper.num_operands; i++)
        text_printf(&call, "%s%s", i ? ", " : "", operands[i].text);
    text_puts(&call, ")");
    return c_atom(call.chars);
}

Expression c_convert_by_helper(Helpers *helpers, Type to, Type from, const char *word, const char *body, Expression x) {
    const char *verb = arena_printf(helpers->text.arena, "%s_%s", word, type_name(to));
    return call_helper(helpers, (Helper){from, to, 1, verb, body}, &x);
}

// ---- Constants and conversions

Expression c_plain_cast(Arena *arena, Type to, Expression x) {
    return c_atom(arena_printf(arena, "(%s)%s", c_type(to), c_operand(arena, x, LEVEL_ATOM)));
}

Expression c_bitcast(Helpers *helpers, Type to, Type from, Expression x) {
    Arena *arena = helpers->text.arena;
    if (is_c_float(to) == is_c_float(from))
        return c_plain_cast(arena, to, x);
    const char *body =
        helpers->dialect
            ? helpers->dialect->bitcast_body(arena, to)
            : arena_printf(arena, "union { $T from; %s to; } both = {a};\n    return both.to;", c_type(to));
    return c_convert_by_helper(helpers, to, from, "as", body, x);
}

Expression c_constant(Helpers *helpers, Type type, Bits bits) {
    Arena *arena = helpers->text.arena;
    if (type == TYPE_BOOL)
        return c_atom(bits ? "true" : "false");
    if (type_is_signed(type) && bits == bits_least(type))
        return c_atom(helpers->dialect ? arena_printf(arena, "(%" PRId64 " - 1)", (int64_t)bits + 1)
                                       : arena_printf(arena, "INT%d_MIN", 8 * type_bytes(type)));
    if (type_is_signed(type))
        return c_atom(arena_printf(arena, "%" PRId64, (int64_t)bits));
    if (!is_c_float(type))
        return c_atom(arena_printf(arena, "%" PRIu64 "%s", bits,
                                   type == TYPE_U64   ? "ul"
                                   : type == TYPE_U32 ? "u"
                                                      : ""));
    if (!isfinite(bits_to_double(type, bits)))
        return c_bitcast(helpers, type, unsigned_twin(type), c_atom(arena_printf(arena, "0x%" PRIx64, bits)));
    Text text = {.arena = arena};
    bits_print(&text, type, bits);
    text_puts(&text, type == TYPE_F32 ? "f" : "");
    return c_atom(text.chars);
}

static Expression saturate(Helpers *helpers, Type to, Type from, Expression x) {
    const char *least = c_constant(helpers, to, bits_least(to)).text;
    const char *most = c_constant(helpers, to, bits_greatest(to)).text;
    const char *body = arena_printf(
        helpers->text.arena, "if (a <= ($T)%s)\n        return %s;\n    return a >= ($T)%s ? %s : a == a ? (%s)a : 0;",
        least, least, most, most, c_type(to));
    return c_convert_by_helper(helpers, to, from, "to", body, x);
}

static Expression float_from_16_bits(Helpers *helpers, Type from, Expression x) {
    if (helpers->dialect)
        return helpers->dialect->cast_16_bits(helpers, TYPE_F32, from, x);
    return c_atom(arena_printf(helpers->text.arena, "kiln_from_%s(%s)", type_name(from), x.text));
}

static Expression float_to_16_bits(Helpers *helpers, Type to, Type from, Expression x) {
    Arena *arena = helpers->text.arena;
    if (helpers->dialect)
        return helpers->dialect->cast_16_bits(helpers, to, from, x);
    return c_atom(arena_printf(arena, "kiln_to_%s(%s)", type_name(to), c_plain_cast(arena, TYPE_F64, x).text));
}

static Expression cast(Helpers *helpers, Type to, Type from, Expression x) {
    Arena *arena = helpers->text.arena;
    if (type_is_float(from) && !is_c_float(from))
        return cast(helpers, to, TYPE_F32, float_from_16_bits(helpers, from, x));
    if (type_is_float(to) && !is_c_float(to))
        return float_to_16_bits(helpers, to, from, x);
    if (to == from)
        return x;
    // Compilers warn of much that mixes bools and numbers in the open.
    if (to == TYPE_BOOL || from == TYPE_BOOL)
        return c_convert_by_helper(helpers, to, from, "to", "return a != 0;", x);
    return type_is_float(from) && !type_is_float(to) ? saturate(helpers, to, from, x) : c_plain_cast(arena, to, x);
}

const char *c_to_slot(Helpers *helpers, const Value *value, Expression x) {
    Arena *arena = helpers->text.arena;
    if (value_is_array(value))
        return arena_printf(arena, "(uintptr_t)%s", x.text);
    if (is_c_float(value->type))
        return c_bitcast(helpers, unsigned_twin(value->type), value->type, x).text;
    return type_is_signed(value->type) ? c_plain_cast(arena, TYPE_U64, x).text : x.text;
}

const char *c_scalar_from_slot(Helpers *helpers, Type type, const char *slot) {
    Arena *arena = helpers->text.arena;
    if (type == TYPE_BOOL)
        return arena_printf(arena, "(uint8_t)%s != 0", slot);
    Expression bits = c_plain_cast(arena, is_c_float(type) ? unsigned_twin(type) : type, c_atom(slot));
    return is_c_float(type) ? c_bitcast(helpers, type, unsigned_twin(type), bits).text : bits.text;
}

// ---- Arithmetic

static const char *find_recipe(const Recipe *table, OpKind kind, Type type) {
    while (table->body && !(table->kind == kind && table->types & class_of(type)))
        table++;
    return table->body;
}

static const char *find_body(const Helpers *helpers, OpKind kind, Type type) {
    const char *body = helpers->dialect ? find_recipe(helpers->dialect->recipes, kind, type) : NULL;
    body = body ? body : find_recipe(recipes, kind, type);
    if (body)
        return body;
    assert(is_c_float(type));
    return arena_printf(helpers->text.arena, "return __builtin_%s$f(%.*s);", op_info[kind].text,
                        3 * op_info[kind].num_operands - 2, "a, b, c");
}

Expression c_arithmetic(Helpers *helpers, OpKind kind, Type type, const Expression *operands, Overflow overflow) {
    Arena *arena = helpers->text.arena;
    for (const Operator *infix = operators; infix < operators + COUNT_OF(operators); infix++)
        if (infix->kind == kind && infix->types & class_of(type))
            return (Expression){arena_printf(arena, "%s %s %s", c_operand(arena, operands[0], infix->operands),
                                             infix->text, c_operand(arena, operands[1], infix->operands)),
                                infix->result};
    const OpInfo *info = &op_info[kind];
    Helper helper = {type, info->rule == RULE_COMPARE ? TYPE_BOOL : type, info->num_operands, info->text,
                     find_body(helpers, kind, type)};
    const char *checked = overflow == OVERFLOW_STICKS ? find_recipe(checked_recipes, kind, type) : NULL;
    if (checked && type == TYPE_I64) {
        helper.body = checked;
        helper.verb = arena_printf(arena, "checked_%s", helper.verb);
    }
    return call_helper(helpers, helper, operands);
}

Expression c_elementwise(Helpers *helpers, const Op *op, const Expression *operands, Overflow overflow) {
    Arena *arena = helpers->text.arena;
    Type from = op_operand(op, 0)->type, to = op_result(op, 0)->type;
    if (op->kind == OP_ALIGNED)
        return operands[0];
    if (op->kind == OP_CAST)
        return cast(helpers, to, from, operands[0]);
    if (op->kind == OP_BITCAST)
        return c_bitcast(helpers, to, from, operands[0]);
    if (op->kind == OP_NOT && to == TYPE_BOOL)
        return (Expression){arena_printf(arena, "!%s", c_operand(arena, operands[0], LEVEL_NOT)), LEVEL_NOT};
    if (op->kind == OP_SELECT)
        return (Expression){arena_printf(arena, "%s ? %s : %s", c_operand(arena, operands[0], LEVEL_AND),
                                         c_operand(arena, operands[1], LEVEL_NOT),
                                         c_operand(arena, operands[2], LEVEL_NOT)),
                            LEVEL_ANY};
    return c_arithmetic(helpers, op->kind, from, operands, overflow);
}
