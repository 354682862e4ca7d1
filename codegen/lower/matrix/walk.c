/* The walk over a point's ops by the threads that hold rows. */
#include "codegen/lower/matrix/block.h"

void lower_frame(Block *k, const Op *loop, bool is_masked) {
    Lowering *l = k->l;
    LoopSet active = l->active;
    int bound_bits = l->bound_bits;
    bind_frame(k, loop, is_masked);
    l->active |= block_bit(k, loop);
    l->bound_bits |= layout_thread_bits(loop_layout(loop));
    start_products(k, loop);
    lower_region(l, loop_body(loop));
    if (loop->kind != OP_REDUCE && nest_is_columns(&k->nest, loop))
        sink_epilogue(k);
    l->active = active;
    l->bound_bits = bound_bits;
}

/* Waits for the products whose sums an op takes. None stays in flight across the edge of a region. */
static void land_operands(Block *k, const Op *op) {
    int count = op->regions.count || op->kind == OP_YIELD ? k->flights.count : 0;
    for (int i = count; i < k->flights.count; i++)
        VEC_FOR(use, &op->operands)
            if ((*use)->value->op == k->flights.items[i].user)
                count = i + 1;
    land_flights(k, count);
}

static LoopSet loops_of(const Block *k, const Op *op) {
    LoopSet loops = op_has(op, WRITES) || op->kind == OP_PRINT ? k->l->active : 0;
    VEC_FOR(use, &op->operands)
        loops |= dependence_of(&k->nest.deps, (*use)->value);
    VEC_FOR(result, &op->results)
        loops |= dependence_of(&k->nest.deps, *result);
    return loops;
}

/* In a ragged loop, an op that serves all the rows at once must not be masked by any one of them. */
static void choose_masks(Block *k, const Op *op) {
    Lowering *l = k->l;
    LoopSet loops = loops_of(k, op);
    bool is_per_row = loops & block_bit(k, k->nest.rows);
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const RaggedMasks *masks = &k->ragged[depth];
        if (!(l->active >> depth & 1) || !masks->own_row.slots)
            continue;
        l->axes[depth].mask = is_per_row ? masks->own_row : masks->any_row;
        if (is_per_row && !(loops >> depth & 1) && op_has(op, ACCESS | FAULTS))
            l->guard = tile_binary(l, OP_AND, l->guard, masks->has_indices);
    }
}

static void lower_each(Block *k, const Op *loop) {
    if (loop->kind == OP_GRID || nest_is_whole(&k->nest, loop)) {
        lower_frame(k, loop, true);
        return;
    }
    Sweep sweep = sweep_of(k, loop);
    lower_sweep(k, &sweep, 0, &(TileList){0});
}

/* The producer follows a branch only if the block takes it as one, so any other must become masks. */
static void lower_branch_op(Block *k, Op *op) {
    Value *condition = op_operand(op, 0);
    LoopSet axes = dependence_of(&k->nest.deps, condition) & k->l->active;
    if (!nest_is_uniform(&k->nest, condition, op))
        tile_bind(k->l, condition, tile_expand(k->l, tile_of(k->l, condition), axes));
    lower_plain_op(k->l, op);
}

static void lower_unmasked(Block *k, Op *sum) {
    Axis *axis = &k->l->axes[block_depth(k, op_parent(sum))];
    Tile mask = axis->mask;
    axis->mask = full_mask(k, op_parent(sum));
    lower_plain_op(k->l, sum);
    axis->mask = mask;
}

/* The rows' indices and addresses would otherwise take registers all through the products that come before. */
static void lower_late_store(Block *k, Op *store) {
    Lowering *l = k->l;
    const Op *rows = k->nest.rows;
    Value *warp = k->warp;
    Tile index = tile_of(l, loop_index(rows));
    Axis axis = l->axes[block_depth(k, rows)];
    k->warp = build_warp_number(k, 1);
    bind_frame(k, rows, true);
    lower_plain_op(l, store);
    k->warp = warp;
    tile_bind(l, loop_index(rows), index);
    l->axes[block_depth(k, rows)] = axis;
}

static void lower_guarded_store(Block *k, Op *store) {
    Builder *b = k->b;
    TileList none = {0};
    Frame rows = frame_of(k, k->nest.rows);
    int further = loop_tile(k->nest.rows) - (nest_warps(&k->nest) - 1) * MMA_ROWS;
    Value *end = build_cast(b, TYPE_I64, build_scaled_sum(b, k->warp, MMA_ROWS, block_i32(k, further)));
    Value *is_inside = build_binary(b, OP_LE, end, build_binary(b, OP_SUB, rows.hi, rows.base));
    enter_branch(k->l, is_inside);
    lower_boxed_store(k, store);
    leave_branch(k->l, &none, &none);
    enter_branch(k->l, build_unary(b, OP_NOT, is_inside));
    lower_late_store(k, store);
    leave_branch(k->l, &none, &none);
}

static void dispatch(Block *k, Op *op) {
    if (op->kind == OP_GRID || op->kind == OP_EACH)
        lower_each(k, op);
    else if (op->kind == OP_REDUCE)
        lower_sums(k, op);
    else if (op->kind == OP_IF)
        lower_branch_op(k, op);
    else if (op->kind == OP_ACCUMULATE && op_attr(op, ATTR_MONOID, 0) == MONOID_ADD &&
             is_zero_where_masked(k, op, op_operand(op, 1)))
        lower_unmasked(k, op);
    else if (op_has_attr(op, ATTR_GUARDED))
        lower_guarded_store(k, op);
    else if (op_has_attr(op, ATTR_BOXED))
        (op->kind == OP_LOAD ? lower_boxed_load : lower_boxed_store)(k, op);
    else if (op->kind == OP_STORE)
        lower_late_store(k, op);
    else if (!is_bypassed(k, op) && !lower_running_max(k, op) && !lower_shifted_exp(k, op))
        lower_plain_op(k->l, op);
}

void block_lower_op(Lowering *l, Op *op) {
    Block *k = l->context;
    if (!nest_needs(&k->nest, op) || map_get(&k->started, op))
        return;
    l->b.span = op->span;
    Tile guard = l->guard;
    land_operands(k, op);
    choose_masks(k, op);
    const Contraction *contraction = nest_contraction(&k->nest, op);
    if (contraction) {
        lower_contraction(k, contraction);
    } else {
        acquire_feeds(k, op);
        dispatch(k, op);
        release_feeds(k, op);
    }
    l->guard = guard;
}
