/* Inlines a call of a kernel. An integer or bool generic whose value is known only at launch becomes a chain of `if`s,
 * with a copy of the body for each alternative. */
#include "compiler/front/lower.h"

static bool same_index(const Value *x, const Value *y, int depth) {
    enum { MAX_DEPTH = 6 };
    if (x == y)
        return true;
    if (depth == MAX_DEPTH || !x->op || !y->op || x->op->kind != y->op->kind || x->type != y->type ||
        !op_has(x->op, ELEMENTWISE))
        return false;
    for (int i = 0; i < x->op->operands.count; i++)
        if (!same_index(op_operand(x->op, i), op_operand(y->op, i), depth + 1))
            return false;
    return true;
}

static bool provably_overlap(const View *a, const View *b) {
    for (int axis = 0; a->array == b->array && axis < a->num_indices && axis < b->num_indices; axis++)
        if (!same_index(a->indices[axis], b->indices[axis], 0))
            return false;
    return a->array == b->array;
}

static void check_aliases(Lowering *l, Node *call) {
    const NodeList *params = &node_child(call->symbol->node, 0)->children;
    for (int j = 1; j < params->count && !l->dead && lowering_spend(l, call, j / 16); j++)
        for (int i = 0; i < j; i++) {
            const Symbol *first = params->items[i]->symbol, *second = params->items[j]->symbol;
            if (first->value.kind != ITEM_VIEW || second->value.kind != ITEM_VIEW)
                continue;
            const View *a = first->value.view, *b = second->value.view;
            if ((!a->read_only || !b->read_only) && provably_overlap(a, b))
                lowering_error(l, second->value.node,
                               "'%s' is passed as both '%s' and '%s' of '%s', but a written array may not overlap "
                               "another",
                               a->array->name, first->name, second->name, call->text);
        }
}

static void inline_body(Lowering *l, Node *node) {
    Call call = {node, l->call};
    l->call = &call;
    lower_statement(l, node_child(node->symbol->node, 1));
    l->call = call.caller;
}

static bool is_same_sort(Item given, Item alternative) {
    if (alternative.kind == ITEM_TYPE)
        return given.kind == ITEM_TYPE;
    return item_is_scalar(given) &&
           (alternative.literal.type == TYPE_BOOL ? item_type(given) == TYPE_BOOL : type_is_integer(item_type(given)));
}

static void choose_generics(Lowering *l, Node *call, int first);

static void choose_at_launch(Lowering *l, Node *call, int index, Symbol *generic, ItemList alternatives) {
    Item given = generic->value;
    Value *value = item_to_type(l, given, item_type(given) == TYPE_BOOL ? TYPE_BOOL : TYPE_I64);
    Value *listed = const_bool(l->b.fn, false);
    Value **tests = ARENA_ARRAY(l->arena, Value *, alternatives.count);
    for (int i = 0; i < alternatives.count; i++) {
        tests[i] = build_binary_int(&l->b, OP_EQ, value, (int64_t)alternatives.items[i].literal.integer);
        listed = build_binary(&l->b, OP_OR, listed, tests[i]);
    }
    lowering_require(l, listed,
                     arena_printf(l->arena, "the generic '%s' of '%s' must be one of %s", generic->name, call->text,
                                  alternatives_text(l, alternatives)));
    for (int i = 0; i < alternatives.count && lowering_spend(l, call, 1); i++) {
        Branch branch = branch_begin(l, call, tests[i]);
        generic_choose(l, generic, alternatives.items[i]);
        choose_generics(l, call, index + 1);
        branch_end(l, &branch, (ValueList){0}, (ValueList){0}, MERGE_BY_IF);
    }
    generic->value = given;
}

/* Returns false if the generics after it, and the body, need no more lowering. */
static bool choose_generic(Lowering *l, Node *call, int index, Symbol *generic) {
    ItemList alternatives = generic_alternatives(l, generic->node);
    if (generic->awaits_value && alternatives.count > 1)
        lowering_error(l, call, "cannot infer the generic '%s' of '%s'; give it, as in %s<...>(...)", generic->name,
                       call->text, call->text);
    Item given = generic->awaits_value && alternatives.count == 1 ? alternatives.items[0] : generic->value;
    if (alternatives.count == 0 || given.kind == ITEM_ERROR)
        return false;
    Literal known;
    if (item_is_constant(given, &known))
        given = item_literal(given.node, known);
    bool same_sort = is_same_sort(given, alternatives.items[0]);
    if (same_sort && given.kind == ITEM_SCALAR) {
        choose_at_launch(l, call, index, generic, alternatives);
        return false;
    }
    VEC_FOR(alternative, &alternatives)
        if (alternative_is(*alternative, given)) {
            generic_choose(l, generic, *alternative);
            return true;
        }
    if (!l->dead || !same_sort)
        lowering_error(l, call, "the generic '%s' of '%s' must be one of %s, but is %s", generic->name, call->text,
                       alternatives_text(l, alternatives), item_describe(l, given));
    return false;
}

static void choose_generics(Lowering *l, Node *call, int first) {
    const NodeList *generics = &node_child(call->symbol->node, 2)->children;
    for (int i = first; i < generics->count; i++)
        if (!choose_generic(l, call, i, generics->items[i]->symbol))
            return;
    inline_body(l, call);
}

/* The generics after the given ones await inference. */
static bool give_generics(Lowering *l, Node *call, ItemList given) {
    const NodeList *generics = &node_child(call->symbol->node, 2)->children;
    for (int i = 0; i < generics->count; i++) {
        Symbol *generic = generics->items[i]->symbol;
        generic->awaits_value = i >= given.count;
        Item value = generic->value = i < given.count ? given.items[i] : item_error();
        if (generic->awaits_value)
            continue;
        if (value.kind == ITEM_ERROR)
            return false;
        if (generic->kind == SYMBOL_TYPE ? value.kind != ITEM_TYPE : !item_is_scalar(value)) {
            lowering_error(l, value.node, "the generic '%s' of '%s' is %s, but is given %s", generic->name, call->text,
                           generic->kind == SYMBOL_TYPE ? "a type" : "a value", item_describe(l, value));
            return false;
        }
    }
    return true;
}

void lower_kernel_call(Lowering *l, Node *call) {
    ItemList generics = node_child(call, 1) ? lower_expressions(l, node_child(call, 1)) : (ItemList){0};
    ItemList arguments = lower_expressions(l, node_child(call, 0));
    if (!give_generics(l, call, generics) || !bind_arguments(l, call, arguments))
        return;
    check_aliases(l, call);
    choose_generics(l, call, 0);
}
