/* Statements: declarations and assignments. A `var` is no memory: its symbol holds its current SSA value. */
#include "compiler/front/lower.h"

static bool expect_tuple_like(Lowering *l, Item value, const Node *pattern) {
    bool matches = value.kind == ITEM_TUPLE && value.count == pattern->children.count;
    if (!matches && value.kind != ITEM_ERROR)
        lowering_error(l, value.node, "the left side is a tuple of %d, but this is %s", pattern->children.count,
                       item_describe(l, value));
    return matches;
}

static void bind_pattern(Lowering *l, const Node *pattern, Item value) {
    if (pattern->kind == NODE_NAME) {
        pattern->symbol->value = value;
        item_name(l, value, pattern->text);
        return;
    }
    bool matches = expect_tuple_like(l, value, pattern);
    for (int i = 0; i < pattern->children.count; i++)
        bind_pattern(l, node_child(pattern, i), matches ? item_component(value, i) : item_error());
}

static void lower_declaration(Lowering *l, Node *node) {
    Node *type = node_child(node, 1);
    Item value = lower_expression(l, node_child(node, 2));
    if (type)
        value = item_convert(l, value, lower_expression(l, type));
    else
        value = node->kind == NODE_VAR ? item_widen(l, value, "the value of a var") : item_settle(l, value);
    bind_pattern(l, node_child(node, 0), value);
}

/* One var or element that an assignment writes. */
typedef struct {
    Node *target;
    Item element;
    Item value;
} Write;

typedef VEC(Write) WriteList;

/* Of `v` and of `v.mass`; NULL for an array's element. */
static Symbol *assigned_var(const Node *target) {
    const Node *base = target->kind == NODE_FIELD ? node_child(target, 0) : target;
    return base->kind == NODE_NAME ? base->symbol : NULL;
}

static void plan_writes(Lowering *l, Node *target, Item value, WriteList *writes) {
    if (target->kind == NODE_TUPLE) {
        bool matches = expect_tuple_like(l, value, target);
        for (int i = 0; i < target->children.count; i++)
            plan_writes(l, node_child(target, i), matches ? item_component(value, i) : item_error(), writes);
    } else if (!target->rejected) {
        Item element = assigned_var(target) ? item_error() : lower_element_target(l, target);
        VEC_PUSH(l->arena, writes, (Write){target, element, value});
    }
}

static void write_var(Lowering *l, Node *node, const Write *write) {
    Symbol *var = assigned_var(write->target);
    const Field *field = write->target->kind == NODE_FIELD ? struct_find_field(l, write->target, var->value) : NULL;
    if (write->target->kind == NODE_FIELD && !field)
        return;
    Item old = field ? var->value.components[field - var->value.record->fields.items] : var->value;
    Item value = write->value;
    old.node = write->target;
    if (node->op != OPERATOR_NONE)
        value = lower_operator(l, node, node->op, old, value);
    if (old.kind == ITEM_SCALAR && item_is_scalar(value) && type_is_integer(item_type(old)) &&
        type_is_float(item_type(value)))
        value = lowering_error(l, node,
                               "cannot assign %s to '%s', which is %s: that needs a cast, or a var that starts "
                               "as a float",
                               item_describe(l, value), var->name, item_describe(l, old));
    value = item_convert(l, value, old);
    if (value.kind != ITEM_ERROR)
        var->value = field ? struct_with_field(l, var->value, field, value) : value;
    item_name(l, value, var->name);
}

static void write_element(Lowering *l, Node *node, const Write *write) {
    const View *view = write->element.view;
    Item value = write->value;
    if (node->op != OPERATOR_NONE)
        value = lower_operator(l, node, node->op, view_load(l, write->target, view), value);
    view_store(l, view, value);
}

/* The right side and all the indices are evaluated before anything is written. */
static void lower_assignment(Lowering *l, Node *node) {
    WriteList writes = {0};
    plan_writes(l, node_child(node, 0), lower_expression(l, node_child(node, 1)), &writes);
    VEC_FOR(write, &writes) {
        if (assigned_var(write->target))
            write_var(l, node, write);
        else if (write->element.kind != ITEM_ERROR)
            write_element(l, node, write);
    }
}

static void lower_by_kind(Lowering *l, Node *node) {
    switch (node->kind) {
    case NODE_BLOCK: lower_statements(l, node->children.items, node->children.count); break;
    case NODE_LET:
    case NODE_VAR: lower_declaration(l, node); break;
    case NODE_ASSIGN: lower_assignment(l, node); break;
    case NODE_ATOMIC: lower_atomic_update(l, node); break;
    case NODE_IF:
        lower_guarded(l, lower_condition(l, node_child(node, 0)), &node->children.items[1], 1, node_child(node, 2));
        break;
    case NODE_GRID:
    case NODE_EACH:
    case NODE_SCAN:
    case NODE_WHILE: lower_loop_statement(l, node); break;
    case NODE_BREAK: l->broke = const_bool(l->b.fn, true); break;
    case NODE_SCRATCH: lower_scratch_declaration(l, node); break;
    case NODE_SEMAPHORE: lower_semaphore_declaration(l, node); break;
    case NODE_DMA: lower_dma_statement(l, node); break;
    case NODE_WAIT: lower_wait_statement(l, node); break;
    case NODE_ASSERT:
        lowering_check(l, lower_condition(l, node_child(node, 0)), "assert failed: %s", node->text);
        break;
    case NODE_REQUIRE:
        lowering_require(l, lower_condition(l, node_child(node, 0)),
                         arena_printf(l->arena, "require failed: %s", node->text));
        break;
    case NODE_CALL: (node->symbol->kind == SYMBOL_KERNEL ? lower_kernel_call : lower_print)(l, node); break;
    default: break; // A local function is lowered where it is called, and a return with its function.
    }
}

void lower_statement(Lowering *l, Node *node) {
    Span outer;
    if (!lowering_enter(l, node, &outer))
        return;
    lower_by_kind(l, node);
    lowering_leave(l, outer);
}

void lower_statements(Lowering *l, Node *const *statements, int count) {
    for (int i = 0; i < count && !l->program->gave_up; i++) {
        lower_statement(l, statements[i]);
        if (!value_is_int(l->broke, 0) && i + 1 < count) {
            lower_guarded(l, build_unary(&l->b, OP_NOT, l->broke), statements + i + 1, count - i - 1, NULL);
            return;
        }
    }
}
