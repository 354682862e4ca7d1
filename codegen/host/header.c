/* NAME.h: each function's declaration, under a comment with the shapes that it expects. It may follow any other header,
 * so a name that one of those might define stands in a comment. */
#include "codegen/host/emitter.h"

#include "compiler/ir/memory.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_SIZE_DEPTH = 4 };

const char *table_symbol(const HostFile *file) {
    return arena_printf(file->arena, "kiln_file_%s", c_identifier(file->arena, file->name));
}

static const char *source_name(Arena *arena, const Value *value) {
    return c_identifier(arena, value->name ? value->name : "_");
}

/* In the source's notation, as far as it is simple. */
static const char *describe_size(Arena *arena, const Value *size, int depth) {
    if (value_is_const(size))
        return arena_printf(arena, "%" PRId64, (int64_t)size->bits);
    const Op *op = size->op;
    if (op->kind == OP_PARAM)
        return source_name(arena, size);
    if (op->kind == OP_CAST)
        return describe_size(arena, op_operand(op, 0), depth);
    const char *sign = op->kind == OP_ADD ? "+" : op->kind == OP_SUB ? "-" : op->kind == OP_MUL ? "*" : NULL;
    if (!sign || depth == MAX_SIZE_DEPTH)
        return "...";
    const char *left = describe_size(arena, op_operand(op, 0), depth + 1);
    const char *right = describe_size(arena, op_operand(op, 1), depth + 1);
    return depth ? arena_printf(arena, "(%s %s %s)", left, sign, right)
                 : arena_printf(arena, "%s %s %s", left, sign, right);
}

/* A fixed parameter's uses have become constants, so it is known by having the axis's size in every alternative. */
static const char *describe_axis(Arena *arena, const CFunction *function, int position, int axis) {
    const Value *first = array_size(op_result(function->params.items[position], 0), axis);
    bool *differs = ARENA_ARRAY(arena, bool, function->params.count);
    VEC_FOR(fn, &function->alternatives) {
        OpList params = function_params(*fn, arena);
        const Value *size = array_size(op_result(params.items[position], 0), axis);
        for (int i = 0; i < params.count; i++)
            differs[i] |= !op_has_attr(params.items[i], ATTR_FIXED) ||
                          !value_is_int(size, op_attr(params.items[i], ATTR_FIXED, 0));
    }
    for (int i = 0; i < function->params.count; i++)
        if (!differs[i])
            return source_name(arena, op_result(function->params.items[i], 0));
    return describe_size(arena, first, 0);
}

static void describe_array(Text *out, const CFunction *function, int position) {
    static const char *const access_words[] = {[ACCESS_IN] = "", [ACCESS_OUT] = "out ", [ACCESS_INOUT] = "inout "};
    const Value *array = op_result(function->params.items[position], 0);
    const StructType *record = param_record(array->op);
    text_printf(out, "//   %s%s: %s%s[", access_words[op_attr(array->op, ATTR_ACCESS, ACCESS_INOUT)],
                source_name(out->arena, array), array_is_strided(array) ? "strided " : "",
                record ? record->name : type_name(array->type));
    for (int axis = 0; axis < array_rank(array) - (record != NULL); axis++)
        text_printf(out, "%s%s", axis ? ", " : "", describe_axis(out->arena, function, position, axis));
    text_puts(out, "]\n");
}

static void describe_fixed(Text *out, const CFunction *function, int position) {
    const Value *param = op_result(function->params.items[position], 0);
    Map seen = {.arena = out->arena};
    text_printf(out, "//   %s: ", source_name(out->arena, param));
    VEC_FOR(fn, &function->alternatives) {
        Bits value = (Bits)op_attr(function_params(*fn, out->arena).items[position], ATTR_FIXED, 0);
        if (map_find(&seen, value))
            continue;
        text_puts(out, seen.count ? " | " : "");
        bits_print(out, param->type, value);
        *map_slot(&seen, value) = out;
    }
    text_puts(out, "\n");
}

static void declare(const HostFile *file, const CFunction *function, Text *out) {
    Arena *arena = out->arena;
    Names names = {.taken.arena = arena};
    const char **spellings = name_parameters(&names, &function->params);
    text_printf(out, "// kernel %s\n", c_comment(arena, function->fn->name));
    for (int i = 0; i < function->params.count; i++) {
        if (function->params.items[i]->kind == OP_ARRAY)
            describe_array(out, function, i);
        else if (op_has_attr(function->params.items[i], ATTR_FIXED))
            describe_fixed(out, function, i);
        if (c_name_looks_like_macro(spellings[i]))
            spellings[i] = arena_printf(arena, "/* %s */", spellings[i]);
    }
    if (function->entry != function->name)
        declare_with_structs(out, function);
    else
        write_signature(out, "", function->name, &function->params, spellings, ";");
    text_printf(out, "extern const kiln_function %s;\n\n", host_descriptor_symbol(file, function->fn));
}

static void write_includes(const HostFile *file, const CFunctionList *functions, Text *out) {
    StructTypeList records = functions_records(functions, out->arena);
    VEC_FOR(record, &records) {
        const StructType **first = records.items;
        while (strcmp((*first)->header, (*record)->header) != 0)
            first++;
        if (first == record)
            text_printf(out, "#include \"%s\"\n\n", record_include_path(file, *record));
    }
}

void write_header(const HostFile *file, const CFunctionList *functions, Text *out) {
    text_puts(out, "// Generated by Kiln. Each call queues work on its stream, and kiln_sync reports faults.\n"
                   "#pragma once\n\n#include <kiln.h>\n\n");
    write_includes(file, functions, out);
    text_puts(out, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    VEC_FOR(function, functions)
        declare(file, function, out);
    text_printf(out, "extern const kiln_file %s;\n\n#ifdef __cplusplus\n}\n#endif\n", table_symbol(file));
}
