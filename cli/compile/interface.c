#include "cli/compile/interface.h"

#include "cli/call/call.h"
#include "compiler/ir/memory.h"

#include <inttypes.h>

enum { INTERFACE_VERSION = 1 };

static void print_string(Text *out, const char *before, const char *string) {
    text_printf(out, "%s\"", before);
    for (const char *at = string; at && *at; at++)
        if ((unsigned char)*at < ' ' || *at == '"' || *at == '\\')
            text_printf(out, "\\u%04x", *at);
        else
            text_append(out, at, 1);
    text_puts(out, "\"");
}

/* The parameters of each integer and bool alternative of one C function. */
typedef struct {
    const Function *first;
    VEC(OpList) params;
} Alternatives;

static const Value *size_in(const OpList *params, int position, int axis) {
    return array_size(op_result(params->items[position], 0), axis);
}

/* A fixed parameter's uses have become constants, so they are known by their values. */
static bool size_is_parameter(const Alternatives *all, int position, int axis, int candidate) {
    VEC_FOR(params, &all->params) {
        const Op *param = params->items[candidate];
        const Value *size = size_in(params, position, axis);
        if (size->op != param && !(op_has_attr(param, ATTR_FIXED) && value_is_int(size, op_attr(param, ATTR_FIXED, 0))))
            return false;
    }
    return true;
}

static bool size_is_constant(const Alternatives *all, int position, int axis) {
    VEC_FOR(params, &all->params)
        if (!value_is_int(size_in(params, position, axis), (int64_t)size_in(all->params.items, position, axis)->bits))
            return false;
    return true;
}

static void print_size(Text *out, const Alternatives *all, int position, int axis) {
    const OpList *params = &all->params.items[0];
    if (size_is_constant(all, position, axis)) {
        text_printf(out, "%" PRId64, (int64_t)size_in(params, position, axis)->bits);
        return;
    }
    int named = 0;
    while (named < params->count && !size_is_parameter(all, position, axis, named))
        named++;
    if (named < params->count)
        print_string(out, "", op_result(params->items[named], 0)->name);
    else
        text_puts(out, "null");
}

static void print_record(Text *out, const StructType *record) {
    print_string(out, ", \"struct\": {\"name\": ", record->name);
    text_printf(out, ", \"bytes\": %d, \"fields\": [", record->bytes);
    VEC_FOR(field, &record->fields) {
        print_string(out, field == record->fields.items ? "{\"name\": " : ", {\"name\": ", field->name);
        text_printf(out, ", \"type\": \"%s\", \"offset\": %d}", type_name(field->type), field->offset_bytes);
    }
    text_puts(out, "]}");
}

static void print_parameter(Text *out, const Alternatives *all, int position) {
    const Op *param = all->params.items[0].items[position];
    const Value *value = op_result(param, 0);
    bool is_array = param->kind == OP_ARRAY;
    print_string(out, "{\"name\": ", value->name);
    print_string(out, ", \"role\": ",
                 is_array ? attr_info[ATTR_ACCESS].words[param_access(param)]
                          : attr_info[ATTR_ROLE].words[param_role(param)]);
    print_string(out, ", \"type\": ", type_name(value->type));
    if (is_array && param_record(param))
        print_record(out, param_record(param));
    text_puts(out, ", \"shape\": [");
    for (int axis = 0; is_array && axis < array_rank(value); axis++) {
        text_puts(out, axis ? ", " : "");
        print_size(out, all, position, axis);
    }
    text_puts(out, "]}");
}

static void print_function(Text *out, const Alternatives *all) {
    const Function *fn = all->first;
    print_string(out, "{\"name\": ", function_symbol(fn));
    print_string(out, ", \"kernel\": ", fn->name);
    text_puts(out, ", \"types\": {");
    for (int i = 0; i < fn->type_args.count; i++) {
        print_string(out, i ? ", " : "", fn->type_args.items[i].name);
        print_string(out, ": ", type_name(fn->type_args.items[i].type));
    }
    text_puts(out, "}, \"parameters\": [");
    for (int i = 0; i < all->params.items[0].count; i++) {
        text_puts(out, i ? ",\n    " : "\n    ");
        print_parameter(out, all, i);
    }
    text_puts(out, "]}");
}

void interface_print(Text *out, const Job *job) {
    text_printf(out, "{\"version\": %d, \"files\": [", INTERFACE_VERSION);
    for (int i = 0; i < job->files_read.count; i++)
        print_string(out, i ? ", " : "", job->files_read.items[i]->path);
    text_puts(out, "], \"functions\": [");
    Map by_symbol = {.arena = job->arena};
    VEC(Alternatives *) c_functions = {0};
    VEC_FOR(fn, &job->functions) {
        const char *symbol = module_intern(job->module, function_symbol(*fn));
        Alternatives *all = map_get(&by_symbol, symbol);
        if (!all) {
            all = ARENA_NEW(job->arena, Alternatives);
            all->first = *fn;
            map_put(&by_symbol, symbol, all);
            VEC_PUSH(job->arena, &c_functions, all);
        }
        VEC_PUSH(job->arena, &all->params, function_params(*fn, job->arena));
    }
    for (int i = 0; i < c_functions.count; i++) {
        text_puts(out, i ? ",\n  " : "\n  ");
        print_function(out, c_functions.items[i]);
    }
    text_puts(out, "]}\n");
}
