/* The public functions of a file whose kernels take the user's structs. Each passes units and fields on to an entry
 * that takes only those. They stand at the very end of NAME.c, and the user's header is included only there, so that
 * its macros cannot reach the rest. */
#include "codegen/host/emitter.h"

#include "compiler/ir/memory.h"

#include <string.h>

StructTypeList functions_records(const CFunctionList *functions, Arena *arena) {
    StructTypeList records = {0};
    Map seen = {.arena = arena};
    VEC_FOR(function, functions)
        VEC_FOR(record, &function->fn->records)
            if (!map_get(&seen, *record)) {
                map_put(&seen, *record, arena);
                VEC_PUSH(arena, &records, *record);
            }
    return records;
}

/* Both are absolute, with no links. */
static const char *relative_path(Arena *arena, const char *folder, const char *file) {
    const char *from = arena_printf(arena, "%s/", strcmp(folder, "/") == 0 ? "" : folder);
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == file[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    Text path = {.arena = arena};
    for (const char *at = from + shared; *at; at++)
        text_puts(&path, *at == '/' ? "../" : "");
    text_puts(&path, file + shared);
    return path.chars;
}

const char *record_include_path(const HostFile *file, const StructType *record) {
    return file->folder ? relative_path(file->arena, file->folder, record->header) : record->header;
}

typedef struct {
    VEC(const char *) declared, passed;
} Lists;

static void add(Arena *arena, Lists *lists, const char *declared, const char *passed) {
    if (declared)
        VEC_PUSH(arena, &lists->declared, declared);
    VEC_PUSH(arena, &lists->passed, passed);
}

/* Returns how many of the entry's parameters it has made. */
static int add_struct_array(Arena *arena, Lists *lists, const Op *param, const char *const *names) {
    const Value *array = op_result(param, 0);
    const StructType *record = param_record(param);
    add(arena, lists,
        arena_printf(arena, "%s%s *%s", array_is_read_only(array) ? "const " : "", record->c_name, names[0]),
        arena_printf(arena, "(%svoid *)%s", array_is_read_only(array) ? "const " : "", names[0]));
    if (!array_is_strided(array))
        return 1;
    for (int axis = 1; axis < array_rank(array); axis++)
        add(arena, lists, arena_printf(arena, "int64_t %s", names[axis]),
            arena_printf(arena, "(int64_t)((uint64_t)%s * %d)", names[axis], record_units(record)));
    add(arena, lists, NULL, "1");
    return 1 + array_rank(array);
}

static Lists public_lists(Arena *arena, const OpList *params, const char *stream, const char *const *names) {
    Lists lists = {0};
    add(arena, &lists, arena_printf(arena, "kiln_stream *%s", stream), stream);
    for (int i = 0; i < params->count;) {
        const Op *param = params->items[i];
        const StructType *record = param_record(param);
        if (record && param->kind == OP_ARRAY) {
            i += add_struct_array(arena, &lists, param, names + i);
        } else if (record) {
            VEC_PUSH(arena, &lists.declared, arena_printf(arena, "%s %s", record->c_name, names[i]));
            VEC_FOR(field, &record->fields)
                add(arena, &lists, NULL, arena_printf(arena, "%s.%s", names[i], field->name));
            i += record->fields.count;
        } else {
            add(arena, &lists, arena_printf(arena, "%s%s", parameter_type(arena, param), names[i]), names[i]);
            i++;
        }
    }
    return lists;
}

void declare_with_structs(Text *out, const CFunction *function) {
    Arena *arena = out->arena;
    const char **names = ARENA_ARRAY(arena, const char *, function->params.count);
    for (int i = 0; i < function->params.count; i++) {
        const char *name = op_result(function->params.items[i], 0)->name;
        name = name ? arena_strndup(arena, name, strcspn(name, ".")) : "_";
        names[i] = arena_printf(arena, "/* %s */", c_identifier(arena, name));
    }
    Lists lists = public_lists(arena, &function->params, "/* stream */", names);
    write_list(out, arena_printf(arena, "kiln_status %s(", function->name), lists.declared.items, lists.declared.count,
               ");");
}

static void write_layout_checks(Text *out, const StructType *record) {
    const char *name = record->c_name;
    text_printf(out, "__extension__ _Static_assert(sizeof(%s) == %d", name, record->bytes);
    VEC_FOR(field, &record->fields)
        text_printf(out, " &&\n    __builtin_offsetof(%s, %s) == %d && sizeof(((%s *)0)->%s) == %d", name, field->name,
                    field->offset_bytes, name, field->name, type_bytes(field->type));
    text_printf(out, ",\n    \"%s is not laid out as it was when Kiln read it: build the kernels again\");\n\n", name);
}

void write_struct_functions(HostEmitter *e, const CFunctionList *functions) {
    text_printf(&e->out, "\n#include \"%s.h\"\n\n", e->file->name);
    StructTypeList records = functions_records(functions, e->arena);
    VEC_FOR(record, &records)
        write_layout_checks(&e->out, *record);
    VEC_FOR(function, functions) {
        const char **names = ARENA_ARRAY(e->arena, const char *, function->params.count);
        for (int i = 0; i < function->params.count; i++)
            names[i] = arena_printf(e->arena, "kiln_%d", i);
        Lists lists = public_lists(e->arena, &function->params, "kiln_queue", names);
        write_list(&e->out, arena_printf(e->arena, "kiln_status %s(", function->name), lists.declared.items,
                   lists.declared.count, ") {");
        write_list(&e->out, arena_printf(e->arena, "    return %s(", function->entry), lists.passed.items,
                   lists.passed.count, ");");
        text_puts(&e->out, "}\n");
    }
}
