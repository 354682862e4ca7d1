/* Turns a kernel into one function for each combination of its generics, and builds each one's signature. */
#include "compiler/front/lower.h"

#include <string.h>

bool alternative_is(Item alternative, Item given) {
    if (alternative.kind != given.kind || item_type(alternative) != item_type(given))
        return false;
    return alternative.kind == ITEM_TYPE || alternative.literal.integer == given.literal.integer;
}

static const char *alternative_text(Arena *arena, Item alternative) {
    return alternative.kind == ITEM_TYPE ? type_name(alternative.type) : literal_text(arena, alternative.literal);
}

const char *alternatives_text(Lowering *l, ItemList alternatives) {
    Text text = {.arena = l->arena};
    VEC_FOR(alternative, &alternatives)
        text_printf(&text, "%s%s", text.length ? " | " : "", alternative_text(l->arena, *alternative));
    return text_string(&text);
}

static Item lower_alternative(Lowering *l, const Symbol *generic, Node *node, ItemList earlier) {
    Item item = lower_expression(l, node);
    Literal known;
    if (item_is_constant(item, &known))
        item = item_literal(node, known);
    if (item.kind == ITEM_ERROR)
        return item;
    if (item.kind != ITEM_TYPE && (item.kind != ITEM_LITERAL || !literal_fits(known, TYPE_I64)))
        return lowering_error(l, node, "an alternative is a type, an i64 constant or a bool, but this is %s",
                              item_describe(l, item));
    if ((generic->kind == SYMBOL_TYPE) != (item.kind == ITEM_TYPE) ||
        (item.kind == ITEM_LITERAL && earlier.count > 0 && earlier.items[0].literal.type != known.type))
        return lowering_error(l, node, "the alternatives of '%s' must be all types, all integers or all bools",
                              generic->name);
    if (generic->is_dimension && (known.type != TYPE_I64 || known.integer < 0))
        return lowering_error(l, node, "'%s' is a dimension, so it is an integer, 0 or more", generic->name);
    VEC_FOR(other, &earlier)
        if (alternative_is(*other, item))
            return lowering_error(l, node, "'%s' lists %s twice", generic->name, alternative_text(l->arena, item));
    return item;
}

static void refuse_combinations(Lowering *l, Node *generic) {
    lowering_error(l, generic, "too many combinations of generics: the limit is %d for a kernel", MAX_COMBINATIONS);
}

ItemList generic_alternatives(Lowering *l, Node *generic) {
    ItemList alternatives = {0};
    if (generic->children.count > MAX_COMBINATIONS) {
        refuse_combinations(l, generic);
        return alternatives;
    }
    VEC_FOR(node, &generic->children) {
        Item item = lower_alternative(l, generic->symbol, *node, alternatives);
        if (item.kind == ITEM_ERROR)
            return (ItemList){0};
        VEC_PUSH(l->arena, &alternatives, item);
    }
    return alternatives;
}

/* A dimension is an i64. Any other generic is a constant made of literals, and takes the type that it meets. */
void generic_choose(Lowering *l, Symbol *generic, Item alternative) {
    generic->awaits_value = false;
    generic->value = generic->is_dimension ? item_settle(l, alternative) : alternative;
}

static void set_position(Lowering *l, Value *value, const char *name, int position) {
    value->name = module_intern(l->b.fn->module, name);
    op_set_attr(value->op, ATTR_POSITION, position);
}

static Value *build_param(Lowering *l, const char *name, Type type, Role role, int position) {
    Value *param = build_value(&l->b, OP_PARAM, type, NULL, 0);
    set_position(l, param, name, position);
    op_set_attr(param->op, ATTR_ROLE, role);
    return param;
}

/* How many arguments of the C function a parameter is, once a struct is taken apart. */
static int num_positions(const Node *param) {
    const Node *type = node_child(param, 0);
    bool strided = type && type->kind == NODE_ARRAY_TYPE && node_child(type, 2);
    const Node *element = type && type->kind == NODE_ARRAY_TYPE ? node_child(type, 0) : type;
    const StructType *record =
        element && element->symbol && element->symbol->from_header ? item_record(element->symbol->value) : NULL;
    if (record && element == type)
        return record->fields.count;
    return 1 + (strided ? node_child(type, 1)->children.count + (record != NULL) : 0);
}

static void set_record(Lowering *l, Op *param, const StructType *record) {
    StructTypeList *records = &l->b.fn->records;
    int index = 0;
    while (index < records->count && records->items[index] != record)
        index++;
    if (index == records->count)
        VEC_PUSH(&l->b.fn->module->arena, records, record);
    op_set_attr(param, ATTR_RECORD, index);
}

/* C has no 16-bit floats, so such a scalar arrives as an f32. */
static Value *build_scalar_param(Lowering *l, const char *name, Type type, const StructType *record, int position) {
    Value *param = build_param(l, name, type_is_float(type) ? type_widened(type) : type, ROLE_SCALAR, position);
    if (record)
        set_record(l, param->op, record);
    return build_cast(&l->b, type, param);
}

static Item lower_scalar_param(Lowering *l, Node *param, int position) {
    Item type = lower_expression(l, node_child(param, 0));
    if (type.kind == ITEM_ERROR)
        return type;
    if (!item_record(type))
        return item_scalar(param, build_scalar_param(l, param->text, type.type, NULL, position));
    ValueList values = {0};
    VEC_FOR(field, &type.record->fields) {
        const char *name = arena_printf(l->arena, "%s.%s", param->text, field->name);
        VEC_PUSH(l->arena, &values, build_scalar_param(l, name, field->type, type.record, position++));
    }
    return struct_of_values(l, param, type.record, values);
}

static Item lower_array_param(Lowering *l, Node *param, int position) {
    Node *type = node_child(param, 0), *mode = node_child(param, 1);
    Item element = lower_expression(l, node_child(type, 0));
    const StructType *record = item_record(element);
    if (!struct_expect_rank(l, type, element))
        return item_error();
    Value *operands[2 * MAX_RANK];
    int count = 0;
    VEC_FOR(size, &node_child(type, 1)->children)
        if (!(operands[count++] = lower_size(l, *size)) || element.kind == ITEM_ERROR)
            return item_error();
    if (record)
        operands[count++] = const_i64(l->b.fn, record_units(record));
    for (int axis = 0; axis < num_positions(param) - 1; axis++)
        operands[count++] = build_param(l, arena_printf(l->arena, "%s_stride%d", param->text, axis), TYPE_I64,
                                        ROLE_STRIDE, position + 1 + axis);
    Value *array = build_value(&l->b, OP_ARRAY, record ? record->unit : element.type, operands, count);
    if (record)
        set_record(l, array->op, record);
    set_position(l, array, param->text, position);
    op_set_attr(array->op, ATTR_ACCESS, !mode ? ACCESS_IN : strcmp(mode->text, "out") == 0 ? ACCESS_OUT : ACCESS_INOUT);
    if (node_child(type, 2))
        op_set_attr(array->op, ATTR_STRIDED, 1);
    return view_item(l, param, (View){.array = array, .record = record, .read_only = mode ? NULL : param->text});
}

/* Lowers the arrays, or the others. Returns the position after the last parameter. */
static int lower_params(Lowering *l, const Symbol *kernel, bool arrays) {
    int position = 0;
    VEC_FOR(node, &node_child(kernel->node, 0)->children) {
        Node *param = *node, *type = node_child(param, 0);
        l->b.span = param->span;
        if (param->rejected || type->rejected)
            param->symbol->value = item_error();
        else if ((type->kind == NODE_ARRAY_TYPE) == arrays)
            param->symbol->value = (arrays ? lower_array_param : lower_scalar_param)(l, param, position);
        position += num_positions(param);
    }
    return position;
}

static Item defined_dimension(Lowering *l, const Symbol *dimension) {
    Item given = *dimension->define;
    given.node = dimension->node;
    if (given.kind == ITEM_LITERAL && given.literal.type == TYPE_I64 && given.literal.integer >= 0)
        return item_settle(l, given);
    return lowering_error(l, given.node, "-D %s gives %s, but a dimension is an integer, 0 or more", dimension->name,
                          item_describe(l, given));
}

/* A dimension or a generic. One whose value is already known is `fixed`. */
static void lower_size_param(Lowering *l, Symbol *symbol, int position) {
    l->b.span = symbol->node->span;
    Type type = symbol->is_dimension ? TYPE_I64 : item_type(symbol->value);
    Value *param = build_param(l, symbol->name, type, symbol->is_dimension ? ROLE_DIMENSION : ROLE_GENERIC, position);
    if (symbol->kind == SYMBOL_DIMENSION)
        symbol->value = symbol->define ? defined_dimension(l, symbol) : item_scalar(symbol->node, param);
    symbol->awaits_value = false;
    Literal known;
    if (item_is_constant(symbol->value, &known))
        op_set_attr(param->op, ATTR_FIXED, (int64_t)known.integer);
}

/* Arrays come last in the IR, because their sizes use the rest. */
static void lower_signature(Lowering *l, const Symbol *kernel) {
    int position = lower_params(l, kernel, false);
    VEC_FOR(dimension, &kernel->dimensions)
        lower_size_param(l, *dimension, position++);
    VEC_FOR(generic, &node_child(kernel->node, 2)->children)
        if ((*generic)->symbol->kind == SYMBOL_GENERIC && !(*generic)->symbol->is_dimension)
            lower_size_param(l, (*generic)->symbol, position++);
    lower_params(l, kernel, true);
    l->b.span = kernel->node->span;
}

/* The first generic varies slowest. Returns whether there was no error. */
static bool lower_combination(Program *program, Module *module, const Symbol *kernel, const ItemList *choices,
                              int combination, int num_combinations) {
    Function *fn = function_create(module, kernel->name, kernel->node->span);
    Lowering l = lowering_start(program, fn);
    Text instance = {.arena = program->arena};
    VEC_FOR(generic, &node_child(kernel->node, 2)->children) {
        num_combinations /= choices->count;
        Item chosen = choices->items[combination / num_combinations % choices->count];
        choices++;
        generic_choose(&l, (*generic)->symbol, chosen);
        if (chosen.kind == ITEM_TYPE)
            VEC_PUSH(&module->arena, &fn->type_args, (TypeArg){module_intern(module, (*generic)->text), chosen.type});
        text_printf(&instance, "%s%s = %s", instance.length ? ", " : "", (*generic)->text,
                    alternative_text(l.arena, chosen));
        l.work++;
    }
    l.instance = instance.chars;
    lower_signature(&l, kernel);
    lower_statement(&l, node_child(kernel->node, 1));
    lowering_finish(&l, (ValueList){0});
    return !l.failed && !program->gave_up;
}

/* All its alternatives, or the one that -D picks. */
static ItemList generic_choices(Lowering *l, Node *generic) {
    ItemList alternatives = generic_alternatives(l, generic);
    const Item *define = generic->symbol->define;
    if (!define || alternatives.count == 0)
        return alternatives;
    VEC_FOR(alternative, &alternatives)
        if (alternative_is(*alternative, *define))
            return (ItemList){alternative, 1, 1};
    lowering_error(l, generic, "-D %s gives %s, but this generic must be one of %s", generic->text,
                   item_describe(l, *define), alternatives_text(l, alternatives));
    return (ItemList){0};
}

void lower_kernel(Program *program, Module *module, Module *spare, const Symbol *kernel) {
    const NodeList *generics = &node_child(kernel->node, 2)->children;
    Lowering l = lowering_start(program, function_create(spare, kernel->name, kernel->node->span));
    ItemList *choices = ARENA_ARRAY(program->arena, ItemList, generics->count);
    int num_combinations = 1;
    for (int i = 0; i < generics->count; i++) {
        choices[i] = generic_choices(&l, generics->items[i]);
        num_combinations *= choices[i].count;
        if (num_combinations > MAX_COMBINATIONS) {
            refuse_combinations(&l, generics->items[i]);
            return;
        }
    }
    lowering_finish(&l, (ValueList){0});
    // The first combination that fails is the last: the others would mostly repeat its mistakes in other words.
    for (int i = 0; i < num_combinations; i++)
        if (!lower_combination(program, module, kernel, choices, i, num_combinations))
            return;
}

void lower_scalar_function(Program *program, Module *module, const Symbol *function) {
    const NodeList *params = &node_child(function->node, 0)->children;
    VEC_FOR(param, params) {
        const Node *type = node_child(*param, 0);
        if (!type || type->kind != NODE_NAME || type->rejected || type->symbol->from_header)
            return;
    }
    Lowering l = lowering_start(program, function_create(module, function->name, function->node->span));
    for (int i = 0; i < params->count; i++) {
        Node *param = params->items[i];
        Type type = node_child(param, 0)->symbol->value.type;
        param->symbol->value = item_scalar(param, build_param(&l, param->text, type, ROLE_SCALAR, i));
    }
    Item result = lower_function_body(&l, function);
    ValueList results = {0};
    // A literal that is returned meets its type at the call, and need not fit the one that it has alone.
    item_flatten(&l, program->is_library ? item_settle(&l, result) : result, &results);
    lowering_finish(&l, results);
}
