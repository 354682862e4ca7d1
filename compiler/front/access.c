/* Arrays: views, loads, atomics and scratch. Each subscript is checked where it is written, and an access is predicated
 * on all the checks of its view, so that a fault touches nothing. */
#include "compiler/front/lower.h"

#include <string.h>

enum { MAX_POINT_SCRATCH_BYTES = 1 << 30 };

Item view_item(Lowering *l, Node *node, View view) {
    View *kept = ARENA_NEW(l->arena, View);
    *kept = view;
    kept->in_range = view.in_range ? view.in_range : const_bool(l->b.fn, true);
    return (Item){
        .kind = view.array->op->kind == OP_SEMAPHORE ? ITEM_SEMAPHORE : ITEM_VIEW, .node = node, .view = kept};
}

static const char *name_of(Lowering *l, const Node *node) {
    return node->kind == NODE_NAME ? arena_printf(l->arena, "'%s'", node->text) : "this";
}

Item lower_subscripted(Lowering *l, Node *node, int num_subscripts) {
    Item base = lower_expression(l, node);
    if (base.kind == ITEM_ERROR)
        return base;
    if (base.kind != ITEM_VIEW && base.kind != ITEM_SEMAPHORE)
        return lowering_error(l, node, "expected an array, but %s is %s%s", name_of(l, node), item_describe(l, base),
                              base.kind == ITEM_TUPLE ? "; take a tuple apart with let (a, b) = ..." : "");
    if (num_subscripts > view_rank(base.view))
        return lowering_error(l, node, "too many indices: %s has rank %d, but is given %d", name_of(l, node),
                              view_rank(base.view), num_subscripts);
    return base;
}

bool view_subscript(Lowering *l, View *view, Node *subscript) {
    Value *index = item_index(l, lower_expression(l, subscript), "an index");
    if (!index)
        return false;
    warn_of_negative_index(l, subscript, index);
    Span outer = l->b.span;
    l->b.span = subscript->span;
    Value *in_range = build_binary(&l->b, OP_IN_RANGE, index, view_size(view, 0));
    lowering_check(l, in_range, "index out of range on axis %d of '%.200s'", view->num_indices, view->array->name);
    l->b.span = outer;
    view->in_range = build_binary(&l->b, OP_AND, view->in_range, in_range);
    view->indices[view->num_indices++] = index;
    return true;
}

bool view_expect_writable(Lowering *l, Node *node, const View *view) {
    if (view->read_only)
        lowering_error(l, node, "cannot write to '%s', which is read-only; mark the parameter out or inout",
                       view->read_only);
    return !view->read_only;
}

Item view_element_type(Lowering *l, const View *view) {
    return view->record ? struct_type_of(l, view->record) : item_of_type(view->array->type);
}

Item view_load(Lowering *l, Node *node, const View *element) {
    if (element->record)
        return struct_load(l, node, element);
    return item_scalar(node, build_load(&l->b, element->array, element->in_range, element->indices));
}

void view_store(Lowering *l, const View *element, Item value) {
    Value *stored = element->record ? NULL : item_to_type(l, value, element->array->type);
    if (element->record)
        struct_store(l, element, value);
    else if (stored)
        build_store(&l->b, element->array, element->in_range, element->indices, stored);
}

static Item lower_indexed(Lowering *l, Node *node) {
    if (node->rejected)
        return item_error();
    NodeList *subscripts = &node_child(node, 1)->children;
    Item base = lower_subscripted(l, node_child(node, 0), subscripts->count);
    if (base.kind == ITEM_ERROR)
        return base;
    View view = *base.view;
    bool valid = true;
    VEC_FOR(subscript, subscripts)
        valid &= view_subscript(l, &view, *subscript);
    return valid ? view_item(l, node, view) : item_error();
}

/* Of `x[i]`, or of `x[i].mass`. */
static Item lower_view(Lowering *l, Node *node) {
    if (node->kind != NODE_FIELD || node->rejected)
        return lower_indexed(l, node);
    Item element = lower_indexed(l, node_child(node, 0));
    const Field *field = struct_find_field(l, node, element);
    if (!field)
        return item_error();
    View view = *element.view;
    view.field = field;
    return view_item(l, node, view);
}

Item lower_subscript(Lowering *l, Node *node) {
    Item item = lower_view(l, node);
    if (item.kind != ITEM_VIEW || view_rank(item.view) > 0)
        return item;
    const View *view = item.view;
    if (l->where == AT_FIRST_RANGE)
        return lowering_error(l, node,
                              "a grid's first range may not read data, but this reads '%s'; put it second, "
                              "as in grid _ in 1, i in ...",
                              view->array->name);
    if (l->where == AT_HOST)
        return lowering_error(l, node,
                              "a kernel's body may not read array elements outside a grid, but this reads '%s'",
                              view->array->name);
    return view_load(l, node, view);
}

Item lower_element_target(Lowering *l, Node *node) {
    Item item = lower_view(l, node);
    if (item.kind == ITEM_ERROR)
        return item;
    if (item.kind != ITEM_VIEW || view_rank(item.view) > 0)
        return lowering_error(l, node, "only one element can be assigned, but this is %s", item_describe(l, item));
    return view_expect_writable(l, node, item.view) ? item : item_error();
}

static Monoid atomic_monoid(const Node *node) {
    switch (node->op) {
    case OPERATOR_BIT_AND: return MONOID_AND;
    case OPERATOR_BIT_OR: return MONOID_OR;
    case OPERATOR_BIT_XOR: return MONOID_XOR;
    case OPERATOR_NONE: return strcmp(node->text, "min") == 0 ? MONOID_MIN : MONOID_MAX;
    default: return MONOID_ADD;
    }
}

/* The plain element that an atomic on a struct's field updates. An integer unit serves either sign, unless order
 * matters. */
static Item atomic_unit(Lowering *l, Node *node, const View *element) {
    const Field *field = element->field;
    if (!field)
        return lowering_error(l, node, "an atomic updates one field, but this is a whole '%s'", element->record->name);
    Type unit = element->array->type;
    bool is_ordered = atomic_monoid(node) == MONOID_MIN || atomic_monoid(node) == MONOID_MAX;
    if (field->type != unit &&
        (is_ordered || !type_is_integer(field->type) || type_bytes(field->type) != type_bytes(unit)))
        return lowering_error(l, node,
                              "this atomic cannot update the %s field '%s': with its mixed fields, '%s' is held as %s "
                              "units; keep the field in an array of its own",
                              type_name(field->type), field->name, element->record->name, type_name(unit));
    return view_item(l, node, struct_unit(l, element, field, 0));
}

Item lower_atomic_update(Lowering *l, Node *node) {
    Item operand = lower_expression(l, node_child(node, 1)), target = lower_element_target(l, node_child(node, 0));
    const Field *field = target.kind == ITEM_VIEW ? target.view->field : NULL;
    if (target.kind == ITEM_VIEW && target.view->record)
        target = atomic_unit(l, node, target.view);
    if (target.kind == ITEM_ERROR)
        return target;
    const View *view = target.view;
    Type type = field ? field->type : view->array->type;
    Monoid monoid = atomic_monoid(node);
    if (type_bytes(type) < 4)
        return lowering_error(l, node, "atomics take 32- and 64-bit integers and floats, but '%s' holds %s",
                              view->array->name, type_name(type));
    if (type_is_float(type) && op_info[monoid_op(monoid)].rule == RULE_LOGIC)
        return lowering_error(l, node, "atomic %s= needs integers, but '%s' holds %s", operator_text(node->op),
                              view->array->name, type_name(type));
    Value *value = item_to_type(l, operand, type);
    if (!value)
        return item_error();
    if (node->op == OPERATOR_SUB)
        value = build_unary(&l->b, OP_NEG, value);
    Value *stored = build_cast(&l->b, view->array->type, value);
    Op *op = build_op(&l->b, OP_ATOMIC, (Value *[]){view->array, view->in_range}, 2);
    for (int axis = 0; axis < view->num_indices; axis++)
        op_add_operand(op, view->indices[axis]);
    op_add_operand(op, stored);
    op_set_attr(op, ATTR_MONOID, monoid);
    return item_scalar(node, build_cast(&l->b, type, op_add_result(op, stored->type)));
}

Value *lower_size(Lowering *l, Node *node) {
    Value *size = item_index(l, lower_expression(l, node), "a size");
    if (!size || !value_is_const(size) || (int64_t)size->bits >= 0)
        return size;
    if (l->dead)
        return const_i64(l->b.fn, 0);
    lowering_error(l, node, "a size cannot be negative, but this is %lld", (long long)size->bits);
    return NULL;
}

static Item lower_scratch_array(Lowering *l, Node *node) {
    Node *type = node_child(node, 0);
    if (type->rejected)
        return item_error();
    Item element = lower_expression(l, node_child(type, 0));
    if (!struct_expect_rank(l, type, element))
        return item_error();
    Value *sizes[MAX_RANK];
    int rank = 0;
    VEC_FOR(size_node, &node_child(type, 1)->children) {
        Value *size = sizes[rank++] = lower_size(l, *size_node);
        if (!size || element.kind == ITEM_ERROR)
            return item_error();
        if (l->where == AT_POINT && !value_is_const(size))
            return lowering_error(l, *size_node,
                                  "scratch inside a grid has a constant shape, but this size is known "
                                  "only at run time; declare '%s' in the kernel's body",
                                  node->text);
    }
    const StructType *record = item_record(element);
    if (record)
        sizes[rank++] = const_i64(l->b.fn, record_units(record));
    Value *array = build_scratch(&l->b, record ? record->unit : element.type,
                                 l->where == AT_POINT ? SPACE_POINT : SPACE_DEVICE, sizes, rank);
    array->name = module_intern(l->b.fn->module, node->text);
    if (l->where == AT_POINT && !l->dead &&
        array_constant_elements(array) > MAX_POINT_SCRATCH_BYTES / type_bytes(array->type))
        return lowering_error(l, node, "'%s' is too large: the limit for scratch inside a grid is %d bytes", node->text,
                              MAX_POINT_SCRATCH_BYTES);
    return view_item(l, node, (View){.array = array, .record = record});
}

void lower_scratch_declaration(Lowering *l, Node *node) { node->symbol->value = lower_scratch_array(l, node); }
