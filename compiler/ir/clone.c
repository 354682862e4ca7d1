#include "compiler/ir/clone.h"

Value *clone_lookup(Function *fn, const Map *values, Value *old) {
    if (value_is_const(old))
        return const_bits(fn, old->type, old->bits);
    Value *copy = map_get(values, old);
    return copy ? copy : old;
}

static void pair(Function *fn, Map *values, const Value *old, Value *copy) {
    copy->name = old->name ? module_intern(fn->module, old->name) : NULL;
    map_put(values, old, copy);
}

static void clone_region(Region *copy, const Region *region, Map *values) {
    VEC_FOR(arg, &region->args)
        pair(copy->fn, values, *arg, region_add_arg(copy, (*arg)->type));
    Builder b = builder_at_end(copy, (Span){0});
    FOR_OPS(op, region)
        clone_op(&b, op, values);
}

Op *clone_op(Builder *b, const Op *op, Map *values) {
    Op *copy = build_op(b, op->kind, NULL, 0);
    copy->span = op->span;
    op_copy_attrs(copy, op);
    VEC_FOR(use, &op->operands)
        op_add_operand(copy, clone_lookup(b->fn, values, (*use)->value));
    VEC_FOR(region, &op->regions)
        clone_region(op_add_region(copy), *region, values);
    VEC_FOR(result, &op->results)
        pair(b->fn, values, *result, op_add_result(copy, (*result)->type));
    return copy;
}

void clone_inline(Builder *b, const Region *region, Map *values) {
    FOR_OPS(op, region)
        if (op->kind != OP_YIELD)
            clone_op(b, op, values);
}

Function *clone_function(Module *module, const Function *fn) {
    Function *copy = function_create(module, fn->name, fn->span);
    copy->stage = fn->stage;
    VEC_FOR(arg, &fn->type_args)
        VEC_PUSH(&module->arena, &copy->type_args, (TypeArg){module_intern(module, arg->name), arg->type});
    VEC_FOR(record, &fn->records)
        VEC_PUSH(&module->arena, &copy->records, *record);
    VEC_FOR(remark, &fn->remarks)
        VEC_PUSH(&module->arena, &copy->remarks,
                 (Remark){remark->pass, remark->span, module_intern(module, remark->message)});
    Arena scratch = {0};
    Map values = {.arena = &scratch};
    clone_region(copy->body, fn->body, &values);
    arena_release(&scratch);
    return copy;
}
