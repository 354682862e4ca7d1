/* The tables that tell libkiln about the generated code. kiln.h defines them. */
#include "codegen/host/emitter.h"
#include "codegen/host/needs.h"

#include "compiler/ir/memory.h"

#include <inttypes.h>
#include <string.h>

/* The KILN_ABI_VERSION whose fields are written here. As a number, it stays true under a later kiln.h. */
enum { ABI_VERSION = 1 };

typedef VEC(const char *) Items;

const char *code_enumerator(Arena *arena, const Target *target) {
    return c_enumerator(arena, "KILN_CODE_", target->name);
}

/* Writes a field that points to an array, and nothing if that is empty, as C has no such arrays. */
static void write_rows(HostEmitter *e, const char *field, const char *type, const Items *rows) {
    if (rows->count == 0)
        return;
    text_printf(&e->out, "    .%s = (%s[]){\n", field, type);
    VEC_FOR(row, rows)
        text_printf(&e->out, "        %s,\n", *row);
    text_puts(&e->out, "    },\n");
}

/* The same, for short items. */
static void write_items(HostEmitter *e, const char *field, const char *type, const Items *items) {
    if (items->count)
        write_list(&e->out, arena_printf(e->arena, "    .%s = (%s[]){", field, type), items->items, items->count, "},");
}

// ---- Kernels

static int64_t scratch_bytes(const HostKernel *kernel) {
    int64_t bytes = kernel->launch.shared_bytes;
    FOR_OPS(op, op_region(kernel->launch.op, 0))
        if (kernel->target->device == DEVICE_CPU && op->kind == OP_SCRATCH &&
            array_space(op_result(op, 0)) == SPACE_LOCAL)
            bytes += array_constant_elements(op_result(op, 0)) * type_bytes(op_result(op, 0)->type);
    return bytes;
}

static void write_text(HostEmitter *e, const char *code) {
    text_puts(&e->out, "    .text = \"\"");
    for (size_t length; *code; code += length) {
        length = strcspn(code, "\n");
        length += code[length] == '\n';
        char *copy = arena_strndup(e->arena, code, length);
        for (char *tab = copy; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        text_puts(&e->out, "\n        ");
        text_quote(&e->out, copy);
    }
    text_puts(&e->out, ",\n");
}

static void write_array_slots(HostEmitter *e, const Launch *launch) {
    Items slots = {0};
    for (int i = 0; i < launch->captures.count; i++)
        if (value_is_array(launch->captures.items[i]))
            VEC_PUSH(e->arena, &slots, arena_printf(e->arena, "%d", NUM_HEADER_SLOTS + i));
    VEC_PUSH(e->arena, &slots, "-1");
    write_items(e, "array_slots", "const int", &slots);
}

static void write_kernel(HostEmitter *e, int index) {
    const HostKernel *kernel = &e->file->kernels.items[index];
    const Launch *launch = &kernel->launch;
    text_printf(&e->out, "[%d] = {\n    .abi_version = %d,\n    .code = %s,\n", index, ABI_VERSION,
                code_enumerator(e->arena, kernel->target));
    text_printf(&e->out, "    .symbol = \"%s\",\n    .description = %s,\n", kernel->symbol,
                c_string(e->arena, op_text(launch->op)));
    text_printf(&e->out, "    .threads = %d,\n    .cluster = %d,\n    .scratch_bytes = %" PRId64 ",\n", launch->threads,
                launch->cluster, scratch_bytes(kernel));
    text_printf(&e->out, "    .num_slots = %d,\n", NUM_HEADER_SLOTS + launch->captures.count);
    Items faults = {0};
    VEC_FOR(check, &launch->checks)
        VEC_PUSH(e->arena, &faults, site_message(e->arena, *check));
    write_rows(e, "faults", "const char *const", &faults);
    if (kernel->target->device == DEVICE_CPU)
        text_printf(&e->out, "    .run = %s,\n", kernel->symbol);
    else
        write_text(e, kernel->text);
    if (kernel->target->device == DEVICE_METAL)
        write_array_slots(e, launch);
    text_puts(&e->out, "},\n");
}

void declare_kernels(HostEmitter *e) {
    if (e->file->kernels.count)
        text_printf(&e->out, "static kiln_kernel kiln_kernels[%d]; // Defined at the end.\n\n", e->file->kernels.count);
}

void write_kernels(HostEmitter *e) {
    if (e->file->kernels.count == 0)
        return;
    text_puts(&e->out, "\n");
    VEC_FOR(kernel, &e->file->kernels)
        if (kernel->target->device == DEVICE_CPU)
            text_printf(&e->out, "void %s(const uint64_t *, int64_t, int64_t);\n", kernel->symbol);
    text_printf(&e->out, "\nstatic kiln_kernel kiln_kernels[%d] = {\n", e->file->kernels.count);
    for (int i = 0; i < e->file->kernels.count; i++)
        write_kernel(e, i);
    text_puts(&e->out, "};\n");
}

// ---- Functions

static void write_generic_entry(HostEmitter *e, const CFunction *function) {
    Items arguments = {0};
    VEC_PUSH(e->arena, &arguments, "stream");
    for (int i = 0; i < function->params.count; i++) {
        const Op *param = function->params.items[i];
        const char *slot = arena_printf(e->arena, "arguments[%d]", i);
        VEC_PUSH(e->arena, &arguments,
                 param->kind == OP_ARRAY
                     ? arena_printf(e->arena, "(%s)(uintptr_t)%s", parameter_type(e->arena, param), slot)
                     : c_scalar_from_slot(&e->helpers, op_result(param, 0)->type, slot));
    }
    text_printf(&e->out, "static kiln_status kiln_call_%s(kiln_stream *stream, const uint64_t *arguments) {\n%s",
                function->name, function->params.count ? "" : "    (void)arguments;\n");
    write_list(&e->out, arena_printf(e->arena, "    return %s(", function->entry), arguments.items, arguments.count,
               ");");
    text_puts(&e->out, "}\n\n");
}

static const char *fixed_values(HostEmitter *e, const Function *fn) {
    Text values = {.arena = e->arena};
    OpList params = function_params(fn, e->arena);
    VEC_FOR(param, &params)
        if (op_has_attr(*param, ATTR_FIXED))
            text_printf(&values, "%s%s", values.length ? ", " : "",
                        c_constant(&e->helpers, TYPE_I64, (Bits)op_attr(*param, ATTR_FIXED, 0)).text);
    return values.length ? arena_printf(e->arena, "(const int64_t[]){%s}", values.chars) : "NULL";
}

/* Writes their `sizes` functions, one for each run of alternatives with the same shapes, and returns their rows. */
static Items write_alternatives(HostEmitter *e, const CFunction *function) {
    Items rows = {0};
    const char *previous = "", *name = NULL;
    VEC_FOR(fn, &function->alternatives) {
        const char *body = sizes_body(e, *fn);
        if (!name || strcmp(body, previous) != 0) {
            name = arena_printf(e->arena, "kiln_sizes_%s_%d", function->name, rows.count);
            text_printf(&e->out, "static void %s(const uint64_t *arguments, int64_t *kiln_sizes) {\n%s}\n\n", name,
                        body);
        }
        previous = body;
        VEC_PUSH(e->arena, &rows, arena_printf(e->arena, "{.values = %s, .sizes = %s}", fixed_values(e, *fn), name));
    }
    return rows;
}

static const char *parameter_row(Arena *arena, const Op *param) {
    const Value *value = op_result(param, 0);
    const char *role =
        param->kind == OP_ARRAY ? "array" : attr_info[ATTR_ROLE].words[op_attr(param, ATTR_ROLE, ROLE_SCALAR)];
    Text row = {.arena = arena};
    text_printf(&row, "{.name = %s, .role = %s, .type = %s", c_string(arena, value->name ? value->name : ""),
                c_enumerator(arena, "KILN_", role), c_enumerator(arena, "KILN_", type_name(value->type)));
    if (param->kind == OP_ARRAY)
        text_printf(
            &row, ", .access = %s, .rank = %d%s",
            c_enumerator(arena, "KILN_", attr_info[ATTR_ACCESS].words[op_attr(param, ATTR_ACCESS, ACCESS_INOUT)]),
            array_rank(value), array_is_strided(value) ? ", .strided = true" : "");
    text_puts(&row, op_has_attr(param, ATTR_FIXED) ? ", .fixed = true}" : "}");
    return row.chars;
}

static void add_size_inputs(Arena *arena, Items *inputs, const CFunction *function, int position, int axis) {
    Arena scratch = {0};
    bool *used = ARENA_ARRAY(&scratch, bool, function->params.count);
    VEC_FOR(fn, &function->alternatives) {
        OpList params = function_params(*fn, &scratch);
        Needs needs = needs_create(&scratch);
        needs_add_value(&needs, op_operand(params.items[position], axis));
        for (int i = 0; i < params.count; i++)
            used[i] |= needs_op(&needs, params.items[i]);
    }
    for (int i = 0; i < function->params.count; i++)
        if (used[i])
            VEC_PUSH(arena, inputs, arena_printf(arena, "%d", i));
    VEC_PUSH(arena, inputs, "-1");
    arena_release(&scratch);
}

static void write_parameters(HostEmitter *e, const CFunction *function) {
    Items rows = {0}, inputs = {0};
    for (int i = 0; i < function->params.count; i++) {
        const Op *param = function->params.items[i];
        VEC_PUSH(e->arena, &rows, parameter_row(e->arena, param));
        for (int axis = 0; param->kind == OP_ARRAY && axis < array_rank(op_result(param, 0)); axis++)
            add_size_inputs(e->arena, &inputs, function, i, axis);
    }
    text_printf(&e->out, "    .num_parameters = %d,\n", rows.count);
    write_rows(e, "parameters", "const kiln_parameter", &rows);
    write_items(e, "size_inputs", "const int", &inputs);
}

static void write_codes(HostEmitter *e, const CFunction *function) {
    Items kernels = {0};
    Map listed = {.arena = e->arena};
    text_puts(&e->out, "    .codes = ");
    VEC_FOR(instance, &function->instances) {
        const Target *target = (*instance)->target;
        if (!map_get(&listed, target))
            text_printf(&e->out, "%s%s", listed.count ? " | " : "", code_enumerator(e->arena, target));
        map_put(&listed, target, e);
        for (int i = 0; i < (*instance)->num_kernels; i++)
            VEC_PUSH(e->arena, &kernels, arena_printf(e->arena, "&kiln_kernels[%d]", (*instance)->first_kernel + i));
    }
    text_printf(&e->out, ",\n    .num_kernels = %d,\n", kernels.count);
    write_items(e, "kernels", "kiln_kernel *const", &kernels);
}

void write_descriptor(HostEmitter *e, const CFunction *function) {
    write_generic_entry(e, function);
    Items alternatives = write_alternatives(e, function);
    text_printf(&e->out, "const kiln_function %s = {\n    .abi_version = %d,\n",
                host_descriptor_symbol(e->file, function->fn), ABI_VERSION);
    text_printf(&e->out, "    .name = \"%s\",\n    .kernel_name = %s,\n    .call = kiln_call_%s,\n", function->name,
                c_string(e->arena, function->fn->name), function->name);
    write_parameters(e, function);
    text_printf(&e->out, "    .num_alternatives = %d,\n", alternatives.count);
    write_rows(e, "alternatives", "const kiln_alternative", &alternatives);
    write_codes(e, function);
    text_puts(&e->out, "};\n\n");
}

void write_table(HostEmitter *e, const CFunctionList *functions) {
    Items rows = {0};
    VEC_FOR(function, functions)
        VEC_PUSH(e->arena, &rows, arena_printf(e->arena, "&%s", host_descriptor_symbol(e->file, function->fn)));
    text_printf(&e->out,
                "// Weak, so that two files of one name can be linked together.\n"
                "__attribute__((weak)) const kiln_file %s = {\n    .abi_version = %d,\n    .num_functions = %d,\n",
                table_symbol(e->file), ABI_VERSION, rows.count);
    write_rows(e, "functions", "const kiln_function *const", &rows);
    text_puts(&e->out, "};\n");
}
