/* Modules, functions and their constants. */
#include "compiler/ir/ir.h"

#include "support/intern.h"

#include <string.h>

Module *module_create(Diagnostics *diags) {
    Arena arena = {0};
    Module *module = ARENA_NEW(&arena, Module);
    module->arena = arena;
    module->names.arena = &module->arena;
    module->diags = diags;
    return module;
}

void module_destroy(Module *module) {
    if (!module)
        return;
    Arena arena = module->arena;
    arena_release(&arena);
}

const char *module_intern(Module *module, const char *string) { return intern(&module->names, string, strlen(string)); }

Function *function_create(Module *module, const char *name, Span span) {
    Function *fn = ARENA_NEW(&module->arena, Function);
    fn->module = module;
    fn->name = module_intern(module, name);
    fn->span = span;
    fn->body = ARENA_NEW(&module->arena, Region);
    fn->body->fn = fn;
    for (int type = 0; type < NUM_TYPES; type++)
        fn->constants[type].arena = &module->arena;
    VEC_PUSH(&module->arena, &module->functions, fn);
    return fn;
}

const char *function_symbol(const Function *fn) {
    Text symbol = {.arena = &fn->module->arena};
    text_puts(&symbol, fn->name);
    VEC_FOR(arg, &fn->type_args)
        text_printf(&symbol, "_%s", type_name(arg->type));
    return module_intern(fn->module, text_string(&symbol));
}

const StructType *param_record(const Op *param) {
    const StructTypeList *records = &op_function(param)->records;
    int64_t index = op_attr(param, ATTR_RECORD, -1);
    return index >= 0 && index < records->count ? records->items[index] : NULL;
}

OpList function_params(const Function *fn, Arena *arena) {
    OpList params = {0};
    FOR_OPS(op, fn->body)
        params.count += op_has_attr(op, ATTR_POSITION);
    params.capacity = params.count;
    params.items = ARENA_ARRAY(arena, Op *, params.count);
    FOR_OPS(op, fn->body)
        if (op_has_attr(op, ATTR_POSITION))
            params.items[op_attr(op, ATTR_POSITION, 0)] = op;
    return params;
}

void function_remark(Function *fn, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *message = module_intern(fn->module, arena_vprintf(&fn->module->arena, format, args));
    va_end(args);
    VEC_FOR(old, &fn->remarks)
        if (old->message == message && old->span.line == span.line && old->span.column == span.column)
            return;
    VEC_PUSH(&fn->module->arena, &fn->remarks, (Remark){fn->running_pass, span, message});
}

Value *const_bits(Function *fn, Type type, Bits bits) {
    bits = bits_wrap(type, bits);
    void **slot = map_slot(&fn->constants[type], bits);
    if (!*slot) {
        Value *value = ARENA_NEW(&fn->module->arena, Value);
        *value = (Value){.type = type, .id = fn->num_values++, .bits = bits};
        *slot = value;
    }
    return *slot;
}

Value *const_int(Function *fn, Type type, int64_t number) {
    return const_bits(fn, type, bits_convert(type, TYPE_I64, (Bits)number));
}

Value *const_float(Function *fn, Type type, double number) {
    return const_bits(fn, type, bits_from_double(type, number));
}

Value *const_identity(Function *fn, Monoid monoid, Type type) {
    switch (monoid) {
    case MONOID_MUL: return const_int(fn, type, 1);
    case MONOID_MIN: return const_bits(fn, type, bits_greatest(type));
    case MONOID_MAX: return const_bits(fn, type, bits_least(type));
    case MONOID_AND: return const_int(fn, type, -1);
    case MONOID_ADD:
    case MONOID_OR:
    case MONOID_XOR: break;
    }
    return const_int(fn, type, 0);
}
