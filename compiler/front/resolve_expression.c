/* Resolves the names in expressions, and checks that each call has a form that its callee takes. */
#include "compiler/front/resolver.h"
#include "support/spelling.h"

#include <stdlib.h>

static bool is_builtin(const Symbol *symbol, BuiltinForm form) {
    return symbol && symbol->builtin && symbol->builtin->form == form;
}

static bool is_reduction(const Symbol *symbol) {
    return is_builtin(symbol, BUILTIN_EXTREME) || (symbol && symbol->builtin && symbol->builtin->form >= BUILTIN_FOLD);
}

static void resolve_children(Resolver *r, Node *node) {
    VEC_FOR(child, &node->children)
        resolve_expression(r, *child);
}

void resolve_value_type(Resolver *r, Node *type) {
    if (!type)
        return;
    if (type->kind == NODE_NAME)
        scope_bind(r, type, WANT_TYPE);
    else if (type->kind == NODE_ARRAY_TYPE)
        resolver_reject(r, type, "expected a scalar type or a tuple here; an array is a parameter or scratch");
    else
        VEC_FOR(component, &type->children)
            resolve_value_type(r, *component);
}

void resolve_binders(Resolver *r, Node *binders, BinderPlace place) {
    int level = scope_level(r);
    VEC_FOR(binder, &binders->children) {
        resolve_expression(r, node_child(*binder, 0));
        resolve_expression(r, node_child(*binder, 1));
        resolve_words(r, *binder, place);
        scope_declare_once(r, *binder, SYMBOL_BINDER, level);
    }
}

/* A negative `wanted` of -n means n or more. */
static void check_count(Resolver *r, Node *call, int wanted, int given) {
    if (wanted < 0 ? given < -wanted : given != wanted)
        resolver_reject(r, call, "'%s' takes %d%s argument%s, but is given %d%s", call->text, abs(wanted),
                        wanted < 0 ? " or more" : "", wanted == 1 ? "" : "s", given,
                        call->kind == NODE_CALL && is_reduction(call->symbol) ? "; a reduction needs a 'for'" : "");
}

/* Binds the name that a call, or `reduce`, applies to this many arguments. Returns the callee if it is known. */
static Symbol *bind_callee(Resolver *r, Node *call, int num_arguments) {
    Symbol *callee = scope_bind(r, call, WANT_CALLEE);
    if (!callee)
        return NULL;
    if (callee->builtin && callee->builtin->form >= BUILTIN_FOLD)
        resolver_reject(r, call, "'%s' is a reduction and needs a 'for', as in sum(x[j] for j in N)", call->text);
    else if (callee->builtin)
        check_count(r, call, callee->builtin->num_arguments, num_arguments);
    else if (callee->kind == SYMBOL_TYPE)
        check_count(r, call, callee->from_header ? callee->value.count : 1, num_arguments);
    else
        check_count(r, call, node_child(callee->node, 0)->children.count, num_arguments);
    return callee;
}

static void require_result(Resolver *r, Node *call, const Symbol *callee) {
    if (callee && (callee->kind == SYMBOL_KERNEL || is_builtin(callee, BUILTIN_PRINT)))
        resolver_reject(r, call, "'%s' %sgives no value: a call of it is a statement", call->text,
                        callee->builtin ? "" : "is a kernel, and ");
}

static Symbol *resolve_call(Resolver *r, Node *call) {
    NodeList *arguments = &node_child(call, 0)->children;
    Symbol *callee = bind_callee(r, call, arguments->count);
    VEC_FOR(argument, arguments) {
        if (is_builtin(callee, BUILTIN_BITCAST) && argument == arguments->items && (*argument)->kind == NODE_NAME)
            scope_bind(r, *argument, WANT_TYPE);
        else if ((*argument)->kind != NODE_STRING || (callee && !is_builtin(callee, BUILTIN_PRINT)))
            resolve_expression(r, *argument);
    }
    return callee;
}

void resolve_call_statement(Resolver *r, Node *call) {
    if (call->kind != NODE_CALL) {
        resolve_expression(r, call);
        resolver_reject(r, call, "the result of this reduction is not used");
        return;
    }
    const Symbol *callee = resolve_call(r, call);
    Node *generics = node_child(call, 1);
    resolve_expression(r, generics);
    if (!callee)
        return;
    if (callee->kind != SYMBOL_KERNEL && generics)
        resolver_reject(r, call, "'%s' is %s, and only a kernel takes generics", call->text, symbol_describe(callee));
    else if (callee->kind != SYMBOL_KERNEL && !is_builtin(callee, BUILTIN_PRINT))
        resolver_reject(r, call, "'%s' is pure, and its result is not used; name it with let", call->text);
    else if (generics && generics->children.count > node_child(callee->node, 2)->children.count)
        resolver_reject(r, call, "'%s' has %d generics, but is given %d", call->text,
                        node_child(callee->node, 2)->children.count, generics->children.count);
}

/* Only a reduction takes a `for`, so in that place nothing hides its name. */
static void bind_reduction(Resolver *r, Node *node) {
    Symbol *symbol = map_get(&r->program->builtins.names, node->text);
    if (is_reduction(symbol)) {
        node->symbol = symbol;
        check_count(r, node, is_builtin(symbol, BUILTIN_REDUCE) ? 3 : 1, node_child(node, 0)->children.count);
        if (is_builtin(symbol, BUILTIN_SEARCH) && node_child(node, 1)->children.count != 1)
            resolver_reject(r, node, "'%s' takes one binder, whose index it gives", node->text);
        return;
    }
    Spelling spelling = {.word = node->text};
    VEC_FOR(builtin, &r->program->builtins.items)
        if (is_reduction(*builtin))
            spelling_consider(&spelling, (*builtin)->name);
    resolver_reject(r, node, "'%s' is not a reduction, so it takes no 'for'%s", node->text,
                    spelling.best ? did_you_mean(r->program->arena, spelling.best)
                                  : "; the reductions are sum, prod, max, min, any, all, argmax, argmin and reduce");
}

static void resolve_reduction(Resolver *r, Node *node) {
    Node *arguments = node_child(node, 0);
    bind_reduction(r, node);
    if (!node->rejected && is_builtin(node->symbol, BUILTIN_REDUCE)) {
        Node *merge = node_child(arguments, 0);
        if (merge->kind == NODE_NAME)
            require_result(r, merge, bind_callee(r, merge, 2));
        else
            resolver_reject(r, merge, "the first argument of 'reduce' is the name of a function");
        resolve_expression(r, node_child(arguments, 1));
    }
    int level = scope_level(r);
    resolve_binders(r, node_child(node, 1), ON_REDUCTION);
    resolve_expression(r, node_child(node, 2));
    resolve_expression(r, node_last(arguments));
    scope_close(r, level);
}

static void resolve_name(Resolver *r, Node *node) {
    const Symbol *symbol = node->rejected ? NULL : scope_bind(r, node, WANT_VALUE);
    if (symbol && (symbol->kind == SYMBOL_FN || symbol->kind == SYMBOL_KERNEL || symbol->kind == SYMBOL_BUILTIN))
        resolver_reject(r, node, "'%s' is %s, not a value; it can only be called", node->text, symbol_describe(symbol));
}

/* What to write for the last name of `tl.exp(x)`, `x.sum()` or `np.inf`. */
static const char *advise_member(Resolver *r, const Node *node) {
    Want want = node->kind == NODE_METHOD ? WANT_CALLEE : WANT_VALUE;
    const Symbol *symbol = map_get(&r->program->builtins.names, node->text);
    if (!symbol && want == WANT_CALLEE)
        symbol = scope_find(r, node->text, want);
    if (is_reduction(symbol) && !is_builtin(symbol, BUILTIN_REDUCE))
        return arena_printf(r->program->arena, "; write %s(x[j] for j in N)", node->text);
    if (symbol)
        return arena_printf(r->program->arena, "; write %s%s", node->text, want == WANT_CALLEE ? "(...)" : "");
    const char *advice = foreign_advice(r, node->text, want);
    advice = advice ? advice : foreign_advice(r, node->text, WANT_TYPE);
    return arena_printf(r->program->arena, ", and no '%s'%s", node->text, advice ? advice : "");
}

static void resolve_member(Resolver *r, Node *node) {
    const char *library = foreign_library(r, node_child(node, 0));
    if (library)
        resolver_reject(r, node, "Kiln has no '%s.' prefix%s", library, advise_member(r, node));
    else if (node->kind == NODE_METHOD)
        resolver_reject(r, node, "Kiln has no methods%s", advise_member(r, node));
    else
        resolve_children(r, node);
}

void resolve_window(Resolver *r, Node *node) {
    if (node->kind != NODE_INDEX) {
        resolve_expression(r, node);
        return;
    }
    resolve_expression(r, node_child(node, 0));
    VEC_FOR(subscript, &node_child(node, 1)->children)
        ((*subscript)->kind == NODE_SLICE ? resolve_children : resolve_expression)(r, *subscript);
}

void resolve_expression(Resolver *r, Node *node) {
    if (!node)
        return;
    switch (node->kind) {
    case NODE_NAME: resolve_name(r, node); return;
    case NODE_CALL: require_result(r, node, resolve_call(r, node)); return;
    case NODE_REDUCTION: resolve_reduction(r, node); return;
    case NODE_FIELD:
    case NODE_METHOD: resolve_member(r, node); return;
    case NODE_STRING: resolver_reject(r, node, "a string can only be an argument of print"); return;
    case NODE_SLICE: resolver_reject(r, node, "a slice can only be a side of a dma"); break;
    case NODE_RELAXED:
        if (node_child(node, 0)->kind != NODE_REDUCTION)
            resolver_reject(r, node, "'relaxed' goes before a reduction, and this is a plain call");
        break;
    default: break;
    }
    resolve_children(r, node);
}
