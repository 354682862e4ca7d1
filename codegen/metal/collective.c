/* Ops that several threads execute together. */
#include "codegen/metal/emitter.h"
#include "compiler/ir/memory.h"

/* Every type travels as unsigned words, which each shuffle takes (section 6.10.2). */
void metal_shuffle(Body *b, const Op *op, bool lanes_are_renumbered) {
    Type type = op_result(op, 0)->type;
    const char *name = op->kind == OP_SHUFFLE ? "simd_shuffle" : "simd_shuffle_xor";
    const char *x = body_text(b, op_operand(op, 0));
    const char *lane = c_operand(b->arena, body_spell(b, op_operand(op, 1)), LEVEL_ATOM);
    if (lanes_are_renumbered)
        lane = arena_printf(b->arena, "metal_lane(%s)", lane);
    else if (op->kind == OP_SHUFFLE)
        lane = arena_printf(b->arena, "%s & 31", lane);
    const char *taken;
    if (type == TYPE_F32)
        taken = arena_printf(b->arena, "as_type<float>(%s(as_type<uint>(%s), %s))", name, x, lane);
    else if (type_bytes(type) == 8)
        taken = arena_printf(b->arena, "as_type<%s>(%s(as_type<uint2>(%s(%s)), %s))", c_type(type), name, c_type(type),
                             x, lane);
    else
        taken = arena_printf(b->arena, "(%s)%s(uint(%s), %s)", c_type(type), name, x, lane);
    body_line(b, "const %s %s = %s;", c_type(type), body_name(b, op_result(op, 0)), taken);
}

static bool touches_written_device_array(const Op *op) {
    return op_has(op, ACCESS) && array_space(access_array(op)) == SPACE_DEVICE && !array_is_read_only(access_array(op));
}

/* Whether such an access may come before the barrier: earlier in the launch, or anywhere in a loop around it. */
static bool may_order_device_memory(const Op *barrier) {
    const Op *launch = op_enclosing(barrier, OP_LAUNCH), *last = barrier;
    for (const Op *outer = op_parent(barrier); outer != launch; outer = op_parent(outer))
        last = outer->kind == OP_IF ? last : loop_body(outer)->last;
    for (const Op *op = op_region(launch, 0)->first; op != last; op = op_walk_next(op, op_region(launch, 0)))
        if (touches_written_device_array(op))
            return true;
    return false;
}

void metal_barrier(Body *b, const Op *op) {
    body_line(b, "%s_barrier(mem_flags::mem_threadgroup%s);",
              op_attr(op, ATTR_SCOPE, SCOPE_BLOCK) == SCOPE_WARP ? "simdgroup" : "threadgroup",
              may_order_device_memory(op) ? " | mem_flags::mem_device" : "");
}
