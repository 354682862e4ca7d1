#include "codegen/host/body.h"

#include <string.h>

enum { MAX_INLINED_CHARS = 80 };

Body body_create(const Function *fn, const BodyDialect *dialect, Helpers *helpers) {
    Arena *arena = helpers->text.arena;
    return (Body){.dialect = dialect,
                  .helpers = helpers,
                  .arena = arena,
                  .out.arena = arena,
                  .depth = 1,
                  .needs = needs_create(arena),
                  .names.taken.arena = arena,
                  .spellings = ARENA_ARRAY(arena, Expression, fn->num_values)};
}

void body_line(Body *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_printf(&b->out, "%*s%s\n", 4 * b->depth, "", arena_vprintf(b->arena, format, args));
    va_end(args);
}

Expression body_spell(Body *b, const Value *value) {
    return value_is_const(value) ? c_constant(b->helpers, value->type, value->bits) : b->spellings[value->id];
}

const char *body_text(Body *b, const Value *value) { return body_spell(b, value).text; }

const char *body_negation(Body *b, const Value *value) {
    return arena_printf(b->arena, "!%s", c_operand(b->arena, body_spell(b, value), LEVEL_NOT));
}

bool body_needs(const Body *b, const Value *value) { return needs_uses(&b->needs, value) > 0; }

const char *body_name(Body *b, const Value *value) {
    const char *wanted = value->name ? arena_printf(b->arena, "%s%s", b->dialect->prefix, value->name) : NULL;
    b->spellings[value->id] = c_atom(names_take(&b->names, wanted));
    return b->spellings[value->id].text;
}

static bool try_inlining(Body *b, const Value *value, Expression x) {
    b->spellings[value->id] = x;
    return !value->name && needs_uses(&b->needs, value) == 1 && strlen(x.text) <= MAX_INLINED_CHARS;
}

/* Defines the value as `x`, which may be written where it is used instead, and so must be pure. */
static void bind_value(Body *b, const Value *value, Expression x) {
    if (!try_inlining(b, value, x))
        body_line(b, "const %s %s = %s;", c_type(value->type), body_name(b, value), x.text);
}

const char *body_snapshot(Body *b, Type type, const char *text) {
    const char *name = names_take(&b->names, NULL);
    body_line(b, "const %s %s = %s;", c_type(type), name, text);
    return name;
}

static Expression expression_of(Body *b, const Op *op) {
    if (!op_has(op, ELEMENTWISE))
        return b->dialect->expression(b, op);
    Expression operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = body_spell(b, op_operand(op, i));
    return c_elementwise(b->helpers, op, operands, b->overflow);
}

// ---- Control

static void write_branch(Body *b, const Op *op, const Region *region) {
    b->depth++;
    body_write(b, region);
    VEC_FOR(result, &op->results)
        if (body_needs(b, *result))
            body_line(b, "%s = %s;", body_text(b, *result), body_text(b, op_operand(region->last, (*result)->index)));
    b->depth--;
}

/* The region's one needed op, if that is an `if` that can follow an `else` with no statement before it.
 * Spells the expressions before it too, which is harmless if there turns out to be none. */
static const Op *lone_if(Body *b, const Region *region) {
    const Op *found = NULL;
    FOR_OPS(op, region) {
        if (!needs_op(&b->needs, op))
            continue;
        Expression x = found ? (Expression){0} : expression_of(b, op);
        if (!found && op->kind == OP_IF && op->results.count == 0)
            found = op;
        else if (!x.text || !try_inlining(b, op_result(op, 0), x))
            return NULL;
    }
    return found;
}

static void write_if(Body *b, const Op *op) {
    bool has_results = false;
    VEC_FOR(result, &op->results)
        if (body_needs(b, *result)) {
            body_line(b, "%s %s;", c_type((*result)->type), body_name(b, *result));
            has_results = true;
        }
    body_line(b, "if (%s) {", body_text(b, op_operand(op, 0)));
    write_branch(b, op, op_region(op, 0));
    for (const Op *next; !has_results && (next = lone_if(b, op_region(op, 1))); op = next) {
        body_line(b, "} else if (%s) {", body_text(b, op_operand(next, 0)));
        write_branch(b, next, op_region(next, 0));
    }
    bool has_else = has_results;
    FOR_OPS(inner, op_region(op, 1))
        has_else |= needs_op(&b->needs, inner);
    if (has_else) {
        body_line(b, "} else {");
        write_branch(b, op, op_region(op, 1));
    }
    body_line(b, "}");
}

/* The next values may be spelled in terms of the carries, so all are taken before any is assigned. */
static void write_next_step(Body *b, const Op *loop) {
    const Value *go_on = op_operand(loop_body(loop)->last, 0);
    const char **next = ARENA_ARRAY(b->arena, const char *, loop->results.count);
    const char *stop = value_is_int(go_on, 1) ? NULL : body_snapshot(b, TYPE_BOOL, body_negation(b, go_on));
    for (int n = 0; n < loop->results.count; n++)
        if (body_needs(b, carry_argument(loop, n)))
            next[n] = body_snapshot(b, op_result(loop, n)->type, body_text(b, carry_next(loop, n)));
    for (int n = 0; n < loop->results.count; n++)
        if (next[n])
            body_line(b, "%s = %s;", body_text(b, carry_argument(loop, n)), next[n]);
    if (stop) {
        body_line(b, "if (%s)", stop);
        body_line(b, "    break;");
    }
}

static void write_loop(Body *b, const Op *loop) {
    for (int n = 0; n < loop->results.count; n++) {
        const Value *carry = carry_argument(loop, n);
        if (!body_needs(b, carry))
            continue;
        body_line(b, "%s %s = %s;", c_type(carry->type), body_name(b, carry), body_text(b, carry_first(loop, n)));
        b->spellings[op_result(loop, n)->id] = body_spell(b, carry);
    }
    if (loop->kind == OP_SCAN) {
        const char *index = body_name(b, loop_index(loop)), *lo = body_text(b, loop_lo(loop));
        body_line(b, "for (%s %s = %s; %s < %s; %s++) {", c_type(loop_index(loop)->type), index, lo, index,
                  c_operand(b->arena, body_spell(b, loop_hi(loop)), LEVEL_ATOM), index);
    } else {
        body_line(b, "for (;;) {");
    }
    b->depth++;
    body_write(b, loop_body(loop));
    write_next_step(b, loop);
    b->depth--;
    body_line(b, "}");
}

void body_write(Body *b, const Region *region) {
    FOR_OPS(op, region) {
        if (!needs_op(&b->needs, op))
            continue;
        Expression x = expression_of(b, op);
        if (x.text)
            bind_value(b, op_result(op, 0), x);
        else if (op->kind == OP_IF)
            write_if(b, op);
        else if (op->kind == OP_SCAN || op->kind == OP_WHILE)
            write_loop(b, op);
        else
            b->dialect->statement(b, op);
    }
}
