/* A function's host code as C statements.
 *
 * Each workspace is declared at the top and released at `done`, so a loop's steps share one allocation and every
 * early exit is a `goto`. */
#include "codegen/host/body.h"
#include "codegen/host/emitter.h"

#include "compiler/ir/matrix.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

typedef struct {
    Body body;
    const HostFile *file;
    const char *status;
    int next_kernel;
    VEC(const char *) workspaces;
    bool exits_early;
} Plan;

static Plan *plan_of(Body *b) { return (Plan *)b; }

const char *site_message(Arena *arena, const Op *op) {
    Span at = op->span;
    const char *place = at.source ? arena_printf(arena, "%s:%d:%d: ", at.source->path, at.line, at.column) : "";
    return c_string(arena, arena_printf(arena, "%s%s", place, op_text(op)));
}

// ---- Effects

/* Writes `status = opening items closing`, and leaves if that failed. */
static void call_runtime(Body *b, const char *opening, const char *const *items, int count) {
    write_list(&b->out, arena_printf(b->arena, "%*s%s = %s", 4 * b->depth, "", plan_of(b)->status, opening), items,
               count, "});");
    body_line(b, "if (%s)", plan_of(b)->status);
    body_line(b, "    goto done;");
    plan_of(b)->exits_early = true;
}

static void write_scratch(Body *b, const Op *op) {
    const Value *array = op_result(op, 0);
    const char *workspace = names_take(&b->names, array->name), *sizes[MAX_RANK];
    VEC_PUSH(b->arena, &plan_of(b)->workspaces, workspace);
    b->spellings[array->id] = c_atom(arena_printf(b->arena, "%s.memory", workspace));
    for (int axis = 0; axis < array_rank(array); axis++)
        sizes[axis] = body_text(b, array_size(array, axis));
    const char *opening = arena_printf(b->arena, "kiln_reserve(stream, &%s, %s, %s, %d, (const int64_t[]){", workspace,
                                       c_string(b->arena, array->name ? array->name : workspace),
                                       c_enumerator(b->arena, "KILN_", type_name(array->type)), array_rank(array));
    call_runtime(b, opening, sizes, array_rank(array));
}

/* `count` of the op's operands, with commas between. */
static const char *operand_list(Body *b, const Op *op, int first, int count) {
    Text list = {.arena = b->arena};
    for (int i = 0; i < count; i++)
        text_printf(&list, "%s%s", i ? ", " : "", body_text(b, op_operand(op, first + i)));
    return text_string(&list);
}

/* Returns the name of an array of them. */
static const char *write_maps(Body *b, const OpList *maps) {
    const char *name = names_take(&b->names, "maps");
    body_line(b, "const kiln_tensor_map %s[] = {", name);
    VEC_FOR(map, maps) {
        const Value *array = tensor_map_array(*map);
        int rank = array_rank(array);
        const char *strides = array_is_strided(array) ? arena_printf(b->arena, "(const int64_t[]){%s}",
                                                                     operand_list(b, array->op, rank, rank))
                                                      : "NULL";
        body_line(b, "    {%s, %d, %d, {%s}, %s, {%s}, %d},", body_text(b, array), type_bytes(array->type), rank,
                  operand_list(b, array->op, 0, rank), strides, operand_list(b, *map, 1, rank),
                  tensor_map_swizzle(*map));
    }
    body_line(b, "};");
    return name;
}

static void write_launch(Body *b, const Op *op) {
    int index = plan_of(b)->next_kernel++;
    const Launch *launch = &plan_of(b)->file->kernels.items[index].launch;
    assert(launch->op == op);
    int count = 0;
    const char **slots = ARENA_ARRAY(b->arena, const char *, NUM_HEADER_SLOTS + launch->captures.count);
    while (count < NUM_HEADER_SLOTS)
        slots[count++] = "0";
    VEC_FOR(capture, &launch->captures)
        slots[count++] = c_to_slot(b->helpers, *capture, body_spell(b, *capture));
    if (*op_text(op))
        body_line(b, "// %s", c_comment(b->arena, op_text(op)));
    const char *blocks = body_text(b, op_operand(op, 0));
    const char *call = launch->maps.count ? arena_printf(b->arena, "kiln_launch_with_maps(stream, %s, %d",
                                                         write_maps(b, &launch->maps), launch->maps.count)
                                          : "kiln_launch(stream";
    call_runtime(b, arena_printf(b->arena, "%s, &kiln_kernels[%d], %s, (uint64_t[]){", call, index, blocks), slots,
                 count);
}

static void write_condition(Body *b, const Op *op) {
    body_line(b, "if (%s) {", body_negation(b, op_operand(op, 0)));
    if (op->kind == OP_REQUIRE)
        body_line(b, "    %s = kiln_refuse(stream, %s);", plan_of(b)->status, site_message(b->arena, op));
    else
        body_line(b, "    kiln_record_fault(stream, %s);", site_message(b->arena, op));
    body_line(b, "    goto done;");
    body_line(b, "}");
    plan_of(b)->exits_early = true;
}

// ---- Ops

static Expression host_expression(Body *b, const Op *op) {
    if (op->kind == OP_PROCESSORS)
        return c_atom("kiln_processors(stream)");
    if (op->kind != OP_IS_ALIGNED)
        return (Expression){0};
    const char *array = body_text(b, op_operand(op, 0)), *bytes = body_text(b, op_operand(op, 1));
    return (Expression){arena_printf(b->arena, "(uintptr_t)%s %% %s == 0", array, bytes), LEVEL_COMPARISON};
}

static void host_statement(Body *b, const Op *op) {
    switch (op->kind) {
    case OP_PARAM:
    case OP_ARRAY: break;
    case OP_SCRATCH: write_scratch(b, op); break;
    case OP_LAUNCH: write_launch(b, op); break;
    case OP_CHECK:
    case OP_REQUIRE: write_condition(b, op); break;
    default: assert(!"not an op of the host's");
    }
}

static const BodyDialect host_dialect = {"", host_expression, host_statement};

// ---- Whole functions

static Plan plan_create(HostEmitter *e, const Function *fn, const OpList *params, Overflow overflow) {
    Plan plan = {.body = body_create(fn, &host_dialect, &e->helpers), .file = e->file};
    plan.body.overflow = overflow;
    const char **names = name_parameters(&plan.body.names, params);
    for (int i = 0; i < params->count; i++)
        plan.body.spellings[op_result(params->items[i], 0)->id] = c_atom(names[i]);
    return plan;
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
    Plan plan = plan_create(e, instance->fn, &params, OVERFLOW_WRAPS);
    Body *b = &plan.body;
    plan.status = names_take(&b->names, "status");
    plan.next_kernel = instance->first_kernel;
    add_effects(&b->needs, instance->fn->body);
    body_write(b, instance->fn->body);

    const char **names = ARENA_ARRAY(e->arena, const char *, params.count);
    for (int i = 0; i < params.count; i++)
        names[i] = body_text(b, op_result(params.items[i], 0));
    write_signature(&e->out, "static ", name, &params, names, " {");
    if (!plan.exits_early)
        text_puts(&e->out, "    (void)stream;\n");
    for (int i = 0; i < params.count; i++)
        if (!body_needs(b, op_result(params.items[i], 0)))
            text_printf(&e->out, "    (void)%s;\n", names[i]);
    text_printf(&e->out, "    kiln_status %s = KILN_OK;\n", plan.status);
    VEC_FOR(workspace, &plan.workspaces)
        text_printf(&e->out, "    kiln_workspace %s = {NULL, 0};\n", *workspace);
    text_printf(&e->out, "%s%s", text_string(&b->out), plan.exits_early ? "done:\n" : "");
    VEC_FOR(workspace, &plan.workspaces)
        text_printf(&e->out, "    kiln_release(stream, &%s);\n", *workspace);
    text_printf(&e->out, "    return %s;\n}\n\n", plan.status);
}

const char *sizes_body(HostEmitter *e, const Function *fn) {
    OpList params = function_params(fn, e->arena);
    Plan plan = plan_create(e, fn, &params, OVERFLOW_STICKS);
    Body *b = &plan.body;
    ValueList sizes = {0};
    VEC_FOR(param, &params)
        for (int axis = 0; (*param)->kind == OP_ARRAY && axis < array_rank(op_result(*param, 0)); axis++) {
            VEC_PUSH(e->arena, &sizes, op_operand(*param, axis));
            needs_add_value(&b->needs, op_operand(*param, axis));
        }
    for (int i = 0; i < params.count; i++) {
        const Value *value = op_result(params.items[i], 0);
        if (body_needs(b, value))
            body_line(b, "const %s %s = %s;", c_type(value->type), body_text(b, value),
                      c_scalar_from_slot(&e->helpers, value->type, arena_printf(e->arena, "arguments[%d]", i)));
    }
    if (b->out.length == 0)
        body_line(b, "(void)arguments;");
    if (sizes.count == 0)
        body_line(b, "(void)kiln_sizes;");
    body_write(b, fn->body);
    for (int i = 0; i < sizes.count; i++)
        body_line(b, "kiln_sizes[%d] = %s;", i, body_text(b, sizes.items[i]));
    return text_string(&b->out);
}
