/* Expressions: literals, names, consts, and the operators that evaluate only what they need. */
#include "compiler/front/lower.h"

static Item lower_literal(Lowering *l, Node *node) {
    Literal literal;
    if (!literal_from_text(node->text, &literal))
        return lowering_error(l, node, "the number %.40s does not fit in any type", node->text);
    return item_literal(node, literal);
}

static bool is_constant(Item item) {
    for (int i = 0; item.kind == ITEM_TUPLE && i < item.count; i++)
        if (!is_constant(item.components[i]))
            return false;
    return item.kind == ITEM_TUPLE || item_is_constant(item, &(Literal){0});
}

/* A float stays a float, a bool a bool, and a typed const keeps its type. */
static Item apply_define(Lowering *l, const Symbol *symbol, Item written) {
    Item given = *symbol->define;
    given.node = symbol->node;
    bool is_bool = item_is_scalar(written) && item_type(written) == TYPE_BOOL;
    if (given.kind != ITEM_LITERAL || !item_is_scalar(written) || is_bool != (given.literal.type == TYPE_BOOL))
        return lowering_error(l, symbol->node, "-D %s gives %s, but this const is %s", symbol->name,
                              item_describe(l, given), item_describe(l, written));
    if (written.kind == ITEM_SCALAR)
        return item_convert(l, given, written);
    return written.literal.type == TYPE_F32 ? item_literal(given.node, literal_float(literal_real(given.literal)))
                                            : given;
}

static Item evaluate_const(Lowering *l, const Symbol *symbol) {
    Node *type = node_child(symbol->node, 0);
    const Op *last = l->b.region->last;
    Item value = lower_expression(l, node_child(symbol->node, 1));
    if (type)
        value = item_convert(l, value, lower_expression(l, type));
    if (value.kind == ITEM_ERROR)
        return value;
    const Op *added = l->b.region->last == last ? NULL : l->b.region->last;
    if (added && added->kind == OP_CHECK)
        return lowering_error(l, value.node, "the const '%s' has no value: %s", symbol->name, op_text(added));
    if (added || !is_constant(value))
        return lowering_error(l, value.node,
                              "the const '%s' must be a constant: literals, other consts, and "
                              "arithmetic on them, with no loop",
                              symbol->name);
    return symbol->define ? apply_define(l, symbol, value) : value;
}

Item lower_const(Lowering *l, Symbol *symbol) {
    if (symbol->from_header)
        return symbol->define ? apply_define(l, symbol, symbol->value) : symbol->value;
    if (symbol->node && symbol->value_for != l->b.fn) {
        symbol->value = evaluate_const(l, symbol);
        symbol->value_for = l->b.fn;
    }
    return symbol->value;
}

Value *lower_condition(Lowering *l, Node *node) {
    Value *condition = item_condition(l, lower_expression(l, node));
    return condition ? condition : const_bool(l->b.fn, false);
}

/* The type of `c ? yes : no`. */
static Item joined_type(Lowering *l, Node *node, Item yes, Item no) {
    if (yes.kind == ITEM_ERROR || no.kind == ITEM_ERROR)
        return item_error();
    if (yes.kind == ITEM_TUPLE && no.kind == ITEM_TUPLE && yes.count == no.count) {
        ItemList types = {0};
        for (int i = 0; i < yes.count; i++)
            VEC_PUSH(l->arena, &types, joined_type(l, node, item_component(yes, i), item_component(no, i)));
        return item_struct(l, node, types, yes.record ? yes.record : no.record);
    }
    if (!item_is_scalar(yes) || !item_is_scalar(no) || (item_type(yes) == TYPE_BOOL) != (item_type(no) == TYPE_BOOL))
        return lowering_error(l, node,
                              "the sides of '?:' must be two numbers, two bools or two like tuples, but one "
                              "is %s and the other is %s",
                              item_describe(l, yes), item_describe(l, no));
    Type type = item_type(yes);
    bool same = type == item_type(no) && (yes.kind == no.kind || type == TYPE_BOOL);
    return same || common_type(l, node, "?:", (Item[]){yes, no}, 2, &type) ? item_of_type(type) : item_error();
}

static Item finish_choice(Lowering *l, Node *node, const Branch *branch, Item condition, Item yes, Item no) {
    Item type = joined_type(l, node, yes, no);
    ValueList yes_values = {0}, no_values = {0};
    if (type.kind != ITEM_ERROR && condition.kind == ITEM_LITERAL && yes.kind == ITEM_LITERAL &&
        no.kind == ITEM_LITERAL) {
        branch_end(l, branch, yes_values, no_values, MERGE_BY_SELECT);
        Literal chosen = (condition.literal.integer ? yes : no).literal;
        return item_literal(node, type.type == TYPE_F32 ? literal_float(literal_real(chosen)) : chosen);
    }
    branch_switch(l, branch, SIDE_TRUE);
    yes = item_convert(l, yes, type);
    branch_switch(l, branch, SIDE_FALSE);
    no = item_convert(l, no, type);
    bool valid = yes.kind != ITEM_ERROR && no.kind != ITEM_ERROR && condition.kind != ITEM_ERROR;
    if (valid) {
        item_flatten(l, yes, &yes_values);
        item_flatten(l, no, &no_values);
    }
    Value *const *merged = branch_end(l, branch, yes_values, no_values, MERGE_BY_SELECT).items;
    return valid ? item_rebuild(l, yes, &merged) : item_error();
}

static Item lower_bool(Lowering *l, Node *node) {
    Item item = lower_expression(l, node);
    return item_condition(l, item) ? item : item_error();
}

/* `a && b` is `a ? b : false`, and `a || b` is `a ? true : b`. */
static Item lower_choice(Lowering *l, Node *node) {
    Item condition = lower_bool(l, node_child(node, 0));
    Value *test = item_condition(l, condition);
    Branch branch = branch_begin(l, node, test ? test : const_bool(l->b.fn, false));
    Item yes = node->op == OPERATOR_OR    ? item_literal(node, literal_bool(true))
               : node->op == OPERATOR_AND ? lower_bool(l, node_child(node, 1))
                                          : lower_expression(l, node_child(node, 1));
    branch_switch(l, &branch, SIDE_FALSE);
    Item no = node->op == OPERATOR_AND  ? item_literal(node, literal_bool(false))
              : node->op == OPERATOR_OR ? lower_bool(l, node_child(node, 1))
                                        : lower_expression(l, node_child(node, 2));
    return finish_choice(l, node, &branch, condition, yes, no);
}

static Item lower_binary(Lowering *l, Node *node) {
    if (node->op == OPERATOR_AND || node->op == OPERATOR_OR)
        return lower_choice(l, node);
    Item left = lower_expression(l, node_child(node, 0));
    return lower_operator(l, node, node->op, left, lower_expression(l, node_child(node, 1)));
}

/* Of an array's element, only that field is read. */
static Item lower_field(Lowering *l, Node *node) {
    if (node_child(node, 0)->kind == NODE_INDEX)
        return lower_subscript(l, node);
    Item base = lower_expression(l, node_child(node, 0));
    const Field *field = struct_find_field(l, node, base);
    return field ? base.components[field - base.record->fields.items] : item_error();
}

static Item lower_by_kind(Lowering *l, Node *node) {
    switch (node->kind) {
    case NODE_INTEGER:
    case NODE_FLOAT:
    case NODE_BOOL: return lower_literal(l, node);
    case NODE_NAME: return node->symbol->kind == SYMBOL_CONST ? lower_const(l, node->symbol) : node->symbol->value;
    case NODE_TUPLE: return item_tuple(l, node, lower_expressions(l, node));
    case NODE_UNARY: return lower_unary_operator(l, node, lower_expression(l, node_child(node, 0)));
    case NODE_BINARY: return lower_binary(l, node);
    case NODE_CONDITIONAL: return lower_choice(l, node);
    case NODE_CALL: return lower_application(l, node, lower_expressions(l, node_child(node, 0)));
    case NODE_RELAXED:
    case NODE_REDUCTION: return lower_reduction_expression(l, node);
    case NODE_INDEX: return lower_subscript(l, node);
    case NODE_FIELD: return lower_field(l, node);
    case NODE_ATOMIC: return lower_atomic_update(l, node);
    default: return item_error(); // Resolving has rejected it.
    }
}

Item lower_expression(Lowering *l, Node *node) {
    Span outer;
    if (!lowering_enter(l, node, &outer))
        return item_error();
    Item item = lower_by_kind(l, node);
    lowering_leave(l, outer);
    item.node = node;
    return item;
}

ItemList lower_expressions(Lowering *l, const Node *list) {
    ItemList items = {0};
    VEC_FOR(node, &list->children)
        VEC_PUSH(l->arena, &items, lower_expression(l, *node));
    return items;
}
