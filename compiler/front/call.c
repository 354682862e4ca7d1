/* Inlines calls of functions. */
#include "compiler/front/lower.h"

Item lower_function_body(Lowering *l, const Symbol *function) {
    Node *body = node_child(function->node, 1), *last = node_last(body);
    if (body->kind != NODE_BLOCK)
        return lower_expression(l, body);
    bool returns = last && last->kind == NODE_RETURN;
    lower_statements(l, body->children.items, body->children.count - returns);
    return returns ? lower_expression(l, node_child(last, 0)) : item_error();
}

static Item inline_function(Lowering *l, Node *node, ItemList arguments) {
    if (!bind_arguments(l, node, arguments))
        return item_error();
    Call call = {node, l->call};
    l->call = &call;
    Item result = lower_function_body(l, node->symbol);
    l->call = call.caller;
    return result;
}

Item lower_application(Lowering *l, Node *call, ItemList arguments) {
    const Symbol *callee = call->symbol;
    if (callee->kind == SYMBOL_FN)
        return inline_function(l, call, arguments);
    VEC_FOR(argument, &arguments)
        if (argument->kind == ITEM_ERROR)
            return item_error();
    if (callee->kind == SYMBOL_BUILTIN)
        return lower_builtin(l, call, arguments);
    if (callee->from_header)
        return item_convert(l, item_tuple(l, call, arguments), callee->value);
    return callee->value.kind == ITEM_TYPE ? item_cast(l, arguments.items[0], callee->value.type) : item_error();
}
