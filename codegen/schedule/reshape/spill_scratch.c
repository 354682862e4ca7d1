/* Scratch that is too large for the chip lives in workspace. To bound that, a fixed number of workers take the points
 * in turn, and each has one copy.
 *
 *   grid %i in 0..%M {                  %all = scratch %workers, 1000000
 *     %buf = scratch 1000000      =>    grid %w in 0..%workers {
 *     store %buf[%j] = …                  scan %turn in … {
 *   }                                       store %all[%w, %j] = …
 */
#include "codegen/schedule/reshape/spill_scratch.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum { WORKSPACE_BYTES = 256 << 20, WORKERS_PER_PROCESSOR = 8 };

/* The worker's number joins the first axis, so the rank stays within its limit. */
static void move_to_workspace(Builder *host, Op *scratch, Value *workers, Value *worker) {
    Value *old = op_result(scratch, 0), *sizes[MAX_RANK];
    for (int axis = 0; axis < array_rank(old); axis++)
        sizes[axis] = array_size(old, axis);
    sizes[0] = build_binary(host, OP_MUL, array_size(old, 0), workers);
    Value *all = build_scratch(host, old->type, SPACE_DEVICE, sizes, array_rank(old));
    Builder b = builder_before(scratch);
    Value *start = build_binary(&b, OP_MUL, worker, array_size(old, 0));
    FOR_USES(use, old) {
        b = builder_before(use->user);
        op_set_operand(use->user, 2, build_binary(&b, OP_ADD, access_index(use->user, 0), start));
    }
    op_replace(scratch, all);
}

/* The points of a loop that declares scratch would share the worker's copy, so they run in order. */
static void serialise(Op *loop) {
    Op *yield = loop_body(loop)->last;
    loop->kind = OP_SCAN;
    op_add_operand(yield, const_bool(op_function(loop), true));
}

/* Replaces the nest of axes by its bodies, for the one point with this number. */
static void inline_axes(Builder *b, const OpList *axes, Value *const *extents, Value *point) {
    for (int i = axes->count - 1; i >= 0; i--) {
        Op *axis = axes->items[i];
        Value *index = build_binary(b, OP_ADD, loop_lo(axis), build_binary(b, OP_MOD, point, extents[i]));
        value_replace(loop_index(axis), index);
        point = build_binary(b, OP_DIV, point, extents[i]);
    }
    for (int i = 0; i < axes->count; i++)
        FOR_OPS_SAFE(op, loop_body(axes->items[i]))
            if (op->kind != OP_YIELD && (i + 1 == axes->count || op != axes->items[i + 1]))
                op_move(op, b->region, NULL);
}

Op *spill_scratch(const Survey *s) {
    Builder host = builder_before(s->grid);
    Value *zero = const_i64(host.fn, 0), *extents[MAX_RANK] = {0}, *points = const_i64(host.fn, 1);
    for (int i = 0; i < s->axes.count; i++) {
        extents[i] = build_extent(&host, s->axes.items[i]);
        points = build_binary(&host, OP_MUL, points, extents[i]);
    }
    int64_t bytes = s->team_scratch_bytes + s->thread_scratch_bytes;
    int64_t most = clamp_i64(WORKSPACE_BYTES / bytes, 1, (int64_t)s->target->processors * WORKERS_PER_PROCESSOR);
    Value *workers = build_binary_int(&host, OP_MIN, points, most);
    function_remark(
        host.fn, s->grid->span,
        "a point's %lld bytes of scratch do not fit on chip, so at most %lld points run at once, in workspace",
        (long long)bytes, (long long)most);

    Op *grid = build_loop(&host, OP_GRID, zero, workers, "worker");
    Builder b = builder_at_end(loop_body(grid), host.span);
    Value *turns = build_cdiv(&b, build_binary(&b, OP_SUB, points, loop_index(grid)), workers);
    Op *scan = build_loop(&b, OP_SCAN, zero, turns, "turn");
    build_yield(&b, NULL, 0);
    b = builder_at_end(loop_body(scan), host.span);
    Value *point = build_binary(&b, OP_ADD, build_binary(&b, OP_MUL, loop_index(scan), workers), loop_index(grid));
    inline_axes(&b, &s->axes, extents, point);
    build_yield(&b, (Value *[]){const_bool(b.fn, true)}, 1);
    op_erase(s->grid);

    OpList scratches = {0};
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op->kind == OP_SCRATCH)
            VEC_PUSH(s->arena, &scratches, op);
    host = builder_before(grid);
    VEC_FOR(scratch, &scratches) {
        for (Op *outer = op_parent(*scratch); outer != scan; outer = op_parent(outer))
            if (loop_is_parallel(outer))
                serialise(outer);
        move_to_workspace(&host, *scratch, workers, loop_index(grid));
    }
    return grid;
}
