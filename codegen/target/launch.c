#include "codegen/target/launch.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum { SHARED_ALIGNMENT = 16 };

/* The bytes of the shared arrays declared in `region` before `end`. */
static int64_t shared_bytes_before(const Region *region, const Op *end) {
    int64_t bytes = 0;
    for (const Op *op = region->first; op != end; op = op->next)
        if (op->kind == OP_SCRATCH && array_space(op_result(op, 0)) == SPACE_SHARED) {
            const Value *array = op_result(op, 0);
            int64_t own_bytes = array_constant_elements(array) * type_bytes(array->type);
            bytes += cdiv_i64(own_bytes, SHARED_ALIGNMENT) * SHARED_ALIGNMENT;
        }
    return bytes;
}

int64_t launch_shared_offset(const Value *array) { return shared_bytes_before(array->op->parent, array->op); }

Launch launch_describe(Op *op, Arena *arena) {
    Launch launch = {.op = op,
                     .threads = (int)op_attr(op, ATTR_THREADS, 1),
                     .cluster = (int)op_attr(op, ATTR_CLUSTER, 1),
                     .shared_bytes = shared_bytes_before(op_region(op, 0), NULL)};
    Map captured = {.arena = arena};
    FOR_NESTED_OPS(inner, op_region(op, 0)) {
        if (inner->kind == OP_CHECK)
            VEC_PUSH(arena, &launch.checks, inner);
        VEC_FOR(use, &inner->operands) {
            Value *value = (*use)->value;
            if (value_is_const(value) || value_is_inside(value, op) || map_get(&captured, value))
                continue;
            map_put(&captured, value, value);
            VEC_PUSH(arena, &launch.captures, value);
        }
    }
    return launch;
}

LaunchList function_launches(const Function *fn, Arena *arena) {
    LaunchList launches = {0};
    FOR_NESTED_OPS(op, fn->body)
        if (op->kind == OP_LAUNCH)
            VEC_PUSH(arena, &launches, launch_describe(op, arena));
    return launches;
}
