/* Resolves the top-level items and their signatures, where a new name in a shape declares a dimension. */
#include "compiler/front/resolver.h"

#include <string.h>

void resolve_array_type(Resolver *r, Node *type) {
    int rank = node_child(type, 1)->children.count;
    const Node *layout = node_child(type, 2);
    type->rejected = !scope_bind(r, node_child(type, 0), WANT_TYPE);
    if (rank < 1 || rank > MAX_RANK)
        resolver_reject(r, type, "an array has rank 1 to %d, but this one has rank %d", MAX_RANK, rank);
    else if (layout && strcmp(layout->text, "strided") != 0)
        resolver_reject(r, type, "expected 'strided' or the element type, but found '%s'%s", layout->text,
                        strstr(layout->text, "out") ? "; 'out' and 'inout' go before the parameter's name" : "");
}

/* Declares the new names of a size, and notes the owner's dimensions in order of first appearance. */
static void find_dimensions(Resolver *r, Symbol *owner, Node *node, int owner_level) {
    if (!node || node->kind == NODE_REDUCTION)
        return;
    VEC_FOR(child, &node->children)
        find_dimensions(r, owner, *child, owner_level);
    if (node->kind != NODE_NAME)
        return;
    Symbol *symbol = scope_find(r, node->text, WANT_VALUE);
    bool is_new = !symbol || symbol->kind == SYMBOL_FN || symbol->kind == SYMBOL_KERNEL ||
                  (!symbol->node && symbol->kind != SYMBOL_TYPE);
    if (is_new)
        symbol = scope_declare(r, node, SYMBOL_DIMENSION);
    if (is_new && owner->kind == SYMBOL_KERNEL)
        symbol->define = program_use_define(r->program, symbol->name);
    bool is_own_generic = symbol->kind == SYMBOL_GENERIC && symbol->level >= owner_level;
    if ((is_new || is_own_generic) && !symbol->is_dimension) {
        symbol->is_dimension = true;
        VEC_PUSH(r->program->arena, &owner->dimensions, symbol);
    }
    const Node *type = symbol->kind == SYMBOL_PARAM ? node_child(symbol->node, 0) : NULL;
    if (type && type->kind == NODE_ARRAY_TYPE && symbol->level >= owner_level)
        resolver_reject(r, node, "'%s' is an array, but a size is made of constants, dimensions and integer parameters",
                        node->text);
}

static void resolve_param_type(Resolver *r, Symbol *owner, Node *type, int owner_level) {
    if (!type || type->kind != NODE_ARRAY_TYPE) {
        resolve_value_type(r, type);
        return;
    }
    resolve_array_type(r, type);
    VEC_FOR(size, &node_child(type, 1)->children) {
        find_dimensions(r, owner, *size, owner_level);
        resolve_expression(r, *size);
    }
}

static void check_kernel_param(Resolver *r, Node *param) {
    const Node *type = node_child(param, 0), *mode = node_child(param, 1);
    if (!type)
        resolver_reject(r, param, "a kernel's parameter needs a type, as in %s: f32[N]", param->text);
    else if (type->kind == NODE_TUPLE)
        resolver_reject(r, param, "a kernel's parameter is a scalar or an array, but '%s' is a tuple", param->text);
    else if (mode && strcmp(mode->text, "out") != 0 && strcmp(mode->text, "inout") != 0)
        resolver_reject(r, param, "expected 'out' or 'inout' before the parameter '%s', but found '%s'", param->text,
                        mode->text);
    else if (mode && type->kind != NODE_ARRAY_TYPE)
        resolver_reject(r, param, "only an array can be '%s', and '%s' is a scalar; make it an array of one element",
                        mode->text, param->text);
}

/* All parameters are declared first, so a size may use a later one. */
static void resolve_params(Resolver *r, Symbol *owner, int level) {
    NodeList *params = &node_child(owner->node, 0)->children;
    VEC_FOR(param, params) {
        scope_declare_once(r, *param, SYMBOL_PARAM, level);
        if (owner->kind == SYMBOL_KERNEL)
            check_kernel_param(r, *param);
        else if (node_child(*param, 1))
            resolver_reject(r, *param, "a function is pure, so its parameter '%s' cannot be '%s'", (*param)->text,
                            node_child(*param, 1)->text);
    }
    VEC_FOR(param, params)
        resolve_param_type(r, owner, node_child(*param, 0), level);
}

static bool holds_return(const Node *node) {
    if (node && node->kind != NODE_FN)
        VEC_FOR(child, &node->children)
            if (holds_return(*child))
                return true;
    return node && node->kind == NODE_RETURN;
}

void resolve_function(Resolver *r, Symbol *function) {
    Node *node = function->node, *body = node_child(node, 1);
    Context outer = r->context;
    int level = scope_level(r);
    r->context = (Context){.body = IN_FUNCTION, .fence = node, .fence_level = level, .function = node};
    resolve_params(r, function, level);
    if (body->kind != NODE_BLOCK) {
        resolve_expression(r, body);
    } else {
        resolve_block(r, body);
        if (!holds_return(body))
            resolver_reject(r, node, "the function '%s' must end with a return", node->text);
    }
    scope_close(r, level);
    r->context = outer;
}

static bool is_unknown(const Resolver *r, const Node *node) {
    return node->kind == NODE_NAME && !node->symbol && !scope_find(r, node->text, WANT_VALUE);
}

/* Another language's name for a type counts, so that `<T: float>` is one mistake. */
static bool means_type(Resolver *r, const Node *node) {
    if (is_unknown(r, node))
        return foreign_type(r, node->text);
    return node->kind == NODE_NAME && node->symbol && node->symbol->kind == SYMBOL_TYPE;
}

/* Alternatives are resolved before any generic is declared, so none depends on another. */
static void resolve_kernel(Resolver *r, Symbol *kernel) {
    NodeList *generics = &node_child(kernel->node, 2)->children;
    VEC_FOR(generic, generics)
        VEC_FOR(alternative, &(*generic)->children) {
            const Node *first = node_child(*generic, 0);
            if (is_unknown(r, *alternative) && (means_type(r, first) || means_type(r, *alternative)))
                scope_bind(r, *alternative, WANT_TYPE);
            else
                resolve_expression(r, *alternative);
        }
    VEC_FOR(generic, generics) {
        SymbolKind kind = SYMBOL_GENERIC;
        VEC_FOR(alternative, &(*generic)->children)
            kind = means_type(r, *alternative) ? SYMBOL_TYPE : kind;
        scope_declare_once(r, *generic, kind, 0)->define = program_use_define(r->program, (*generic)->text);
    }
    resolve_params(r, kernel, 0);
    resolve_block(r, node_child(kernel->node, 1));
    scope_close(r, 0);
}

static void resolve_item(Resolver *r, Symbol *item) {
    r->item = item;
    if (item->kind == SYMBOL_KERNEL) {
        resolve_kernel(r, item);
    } else if (item->kind == SYMBOL_FN) {
        resolve_function(r, item);
    } else if (!item->from_header) {
        resolve_value_type(r, node_child(item->node, 0));
        resolve_expression(r, node_child(item->node, 1));
    }
}

void program_resolve(Program *program) {
    VEC_FOR(file, &program->files) {
        Resolver r = {
            .program = program, .file = *file, .innermost.arena = program->arena, .undeclared.arena = program->arena};
        VEC_FOR(item, &(*file)->items)
            resolve_item(&r, *item);
    }
    program_reject_recursion(program);
}
