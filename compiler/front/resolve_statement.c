/* Resolves the names in statements, and checks that each statement may stand where it does. */
#include "compiler/front/resolver.h"

#include <string.h>

enum { HOST = 1 << IN_KERNEL_BODY, GRID = 1 << IN_GRID, FUNCTION = 1 << IN_FUNCTION };

static unsigned allowed_bodies(const Node *node) {
    switch (node->kind) {
    case NODE_GRID:
    case NODE_REQUIRE: return HOST;
    case NODE_SCRATCH: return HOST | GRID;
    case NODE_VAR:
    case NODE_ASSIGN:
    case NODE_WHILE:
    case NODE_ASSERT: return GRID | FUNCTION;
    case NODE_EACH:
    case NODE_ATOMIC:
    case NODE_SEMAPHORE:
    case NODE_DMA:
    case NODE_WAIT: return GRID;
    case NODE_CALL: return node->symbol && node->symbol->kind == SYMBOL_KERNEL ? HOST : GRID;
    default: return HOST | GRID | FUNCTION;
    }
}

static const char *describe_statement(Resolver *r, const Node *node) {
    if (node->kind == NODE_ASSIGN)
        return "an assignment";
    if (node->kind == NODE_CALL && node->symbol->kind == SYMBOL_KERNEL)
        return arena_printf(r->program->arena, "a call of the kernel '%s'", node->text);
    return arena_printf(r->program->arena, "'%s'", node->kind == NODE_CALL ? node->text : node_kind_text(node->kind));
}

/* Such an assignment was meant as a let, which may stand anywhere. */
static bool assigns_undeclared(const Resolver *r, const Node *node) {
    const Node *target = node->kind == NODE_ASSIGN ? node_child(node, 0) : NULL;
    return target && target->kind == NODE_NAME && scope_lacks(r, target->text);
}

static void check_place(Resolver *r, Node *node) {
    if (node->rejected || assigns_undeclared(r, node) || allowed_bodies(node) & 1U << r->context.body)
        return;
    const char *what = describe_statement(r, node);
    if (r->context.body == IN_FUNCTION)
        resolver_reject(r, node, "%s cannot be used in a function, which is pure", what);
    else if (r->context.body == IN_KERNEL_BODY)
        resolver_reject(r, node, "%s must be inside a grid%s", what,
                        node->kind == NODE_ASSERT ? "; in a kernel's body, use require" : "");
    else if (node->kind == NODE_GRID)
        resolver_reject(r, node, "grids cannot be nested; inside a grid, use each");
    else
        resolver_reject(r, node, "%s belongs in a kernel's body, outside its grids%s", what,
                        node->kind == NODE_REQUIRE ? "; inside a grid, use assert" : "");
}

static const char *fence_text(const Resolver *r) {
    return r->context.fence->kind == NODE_FN ? "function" : node_kind_text(r->context.fence->kind);
}

static void declare_pattern(Resolver *r, Node *pattern, SymbolKind kind, int level) {
    if (pattern->kind == NODE_NAME)
        scope_declare_once(r, pattern, kind, level);
    VEC_FOR(component, &pattern->children)
        declare_pattern(r, *component, kind, level);
}

static void resolve_assigned_name(Resolver *r, Node *target) {
    if (scope_lacks(r, target->text)) {
        scope_reject_undeclared(r, target);
        return;
    }
    const Symbol *symbol = scope_bind(r, target, WANT_VALUE);
    if (!symbol)
        return;
    if (symbol->kind != SYMBOL_VAR)
        resolver_reject(r, target, "cannot assign to '%s': it is %s, which is immutable%s", target->text,
                        symbol_describe(symbol), symbol->kind == SYMBOL_LET ? "; declare it with var" : "");
    else if (symbol->level < r->context.fence_level && r->context.fence->kind == NODE_GRID)
        target->rejected = true; // Its declaration outside the grid has been reported.
    else if (symbol->level < r->context.fence_level)
        resolver_reject(r, target, "cannot assign the outer var '%s' inside this %s%s", target->text, fence_text(r),
                        r->context.fence->kind == NODE_FN
                            ? ", which is pure"
                            : ", whose points are independent; use a reduction or a scan");
}

static bool is_element(const Node *node) {
    return (node->kind == NODE_FIELD ? node_child(node, 0) : node)->kind == NODE_INDEX;
}

static void resolve_target(Resolver *r, Node *target) {
    if (target->kind == NODE_NAME) {
        resolve_assigned_name(r, target);
    } else if (target->kind == NODE_FIELD && node_child(target, 0)->kind == NODE_NAME) {
        resolve_assigned_name(r, node_child(target, 0));
        target->rejected = node_child(target, 0)->rejected;
    } else if (target->kind == NODE_TUPLE) {
        VEC_FOR(component, &target->children)
            resolve_target(r, *component);
    } else {
        resolve_expression(r, target);
        if (!is_element(target))
            resolver_reject(r, target, "only a var, an array element or a tuple of them can be assigned");
        else if (r->context.body == IN_FUNCTION)
            resolver_reject(r, target, "a function is pure, and cannot write to an array");
    }
}

static void resolve_atomic(Resolver *r, Node *node) {
    bool has_word = node->text && (strcmp(node->text, "min") == 0 || strcmp(node->text, "max") == 0);
    if (!has_word && (node->op == OPERATOR_NONE || node->op == OPERATOR_MUL || node->op == OPERATOR_DIV))
        resolver_reject(r, node, "an atomic takes +=, -=, min=, max=, &=, |= or ^=, but not %s=",
                        node->text ? node->text : operator_text(node->op));
    else if (!is_element(node_child(node, 0)))
        resolver_reject(r, node, "an atomic updates an array element");
    check_place(r, node);
    resolve_expression(r, node_child(node, 0));
    resolve_expression(r, node_child(node, 1));
}

static void resolve_right_side(Resolver *r, Node *value) {
    (value->kind == NODE_ATOMIC ? resolve_atomic : resolve_expression)(r, value);
}

static void resolve_assignment(Resolver *r, Node *node) {
    if (node->op >= OPERATOR_BIT_AND)
        resolver_reject(r, node,
                        "%s= is only for atomics; an assignment takes =, +=, -=, *= or /=", operator_text(node->op));
    else if (node->op != OPERATOR_NONE && node_child(node, 0)->kind == NODE_TUPLE)
        resolver_reject(r, node, "a tuple is assigned with =, not %s=", operator_text(node->op));
    resolve_target(r, node_child(node, 0));
    resolve_right_side(r, node_child(node, 1));
}

static void resolve_loop(Resolver *r, Node *node) {
    Context outer = r->context;
    int level = scope_level(r);
    Node *head = node_child(node, 0);
    if (node->kind == NODE_WHILE)
        resolve_expression(r, head);
    else if (node->kind == NODE_SCAN)
        resolve_binders(r, head, outer.body == IN_KERNEL_BODY ? ON_HOST_SCAN : ON_INNER_SCAN);
    else
        resolve_binders(r, head, ON_POINTS);
    if (node->kind == NODE_SCAN && head->children.count > 1)
        resolver_reject(r, node, "a scan takes one binder; nest scans for more");

    r->context.in_loop = node->kind == NODE_WHILE || node->kind == NODE_SCAN;
    if (!r->context.in_loop) {
        r->context.fence = node;
        r->context.fence_level = level;
        r->context.fenced_loop |= outer.in_loop;
    }
    if (node->kind != NODE_SCAN && (outer.body == IN_KERNEL_BODY || !r->context.in_loop))
        r->context.body = IN_GRID; // Also after a misplaced loop, which is one mistake.
    resolve_block(r, node_child(node, 1));
    scope_close(r, level);
    r->context = outer;
}

static void resolve_break(Resolver *r, Node *node) {
    if (!r->context.in_loop && r->context.fenced_loop)
        resolver_reject(r, node, "'break' cannot cross this %s, whose points are independent", fence_text(r));
    else if (!r->context.in_loop)
        resolver_reject(r, node, "'break' must be inside a scan or a while");
}

static void resolve_return(Resolver *r, Node *node) {
    const Node *function = r->context.function;
    if (!function)
        resolver_reject(r, node, "'return' belongs at the end of a function; a kernel writes its results to arrays");
    else if (node != node_last(node_child(function, 1)))
        resolver_reject(r, node, "a function has one return, as its last statement");
    resolve_expression(r, node_child(node, 0));
}

static void resolve_scratch(Resolver *r, Node *node) {
    Node *type = node_child(node, 0);
    if (type->kind != NODE_ARRAY_TYPE) {
        resolver_reject(r, node, "scratch is an array and needs a shape, as in f32[64]; for one value, use var");
    } else {
        resolve_array_type(r, type);
        resolve_expression(r, node_child(type, 1));
        if (node_child(type, 2))
            resolver_reject(r, type, "scratch is dense: only a parameter can be strided");
    }
    scope_declare(r, node, SYMBOL_MEMORY);
}

static void resolve_dma(Resolver *r, Node *node) {
    Node *signal = node_child(node, 2);
    resolve_window(r, node_child(node, 0));
    resolve_window(r, node_child(node, 1));
    if (signal && strcmp(signal->text, "signal") != 0)
        resolver_reject(r, signal, "expected 'signal' or ';', but found '%s'", signal->text);
    resolve_expression(r, signal);
}

/* The name is declared after the body, which so cannot call it. */
static void resolve_local_function(Resolver *r, Node *node) {
    Symbol function = {.kind = SYMBOL_FN, .name = node->text, .node = node};
    resolve_function(r, &function);
    scope_declare(r, node, SYMBOL_FN)->dimensions = function.dimensions;
}

static void resolve_statement(Resolver *r, Node *node) {
    if (!node)
        return;
    if (node->kind == NODE_CALL || node->kind == NODE_REDUCTION)
        resolve_call_statement(r, node);
    check_place(r, node);
    switch (node->kind) {
    case NODE_BLOCK: resolve_block(r, node); break;
    case NODE_FN: resolve_local_function(r, node); break;
    case NODE_LET:
    case NODE_VAR:
        resolve_value_type(r, node_child(node, 1));
        resolve_right_side(r, node_child(node, 2));
        declare_pattern(r, node_child(node, 0), node->kind == NODE_LET ? SYMBOL_LET : SYMBOL_VAR, scope_level(r));
        break;
    case NODE_ASSIGN: resolve_assignment(r, node); break;
    case NODE_ATOMIC: resolve_atomic(r, node); break;
    case NODE_IF:
        resolve_expression(r, node_child(node, 0));
        resolve_block(r, node_child(node, 1));
        resolve_statement(r, node_child(node, 2));
        break;
    case NODE_GRID:
    case NODE_EACH:
    case NODE_SCAN:
    case NODE_WHILE: resolve_loop(r, node); break;
    case NODE_BREAK: resolve_break(r, node); break;
    case NODE_RETURN: resolve_return(r, node); break;
    case NODE_SCRATCH: resolve_scratch(r, node); break;
    case NODE_SEMAPHORE:
        resolve_expression(r, node_child(node, 0));
        scope_declare(r, node, SYMBOL_MEMORY);
        break;
    case NODE_METHOD: resolve_expression(r, node); break;
    case NODE_DMA: resolve_dma(r, node); break;
    case NODE_WAIT:
    case NODE_REQUIRE:
    case NODE_ASSERT: resolve_expression(r, node_child(node, 0)); break;
    default: break;
    }
}

void resolve_block(Resolver *r, Node *block) {
    int level = scope_level(r);
    VEC_FOR(statement, &block->children)
        resolve_statement(r, *statement);
    scope_close(r, level);
}
