/* Groups the instances into C functions, and lays out NAME.c: helpers, then each function's plans, its public entry and
 * its descriptor, and last the device code, which nobody reads.
 *
 * Each symbol that the file adds is `kiln_WORD_`, then a public function's name, then at most one number. So symbols
 * collide only if public names do. */
#include "codegen/host/emitter.h"

#include <dlfcn.h>
#include <string.h>

static const char *public_name(const HostFile *file, const Function *fn) {
    return c_identifier(file->arena, arena_printf(file->arena, "%s%s", file->prefix, function_symbol(fn)));
}

const char *host_descriptor_symbol(const HostFile *file, const Function *fn) {
    return arena_printf(file->arena, "kiln_function_%s", public_name(file, fn));
}

void host_add_function(HostFile *file, const Target *target, Function *fn) {
    LaunchList launches = function_launches(fn, file->arena);
    VEC_PUSH(file->arena, &file->instances, (HostInstance){target, fn, file->kernels.count, launches.count});
    VEC_FOR(launch, &launches) {
        const char *symbol = arena_printf(file->arena, "kiln_%s_%s_%d", target->device == DEVICE_CPU ? "cpu" : "gpu",
                                          public_name(file, fn), file->kernels.count);
        VEC_PUSH(file->arena, &file->kernels, (HostKernel){.target = target, .launch = *launch, .symbol = symbol});
    }
}

// ---- Grouping

/* A name that the C library has would replace its function in the whole program. */
static void check_public_name(const CFunction *function, Diagnostics *diags) {
    if (c_name_is_reserved(function->name) || dlsym(RTLD_DEFAULT, function->name))
        diag_error(
            diags, function->fn->span,
            "the C function for kernel '%s' cannot be named '%s', which C or libkiln reserves; use another --prefix",
            function->fn->name, function->name);
}

static CFunctionList group_instances(const HostFile *file, Diagnostics *diags) {
    CFunctionList functions = {0};
    VEC_FOR(instance, &file->instances) {
        const char *name = public_name(file, instance->fn);
        int at = 0;
        while (at < functions.count && strcmp(functions.items[at].name, name) != 0)
            at++;
        if (at == functions.count) {
            OpList params = function_params(instance->fn, file->arena);
            VEC_PUSH(file->arena, &functions, (CFunction){.name = name, .fn = instance->fn, .params = params});
            check_public_name(&functions.items[at], diags);
        }
        CFunction *function = &functions.items[at];
        VEC_PUSH(file->arena, &function->instances, instance);
        if (instance->target == function->instances.items[0]->target)
            VEC_PUSH(file->arena, &function->alternatives, instance->fn);
    }
    bool has_structs = functions_records(&functions, file->arena).count > 0;
    VEC_FOR(function, &functions)
        function->entry = has_structs ? arena_printf(file->arena, "kiln_entry_%s", function->name) : function->name;
    return functions;
}

// ---- The public function

static const char *plan_name(HostEmitter *e, const CFunction *function, int instance) {
    return arena_printf(e->arena, "kiln_plan_%s_%d", function->name, instance);
}

/* Appends ` && D == 64` for each fixed parameter. */
static void append_fixed_tests(HostEmitter *e, Text *out, const Function *fn, const char *const *names) {
    OpList params = function_params(fn, e->arena);
    for (int i = 0; i < params.count; i++) {
        if (!op_has_attr(params.items[i], ATTR_FIXED))
            continue;
        Type type = op_result(params.items[i], 0)->type;
        Bits value = bits_wrap(type, (uint64_t)op_attr(params.items[i], ATTR_FIXED, 0));
        if (type == TYPE_BOOL)
            text_printf(out, " && %s%s", value ? "" : "!", names[i]);
        else
            text_printf(out, " && %s == %s", names[i], c_constant(&e->helpers, type, value).text);
    }
}

static void write_public_function(HostEmitter *e, const CFunction *function) {
    int count = function->params.count;
    Names taken = {.taken.arena = e->arena};
    const char **names = name_parameters(&taken, &function->params);
    const char *status = names_take(&taken, "status"), *code = names_take(&taken, "code");
    const char **slots = ARENA_ARRAY(e->arena, const char *, count);
    const char **passed = ARENA_ARRAY(e->arena, const char *, count + 1);
    passed[0] = "stream";
    for (int i = 0; i < count; i++) {
        slots[i] = c_to_slot(&e->helpers, op_result(function->params.items[i], 0), c_atom(names[i]));
        passed[i + 1] = names[i];
    }
    bool is_public = function->entry == function->name;
    if (!is_public)
        text_printf(&e->out, "extern const kiln_function %s;\n", host_descriptor_symbol(e->file, function->fn));
    write_signature(&e->out, is_public ? "" : "static ", function->entry, &function->params, names, " {");
    if (count)
        write_list(&e->out, "    const uint64_t arguments[] = {", slots, count, "};");
    text_printf(&e->out, "    kiln_code %s;\n    kiln_status %s = kiln_validate(stream, &%s, %s, &%s);\n", code, status,
                host_descriptor_symbol(e->file, function->fn), count ? "arguments" : "NULL", code);
    text_printf(&e->out, "    if (%s)\n        return %s;\n", status, status);
    for (int i = 0; i < function->instances.count; i++) {
        const HostInstance *instance = function->instances.items[i];
        if (i + 1 < function->instances.count) { // After validation, one of them matches.
            text_printf(&e->out, "    if (%s == %s", code, code_enumerator(e->arena, instance->target));
            append_fixed_tests(e, &e->out, instance->fn, names);
            text_puts(&e->out, ")\n    ");
        }
        write_list(&e->out, arena_printf(e->arena, "    return %s(", plan_name(e, function, i)), passed, count + 1,
                   ");");
    }
    text_puts(&e->out, "}\n\n");
}

static void write_function(HostEmitter *e, const CFunction *function) {
    Names taken = {.taken.arena = e->arena};
    const char **names = name_parameters(&taken, &function->params);
    for (int i = 0; i < function->instances.count; i++) {
        const HostInstance *instance = function->instances.items[i];
        text_printf(&e->out, "// %s, for %s", function->name, instance->target->name);
        append_fixed_tests(e, &e->out, instance->fn, names);
        text_puts(&e->out, "\n");
        write_plan(e, instance, plan_name(e, function, i));
    }
    write_public_function(e, function);
    write_descriptor(e, function);
}

// ---- The file

static bool can_be_included(const char *name) {
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\' || (at[0] == '?' && at[1] == '?'))
            return false;
    return true;
}

static void check_records(const HostFile *file, const StructTypeList *records, Diagnostics *diags) {
    VEC_FOR(record, records) {
        if (!can_be_included(record_include_path(file, *record)))
            diag_error(diags, (Span){0}, "C cannot #include %s; rename or move it",
                       c_string(file->arena, (*record)->header));
        for (const StructType **other = records->items; other < record; other++)
            if (strcmp((*other)->c_name, (*record)->c_name) == 0)
                diag_error(diags, (Span){0},
                           "kernels take two different structs named '%s', from '%s' and '%s'; rename one",
                           (*record)->name, (*other)->header, (*record)->header);
    }
}

bool host_emit(const HostFile *file, Diagnostics *diags, Text *header, Text *source) {
    int old_errors = diags->num_errors;
    if (!can_be_included(file->name))
        diag_error(diags, (Span){0}, "C cannot #include a file named %s; choose another name with -o",
                   c_string(file->arena, file->name));
    CFunctionList functions = group_instances(file, diags);
    StructTypeList records = functions_records(&functions, file->arena);
    check_records(file, &records, diags);
    if (diags->num_errors != old_errors)
        return false;
    write_header(file, &functions, header);

    Arena arena = {0};
    HostEmitter e = {file, &arena, .helpers = {.text.arena = &arena, .defined.arena = &arena}, .out.arena = &arena};
    declare_kernels(&e);
    VEC_FOR(function, &functions)
        write_function(&e, function);
    write_table(&e, &functions);
    write_kernels(&e);
    if (records.count)
        write_struct_functions(&e, &functions);

    text_printf(source,
                "// Generated by Kiln.\n#include %s\n\n"
                "// Device code is one long string, and a program may test what its types already decide.\n"
                "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
                "#pragma GCC diagnostic ignored \"-Wtautological-compare\"\n"
                "#pragma GCC diagnostic ignored \"-Wtype-limits\"\n\n%s",
                records.count ? "<kiln.h>" : arena_printf(&arena, "\"%s.h\"", file->name),
                text_string(&e.helpers.text));
    text_append(source, e.out.chars, e.out.length);
    arena_release(&arena);
    return true;
}
