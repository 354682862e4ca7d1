#include "codegen/target/launch.h"

#include "codegen/target/target.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum { SHARED_ALIGNMENT = 16 };

static int64_t round_up(int64_t bytes, int64_t step) { return cdiv_i64(bytes, step) * step; }

/* Where the shared array `end` of the region starts, or with NULL, where they all end. */
static int64_t shared_bytes_before(const Region *region, const Op *end) {
    int64_t bytes = 0;
    FOR_OPS(op, region) {
        if (op->kind != OP_SCRATCH || array_space(op_result(op, 0)) != SPACE_SHARED)
            continue;
        bytes = round_up(bytes, op_attr(op, ATTR_ALIGN, SHARED_ALIGNMENT));
        if (op == end)
            break;
        const Value *array = op_result(op, 0);
        bytes += round_up(array_constant_elements(array) * type_bytes(array->type), SHARED_ALIGNMENT);
    }
    return bytes;
}

int64_t launch_shared_offset(const Value *array) { return shared_bytes_before(array->op->parent, array->op); }

static int start_registers(const Launch *launch) {
    int64_t threads = launch->threads * max_i64(op_attr(launch->op, ATTR_RESIDENT, 1), 1);
    return registers_for(threads);
}

Launch launch_describe(Op *op, Arena *arena) {
    Launch launch = {.op = op,
                     .threads = (int)op_attr(op, ATTR_THREADS, 1),
                     .cluster = (int)op_attr(op, ATTR_CLUSTER, 1),
                     .shared_bytes = shared_bytes_before(op_region(op, 0), NULL)};
    Map captured = {.arena = arena};
    FOR_NESTED_OPS(inner, op_region(op, 0)) {
        if (inner->kind == OP_CHECK)
            VEC_PUSH(arena, &launch.checks, inner);
        if (inner->kind == OP_RELEASE_REGISTERS || inner->kind == OP_CLAIM_REGISTERS)
            launch.registers = start_registers(&launch);
        VEC_FOR(use, &inner->operands) {
            Value *value = (*use)->value;
            if (value_is_const(value) || value_is_inside(value, op) || map_get(&captured, value))
                continue;
            map_put(&captured, value, value);
            if (value_def(value, OP_TENSOR_MAP))
                VEC_PUSH(arena, &launch.maps, value->op);
            else
                VEC_PUSH(arena, &launch.captures, value);
        }
    }
    return launch;
}

int launch_slots(const Launch *launch) {
    return NUM_HEADER_SLOTS + launch->captures.count + launch->maps.count * (TENSOR_MAP_BYTES / SLOT_BYTES);
}

LaunchList function_launches(const Function *fn, Arena *arena) {
    LaunchList launches = {0};
    FOR_NESTED_OPS(op, fn->body)
        if (op->kind == OP_LAUNCH)
            VEC_PUSH(arena, &launches, launch_describe(op, arena));
    return launches;
}
