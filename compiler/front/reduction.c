/* Reductions. Each binder is one `reduce`, and an outer one accumulates the results of the one inside it:
 *
 *   sum(x[j, k] for j in N, k in K if c)   =>   reduce %j { %s = reduce %k { yield accumulate %c, (if %c: x[j, k]) }
 *                                                           yield accumulate true, %s }
 *
 * `argmax` and `argmin` combine pairs of a value and its index. */
#include "compiler/front/lower.h"

typedef struct {
    Node *node;
    const Builtin *builtin;
    bool relaxed;
    Op *outermost;
    Item identity; // As written for `reduce`; then, for any `combine`, in the accumulator's type.
} Reduction;

/* No range includes the greatest index, so it loses every tie, and marks a search that has found nothing. */
static const int64_t NO_INDEX = INT64_MAX;

static Monoid monoid_of(OpKind kind) {
    Monoid monoid = MONOID_ADD;
    while (monoid_op(monoid) != kind)
        monoid++;
    return monoid;
}

static Item fold_term(Lowering *l, const Reduction *r, Item term) {
    OpKind kind = r->builtin->op;
    const char *name = r->builtin->name;
    if (kind == OP_AND || kind == OP_OR)
        return item_scalar(term.node, item_condition(l, term));
    if (term.kind == ITEM_TUPLE) {
        ItemList components = {0};
        for (int i = 0; i < term.count; i++)
            VEC_PUSH(l->arena, &components, fold_term(l, r, item_component(term, i)));
        return item_tuple(l, term.node, components);
    }
    if (!item_is_scalar(term) || item_type(term) != TYPE_BOOL)
        return item_widen(l, term, "a reduction's term");
    if (kind != OP_ADD)
        return lowering_error(l, term.node, "'%s' needs numbers, but this is a bool; use any or all", name);
    return item_cast(l, term, TYPE_I64);
}

static Item search_term(Lowering *l, Reduction *r, Item term) {
    if (!item_expect_scalar(l, term, arena_printf(l->arena, "the term of '%s'", r->builtin->name)))
        return item_error();
    return item_type(term) == TYPE_BOOL ? item_cast(l, term, TYPE_I32) : item_widen(l, term, "a term");
}

static Item lower_term(Lowering *l, Reduction *r) {
    Item term = lower_expression(l, node_last(node_child(r->node, 0)));
    if (r->builtin->form == BUILTIN_SEARCH)
        return search_term(l, r, term);
    return r->builtin->form == BUILTIN_REDUCE ? item_widen(l, term, "a reduction's term") : fold_term(l, r, term);
}

/* A term that the filter excludes is not evaluated. */
static Item lower_filtered_term(Lowering *l, Reduction *r, Value *keep) {
    if (value_is_int(keep, 1))
        return lower_term(l, r);
    Branch branch = branch_begin(l, r->node, keep);
    Item term = lower_term(l, r);
    ValueList values = {0}, zeros = {0};
    item_flatten(l, term, &values);
    VEC_FOR(value, &values)
        VEC_PUSH(l->arena, &zeros, const_int(l->b.fn, (*value)->type, 0));
    Value *const *merged = branch_end(l, &branch, values, zeros, MERGE_BY_SELECT).items;
    return item_rebuild(l, term, &merged);
}

static Item pair(Lowering *l, Node *node, Value *first, Value *second) {
    ItemList components = {0};
    VEC_PUSH(l->arena, &components, item_scalar(node, first));
    VEC_PUSH(l->arena, &components, item_scalar(node, second));
    return item_tuple(l, node, components);
}

/* Whether x is strictly better than y. A NaN is better than any number. */
static Value *beats(Builder *b, OpKind extreme, Value *x, Value *y) {
    Value *better = extreme == OP_MAX ? build_binary(b, OP_LT, y, x) : build_binary(b, OP_LT, x, y);
    if (!type_is_float(x->type))
        return better;
    Value *is_nan = build_binary(b, OP_NE, x, x);
    Value *only_nan = build_binary(b, OP_AND, is_nan, build_binary(b, OP_EQ, y, y));
    return build_binary(b, OP_OR, better, only_nan);
}

/* The better value, and of equals the lower index: a total order, so the merge is commutative and associative. */
static Item merge_search(Lowering *l, const Reduction *r, Item first, Item second) {
    Builder *b = &l->b;
    Value *x = first.components[0].value, *i = first.components[1].value;
    Value *y = second.components[0].value, *j = second.components[1].value;
    Value *not_worse = build_unary(b, OP_NOT, beats(b, r->builtin->op, x, y));
    Value *earlier = build_binary(b, OP_AND, not_worse, build_binary(b, OP_LT, j, i));
    Value *takes_second = build_binary(b, OP_OR, earlier, beats(b, r->builtin->op, y, x));
    Value *value = build_select(b, takes_second, y, x);
    return pair(l, r->node, value, build_select(b, takes_second, j, i));
}

static Item merge_by_function(Lowering *l, const Reduction *r, Item first, Item second) {
    Node *function = node_child(node_child(r->node, 0), 0);
    first.node = second.node = function;
    Item arguments[] = {first, second};
    Item merged = function->rejected ? item_error() : lower_application(l, function, (ItemList){arguments, 2, 2});
    merged.node = function;
    return item_convert(l, merged, r->identity);
}

static Item new_arguments(Lowering *l, Region *region, Item like, ValueList like_values) {
    int first = region->args.count;
    VEC_FOR(value, &like_values)
        region_add_arg(region, (*value)->type);
    Value *const *next = region->args.items + first;
    return item_rebuild(l, like, &next);
}

/* Returns the partial results. */
static ValueList combine(Lowering *l, const Reduction *r, Value *keep, Item term, ValueList terms) {
    ValueList operands = {0}, merged = {0};
    VEC_PUSH(l->arena, &operands, keep);
    item_flatten(l, term, &operands);
    item_flatten(l, r->identity, &operands);
    Op *op = build_op(&l->b, OP_COMBINE, operands.items, operands.count);
    if (r->builtin->form == BUILTIN_SEARCH)
        op_set_attr(op, ATTR_SEARCH, monoid_of(r->builtin->op));
    Region *region = op_add_region(op);
    Item first = new_arguments(l, region, term, terms), second = new_arguments(l, region, term, terms);
    Builder outer = lowering_enter_region(l, r->node, region);
    item_flatten(l, (r->builtin->form == BUILTIN_SEARCH ? merge_search : merge_by_function)(l, r, first, second),
                 &merged);
    build_yield(&l->b, merged.items, merged.count);
    lowering_leave_region(l, outer);
    VEC_FOR(value, &terms)
        op_add_result(op, (*value)->type);
    return op->results;
}

/* The accumulator's type is known only once the term is lowered. Returns what the innermost loop accumulates. */
static Item settle_identity(Lowering *l, Reduction *r, Item term, Value *index) {
    Function *fn = l->b.fn;
    if (term.kind != ITEM_ERROR && r->builtin->form == BUILTIN_SEARCH) {
        Value *worst = const_identity(fn, monoid_of(r->builtin->op), term.value->type);
        r->identity = pair(l, r->node, worst, const_i64(fn, NO_INDEX));
        return pair(l, r->node, term.value, index);
    }
    if (r->builtin->form != BUILTIN_REDUCE)
        return term;
    Builder inside = l->b;
    l->b = builder_before(r->outermost);
    r->identity = item_convert(l, r->identity, term);
    l->b = inside;
    return r->identity.kind == ITEM_ERROR ? item_error() : term;
}

static ValueList accumulate(Lowering *l, const Reduction *r, Value *keep, Item term) {
    ValueList values = {0};
    item_flatten(l, term, &values);
    if (term.kind != ITEM_ERROR && r->builtin->form >= BUILTIN_SEARCH)
        return combine(l, r, keep, term, values);
    VEC_FOR(value, &values)
        *value = build_accumulate(&l->b, monoid_of(r->builtin->op), keep, *value);
    return values;
}

/* Lowers the binders from the `first` on. */
static Item lower_nest(Lowering *l, Reduction *r, int first) {
    const NodeList *binders = &node_child(r->node, 1)->children;
    Op *loop = lower_binder(l, binders->items[first], OP_REDUCE);
    r->outermost = first == 0 ? loop : r->outermost;
    if (r->relaxed)
        op_set_attr(loop, ATTR_RELAXED, 1);

    Builder outer = lowering_enter_region(l, r->node, loop_body(loop));
    Node *filter = node_child(r->node, 2);
    bool innermost = first + 1 == binders->count || l->program->gave_up;
    Value *keep = innermost && filter ? lower_condition(l, filter) : const_bool(l->b.fn, true);
    Item term = innermost ? settle_identity(l, r, lower_filtered_term(l, r, keep), loop_index(loop))
                          : lower_nest(l, r, first + 1);
    ValueList partials = accumulate(l, r, keep, term);
    build_yield(&l->b, partials.items, partials.count);
    lowering_leave_region(l, outer);

    VEC_FOR(partial, &partials)
        op_add_result(loop, (*partial)->type);
    Value *const *results = loop->results.items;
    return item_rebuild(l, term, &results);
}

Item lower_reduction_expression(Lowering *l, Node *node) {
    bool relaxed = node->kind == NODE_RELAXED;
    node = relaxed ? node_child(node, 0) : node;
    if (node->rejected)
        return item_error();
    Reduction r = {.node = node, .builtin = node->symbol->builtin, .relaxed = relaxed};
    if (r.builtin->form == BUILTIN_REDUCE)
        r.identity = lower_expression(l, node_child(node_child(node, 0), 1));
    Item result = lower_nest(l, &r, 0);
    if (r.builtin->form != BUILTIN_SEARCH || result.kind == ITEM_ERROR)
        return result;
    Value *index = result.components[1].value, *empty = build_binary_int(&l->b, OP_EQ, index, NO_INDEX);
    return item_scalar(node, build_select(&l->b, empty, const_i64(l->b.fn, -1), index));
}
