/* The links between ops, regions and values. */
#include "compiler/ir/ir.h"

#include <assert.h>
#include <string.h>

static Arena *arena_of(const Op *op) { return &op_function(op)->module->arena; }

static void use_link(Use *use, Value *value) {
    use->value = value;
    use->next = value->uses;
    use->link = &value->uses;
    if (use->next)
        use->next->link = &use->next;
    value->uses = use;
}

static void use_unlink(Use *use) {
    *use->link = use->next;
    if (use->next)
        use->next->link = use->link;
}

bool value_is_inside(const Value *value, const Op *op) {
    const Region *region = value_region(value);
    return region && region->owner && op_is_within(region->owner, op);
}

void value_replace(Value *old, Value *with) {
    while (old != with && old->uses) {
        Use *use = old->uses;
        use_unlink(use);
        use_link(use, with);
    }
}

Op *op_create(Function *fn, OpKind kind, Span span) {
    Op *op = ARENA_NEW(&fn->module->arena, Op);
    op->kind = kind;
    op->span = span;
    return op;
}

static void op_unlink(Op *op) {
    *(op->prev ? &op->prev->next : &op->parent->first) = op->next;
    *(op->next ? &op->next->prev : &op->parent->last) = op->prev;
}

void op_move(Op *op, Region *region, Op *before) {
    assert(op != before && (!before || before->parent == region));
    if (op->parent)
        op_unlink(op);
    op->parent = region;
    op->next = before;
    op->prev = before ? before->prev : region->last;
    *(op->prev ? &op->prev->next : &region->first) = op;
    *(before ? &before->prev : &region->last) = op;
}

static void drop_operands(Op *op) {
    VEC_FOR(use, &op->operands)
        use_unlink(*use);
    op->operands.count = 0;
}

void op_erase(Op *op) {
    drop_operands(op);
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            drop_operands(inner);
    op_unlink(op);
    op->parent = NULL;
}

void op_replace(Op *op, Value *with) {
    Value *old = op_result(op, 0);
    if (!with->name && with->op)
        with->name = old->name;
    value_replace(old, with);
    op_erase(op);
}

Op *op_enclosing(const Op *op, OpKind kind) {
    Op *outer = op_parent(op);
    while (outer && outer->kind != kind)
        outer = op_parent(outer);
    return outer;
}

bool op_is_within(const Op *op, const Op *outer) {
    while (op && op != outer)
        op = op_parent(op);
    return op != NULL;
}

void op_add_operand(Op *op, Value *value) {
    Use *use = ARENA_NEW(arena_of(op), Use);
    use->user = op;
    use_link(use, value);
    VEC_PUSH(arena_of(op), &op->operands, use);
}

void op_set_operand(Op *op, int i, Value *value) {
    use_unlink(op->operands.items[i]);
    use_link(op->operands.items[i], value);
}

void op_remove_operand(Op *op, int i) {
    use_unlink(op->operands.items[i]);
    for (op->operands.count--; i < op->operands.count; i++)
        op->operands.items[i] = op->operands.items[i + 1];
}

static Value *add_value(Function *fn, ValueList *list, Type type) {
    if (fn->too_large && fn->num_values >= fn->max_values)
        longjmp(*fn->too_large, 1);
    Value *value = ARENA_NEW(&fn->module->arena, Value);
    *value = (Value){.type = type, .id = fn->num_values++, .index = list->count};
    VEC_PUSH(&fn->module->arena, list, value);
    return value;
}

static void remove_value(ValueList *list, int i) {
    assert(!list->items[i]->uses);
    for (list->count--; i < list->count; i++) {
        list->items[i] = list->items[i + 1];
        list->items[i]->index = i;
    }
}

Value *op_add_result(Op *op, Type type) {
    Value *value = add_value(op_function(op), &op->results, type);
    value->op = op;
    return value;
}

void op_remove_result(Op *op, int i) { remove_value(&op->results, i); }

Region *op_add_region(Op *op) {
    Region *region = ARENA_NEW(arena_of(op), Region);
    region->fn = op_function(op);
    region->owner = op;
    VEC_PUSH(arena_of(op), &op->regions, region);
    return region;
}

Value *region_add_arg(Region *region, Type type) {
    Value *value = add_value(region->fn, &region->args, type);
    value->region = region;
    return value;
}

void region_remove_arg(Region *region, int i) { remove_value(&region->args, i); }

static const Attr *find_attr(const Op *op, AttrKey key) {
    VEC_FOR(attr, &op->attrs)
        if (attr->key == key)
            return attr;
    return NULL;
}

bool op_has_attr(const Op *op, AttrKey key) { return find_attr(op, key) != NULL; }

int64_t op_attr(const Op *op, AttrKey key, int64_t absent) {
    const Attr *attr = find_attr(op, key);
    return attr ? attr->number : absent;
}

const char *op_text(const Op *op) {
    const Attr *attr = find_attr(op, ATTR_TEXT);
    return attr ? attr->text : "";
}

void op_remove_attr(Op *op, AttrKey key) {
    int kept = 0;
    VEC_FOR(attr, &op->attrs)
        if (attr->key != key)
            op->attrs.items[kept++] = *attr;
    op->attrs.count = kept;
}

static void put_attr(Op *op, Attr attr) {
    op_remove_attr(op, attr.key);
    VEC_PUSH(arena_of(op), &op->attrs, attr);
    int at = op->attrs.count - 1;
    for (; at > 0 && op->attrs.items[at - 1].key > attr.key; at--)
        op->attrs.items[at] = op->attrs.items[at - 1];
    op->attrs.items[at] = attr;
}

void op_set_attr(Op *op, AttrKey key, int64_t number) { put_attr(op, (Attr){key, number, NULL}); }

void op_set_text(Op *op, const char *text) {
    put_attr(op, (Attr){ATTR_TEXT, 0, module_intern(op_function(op)->module, text)});
}

void op_copy_attrs(Op *to, const Op *from) {
    VEC_FOR(attr, &from->attrs)
        if (attr->text)
            op_set_text(to, attr->text);
        else
            put_attr(to, *attr);
}

bool op_attrs_equal(const Op *a, const Op *b) {
    if (a->attrs.count != b->attrs.count)
        return false;
    for (int i = 0; i < a->attrs.count; i++) {
        const Attr *x = &a->attrs.items[i], *y = &b->attrs.items[i];
        if (x->key != y->key || x->number != y->number || x->text != y->text)
            return false;
    }
    return true;
}

/* The first op of the regions that follow `after` in its owner; of all its regions if `after` is NULL. */
static Op *first_in_regions(const Op *owner, const Region *after) {
    bool reached = !after;
    VEC_FOR(region, &owner->regions) {
        if (reached && (*region)->first)
            return (*region)->first;
        reached |= *region == after;
    }
    return NULL;
}

Op *op_walk_next(const Op *op, const Region *root) {
    Op *next = first_in_regions(op, NULL);
    while (!next) {
        if (op->next || op->parent == root)
            return op->next;
        next = first_in_regions(op_parent(op), op->parent);
        op = op_parent(op);
    }
    return next;
}
