/* One scan across many blocks that cannot wait for each other: reduce, then scan.
 *
 *   launch 1   each block finds the total of its tile, and writes it to workspace
 *   launch 2   a warp for each point scans those totals, in place
 *   launch 3   each block finds its tile's steps again, starts from the total before it, and runs the body
 *
 * The first is a copy of the third, cut off where the total is known. The body writes nothing until all its carries
 * are, so the copy has no other effect. Each further stage of carries adds two such launches. */
#include "codegen/lower/steps.h"

#include "compiler/ir/clone.h"

/* Ends the regions of a copy of a launch that is still being built. */
static void close_regions(Op *op) {
    VEC_FOR(region, &op->regions) {
        FOR_OPS(inner, *region)
            close_regions(inner);
        if ((*region)->last && (*region)->last->kind == OP_YIELD)
            continue;
        Builder b = builder_at_end(*region, op->span);
        Op *yield = build_yield(&b, NULL, 0);
        VEC_FOR(result, &op->results)
            op_add_operand(yield, const_bits(b.fn, (*result)->type, 0));
    }
}

static void launch_totals(Lowering *l, Builder *host, const ValueList *arrays, Value *entry, const TileList *total) {
    Value *is_first = build_binary_int(&l->b, OP_EQ, l->thread, 0);
    write_buffers(l, arrays, is_first, entry, total);
    Op *copy = clone_op(host, l->launch->owner, &(Map){.arena = l->arena});
    op_set_text(copy, "finds the total of each block's part of a scan");
    close_regions(copy);
    for (int i = 0; i < arrays->count; i++)
        op_erase(l->b.region->last);
}

/* The lanes past the last total repeat it, which only they see. */
static void launch_scan_of_totals(Batch batch, Builder *host, const ValueList *arrays, TileList running) {
    Lowering own = *batch.l, *l = batch.l = &own;
    Builder *b = &l->b;
    int lanes = l->threads = l->target->lanes;
    Layout warp = {.vector = 1, .spread = lanes, .spacing = 1, .repeat = 1};
    Value *tiles = l->chain->tiles, *zero = const_i64(b->fn, 0);
    Value *rounds = build_cdiv(host, tiles, const_i64(b->fn, lanes));
    Op *launch = build_op(host, OP_LAUNCH, &l->chain->points, 1);
    op_set_text(launch, "scans the blocks' totals");
    op_set_attr(launch, ATTR_THREADS, lanes);
    *b = builder_at_end(op_add_region(launch), host->span);
    l->thread = build_value(b, OP_THREAD_ID, TYPE_I32, NULL, 0);
    Value *start = build_binary(b, OP_MUL, build_value(b, OP_BLOCK_ID, TYPE_I64, NULL, 0), tiles);

    ValueList nothing = tiles_flatten(l, NULL, &running);
    VEC_FOR(value, &nothing)
        *value = const_bits(b->fn, (*value)->type, 0);
    running = tiles_refill(l, &running, nothing.items);
    Op *loop = build_loop(b, OP_SCAN, zero, rounds, NULL);
    enter_loop(l, loop, &running);
    Value *tile = build_binary_int(b, OP_MUL, loop_index(loop), lanes);
    tile = build_binary(b, OP_ADD, tile, build_cast(b, TYPE_I64, l->thread));
    Value *exists = build_binary(b, OP_LT, tile, tiles);
    Value *entry = build_binary(b, OP_ADD, start, build_binary(b, OP_MIN, tile, build_binary_int(b, OP_SUB, tiles, 1)));
    TileList scanned = step_scan_lanes(&batch, read_buffers(l, arrays, entry, &running), warp);
    TileList continued = step_compose(&batch, running, scanned);
    scanned = tiles_select(l, build_binary(b, OP_EQ, loop_index(loop), zero), scanned, continued);
    emit_barrier(l, SCOPE_WARP, PHASE_BOTH);
    write_buffers(l, arrays, exists, entry, &scanned);
    running = tiles_from_place(l, scanned, warp, const_i32(b->fn, lanes - 1));
    leave_loop(l, const_bool(b->fn, true), &running);
    build_yield(b, NULL, 0);
}

TileList scan_totals(const Batch *batch, TileList total, TileList values) {
    Lowering *l = batch->l;
    Builder *b = &l->b, host = builder_before(l->launch->owner);
    Value *blocks = op_operand(l->launch->owner, 0);
    ValueList arrays = tiles_flatten(l, NULL, &total);
    VEC_FOR(array, &arrays) {
        *array = build_scratch(&host, (*array)->type, SPACE_DEVICE, &blocks, 1);
        (*array)->name = module_intern(b->fn->module, "totals");
    }
    Value *block = build_value(b, OP_BLOCK_ID, TYPE_I64, NULL, 0);
    launch_totals(l, &host, &arrays, block, &total);
    launch_scan_of_totals(*batch, &host, &arrays, total);

    Value *is_first = build_binary_int(b, OP_EQ, l->chain->tile, 0);
    Value *before = build_select(b, is_first, block, build_binary_int(b, OP_SUB, block, 1));
    return tiles_select(l, is_first, values, step_apply(batch, read_buffers(l, &arrays, before, &total), values));
}
