/* Arithmetic by the language's rules: widening, literals that take the type they meet, shifts, and comparisons of
 * signed with unsigned. */
#include "compiler/front/lower.h"

/* Of the integers of one signedness, or of the floats, that meet. */
typedef struct {
    bool present;
    Type type;
} Largest;

static void meet(Largest *largest, Type type) {
    if (!largest->present || type_bytes(type) > type_bytes(largest->type))
        *largest = (Largest){true, type};
}

static bool expect_number(Lowering *l, const char *what, Item item) {
    if (!item_expect_scalar(l, item, arena_printf(l->arena, "an operand of '%s'", what)))
        return false;
    if (item_type(item) == TYPE_BOOL)
        lowering_error(l, item.node, "'%s' needs a number, but this is a bool; cast it, as in i32(x)", what);
    return item_type(item) != TYPE_BOOL;
}

static bool expect_integer(Lowering *l, const char *what, Item item) {
    if (!expect_number(l, what, item))
        return false;
    if (type_is_float(item_type(item)))
        lowering_error(l, item.node, "'%s' needs an integer, but this is %s", what, item_describe(l, item));
    return !type_is_float(item_type(item));
}

/* Reports only the first operand that is wrong: the others are often wrong in the same way. */
static bool expect_all(Lowering *l, const char *what, const Item *operands, int count,
                       bool (*expect)(Lowering *l, const char *what, Item item)) {
    for (int i = 0; i < count; i++)
        if (!expect(l, what, operands[i]))
            return false;
    return true;
}

static bool is_wide_unsigned(Item item) {
    return item.kind == ITEM_SCALAR && type_is_unsigned(type_widened(item.value->type));
}

static bool is_signed(Item item) { return item.kind == ITEM_SCALAR && type_is_signed(item.value->type); }

bool common_type(Lowering *l, Node *node, const char *what, const Item *operands, int count, Type *type) {
    if (!expect_all(l, what, operands, count, expect_number))
        return false;
    Largest floats = {0}, signeds = {0}, unsigneds = {0};
    bool typed = false;
    for (const Item *item = operands; item < operands + count; item++) {
        typed |= item->kind == ITEM_SCALAR;
        if (type_is_float(item_type(*item)))
            meet(&floats, type_widened(item_type(*item)));
        else if (is_signed(*item) || is_wide_unsigned(*item))
            meet(is_signed(*item) ? &signeds : &unsigneds, item->value->type);
    }
    if (!floats.present && signeds.present && unsigneds.present) {
        lowering_error(l, node, "'%s' mixes signed %s with unsigned %s, which needs a cast", what,
                       type_name(signeds.type), type_name(unsigneds.type));
        return false;
    }
    *type = floats.present      ? floats.type
            : unsigneds.present ? unsigneds.type
            : signeds.present   ? type_widened(signeds.type)
            : typed             ? TYPE_I32
                                : TYPE_I64;
    return true;
}

/* False where the op is left to typed arithmetic: a division by zero is a fault, and a math function that overflows an
 * f32 gives infinity. */
static bool fold_literals(Lowering *l, Node *node, OpKind kind, const Item *operands, Item *result) {
    Literal literals[3] = {0}, folded;
    for (int i = 0; i < op_info[kind].num_operands; i++) {
        if (operands[i].kind != ITEM_LITERAL)
            return false;
        literals[i] = operands[i].literal;
    }
    bool divides = (kind == OP_DIV || kind == OP_MOD) && literals[0].type == TYPE_I64 && literals[1].type == TYPE_I64;
    if (divides && literals[1].integer == 0)
        return false;
    if (!literal_fold(kind, literals, &folded)) {
        *result = lowering_error(l, node, "this constant does not fit in any integer type");
        return true;
    }
    *result = item_literal(node, folded);
    return !(op_info[kind].flags & MATH) || literal_fits(folded, TYPE_F32);
}

static bool are_bools(const Item *operands, int count) {
    for (int i = 0; i < count; i++)
        if (!item_is_scalar(operands[i]) || item_type(operands[i]) != TYPE_BOOL)
            return false;
    return true;
}

static bool operand_type(Lowering *l, Node *node, const char *what, OpKind kind, const Item *operands, Type *type) {
    int count = op_info[kind].num_operands;
    TypeRule rule = op_info[kind].rule;
    *type = TYPE_BOOL;
    if ((rule == RULE_LOGIC || kind == OP_EQ || kind == OP_NE) && are_bools(operands, count))
        return true;
    if ((rule == RULE_LOGIC || rule == RULE_INTEGER) && !expect_all(l, what, operands, count, expect_integer))
        return false;
    // A float function meets its operands with a float literal, which makes integers f32.
    Item met[4] = {item_literal(node, literal_float(0))};
    for (int i = 0; i < count; i++)
        met[i + 1] = operands[i];
    return common_type(l, node, what, met + (rule != RULE_FLOAT), count + (rule == RULE_FLOAT), type);
}

Item lower_arithmetic(Lowering *l, Node *node, const char *what, OpKind kind, const Item *operands) {
    Type type;
    Item folded;
    if (!operand_type(l, node, what, kind, operands, &type))
        return item_error();
    if (fold_literals(l, node, kind, operands, &folded))
        return folded;
    Value *values[3] = {0};
    for (int i = 0; i < op_info[kind].num_operands; i++)
        if (!(values[i] = item_to_type(l, operands[i], type)))
            return item_error();
    if ((kind == OP_DIV || kind == OP_MOD) && type_is_integer(type))
        lowering_check(l, build_binary_int(&l->b, OP_NE, values[1], 0), "integer division by zero");
    Type result = op_info[kind].rule == RULE_COMPARE ? TYPE_BOOL : type;
    return item_scalar(node, build_elementwise(&l->b, kind, result, values));
}

/* Every count outside 0..63 has the same effect, and must stay outside when it is narrowed. */
static Value *shift_count(Lowering *l, Item count, Type type) {
    enum { TOO_FAR = 64 };
    Literal known;
    if (item_is_constant(count, &known))
        return const_int(l->b.fn, type, known.integer >= 0 && known.integer < TOO_FAR ? (int)known.integer : TOO_FAR);
    Value *value = count.value;
    if (type_bytes(value->type) > type_bytes(type))
        value = build_binary_int(&l->b, OP_MIN, build_cast(&l->b, TYPE_U64, value), TOO_FAR);
    return build_cast(&l->b, type, value);
}

static Item lower_shift(Lowering *l, Node *node, const char *what, OpKind kind, const Item *operands) {
    Item folded;
    if (!expect_all(l, what, operands, 2, expect_integer))
        return item_error();
    if (fold_literals(l, node, kind, operands, &folded))
        return folded;
    Value *x = item_to_type(l, operands[0], type_widened(item_type(operands[0])));
    return x ? item_scalar(node, build_binary(&l->b, kind, x, shift_count(l, operands[1], x->type))) : item_error();
}

/* An i64 holds every u32. Against a u64, a negative number is simply less. */
static Value *compare_mixed(Builder *b, OpKind kind, Value *x, Value *y) {
    bool signed_first = type_is_signed(x->type);
    Type type = (signed_first ? y : x)->type == TYPE_U64 ? TYPE_U64 : TYPE_I64;
    Value *left = build_cast(b, type, x), *right = build_cast(b, type, y);
    Value *compared = build_binary(b, kind, left, right);
    if (type == TYPE_I64)
        return compared;
    Value *negative = build_binary_int(b, OP_LT, build_cast(b, TYPE_I64, signed_first ? x : y), 0);
    if (kind == OP_NE || (kind != OP_EQ && signed_first))
        return build_binary(b, OP_OR, negative, compared);
    return build_binary(b, OP_AND, build_unary(b, OP_NOT, negative), compared);
}

Item lower_operator(Lowering *l, Node *node, Operator op, Item left, Item right) {
    static const OpKind kinds[] = {
        [OPERATOR_ADD] = OP_ADD,     [OPERATOR_SUB] = OP_SUB,     [OPERATOR_MUL] = OP_MUL, [OPERATOR_DIV] = OP_DIV,
        [OPERATOR_MOD] = OP_MOD,     [OPERATOR_SHL] = OP_SHL,     [OPERATOR_SHR] = OP_SHR, [OPERATOR_BIT_OR] = OP_OR,
        [OPERATOR_BIT_AND] = OP_AND, [OPERATOR_BIT_XOR] = OP_XOR, [OPERATOR_EQ] = OP_EQ,   [OPERATOR_NE] = OP_NE,
        [OPERATOR_LT] = OP_LT,       [OPERATOR_LE] = OP_LE,       [OPERATOR_GT] = OP_LT,   [OPERATOR_GE] = OP_LE,
    };
    OpKind kind = kinds[op];
    bool swaps = op == OPERATOR_GT || op == OPERATOR_GE;
    Item operands[3] = {swaps ? right : left, swaps ? left : right};
    if (left.kind == ITEM_ERROR || right.kind == ITEM_ERROR)
        return item_error();
    if (kind == OP_SHL || kind == OP_SHR)
        return lower_shift(l, node, operator_text(op), kind, operands);
    bool mixed = (is_signed(operands[0]) && is_wide_unsigned(operands[1])) ||
                 (is_wide_unsigned(operands[0]) && is_signed(operands[1]));
    if (mixed && op_info[kind].rule == RULE_COMPARE)
        return item_scalar(node, compare_mixed(&l->b, kind, operands[0].value, operands[1].value));
    return lower_arithmetic(l, node, operator_text(op), kind, operands);
}

Item lower_unary_operator(Lowering *l, Node *node, Item operand) {
    if (node->op == OPERATOR_NOT && !item_condition(l, operand))
        return item_error();
    if (node->op == OPERATOR_BIT_NOT && are_bools(&operand, 1))
        return lowering_error(l, node, "'~' needs an integer, but this is a bool; negate a bool with '!'");
    return lower_arithmetic(l, node, operator_text(node->op), node->op == OPERATOR_SUB ? OP_NEG : OP_NOT,
                            (Item[3]){operand});
}
