/* The built-in functions. Resolving has checked the number of their arguments. */
#include "compiler/front/lower.h"

#include <math.h>

static bool are_literals(ItemList items) {
    VEC_FOR(item, &items)
        if (item->kind != ITEM_LITERAL)
            return false;
    return true;
}

/* Converts all the arguments to the type in which they meet, unless they are all literals. */
static bool promote(Lowering *l, Node *call, ItemList arguments) {
    Type type;
    if (!common_type(l, call, call->text, arguments.items, arguments.count, &type))
        return false;
    if (are_literals(arguments))
        return true;
    VEC_FOR(argument, &arguments)
        if ((*argument = item_convert(l, *argument, item_of_type(type))).kind == ITEM_ERROR)
            return false;
    return true;
}

static Item apply(Lowering *l, Node *call, OpKind kind, Item x, Item y) {
    return lower_arithmetic(l, call, call->text, kind, (Item[3]){x, y});
}

static Item lower_extreme(Lowering *l, Node *call, ItemList arguments) {
    if (!promote(l, call, arguments))
        return item_error();
    Item result = arguments.items[0];
    for (int i = 1; i < arguments.count; i++)
        result = apply(l, call, call->symbol->builtin->op, result, arguments.items[i]);
    return result;
}

static Item lower_clamp(Lowering *l, Node *call, ItemList arguments) {
    if (!promote(l, call, arguments))
        return item_error();
    return apply(l, call, OP_MIN, apply(l, call, OP_MAX, arguments.items[0], arguments.items[1]), arguments.items[2]);
}

static Item lower_classification(Lowering *l, Node *call, Item x) {
    Item infinity = item_literal(call, literal_float(INFINITY));
    Type type;
    if (!common_type(l, call, call->text, (Item[]){x, infinity}, 2, &type))
        return item_error();
    x = x.kind == ITEM_LITERAL ? x : item_convert(l, x, item_of_type(type));
    if (call->symbol->builtin->op == OP_NE)
        return apply(l, call, OP_NE, x, x);
    return apply(l, call, OP_LT, apply(l, call, OP_ABS, x, x), infinity);
}

static bool promote_integers(Lowering *l, Node *call, ItemList arguments) {
    VEC_FOR(argument, &arguments)
        if (item_is_scalar(*argument) && type_is_float(item_type(*argument))) {
            lowering_error(l, argument->node, "'%s' needs an integer, but this is %s", call->text,
                           item_describe(l, *argument));
            return false;
        }
    return promote(l, call, arguments);
}

/* The quotient rounded down, and one more if there is a remainder: right for either sign, with no overflow. */
static Item lower_cdiv(Lowering *l, Node *call, ItemList arguments) {
    if (!promote_integers(l, call, arguments))
        return item_error();
    Item x = arguments.items[0], y = arguments.items[1], quotient = apply(l, call, OP_DIV, x, y);
    if (quotient.kind == ITEM_LITERAL)
        return apply(l, call, OP_ADD, quotient,
                     item_literal(call, literal_integer(apply(l, call, OP_MOD, x, y).literal.integer != 0)));
    if (x.kind == ITEM_LITERAL || quotient.kind == ITEM_ERROR)
        return quotient; // A fault: the divisor is zero.
    Value *inexact = build_binary_int(&l->b, OP_NE, build_binary(&l->b, OP_MOD, x.value, y.value), 0);
    return item_scalar(call, build_binary(&l->b, OP_ADD, quotient.value, build_cast(&l->b, x.value->type, inexact)));
}

static Item lower_aligned(Lowering *l, Node *call, ItemList arguments) {
    Item *multiple = &arguments.items[1];
    Literal known;
    if (!item_is_constant(*multiple, &known) || known.type != TYPE_I64 || known.integer < 1)
        return lowering_error(l, multiple->node,
                              "the second argument of 'aligned' must be a positive integer constant");
    *multiple = item_literal(multiple->node, known);
    arguments.items[0] = item_settle(l, arguments.items[0]);
    if (!promote_integers(l, call, arguments))
        return item_error();
    Value *x = arguments.items[0].value, *remainder = build_binary(&l->b, OP_MOD, x, multiple->value);
    lowering_check(l, build_binary_int(&l->b, OP_EQ, remainder, 0),
                   "broken 'aligned': the value is not a multiple of %s", literal_text(l->arena, known));
    return item_scalar(call, build_binary(&l->b, OP_ALIGNED, x, multiple->value));
}

static Item lower_len(Lowering *l, Node *call, Item array) {
    if (array.kind != ITEM_VIEW)
        return lowering_error(l, array.node, "'len' needs an array or a view, but this is %s", item_describe(l, array));
    return item_scalar(call, view_size(array.view, 0));
}

/* An integer literal gives the bits themselves; a float literal those of the float that is as wide as the type. */
static Item bitcast_source(Lowering *l, Type type, Item x) {
    static const Type unsigned_types[] = {[1] = TYPE_U8, [2] = TYPE_U16, [4] = TYPE_U32, [8] = TYPE_U64};
    static const Type signed_types[] = {[1] = TYPE_I8, [2] = TYPE_I16, [4] = TYPE_I32, [8] = TYPE_I64};
    if (x.kind != ITEM_LITERAL)
        return x;
    if (x.literal.type == TYPE_I64)
        return item_convert(l, x,
                            item_of_type((x.literal.integer < 0 ? signed_types : unsigned_types)[type_bytes(type)]));
    return item_convert(l, x, type_bytes(type) == 8 && x.literal.type == TYPE_F32 ? item_of_type(TYPE_F64) : x);
}

static Item lower_bitcast(Lowering *l, Node *call, Item to, Item x) {
    if (to.kind != ITEM_TYPE)
        return lowering_error(l, to.node, "the first argument of 'bitcast' is a type, as in bitcast(u32, x)");
    x = bitcast_source(l, to.type, x);
    if (!item_expect_scalar(l, x, "what is bitcast"))
        return item_error();
    Type from = x.value->type;
    if (from == TYPE_BOOL || to.type == TYPE_BOOL)
        return lowering_error(l, call, "'bitcast' does not apply to a bool; use a cast");
    if (type_bytes(from) != type_bytes(to.type))
        return lowering_error(l, call, "'bitcast' needs two types of one size, but %s has %d bits and %s has %d",
                              type_name(from), 8 * type_bytes(from), type_name(to.type), 8 * type_bytes(to.type));
    return item_scalar(call, build_elementwise(&l->b, OP_BITCAST, to.type, (Value *[3]){x.value}));
}

static Item lower_approximation(Lowering *l, Node *call, ItemList arguments) {
    Value *operands[2];
    for (int i = 0; i < arguments.count; i++)
        if (!(operands[i] = item_to_type(l, arguments.items[i], TYPE_F32)))
            return item_error();
    Value *result = build_value(&l->b, call->symbol->builtin->op, TYPE_F32, operands, arguments.count);
    op_set_attr(result->op, ATTR_APPROX, 1);
    return item_scalar(call, result);
}

Item lower_builtin(Lowering *l, Node *call, ItemList arguments) {
    const Builtin *builtin = call->symbol->builtin;
    switch (builtin->form) {
    case BUILTIN_ARITHMETIC: return lower_arithmetic(l, call, call->text, builtin->op, arguments.items);
    case BUILTIN_APPROX: return lower_approximation(l, call, arguments);
    case BUILTIN_EXTREME: return lower_extreme(l, call, arguments);
    case BUILTIN_CLAMP: return lower_clamp(l, call, arguments);
    case BUILTIN_CLASSIFY: return lower_classification(l, call, arguments.items[0]);
    case BUILTIN_CDIV: return lower_cdiv(l, call, arguments);
    case BUILTIN_ALIGNED: return lower_aligned(l, call, arguments);
    case BUILTIN_LEN: return lower_len(l, call, arguments.items[0]);
    case BUILTIN_BITCAST: return lower_bitcast(l, call, arguments.items[0], arguments.items[1]);
    case BUILTIN_PRINT:
    case BUILTIN_FOLD:
    case BUILTIN_SEARCH:
    case BUILTIN_REDUCE: break; // Resolving has rejected these as plain calls.
    }
    return item_error();
}

/* A print is one line, so a line break in a string becomes a space, or nothing at the string's end. */
static void append_string(Text *line, const char *string) {
    for (const char *at = string; *at; at++) {
        if (*at == '%')
            text_puts(line, "%%");
        else if (*at == '\n' || *at == '\r')
            text_puts(line, at[1] ? " " : "");
        else
            text_append(line, at, 1);
    }
}

static void append_item(Lowering *l, Text *line, ValueList *operands, Item item) {
    if (item.kind == ITEM_TUPLE) {
        for (int i = 0; i < item.count; i++) {
            text_puts(line, i == 0 ? "(" : ", ");
            append_item(l, line, operands, item_component(item, i));
        }
        text_puts(line, ")");
    } else if (item_expect_scalar(l, item, "what is printed")) {
        text_puts(line, "%v");
        item_flatten(l, item, operands);
    }
}

void lower_print(Lowering *l, Node *call) {
    NodeList *arguments = &node_child(call, 0)->children;
    Text line = {.arena = l->arena};
    ValueList operands = {0};
    VEC_PUSH(l->arena, &operands, const_bool(l->b.fn, true));
    VEC_FOR(argument, arguments) {
        text_puts(&line, argument == arguments->items ? "" : " ");
        if ((*argument)->kind == NODE_STRING)
            append_string(&line, (*argument)->text);
        else
            append_item(l, &line, &operands, item_settle(l, lower_expression(l, *argument)));
    }
    op_set_text(build_op(&l->b, OP_PRINT, operands.items, operands.count), text_string(&line));
}
