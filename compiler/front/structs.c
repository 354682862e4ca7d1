/* Imported structs. A value is a tuple that knows its record. In memory each field is one or more of the array's units,
 * which no other field shares, so points may write different fields of one element. */
#include "compiler/front/lower.h"
#include "support/spelling.h"

#include <string.h>

static Type unsigned_like(Type type) {
    static const Type types[] = {[1] = TYPE_U8, [2] = TYPE_U16, [4] = TYPE_U32, [8] = TYPE_U64};
    return types[type_bytes(type)];
}

/* Between two types of one size. C's bool is a byte. */
static Value *reinterpret(Builder *b, Type type, Value *value) {
    if (type == value->type)
        return value;
    if (type == TYPE_BOOL)
        return build_binary_int(b, OP_NE, build_cast(b, TYPE_I32, value), 0);
    return value->type == TYPE_BOOL ? build_cast(b, type, value) : build_value(b, OP_BITCAST, type, &value, 1);
}

View struct_unit(Lowering *l, const View *element, const Field *field, int part) {
    View unit = *element;
    unit.indices[unit.num_indices++] = const_i64(l->b.fn, field->offset_bytes / type_bytes(unit.array->type) + part);
    unit.record = NULL;
    unit.field = NULL;
    return unit;
}

static Value *load_field(Lowering *l, const View *element, const Field *field) {
    Builder *b = &l->b;
    int unit_bytes = type_bytes(element->array->type), parts = type_bytes(field->type) / unit_bytes;
    Type wide = type_bytes(field->type) == 8 ? TYPE_U64 : TYPE_U32;
    Value *bits = NULL;
    for (int part = 0; part < parts; part++) {
        View unit = struct_unit(l, element, field, part);
        Value *loaded = build_load(b, unit.array, unit.in_range, unit.indices);
        if (parts == 1)
            return reinterpret(b, field->type, loaded);
        loaded = build_cast(b, wide, build_cast(b, unsigned_like(loaded->type), loaded));
        loaded = build_binary_int(b, OP_SHL, loaded, INT64_C(8) * unit_bytes * part);
        bits = bits ? build_binary(b, OP_OR, bits, loaded) : loaded;
    }
    return reinterpret(b, field->type, build_cast(b, unsigned_like(field->type), bits));
}

static void store_field(Lowering *l, const View *element, const Field *field, Value *value) {
    Builder *b = &l->b;
    Type type = element->array->type;
    int parts = type_bytes(field->type) / type_bytes(type);
    if (parts > 1)
        value = build_cast(b, type_bytes(field->type) == 8 ? TYPE_U64 : TYPE_U32,
                           reinterpret(b, unsigned_like(field->type), value));
    for (int part = 0; part < parts; part++) {
        View unit = struct_unit(l, element, field, part);
        Value *stored =
            parts == 1 ? reinterpret(b, type, value)
                       : build_cast(b, type, build_binary_int(b, OP_SHR, value, INT64_C(8) * type_bytes(type) * part));
        build_store(b, unit.array, unit.in_range, unit.indices, stored);
    }
}

Item struct_type_of(Lowering *l, const StructType *record) {
    const Item *type = l->program->structs.items;
    while (type->record != record)
        type++;
    return *type;
}

Item struct_load(Lowering *l, Node *node, const View *element) {
    if (element->field)
        return item_scalar(node, load_field(l, element, element->field));
    ValueList values = {0};
    VEC_FOR(field, &element->record->fields)
        VEC_PUSH(l->arena, &values, load_field(l, element, field));
    return struct_of_values(l, node, element->record, values);
}

void struct_store(Lowering *l, const View *element, Item value) {
    const StructType *record = element->record;
    const Field *fields = element->field ? element->field : record->fields.items;
    ValueList values = {0};
    item_flatten(l, item_convert(l, value, element->field ? item_of_type(fields->type) : struct_type_of(l, record)),
                 &values);
    for (int i = 0; i < values.count; i++)
        store_field(l, element, &fields[i], values.items[i]);
}

Item struct_of_values(Lowering *l, Node *node, const StructType *record, ValueList values) {
    ItemList fields = {0};
    VEC_FOR(value, &values)
        VEC_PUSH(l->arena, &fields, item_scalar(node, *value));
    return item_struct(l, node, fields, record);
}

const Field *struct_find_field(Lowering *l, Node *access, Item base) {
    bool is_element = base.kind == ITEM_VIEW && view_rank(base.view) == 0 && !base.view->field;
    const StructType *record = is_element ? base.view->record : base.kind == ITEM_TUPLE ? base.record : NULL;
    if (base.kind == ITEM_ERROR)
        return NULL;
    if (base.kind == ITEM_VIEW && !is_element && strcmp(access->text, "shape") == 0) {
        lowering_error(l, access,
                       "an array has no 'shape'; use the dimensions of its type, or len(x) for its first axis");
        return NULL;
    }
    if (!record || (!is_element && base.components[0].kind == ITEM_TYPE)) {
        lowering_error(l, access, "only a struct has fields such as '%s', but this is %s", access->text,
                       item_describe(l, is_element ? item_of_type(base.view->array->type) : base));
        return NULL;
    }
    const Field *found = record_field(record, access->text);
    if (found)
        return found;
    Spelling spelling = {.word = access->text};
    VEC_FOR(field, &record->fields)
        spelling_consider(&spelling, field->name);
    lowering_error(l, access, "the struct '%s' has no field '%s'%s", record->name, access->text,
                   did_you_mean(l->arena, spelling.best));
    return NULL;
}

Item struct_with_field(Lowering *l, Item whole, const Field *field, Item value) {
    ItemList fields = {0};
    for (int i = 0; i < whole.count; i++)
        VEC_PUSH(l->arena, &fields, &whole.record->fields.items[i] == field ? value : whole.components[i]);
    return item_struct(l, whole.node, fields, whole.record);
}

bool struct_expect_rank(Lowering *l, Node *type, Item element) {
    bool fits = !item_record(element) || node_child(type, 1)->children.count < MAX_RANK;
    if (!fits)
        lowering_error(l, type, "an array of structs has rank 1 to %d", MAX_RANK - 1);
    return fits;
}
