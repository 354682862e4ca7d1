/* Matches a call's arguments with its callee's parameters. A dimension takes the size that an argument has where the
 * dimension stands alone, or else is solved from a size such as `L + 1`. Then every size is tested: here if both sides
 * are constants, else by a `require` for a kernel and by a `check` for a function. */
#include "compiler/front/lower.h"

/* One size of one array parameter. */
typedef struct {
    const Node *param;
    Node *size;
    int axis;
    Item argument;
} Extent;

typedef VEC(Extent) ExtentList;

static void give_value(Symbol *symbol, Item value) {
    symbol->value = value;
    symbol->awaits_value = false;
}

static bool is_array_type(const Node *type) { return type && type->kind == NODE_ARRAY_TYPE; }

/* Arrays decide a type generic before scalars do, since those convert. */
static void infer_types(const NodeList *params, ItemList arguments, bool from_arrays) {
    for (int i = 0; i < params->count; i++) {
        const Node *type = node_child(params->items[i], 0);
        if (!type || is_array_type(type) != from_arrays)
            continue;
        Symbol *generic = (from_arrays ? node_child(type, 0) : type)->symbol;
        Item argument = arguments.items[i];
        if (generic && generic->awaits_value && (from_arrays ? argument.kind == ITEM_VIEW : item_is_scalar(argument)))
            give_value(generic, item_of_type(from_arrays ? argument.view->array->type : item_type(argument)));
    }
}

static Item match_array(Lowering *l, const Node *call, const Node *param, Item argument) {
    const Node *type = node_child(param, 0), *mode = node_child(param, 1);
    int rank = node_child(type, 1)->children.count;
    if (argument.kind != ITEM_VIEW)
        return lowering_error(l, argument.node, "'%s' of '%s' is an array, but is given %s", param->text, call->text,
                              item_describe(l, argument));
    View view = *argument.view;
    Item element = lower_expression(l, node_child(type, 0));
    if (element.kind == ITEM_ERROR)
        return element;
    if (view_rank(&view) != rank)
        return lowering_error(l, argument.node, "'%s' of '%s' has rank %d, but this has rank %d", param->text,
                              call->text, rank, view_rank(&view));
    if (!elements_agree(view_element_type(l, &view), element))
        return lowering_error(l, argument.node, "'%s' of '%s' holds %s, but this holds %s", param->text, call->text,
                              element_name(element), element_name(view_element_type(l, &view)));
    if (mode && view.read_only)
        return lowering_error(l, argument.node, "'%s' of '%s' is %s, but '%s' is read-only", param->text, call->text,
                              mode->text, view.read_only);
    if (!mode && call->symbol->kind == SYMBOL_KERNEL)
        view.read_only = param->text;
    return view_item(l, argument.node, view);
}

static Item match_argument(Lowering *l, const Node *call, const Node *param, Item argument) {
    Node *type = node_child(param, 0);
    if (argument.kind == ITEM_ERROR || param->rejected || (type && type->rejected))
        return item_error();
    if (!type)
        return argument.kind == ITEM_TYPE || argument.kind == ITEM_SEMAPHORE
                   ? lowering_error(l, argument.node, "a function takes scalars, tuples and views, but this is %s",
                                    item_describe(l, argument))
                   : argument;
    if (type->symbol && type->symbol->awaits_value)
        return lowering_error(l, argument.node, "'%s' of '%s' is a scalar, but is given %s", param->text, call->text,
                              item_describe(l, argument));
    return is_array_type(type) ? match_array(l, call, param, argument)
                               : item_convert(l, argument, lower_expression(l, type));
}

static bool has_unknown(const Node *node) {
    if (!node)
        return false;
    VEC_FOR(child, &node->children)
        if (has_unknown(*child))
            return true;
    return node->kind == NODE_NAME && node->symbol && node->symbol->awaits_value;
}

/* Undoes additions, subtractions and multiplications around one unknown. Returns it, or NULL. */
static Symbol *solve(Lowering *l, Node *size, Value *value) {
    if (size->kind == NODE_NAME) {
        give_value(size->symbol, item_scalar(size, value));
        return size->symbol;
    }
    if (size->kind != NODE_BINARY || size->op > OPERATOR_MUL)
        return NULL;
    bool on_left = has_unknown(node_child(size, 0));
    Node *unknown = node_child(size, !on_left), *other = node_child(size, on_left);
    Value *known = has_unknown(other) ? NULL : item_index(l, lower_expression(l, other), "a size");
    if (!known)
        return NULL;
    if (size->op == OPERATOR_SUB && !on_left)
        return solve(l, unknown, build_binary(&l->b, OP_SUB, known, value));
    OpKind inverse = size->op == OPERATOR_ADD ? OP_SUB : size->op == OPERATOR_SUB ? OP_ADD : OP_DIV;
    return solve(l, unknown, build_binary(&l->b, inverse, value, known));
}

static void demand(Lowering *l, const Node *call, const Extent *extent, Value *condition, const char *message) {
    if (value_is_int(condition, 0) && !l->dead)
        lowering_error(l, extent->argument.node, "%s", message);
    else if (call->symbol->kind == SYMBOL_KERNEL)
        lowering_require(l, condition, message);
    else
        build_check(&l->b, condition, message);
}

static Value *actual_size(const Extent *extent) { return view_size(extent->argument.view, extent->axis); }

static void infer_dimensions(Lowering *l, Node *call, ExtentList extents) {
    VEC_FOR(extent, &extents)
        if (extent->size->kind == NODE_NAME && has_unknown(extent->size))
            solve(l, extent->size, actual_size(extent));
    for (bool progress = true; progress && lowering_spend(l, call, extents.count);) {
        progress = false;
        VEC_FOR(extent, &extents) {
            const Symbol *solved = has_unknown(extent->size) ? solve(l, extent->size, actual_size(extent)) : NULL;
            if (!solved)
                continue;
            progress = true;
            demand(l, call, extent, build_binary(&l->b, OP_LE, const_i64(l->b.fn, 0), solved->value.value),
                   arena_printf(l->arena, "axis %d of '%s' makes the dimension '%s' of '%s' negative", extent->axis,
                                extent->param->text, solved->name, call->text));
        }
    }
}

static const char *size_text(Lowering *l, const Value *size) {
    if (value_is_const(size))
        return arena_printf(l->arena, "%lld", (long long)size->bits);
    return size->name ? size->name : "another size";
}

static void test_size(Lowering *l, const Node *call, const Extent *extent) {
    Value *wanted = lower_size(l, extent->size), *actual = actual_size(extent);
    if (wanted)
        demand(l, call, extent, build_binary(&l->b, OP_EQ, wanted, actual),
               arena_printf(l->arena, "mismatched sizes: axis %d of '%s' of '%s' must be %s, but '%s' has %s",
                            extent->axis, extent->param->text, call->text, size_text(l, wanted),
                            extent->argument.view->array->name, size_text(l, actual)));
}

static bool all_inferred(Lowering *l, Node *call) {
    bool inferred = true;
    VEC_FOR(dimension, &call->symbol->dimensions)
        if ((*dimension)->awaits_value) {
            lowering_error(l, call, "cannot infer the dimension '%s' of '%s' from these arguments", (*dimension)->name,
                           call->text);
            inferred = false;
        }
    return inferred;
}

bool bind_arguments(Lowering *l, Node *call, ItemList arguments) {
    const NodeList *params = &node_child(call->symbol->node, 0)->children;
    ExtentList extents = {0};
    bool valid = true;
    VEC_FOR(dimension, &call->symbol->dimensions)
        (*dimension)->awaits_value |= (*dimension)->kind == SYMBOL_DIMENSION;
    infer_types(params, arguments, true);
    infer_types(params, arguments, false);
    for (int i = 0; i < params->count; i++) {
        const Node *param = params->items[i], *type = node_child(param, 0);
        Item value = param->symbol->value = match_argument(l, call, param, arguments.items[i]);
        valid &= value.kind != ITEM_ERROR;
        for (int axis = 0; valid && is_array_type(type) && axis < view_rank(value.view); axis++)
            VEC_PUSH(l->arena, &extents, (Extent){param, node_child(node_child(type, 1), axis), axis, value});
    }
    if (!valid)
        return false;
    infer_dimensions(l, call, extents);
    if (!all_inferred(l, call))
        return false;
    VEC_FOR(extent, &extents)
        test_size(l, call, extent);
    return true;
}
