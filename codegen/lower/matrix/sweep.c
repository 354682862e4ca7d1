/* A block's way through a parallel loop: which tiles, in what order, and under which masks.
 *
 * Where the range differs from row to row, the block runs from the least `lo` of its rows to the greatest `hi`. A tile
 * between the greatest `lo` and the least `hi` is full, and runs a copy of the body with no masks. For `j in i + 1`:
 *
 *   rows 256..383     full  full  edge  skipped …        in tiles of 128 */
#include "codegen/lower/matrix/block.h"

Frame frame_of(Block *k, const Op *loop) {
    if (loop->kind == OP_SCAN)
        return (Frame){.base = tile_of(k->l, loop_index(loop)).slots[0]};
    return nest_is_whole(&k->nest, loop) ? (Frame){loop_lo(loop), .hi = loop_hi(loop)}
                                         : *(Frame *)map_get(&k->frames, loop);
}

void set_frame(Block *k, const Op *loop, Frame frame) {
    Frame *kept = ARENA_NEW(k->l->arena, Frame);
    *kept = frame;
    map_put(&k->frames, loop, kept);
}

// ---- The range

/* The union of the rows' ranges, and their intersection. */
typedef struct {
    Value *any_lo, *any_hi, *all_lo, *all_hi;
} Bounds;

static Bounds bounds_at_row(Block *k, const Op *loop, Value *row) {
    Map point = point_with(k, k->nest.rows, row);
    Value *lo = slice_at(k, &point, loop_lo(loop)), *hi = slice_at(k, &point, loop_hi(loop));
    return (Bounds){lo, hi, lo, hi};
}

static Value *across_warp(Block *k, OpKind kind, Value *value) {
    return butterfly(k->l, kind, tile_scalar(k->l, value), k->l->target->lanes - 1).slots[0];
}

/* Each warp looks at all of the block's rows for itself, so the producer needs no word from the others. */
static Bounds bounds_of_each_row(Block *k, const Op *loop, Value *first, Value *last) {
    Builder *b = k->b;
    Value *most = const_i64(b->fn, INT64_MAX), *least = const_i64(b->fn, INT64_MIN);
    Bounds all = {most, least, least, most};
    first = build_binary(b, OP_ADD, first, build_cast(b, TYPE_I64, k->lane));
    for (int row = 0; row < loop_tile(k->nest.rows); row += k->l->target->lanes) {
        Bounds own = bounds_at_row(k, loop, build_binary(b, OP_MIN, build_binary_int(b, OP_ADD, first, row), last));
        Value *has_indices = build_binary(b, OP_LT, own.any_lo, own.any_hi);
        all.any_lo = build_binary(b, OP_MIN, all.any_lo, build_select(b, has_indices, own.any_lo, most));
        all.any_hi = build_binary(b, OP_MAX, all.any_hi, build_select(b, has_indices, own.any_hi, least));
        all.all_lo = build_binary(b, OP_MAX, all.all_lo, own.all_lo);
        all.all_hi = build_binary(b, OP_MIN, all.all_hi, own.all_hi);
    }
    all.any_hi = across_warp(k, OP_MAX, all.any_hi);
    all.any_lo = build_binary(b, OP_MIN, across_warp(k, OP_MIN, all.any_lo), all.any_hi);
    all.all_lo = across_warp(k, OP_MAX, all.all_lo);
    all.all_hi = across_warp(k, OP_MIN, all.all_hi);
    return all;
}

static Bounds ragged_bounds(Block *k, const Op *loop) {
    Nest *nest = &k->nest;
    Frame rows = frame_of(k, nest->rows);
    Value *end = build_binary(k->b, OP_MIN, build_binary_int(k->b, OP_ADD, rows.base, loop_tile(nest->rows)), rows.hi);
    Value *last = build_binary_int(k->b, OP_SUB, end, 1);
    bool one_end_moves = !value_spans(nest, loop_lo(loop), nest->rows) || !value_spans(nest, loop_hi(loop), nest->rows);
    if (!one_end_moves || !nest_end_creeps(nest, loop_lo(loop)) || !nest_end_creeps(nest, loop_hi(loop)))
        return bounds_of_each_row(k, loop, rows.base, last);
    Bounds top = bounds_at_row(k, loop, rows.base), bottom = bounds_at_row(k, loop, last);
    return (Bounds){top.any_lo, bottom.any_hi, bottom.all_lo, top.all_hi};
}

/* Of `index` from the sweep's start, clamped to the sweep. */
static Value *distance_into(Block *k, const Sweep *sweep, Value *index) {
    index = build_binary(k->b, OP_MAX, build_binary(k->b, OP_MIN, index, sweep->hi), sweep->lo);
    return build_binary(k->b, OP_SUB, index, sweep->lo);
}

/* A producer has few registers, so its steps count in 32 bits. A tensor map's axes are shorter than that. */
static Value *count_tiles(Block *k, const Op *loop, Value *length, bool rounds_up) {
    int tile = loop_tile(loop);
    length = build_cast(k->b, TYPE_U64, build_binary_int(k->b, OP_ADD, length, rounds_up ? tile - 1 : 0));
    Value *count = build_cast(k->b, TYPE_I64, build_binary_int(k->b, OP_DIV, length, tile));
    if (!k->has_producer || tile == 1)
        return count;
    return build_cast(k->b, TYPE_I32, build_binary_int(k->b, OP_MIN, count, INT32_MAX));
}

/* Staged factors are zero past the range, so a sum of nothing else needs no masks; an `each` is not worth two copies.
 */
static bool has_full_copy(Block *k, const Op *loop) { return loop->kind == OP_REDUCE && !loop_is_bare(&k->nest, loop); }

Sweep sweep_of(Block *k, const Op *loop) {
    Bounds bounds = {0};
    if (nest_is_ragged(&k->nest, loop)) {
        bounds = ragged_bounds(k, loop);
    } else {
        bounds.any_lo = bounds.all_lo = slice_at_frames(k, loop_lo(loop));
        bounds.any_hi = bounds.all_hi = slice_at_frames(k, loop_hi(loop));
    }
    Sweep sweep = {loop, .lo = bounds.any_lo, bounds.any_hi};
    sweep.count = sweep.edges = sweep.heads = count_tiles(k, loop, distance_into(k, &sweep, sweep.hi), true);
    Value *zero = sweep_step(k, &sweep, 0);
    if (!has_full_copy(k, loop))
        return sweep;
    sweep.heads =
        bounds.all_lo == sweep.lo ? zero : count_tiles(k, loop, distance_into(k, &sweep, bounds.all_lo), true);
    Value *end = count_tiles(k, loop, distance_into(k, &sweep, bounds.all_hi), false);
    Value *fulls = build_binary(k->b, OP_SUB, build_binary(k->b, OP_MAX, end, sweep.heads), sweep.heads);
    bool has_no_edge = loop_tile(loop) == 1 && !nest_is_ragged(&k->nest, loop);
    sweep.edges = has_no_edge ? zero : build_binary(k->b, OP_SUB, sweep.count, fulls);
    return sweep;
}

static Frame frame_at(Block *k, const Sweep *sweep, Value *tile) {
    return (Frame){build_scaled_sum(k->b, build_cast(k->b, TYPE_I64, tile), loop_tile(sweep->loop), sweep->lo),
                   .hi = sweep->hi};
}

static Value *full_tile(Block *k, const Sweep *sweep, Value *n) {
    return build_binary(k->b, OP_ADD, build_binary(k->b, OP_SUB, n, sweep->edges), sweep->heads);
}

static Value *edge_tile(Block *k, const Sweep *sweep, Value *n) {
    Value *tail = build_binary(k->b, OP_ADD, n, build_binary(k->b, OP_SUB, sweep->count, sweep->edges));
    return value_is_int(sweep->heads, 0) ? tail
                                         : build_select(k->b, build_binary(k->b, OP_LT, n, sweep->heads), n, tail);
}

Frame sweep_frame(Block *k, const Sweep *sweep, Value *n) {
    if (sweep->edges == sweep->count)
        return frame_at(k, sweep, n);
    Value *edge = edge_tile(k, sweep, n), *full = full_tile(k, sweep, n);
    return frame_at(k, sweep, build_select(k->b, build_binary(k->b, OP_LT, n, sweep->edges), edge, full));
}

// ---- The steps

Value *enter_steps(Block *k, Value *lo, Value *hi, TileList *state) {
    Op *scan = build_loop(k->b, OP_SCAN, lo, hi, NULL);
    enter_loop(k->l, scan, state);
    return loop_index(scan);
}

void leave_steps(Block *k, TileList *state) { leave_loop(k->l, block_true(k), state); }

void lower_steps(Block *k, const Sweep *sweep, Value *lo, Value *hi, bool is_masked, TileList *state) {
    if (value_is_int(build_binary(k->b, OP_LT, lo, hi), false))
        return;
    Value *n = enter_steps(k, lo, hi, state);
    prefetch_next(k, sweep, n);
    Frame frame = frame_at(k, sweep, is_masked ? edge_tile(k, sweep, n) : full_tile(k, sweep, n));
    frame.is_full = !is_masked;
    set_frame(k, sweep->loop, frame);
    lower_frame(k, sweep->loop, is_masked);
    leave_steps(k, state);
}

void lower_sweep(Block *k, const Sweep *sweep, int skipped, TileList *state) {
    bool has_one_edge = has_full_copy(k, sweep->loop) && !nest_is_ragged(&k->nest, sweep->loop);
    bool is_start = skipped == 0;
    Value *first = sweep_step(k, sweep, skipped);
    prefetch_first(k, sweep);
    if (is_start || !has_one_edge)
        lower_steps(k, sweep, first, sweep->edges, true, state);
    Value *rest = is_start ? sweep->edges : build_binary(k->b, OP_MAX, sweep->edges, first);
    if (sweep->edges != sweep->count)
        lower_steps(k, sweep, rest, sweep->count, false, state);
}

// ---- One tile

/* A slot's place in the tile, past the thread's first. A warp's rows come in pairs, 8 apart. */
static int slot_place(const Block *k, const Op *loop, int slot) {
    Layout layout = loop_layout(loop);
    if (loop == k->nest.rows)
        return slot / 2 * nest_warps(&k->nest) * MMA_ROWS + slot % 2 * SWIZZLE_ROWS;
    return slot / layout.vector * layout.vector * layout.spread + slot % layout.vector;
}

static Value *first_place(Block *k, const Op *loop) {
    if (loop == k->nest.rows)
        return build_scaled_sum(k->b, k->warp, MMA_ROWS, build_quotient(k->b, k->lane, QUAD_LANES));
    Layout layout = loop_layout(loop);
    return build_binary_int(k->b, OP_MUL, build_binary_int(k->b, OP_AND, k->lane, layout.spread - 1), layout.vector);
}

/* Whether each slot's index is below `end`. Each test compares one register with a constant. */
static Tile slots_before(Block *k, const Op *loop, Tile end) {
    Builder *b = k->b;
    Tile places = tile_new(k->l, block_bit(k, loop)), distances = tile_new(k->l, end.axes);
    for (int s = 0; s < tile_size(k->l, places.axes); s++)
        places.slots[s] = block_i32(k, slot_place(k, loop, s));
    Value *base = frame_of(k, loop).base;
    for (int s = 0; s < tile_size(k->l, end.axes); s++) {
        Value *ahead = build_binary(b, OP_SUB, build_binary(b, OP_MAX, end.slots[s], base), base);
        ahead = build_cast(b, TYPE_I32, build_binary_int(b, OP_MIN, ahead, loop_tile(loop)));
        bool covers = value_is_int(ahead, loop_tile(loop));
        distances.slots[s] = covers ? ahead : build_binary(b, OP_SUB, ahead, first_place(k, loop));
    }
    Tile mask = tile_binary(k->l, OP_LT, places, distances);
    int vector = op_has_attr(loop, ATTR_WHOLE_VECTORS) ? loop_layout(loop).vector : 1;
    for (int s = 0; s < tile_size(k->l, places.axes); s++)
        mask.slots[s] = mask.slots[s - s % vector];
    return mask;
}

static RaggedMasks ragged_masks(Block *k, const Op *loop, Tile any_row) {
    Lowering *l = k->l;
    Tile lo = operand_tile(l, loop, 0), hi = operand_tile(l, loop, 1), own = any_row;
    LoopSet rows = block_bit(k, k->nest.rows);
    if (hi.axes & rows)
        own = slots_before(k, loop, hi);
    if (lo.axes & rows)
        own = tile_binary(l, OP_AND, own, tile_apply(l, OP_NOT, TYPE_BOOL, (Tile[3]){slots_before(k, loop, lo)}));
    return (RaggedMasks){any_row, own, tile_binary(l, OP_LT, lo, hi)};
}

void bind_frame(Block *k, const Op *loop, bool is_masked) {
    Lowering *l = k->l;
    Frame frame = frame_of(k, loop);
    Axis *axis = &l->axes[block_depth(k, loop)];
    bool is_ragged = nest_is_ragged(&k->nest, loop), is_tiled = is_ragged || loop_tile(loop) > 1;
    axis->layout = loop_layout(loop);
    axis->nonempty = l->may_be_empty[block_depth(k, loop)] && loop->kind == OP_GRID
                         ? build_binary(k->b, OP_LT, frame.base, frame.hi)
                         : block_true(k);
    axis->mask = is_masked && is_tiled ? slots_before(k, loop, tile_scalar(l, frame.hi))
                                       : tile_expand(l, tile_scalar(l, axis->nonempty), block_bit(k, loop));
    k->ragged[block_depth(k, loop)] = is_masked && is_ragged ? ragged_masks(k, loop, axis->mask) : (RaggedMasks){0};

    Tile index = tile_new(l, is_tiled ? block_bit(k, loop) : 0);
    Value *start = build_binary(k->b, OP_ADD, frame.base, build_cast(k->b, TYPE_I64, first_place(k, loop)));
    for (int s = 0; s < tile_size(l, index.axes); s++)
        index.slots[s] = build_binary_int(k->b, OP_ADD, start, slot_place(k, loop, s));
    tile_bind(l, loop_index(loop), index);
}
