/* Conversions of items: by assignment, by a cast, and to what a condition or a subscript needs. */
#include "compiler/front/lower.h"

static const char *describe_type(Lowering *l, Type type) {
    const char *name = type_name(type);
    return arena_printf(l->arena, "%s %s", name[0] == 'i' || name[0] == 'f' ? "an" : "a", name);
}

const char *item_describe(Lowering *l, Item item) {
    switch (item.kind) {
    case ITEM_SCALAR: return describe_type(l, item.value->type);
    case ITEM_LITERAL:
        return arena_printf(l->arena, "the %s %s",
                            item.literal.type == TYPE_BOOL  ? "bool"
                            : item.literal.type == TYPE_I64 ? "integer"
                                                            : "float",
                            literal_text(l->arena, item.literal));
    case ITEM_TUPLE:
        if (item.record)
            return arena_printf(l->arena, "%s '%s'", item.components[0].kind == ITEM_TYPE ? "the struct" : "a struct",
                                item.record->name);
        return arena_printf(l->arena, "a tuple of %d", item.count);
    case ITEM_VIEW:
        return arena_printf(l->arena, "%s '%s', which needs %d %s%s to give an element",
                            item.view->num_indices ? "a view of" : "the array", item.view->array->name,
                            view_rank(item.view), item.view->num_indices ? "more " : "",
                            view_rank(item.view) == 1 ? "index" : "indices");
    case ITEM_SEMAPHORE: return view_rank(item.view) ? "an array of semaphores" : "a semaphore";
    case ITEM_TYPE: return arena_printf(l->arena, "the type %s", type_name(item.type));
    case ITEM_ERROR: break;
    }
    return "an error";
}

Item item_tuple(Lowering *l, Node *node, ItemList components) {
    Item tuple = {.kind = ITEM_TUPLE, .node = node, .components = components.items, .count = components.count};
    VEC_FOR(component, &components) {
        if (component->kind == ITEM_ERROR)
            return item_error();
        tuple.size += 1 + (component->kind == ITEM_TUPLE ? component->size : 0);
    }
    l->work += components.count;
    if (tuple.size > MAX_TUPLE_SIZE)
        return lowering_error(l, node, "this tuple is too large: the limit is %d components", MAX_TUPLE_SIZE);
    return tuple;
}

Item item_struct(Lowering *l, Node *node, ItemList fields, const StructType *record) {
    Item tuple = item_tuple(l, node, fields);
    tuple.record = record;
    return tuple;
}

bool item_expect_scalar(Lowering *l, Item item, const char *role) {
    if (!item_is_scalar(item) && item.kind != ITEM_ERROR)
        lowering_error(l, item.node, "%s must be a scalar, but this is %s", role, item_describe(l, item));
    return item_is_scalar(item);
}

Item item_cast(Lowering *l, Item item, Type type) {
    if (!item_expect_scalar(l, item, "what is cast"))
        return item_error();
    if (item.kind == ITEM_LITERAL)
        return item_scalar(item.node, const_bits(l->b.fn, type, literal_convert(item.literal, type)));
    return item_scalar(item.node, build_cast(&l->b, type, item.value));
}

/* NULL if assignment converts the one to the other; else what to do about it. */
static const char *conversion_problem(Lowering *l, Type from, Type to) {
    if (to == TYPE_BOOL && from != TYPE_BOOL)
        return "compare it, as in x != 0";
    if ((from == TYPE_BOOL && to != TYPE_BOOL) || (type_is_float(from) && !type_is_float(to)))
        return arena_printf(l->arena, "that needs a cast, as in %s(x)", type_name(to));
    return NULL;
}

Value *item_to_type(Lowering *l, Item item, Type type) {
    if (item.kind == ITEM_ERROR)
        return NULL;
    const char *problem = item_is_scalar(item) ? conversion_problem(l, item_type(item), type) : NULL;
    if (!item_is_scalar(item))
        lowering_error(l, item.node, "expected %s, but this is %s", describe_type(l, type), item_describe(l, item));
    else if (problem)
        lowering_error(l, item.node, "cannot convert %s to %s: %s", item_describe(l, item), type_name(type), problem);
    else if (item.kind == ITEM_LITERAL && !literal_fits(item.literal, type))
        lowering_error(l, item.node, "%s does not fit in %s", item_describe(l, item), type_name(type));
    else
        return item_cast(l, item, type).value;
    return NULL;
}

Item item_convert(Lowering *l, Item item, Item like) {
    if (item.kind == ITEM_ERROR || like.kind == ITEM_ERROR)
        return item_error();
    if (like.kind != ITEM_TUPLE)
        return item_scalar(item.node, item_to_type(l, item, item_type(like)));
    if (like.record &&
        (item.kind != ITEM_TUPLE || (item.record ? item.record != like.record : item.count != like.count)))
        return lowering_error(l, item.node, "expected a struct '%s', but this is %s", like.record->name,
                              item_describe(l, item));
    if (item.kind != ITEM_TUPLE || item.count != like.count)
        return lowering_error(l, item.node, "expected a tuple of %d, but this is %s", like.count,
                              item_describe(l, item));
    ItemList components = {0};
    for (int i = 0; i < item.count; i++)
        VEC_PUSH(l->arena, &components, item_convert(l, item_component(item, i), like.components[i]));
    return item_struct(l, item.node, components, like.record);
}

Item item_settle(Lowering *l, Item item) {
    if (item.kind == ITEM_LITERAL)
        return item_convert(l, item, item);
    if (item.kind == ITEM_TYPE || (item_record(item) && item.components[0].kind == ITEM_TYPE))
        return lowering_error(l, item.node, "expected a value, but this is %s", item_describe(l, item));
    if (item.kind != ITEM_TUPLE || item.record)
        return item;
    ItemList components = {0};
    for (int i = 0; i < item.count; i++)
        VEC_PUSH(l->arena, &components, item_settle(l, item_component(item, i)));
    return item_tuple(l, item.node, components);
}

Item item_widen(Lowering *l, Item item, const char *role) {
    if (item_record(item))
        return item_settle(l, item);
    if (item.kind != ITEM_TUPLE)
        return item_expect_scalar(l, item, role) ? item_convert(l, item, item_of_type(type_widened(item_type(item))))
                                                 : item_error();
    ItemList components = {0};
    for (int i = 0; i < item.count; i++)
        VEC_PUSH(l->arena, &components, item_widen(l, item_component(item, i), role));
    return item_tuple(l, item.node, components);
}

Value *item_condition(Lowering *l, Item item) {
    if (item_is_scalar(item) && item_type(item) == TYPE_BOOL)
        return item_to_type(l, item, TYPE_BOOL);
    if (item.kind != ITEM_ERROR)
        lowering_error(l, item.node, "a condition must be a bool, but this is %s%s", item_describe(l, item),
                       item_is_scalar(item) ? "; compare it, as in x != 0" : "");
    return NULL;
}

Value *item_index(Lowering *l, Item item, const char *role) {
    if (item_is_scalar(item) && type_is_integer(item_type(item)))
        return item_to_type(l, item, TYPE_I64);
    if (item.kind != ITEM_ERROR)
        lowering_error(l, item.node, "%s must be an integer, but this is %s", role, item_describe(l, item));
    return NULL;
}

void item_flatten(Lowering *l, Item item, ValueList *values) {
    if (item.kind == ITEM_SCALAR)
        VEC_PUSH(l->arena, values, item.value);
    for (int i = 0; item.kind == ITEM_TUPLE && i < item.count; i++)
        item_flatten(l, item.components[i], values);
}

Item item_rebuild(Lowering *l, Item like, Value *const **next) {
    if (like.kind != ITEM_TUPLE)
        return like.kind == ITEM_SCALAR ? item_scalar(like.node, *(*next)++) : like;
    ItemList components = {0};
    for (int i = 0; i < like.count; i++)
        VEC_PUSH(l->arena, &components, item_rebuild(l, like.components[i], next));
    return item_struct(l, like.node, components, like.record);
}

void item_name(Lowering *l, Item item, const char *name) {
    if (item.kind == ITEM_SCALAR && !item.value->name && !value_is_const(item.value))
        item.value->name = module_intern(l->b.fn->module, name);
    for (int i = 0; item.kind == ITEM_TUPLE && i < item.count; i++)
        item_name(l, item.components[i], name);
}
