/* Conditions and loops. The vars that a statement assigns become the results of its `if`, or the carries of its loop.
 * A `break` is one more such var, `broke`, which guards the rest of the body and then ends the loop:
 *
 *   scan t in T {                     scan %t in 0..T carrying %a {
 *     if c { break; }         =>        %b = if (not %c) { yield add %a, 1 } else { yield %a }
 *     a += 1;                           yield (not %c), %b
 *   }                                 } */
#include "compiler/front/lower.h"
#include "compiler/front/words.h"

typedef struct {
    SymbolList vars;
    Map seen; // Those vars, and the ones declared inside.
} Assigned;

static void note_names(Lowering *l, Assigned *assigned, const Node *node, NodeKind statement) {
    if (node->kind == NODE_TUPLE ||
        (node->kind == NODE_FIELD && !node->rejected && node_child(node, 0)->kind == NODE_NAME))
        VEC_FOR(component, &node->children)
            note_names(l, assigned, *component, statement);
    if (node->kind != NODE_NAME || (node->rejected && statement == NODE_ASSIGN) ||
        map_get(&assigned->seen, node->symbol))
        return;
    l->work++;
    map_put(&assigned->seen, node->symbol, node->symbol);
    if (statement == NODE_ASSIGN)
        VEC_PUSH(l->arena, &assigned->vars, node->symbol);
}

/* An `each`, a grid and a function assign no outer var, so they are not entered. */
static void find_assigned(Lowering *l, Assigned *assigned, const Node *node) {
    if (!node || node->rejected)
        return;
    if (node->kind == NODE_VAR || node->kind == NODE_ASSIGN)
        note_names(l, assigned, node_child(node, 0), node->kind);
    if (node->kind == NODE_BLOCK || node->kind == NODE_IF || node->kind == NODE_SCAN || node->kind == NODE_WHILE)
        VEC_FOR(child, &node->children)
            find_assigned(l, assigned, *child);
}

static SymbolList assigned_vars(Lowering *l, Node *const *statements, int count, const Node *other) {
    Assigned assigned = {.seen.arena = l->arena};
    for (int i = 0; i < count; i++)
        find_assigned(l, &assigned, statements[i]);
    find_assigned(l, &assigned, other);

    l->work += count;
    return assigned.vars;
}

/* `broke`, then the vars' scalars. */
static ValueList read_state(Lowering *l, SymbolList vars) {
    ValueList state = {0};
    VEC_PUSH(l->arena, &state, l->broke);
    VEC_FOR(var, &vars)
        item_flatten(l, (*var)->value, &state);
    return state;
}

static void write_vars(Lowering *l, SymbolList vars, Value *const *values) {
    VEC_FOR(var, &vars) {
        (*var)->value = item_rebuild(l, (*var)->value, &values);
        item_name(l, (*var)->value, (*var)->name);
    }
}

static void write_state(Lowering *l, SymbolList vars, ValueList state) {
    l->broke = state.items[0];
    write_vars(l, vars, state.items + 1);
}

void lower_guarded(Lowering *l, Value *condition, Node *const *statements, int count, Node *otherwise) {
    SymbolList vars = assigned_vars(l, statements, count, otherwise);
    ValueList before = read_state(l, vars);
    Branch branch = branch_begin(l, statements[0], condition);
    l->broke = const_bool(l->b.fn, false);
    lower_statements(l, statements, count);
    ValueList yes = read_state(l, vars);

    branch_switch(l, &branch, SIDE_FALSE);
    write_state(l, vars, before);
    if (otherwise)
        lower_statement(l, otherwise);
    write_state(l, vars, branch_end(l, &branch, yes, read_state(l, vars), MERGE_BY_IF));
}

static void lower_word(Lowering *l, Op *loop, Node *node) {
    enum { LARGEST_COUNT = 1 << 30 };
    const Word *word = word_find(node->text);
    if (!node_child(node, 0)) {
        op_set_attr(loop, word->attr, 0);
        return;
    }
    Item item = lower_expression(l, node_child(node, 0));
    Literal count;
    const char *problem =
        item_is_constant(item, &count) ? word_count_problem(word, count) : "the count must be a constant";
    if (item.kind == ITEM_ERROR)
        return;
    if (problem) {
        lowering_error(l, item.node, "'%s' is given %s, but %s", word->name, item_describe(l, item), problem);
        return;
    }
    if (count.integer > LARGEST_COUNT)
        diag_warning(l->program->diags, node->span, "'%s' cannot be honoured: the largest count is %d, which is used",
                     word->name, LARGEST_COUNT);
    op_set_attr(loop, word->attr, count.integer > LARGEST_COUNT ? LARGEST_COUNT : (int64_t)count.integer);
}

/* A u64 beyond every i64 ends a range that would never finish, rather than an empty one. */
static Value *lower_bound(Lowering *l, Node *node) {
    Item item = node ? lower_expression(l, node) : item_error();
    if (item.kind == ITEM_SCALAR && item.value->type == TYPE_U64)
        item.value = build_binary_int(&l->b, OP_MIN, item.value, INT64_MAX);
    Value *bound = item_index(l, item, "a range's bound");
    return bound ? bound : const_i64(l->b.fn, 0);
}

Op *lower_binder(Lowering *l, Node *binder, OpKind kind) {
    Value *lo = lower_bound(l, node_child(binder, 0)), *hi = lower_bound(l, node_child(binder, 1));
    warn_of_backward_range(l, binder, lo);
    Op *loop = build_loop(&l->b, kind, lo, hi, binder->text);
    loop->span = binder->span;
    VEC_FOR(word, &node_child(binder, 2)->children)
        if (!(*word)->rejected)
            lower_word(l, loop, *word);
    binder->symbol->value = item_scalar(binder, loop_index(loop));
    return loop;
}

/* Lowers the binders from the `first` on, and the block inside them. */
static void lower_points(Lowering *l, Node *node, int first) {
    const NodeList *binders = &node_child(node, 0)->children;
    OpKind kind = node->kind == NODE_GRID ? OP_GRID : OP_EACH;
    Op *loop = binders->count ? lower_binder(l, binders->items[first], kind)
                              : build_loop(&l->b, kind, const_i64(l->b.fn, 0), const_i64(l->b.fn, 1), NULL);
    Builder outer = lowering_enter_region(l, node, loop_body(loop));
    l->where = AT_POINT;
    if (first + 1 < binders->count && !l->program->gave_up)
        lower_points(l, node, first + 1);
    else
        lower_statement(l, node_child(node, 1));
    build_yield(&l->b, NULL, 0);
    lowering_leave_region(l, outer);
}

/* A `while` op runs at least once, so the source's condition guards its body. */
static void lower_sequence(Lowering *l, Node *node) {
    Node *head = node_child(node, 0), **body = &node->children.items[1];
    Op *loop = node->kind == NODE_SCAN ? lower_binder(l, node_child(head, 0), OP_SCAN) : build_while(&l->b);
    SymbolList vars = assigned_vars(l, body, 1, NULL);
    ValueList state = read_state(l, vars);
    for (int i = 1; i < state.count; i++)
        state.items[i] = loop_add_carry(loop, state.items[i]);
    write_state(l, vars, state);

    Builder outer = lowering_enter_region(l, node, loop_body(loop));
    Value *condition = node->kind == NODE_SCAN ? const_bool(l->b.fn, true) : lower_condition(l, head);
    if (value_is_int(condition, 1))
        lower_statement(l, *body);
    else
        lower_guarded(l, condition, body, 1, NULL);
    state = read_state(l, vars);
    state.items[0] = build_binary(&l->b, OP_AND, condition, build_unary(&l->b, OP_NOT, l->broke));
    build_yield(&l->b, state.items, state.count);
    lowering_leave_region(l, outer);

    l->broke = const_bool(l->b.fn, false);
    write_vars(l, vars, loop->results.items);
}

void lower_loop_statement(Lowering *l, Node *node) {
    if (node->kind == NODE_SCAN || node->kind == NODE_WHILE) {
        lower_sequence(l, node);
    } else if (node->kind == NODE_EACH) {
        lower_points(l, node, 0);
    } else {
        l->where = AT_FIRST_RANGE;
        lower_points(l, node, 0);
        l->where = AT_HOST;
    }
}
