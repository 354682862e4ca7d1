/* Scratch, reads, writes and atomics. Adjacent elements move as vectors. */
#include "codegen/metal/emitter.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <inttypes.h>

enum { MAX_COMPONENTS = 4 };

static const char *address_space(const Value *array) {
    return array_space(array) == SPACE_SHARED ? "threadgroup" : array_space(array) == SPACE_LOCAL ? "thread" : "device";
}

/* Unwritten local scratch must still give one value, to a range check and to the access that it guards. */
void metal_scratch(Body *b, const Op *op) {
    const Value *array = op_result(op, 0);
    bool is_shared = array_space(array) == SPACE_SHARED;
    body_line(b, "%s%s %s[%" PRId64 "]%s;", is_shared ? "alignas(16) threadgroup " : "", metal_stored_type(array->type),
              body_name(b, array), max_i64(array_constant_elements(array), 1), is_shared ? "" : " = {}");
}

static int components_of(const Op *op, int elements) {
    return array_space(access_array(op)) == SPACE_LOCAL ? 1 : (int)min_i64(elements, MAX_COMPONENTS);
}

static const char *vector_type(Body *b, Type type, int components) {
    return components == 1 ? metal_stored_type(type)
                           : arena_printf(b->arena, "%s%d", metal_stored_type(type), components);
}

/* As `x + i + 4`. */
static const char *address_of(Body *b, const Op *op, int first) {
    const char *offset = c_operand(b->arena, body_spell(b, access_index(op, 0)), LEVEL_ATOM);
    const char *address = arena_printf(b->arena, "%s + %s", body_text(b, access_array(op)), offset);
    return first ? arena_printf(b->arena, "%s + %d", address, first) : address;
}

/* The element or the vector that starts at the access's element `first`. */
static const char *place_of(Body *b, const Op *op, int first, int components) {
    const Value *array = access_array(op);
    if (components == 1 && first == 0)
        return arena_printf(b->arena, "%s[%s]", body_text(b, array), body_text(b, access_index(op, 0)));
    if (components == 1)
        return arena_printf(b->arena, "*(%s)", address_of(b, op, first));
    return arena_printf(b->arena, "*(%s%s %s *)(%s)", op->kind == OP_READ ? "const " : "", address_space(array),
                        vector_type(b, array->type, components), address_of(b, op, first));
}

static bool is_always(const Op *op) { return value_is_int(access_predicate(op), true); }

/* A variable for a predicate or an offset that several statements use. */
static void keep_in_variable(Body *b, const Value *value) {
    Expression x = body_spell(b, value);
    if (!value_is_const(value) && needs_uses(&b->needs, value) == 1 && !value->name && value->op &&
        op_has(value->op, ELEMENTWISE))
        b->spellings[value->id] = c_atom(body_snapshot(b, value->type, x.text));
}

void metal_read(Body *b, const Op *op) {
    Type type = access_array(op)->type;
    int count = op->results.count, components = components_of(op, count);
    if (count > components) {
        keep_in_variable(b, access_predicate(op));
        keep_in_variable(b, access_index(op, 0));
    }
    const char *vector = vector_type(b, type, components);
    for (int first = 0; first < count; first += components) {
        const char *read = place_of(b, op, first, components);
        if (!is_always(op))
            read = arena_printf(b->arena, "%s ? %s : %s(0)",
                                c_operand(b->arena, body_spell(b, access_predicate(op)), LEVEL_AND), read, vector);
        const char *name = count == 1 ? body_name(b, op_result(op, 0)) : names_take(&b->names, NULL);
        body_line(b, "const %s %s = %s;", vector, name, read);
        for (int i = 0; i < components; i++) {
            const char *element = components == 1 ? name : arena_printf(b->arena, "%s.%c", name, "xyzw"[i]);
            b->spellings[op_result(op, first + i)->id] =
                type == TYPE_BOOL ? (Expression){arena_printf(b->arena, "%s != 0", element), LEVEL_COMPARISON}
                                  : c_atom(element);
        }
    }
}

static void begin_guard(Body *b, const Op *op) {
    if (is_always(op))
        return;
    body_line(b, "if (%s) {", body_text(b, access_predicate(op)));
    b->depth++;
}

static void end_guard(Body *b, const Op *op) {
    if (is_always(op))
        return;
    b->depth--;
    body_line(b, "}");
}

/* Braces allow no narrowing, and C's arithmetic widens small integers. */
static const char *written_vector(Body *b, const Op *op, int first, int components) {
    Type type = access_array(op)->type;
    Text text = {.arena = b->arena};
    text_printf(&text, "%s{", vector_type(b, type, components));
    for (int i = 0; i < components; i++) {
        const char *x = body_text(b, op_operand(op, FIRST_WRITTEN_OPERAND + first + i));
        text_puts(&text, i ? ", " : "");
        if (type == TYPE_F32)
            text_puts(&text, x);
        else
            text_printf(&text, "%s(%s)", metal_stored_type(type), x);
    }
    text_puts(&text, "}");
    return text.chars;
}

void metal_write(Body *b, const Op *op) {
    int count = op->operands.count - FIRST_WRITTEN_OPERAND, components = components_of(op, count);
    if (count > components)
        keep_in_variable(b, access_index(op, 0));
    begin_guard(b, op);
    for (int first = 0; first < count; first += components)
        body_line(b, "%s = %s;", place_of(b, op, first, components),
                  components == 1 ? body_text(b, op_operand(op, FIRST_WRITTEN_OPERAND + first))
                                  : written_vector(b, op, first, components));
    end_guard(b, op);
}

// ---- Atomics (section 6.16)

static Monoid monoid_of(const Op *op) { return (Monoid)op_attr(op, ATTR_MONOID, MONOID_ADD); }

static Expression updated(Body *b, const Op *op, Expression old, const char *x) {
    return c_arithmetic(b->helpers, monoid_op(monoid_of(op)), access_array(op)->type, (Expression[]){old, c_atom(x)},
                        OVERFLOW_WRAPS);
}

static bool has_instruction(const Op *op) {
    const Value *array = access_array(op);
    if (type_is_float(array->type))
        return monoid_of(op) == MONOID_ADD && array_space(array) == SPACE_DEVICE;
    return monoid_of(op) != MONOID_MUL;
}

/* The exchange compares bits, so a NaN ends the loop like any other value. Returns the old value. */
static const char *update_by_exchange(Body *b, const Op *op, const char *x) {
    Type type = access_array(op)->type;
    const char *space = address_space(access_array(op));
    const char *word = names_take(&b->names, "word"), *seen = names_take(&b->names, "seen");
    Expression old = c_bitcast(b->helpers, type, TYPE_U32, c_atom(seen));
    body_line(b, "%s atomic_uint *%s = (%s atomic_uint *)(%s);", space, word, space, address_of(b, op, 0));
    body_line(b, "uint %s = atomic_load_explicit(%s, memory_order_relaxed);", seen, word);
    body_line(b, "while (!atomic_compare_exchange_weak_explicit(%s, &%s, %s,", word, seen,
              c_bitcast(b->helpers, TYPE_U32, type, updated(b, op, old, x)).text);
    body_line(b, "                                              memory_order_relaxed, memory_order_relaxed)) {}");
    return old.text;
}

/* Returns the old value. */
static const char *update(Body *b, const Op *op) {
    const Value *array = access_array(op);
    const char *x = body_snapshot(b, array->type, body_text(b, access_value(op)));
    if (array_space(array) == SPACE_LOCAL) {
        const char *place = place_of(b, op, 0, 1), *old = body_snapshot(b, array->type, place);
        body_line(b, "%s = %s;", place, updated(b, op, c_atom(old), x).text);
        return old;
    }
    if (!has_instruction(op))
        return update_by_exchange(b, op, x);
    return body_snapshot(b, array->type,
                         arena_printf(b->arena,
                                      "atomic_fetch_%s_explicit((%s atomic_%s *)(%s), %s, memory_order_relaxed)",
                                      attr_info[ATTR_MONOID].words[monoid_of(op)], address_space(array),
                                      metal_stored_type(array->type), address_of(b, op, 0), x));
}

void metal_update(Body *b, const Op *op) {
    const Value *result = op->results.count && body_needs(b, op_result(op, 0)) ? op_result(op, 0) : NULL;
    if (result)
        body_line(b, "%s %s = 0;", c_type(result->type), body_name(b, result));
    begin_guard(b, op);
    const char *old = update(b, op);
    if (result)
        body_line(b, "%s = %s;", body_text(b, result), old);
    end_guard(b, op);
}
