/* A function's host code as C statements. Every value that is named in the source, or used twice, gets a variable.
 *
 * Each workspace is declared at the top and released at `done`, so a loop's steps share one allocation and every
 * early exit is a `goto`. */
#include "codegen/host/emitter.h"
#include "codegen/host/needs.h"

#include "compiler/ir/memory.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum { MAX_INLINED_CHARS = 80 };

typedef struct {
    HostEmitter *e;
    Arena *arena;
    Text out;
    int depth;
    Needs needs;
    Names names;
    Expression *spellings; // By value id.
    Overflow overflow;
    const char *status;
    int next_kernel;
    VEC(const char *) workspaces;
    bool exits_early;
} Body;

const char *site_message(Arena *arena, const Op *op) {
    Span at = op->span;
    const char *place = at.source ? arena_printf(arena, "%s:%d:%d: ", at.source->path, at.line, at.column) : "";
    return c_string(arena, arena_printf(arena, "%s%s", place, op_text(op)));
}

__attribute__((format(printf, 2, 3))) static void line(Body *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_printf(&b->out, "%*s%s\n", 4 * b->depth, "", arena_vprintf(b->arena, format, args));
    va_end(args);
}

static Expression spell(Body *b, const Value *value) {
    return value_is_const(value) ? c_constant(&b->e->helpers, value->type, value->bits) : b->spellings[value->id];
}

static const char *text_of(Body *b, const Value *value) { return spell(b, value).text; }

static const char *negation_of(Body *b, const Value *value) {
    return arena_printf(b->arena, "!%s", c_operand(b->arena, spell(b, value), LEVEL_NOT));
}

static bool is_needed(const Body *b, const Value *value) { return needs_uses(&b->needs, value) > 0; }

static const char *name_value(Body *b, const Value *value) {
    b->spellings[value->id] = c_atom(names_take(&b->names, value->name));
    return b->spellings[value->id].text;
}

static bool try_inlining(Body *b, const Value *value, Expression x) {
    b->spellings[value->id] = x;
    return !value->name && needs_uses(&b->needs, value) == 1 && strlen(x.text) <= MAX_INLINED_CHARS;
}

static void bind_value(Body *b, const Value *value, Expression x) {
    if (!try_inlining(b, value, x))
        line(b, "const %s %s = %s;", c_type(value->type), name_value(b, value), x.text);
}

/* A copy that later assignments do not change. */
static const char *snapshot(Body *b, Type type, const char *text) {
    const char *name = names_take(&b->names, NULL);
    line(b, "const %s %s = %s;", c_type(type), name, text);
    return name;
}

// ---- Effects

/* Writes `status = opening items closing`, and leaves if that failed. */
static void call_runtime(Body *b, const char *opening, const char *const *items, int count) {
    write_list(&b->out, arena_printf(b->arena, "%*s%s = %s", 4 * b->depth, "", b->status, opening), items, count,
               "});");
    line(b, "if (%s)", b->status);
    line(b, "    goto done;");
    b->exits_early = true;
}

static void write_scratch(Body *b, const Op *op) {
    const Value *array = op_result(op, 0);
    const char *workspace = names_take(&b->names, array->name), *sizes[MAX_RANK];
    VEC_PUSH(b->arena, &b->workspaces, workspace);
    b->spellings[array->id] = c_atom(arena_printf(b->arena, "%s.memory", workspace));
    for (int axis = 0; axis < array_rank(array); axis++)
        sizes[axis] = text_of(b, array_size(array, axis));
    const char *opening = arena_printf(b->arena, "kiln_reserve(stream, &%s, %s, %s, %d, (const int64_t[]){", workspace,
                                       c_string(b->arena, array->name ? array->name : workspace),
                                       c_enumerator(b->arena, "KILN_", type_name(array->type)), array_rank(array));
    call_runtime(b, opening, sizes, array_rank(array));
}

static void write_launch(Body *b, const Op *op) {
    int index = b->next_kernel++;
    const Launch *launch = &b->e->file->kernels.items[index].launch;
    assert(launch->op == op);
    int count = 0;
    const char **slots = ARENA_ARRAY(b->arena, const char *, NUM_HEADER_SLOTS + launch->captures.count);
    while (count < NUM_HEADER_SLOTS)
        slots[count++] = "0";
    VEC_FOR(capture, &launch->captures)
        slots[count++] = c_to_slot(&b->e->helpers, *capture, spell(b, *capture));
    if (*op_text(op))
        line(b, "// %s", c_comment(b->arena, op_text(op)));
    const char *blocks = text_of(b, op_operand(op, 0));
    call_runtime(b, arena_printf(b->arena, "kiln_launch(stream, &kiln_kernels[%d], %s, (uint64_t[]){", index, blocks),
                 slots, count);
}

static void write_condition(Body *b, const Op *op) {
    line(b, "if (%s) {", negation_of(b, op_operand(op, 0)));
    if (op->kind == OP_REQUIRE)
        line(b, "    %s = kiln_refuse(stream, %s);", b->status, site_message(b->arena, op));
    else
        line(b, "    kiln_record_fault(stream, %s);", site_message(b->arena, op));
    line(b, "    goto done;");
    line(b, "}");
    b->exits_early = true;
}

// ---- Control

static void write_ops(Body *b, const Region *region);

static void write_branch(Body *b, const Op *op, const Region *region) {
    b->depth++;
    write_ops(b, region);
    VEC_FOR(result, &op->results)
        if (is_needed(b, *result))
            line(b, "%s = %s;", text_of(b, *result), text_of(b, op_operand(region->last, (*result)->index)));
    b->depth--;
}

/* The region's one needed op, if that is an `if` that can follow an `else` with no statement before it. */
static const Op *lone_if(Body *b, const Region *region);

static void write_if(Body *b, const Op *op) {
    bool has_results = false;
    VEC_FOR(result, &op->results)
        if (is_needed(b, *result)) {
            line(b, "%s %s;", c_type((*result)->type), name_value(b, *result));
            has_results = true;
        }
    line(b, "if (%s) {", text_of(b, op_operand(op, 0)));
    write_branch(b, op, op_region(op, 0));
    for (const Op *next; !has_results && (next = lone_if(b, op_region(op, 1))); op = next) {
        line(b, "} else if (%s) {", text_of(b, op_operand(next, 0)));
        write_branch(b, next, op_region(next, 0));
    }
    bool has_else = has_results;
    FOR_OPS(inner, op_region(op, 1))
        has_else |= needs_op(&b->needs, inner);
    if (has_else) {
        line(b, "} else {");
        write_branch(b, op, op_region(op, 1));
    }
    line(b, "}");
}

/* The next values may be spelled in terms of the carries, so all are taken before any is assigned. */
static void write_next_step(Body *b, const Op *loop) {
    const Value *go_on = op_operand(loop_body(loop)->last, 0);
    const char **next = ARENA_ARRAY(b->arena, const char *, loop->results.count);
    const char *stop = value_is_int(go_on, 1) ? NULL : snapshot(b, TYPE_BOOL, negation_of(b, go_on));
    for (int n = 0; n < loop->results.count; n++)
        if (is_needed(b, carry_argument(loop, n)))
            next[n] = snapshot(b, op_result(loop, n)->type, text_of(b, carry_next(loop, n)));
    for (int n = 0; n < loop->results.count; n++)
        if (next[n])
            line(b, "%s = %s;", text_of(b, carry_argument(loop, n)), next[n]);
    if (stop) {
        line(b, "if (%s)", stop);
        line(b, "    break;");
    }
}

static void write_loop(Body *b, const Op *loop) {
    for (int n = 0; n < loop->results.count; n++) {
        const Value *carry = carry_argument(loop, n);
        if (!is_needed(b, carry))
            continue;
        line(b, "%s %s = %s;", c_type(carry->type), name_value(b, carry), text_of(b, carry_first(loop, n)));
        b->spellings[op_result(loop, n)->id] = spell(b, carry);
    }
    if (loop->kind == OP_SCAN) {
        const char *index = name_value(b, loop_index(loop)), *lo = text_of(b, loop_lo(loop));
        line(b, "for (%s %s = %s; %s < %s; %s++) {", c_type(loop_index(loop)->type), index, lo, index,
             c_operand(b->arena, spell(b, loop_hi(loop)), LEVEL_ATOM), index);
    } else {
        line(b, "for (;;) {");
    }
    b->depth++;
    write_ops(b, loop_body(loop));
    write_next_step(b, loop);
    b->depth--;
    line(b, "}");
}

// ---- Ops

static bool is_expression(const Op *op) {
    return op_has(op, ELEMENTWISE) || op->kind == OP_IS_ALIGNED || op->kind == OP_PROCESSORS;
}

static Expression expression_of(Body *b, const Op *op) {
    Expression operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = spell(b, op_operand(op, i));
    if (op->kind == OP_PROCESSORS)
        return c_atom("kiln_processors(stream)");
    if (op->kind == OP_IS_ALIGNED)
        return (Expression){arena_printf(b->arena, "(uintptr_t)%s %% %s == 0", operands[0].text, operands[1].text),
                            LEVEL_COMPARISON};
    return c_elementwise(&b->e->helpers, op, operands, b->overflow);
}

/* Spells the expressions before it too, which is harmless if there turns out to be none. */
static const Op *lone_if(Body *b, const Region *region) {
    const Op *found = NULL;
    FOR_OPS(op, region) {
        if (!needs_op(&b->needs, op))
            continue;
        if (found || !(is_expression(op) || (op->kind == OP_IF && op->results.count == 0)))
            return NULL;
        if (op->kind == OP_IF)
            found = op;
        else if (!try_inlining(b, op_result(op, 0), expression_of(b, op)))
            return NULL;
    }
    return found;
}

static void write_op(Body *b, const Op *op) {
    if (is_expression(op)) {
        bind_value(b, op_result(op, 0), expression_of(b, op));
        return;
    }
    switch (op->kind) {
    case OP_PARAM:
    case OP_ARRAY: break;
    case OP_SCRATCH: write_scratch(b, op); break;
    case OP_LAUNCH: write_launch(b, op); break;
    case OP_CHECK:
    case OP_REQUIRE: write_condition(b, op); break;
    case OP_IF: write_if(b, op); break;
    case OP_SCAN:
    case OP_WHILE: write_loop(b, op); break;
    default: assert(!"not an op of the host's");
    }
}

static void write_ops(Body *b, const Region *region) {
    FOR_OPS(op, region)
        if (needs_op(&b->needs, op))
            write_op(b, op);
}

// ---- Whole functions

static Body body_create(HostEmitter *e, const Function *fn, const OpList *params, Overflow overflow) {
    Body b = {.e = e,
              .arena = e->arena,
              .out.arena = e->arena,
              .depth = 1,
              .needs = needs_create(e->arena),
              .names.taken.arena = e->arena,
              .spellings = ARENA_ARRAY(e->arena, Expression, fn->num_values),
              .overflow = overflow};
    const char **names = name_parameters(&b.names, params);
    for (int i = 0; i < params->count; i++)
        b.spellings[op_result(params->items[i], 0)->id] = c_atom(names[i]);
    return b;
}

static void add_effects(Needs *needs, const Region *region) {
    FOR_OPS(op, region)
        if (op->kind == OP_LAUNCH || op->kind == OP_CHECK || op->kind == OP_REQUIRE || op->kind == OP_SCRATCH)
            needs_add_op(needs, op);
        else
            VEC_FOR(inner, &op->regions)
                add_effects(needs, *inner);
}

void write_plan(HostEmitter *e, const HostInstance *instance, const char *name) {
    OpList params = function_params(instance->fn, e->arena);
    Body b = body_create(e, instance->fn, &params, OVERFLOW_WRAPS);
    b.status = names_take(&b.names, "status");
    b.next_kernel = instance->first_kernel;
    add_effects(&b.needs, instance->fn->body);
    write_ops(&b, instance->fn->body);

    const char **names = ARENA_ARRAY(e->arena, const char *, params.count);
    for (int i = 0; i < params.count; i++)
        names[i] = text_of(&b, op_result(params.items[i], 0));
    write_signature(&e->out, "static ", name, &params, names, " {");
    if (!b.exits_early)
        text_puts(&e->out, "    (void)stream;\n");
    for (int i = 0; i < params.count; i++)
        if (!is_needed(&b, op_result(params.items[i], 0)))
            text_printf(&e->out, "    (void)%s;\n", names[i]);
    text_printf(&e->out, "    kiln_status %s = KILN_OK;\n", b.status);
    VEC_FOR(workspace, &b.workspaces)
        text_printf(&e->out, "    kiln_workspace %s = {NULL, 0};\n", *workspace);
    text_printf(&e->out, "%s%s", text_string(&b.out), b.exits_early ? "done:\n" : "");
    VEC_FOR(workspace, &b.workspaces)
        text_printf(&e->out, "    kiln_release(stream, &%s);\n", *workspace);
    text_printf(&e->out, "    return %s;\n}\n\n", b.status);
}

const char *sizes_body(HostEmitter *e, const Function *fn) {
    OpList params = function_params(fn, e->arena);
    Body b = body_create(e, fn, &params, OVERFLOW_STICKS);
    ValueList sizes = {0};
    VEC_FOR(param, &params)
        for (int axis = 0; (*param)->kind == OP_ARRAY && axis < array_rank(op_result(*param, 0)); axis++) {
            VEC_PUSH(e->arena, &sizes, op_operand(*param, axis));
            needs_add_value(&b.needs, op_operand(*param, axis));
        }
    for (int i = 0; i < params.count; i++) {
        const Value *value = op_result(params.items[i], 0);
        if (is_needed(&b, value))
            line(&b, "const %s %s = %s;", c_type(value->type), text_of(&b, value),
                 c_scalar_from_slot(&e->helpers, value->type, arena_printf(e->arena, "arguments[%d]", i)));
    }
    if (b.out.length == 0)
        line(&b, "(void)arguments;");
    if (sizes.count == 0)
        line(&b, "(void)kiln_sizes;");
    write_ops(&b, fn->body);
    for (int i = 0; i < sizes.count; i++)
        line(&b, "kiln_sizes[%d] = %s;", i, text_of(&b, sizes.items[i]));
    return text_string(&b.out);
}
