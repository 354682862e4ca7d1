/* Parallel loops as a thread runs them: which tiles, which indices of each, and which of those are in the range. */
#include "codegen/lower/lower.h"

#include "support/numbers.h"

typedef struct {
    const Op *loop;
    Layout layout;
    Value *lo, *hi;
    Value *origin; // lo, rounded down to a whole vector.
    Value *first;  // This thread's first place in a tile, an i32.
} Range;

Value *build_origin(Builder *b, Value *lo, Layout layout) {
    return layout.whole_vectors ? lo : build_binary_int(b, OP_AND, lo, -layout.vector);
}

Value *thread_place(Lowering *l, Layout layout) {
    if (layout.spread == 1)
        return const_i32(l->b.fn, 0);
    Value *place = build_binary_int(&l->b, OP_SHR, l->thread, log2_i64(layout.spacing));
    bool is_top = layout.spread * layout.spacing == l->threads * l->cluster;
    return is_top ? place : build_binary_int(&l->b, OP_AND, place, layout.spread - 1);
}

static int64_t slot_place(Layout layout, int slot) {
    return (int64_t)(slot / layout.vector) * layout.vector * layout.spread + slot % layout.vector;
}

/* How far `index` lies past this thread's first place in the tile at `base`: an i32, clamped to about the tile. */
static Value *distance_to(Lowering *l, const Range *range, Value *base, Value *index) {
    Value *ahead = build_binary_int(&l->b, OP_MAX, build_binary(&l->b, OP_SUB, index, base), 0);
    ahead = build_cast(&l->b, TYPE_I32, build_binary_int(&l->b, OP_MIN, ahead, layout_tile(range->layout)));
    return value_is_int(ahead, layout_tile(range->layout)) ? ahead : build_binary(&l->b, OP_SUB, ahead, range->first);
}

/* Each test compares one register with a constant. Only a tile's first vector can start before the range does. */
static void fill_mask(Lowering *l, const Range *range, Value *base, Tile mask) {
    Layout layout = range->layout;
    Value *to_end = distance_to(l, range, base, range->hi);
    Value *to_start = range->origin == range->lo ? NULL : distance_to(l, range, base, range->lo);
    for (int s = 0; s < layout_slots(layout); s++) {
        if (layout.whole_vectors && s % layout.vector) {
            mask.slots[s] = mask.slots[s - 1];
            continue;
        }
        Value *place = const_i32(l->b.fn, slot_place(layout, s));
        mask.slots[s] = build_binary(&l->b, OP_LT, place, to_end);
        if (to_start && s < layout.vector)
            mask.slots[s] = build_binary(&l->b, OP_AND, mask.slots[s], build_binary(&l->b, OP_LE, to_start, place));
    }
}

typedef enum { TILE_FULL, TILE_MASKED, TILE_MAYBE_EMPTY } Fullness;

/* Lowers the loop's body for the tile that starts at `base`. */
static void lower_tile(Lowering *l, const Range *range, Value *base, Fullness fullness) {
    int depth = loop_depth(&l->deps, range->loop), bound_bits = l->bound_bits;
    LoopSet active = l->active, own = (LoopSet)1 << depth;
    Axis *axis = &l->axes[depth];
    axis->layout = range->layout;
    axis->mask = tile_expand(l, tile_scalar(l, const_bool(l->b.fn, true)), own);
    axis->nonempty = axis->mask.slots[0];
    if (fullness != TILE_FULL)
        fill_mask(l, range, base, axis->mask);
    if (fullness == TILE_MAYBE_EMPTY)
        axis->nonempty = build_binary(&l->b, OP_LT, range->lo, range->hi);

    Tile index = tile_new(l, own);
    Value *start = build_binary(&l->b, OP_ADD, base, build_cast(&l->b, TYPE_I64, range->first));
    for (int s = 0; s < layout_slots(range->layout); s++)
        index.slots[s] = build_binary_int(&l->b, OP_ADD, start, slot_place(range->layout, s));
    LoopSet varies = dependence_of(&l->deps, loop_index(range->loop)) & active;
    tile_bind(l, loop_index(range->loop), tile_expand(l, index, own | varies));

    l->active |= own;
    l->bound_bits |= layout_thread_bits(range->layout);
    lower_region(l, loop_body(range->loop));
    l->active = active;
    l->bound_bits = bound_bits;
}

static Value *tile_base(Lowering *l, const Range *range, Value *tile) {
    return build_binary(&l->b, OP_ADD, range->origin,
                        build_binary_int(&l->b, OP_MUL, tile, layout_tile(range->layout)));
}

static Value *enter_scan(Lowering *l, Value *lo, Value *hi, TileList *state) {
    Op *scan = build_loop(&l->b, OP_SCAN, lo, hi, NULL);
    enter_loop(l, scan, state);
    return loop_index(scan);
}

/* With one slot, each thread simply stops after its own last index. */
static void lower_strided(Lowering *l, const Range *range, TileList *state) {
    Value *base;
    if (range->layout.spread == 1) {
        base = enter_scan(l, range->lo, range->hi, state);
    } else {
        Value *left = build_binary(&l->b, OP_SUB, build_binary(&l->b, OP_MAX, range->hi, range->lo), range->lo);
        left = build_binary(&l->b, OP_SUB, left, build_cast(&l->b, TYPE_I64, range->first));
        left = build_binary_int(&l->b, OP_ADD, left, range->layout.spread - 1);
        Value *count = build_binary_int(&l->b, OP_SHR, left, log2_i64(range->layout.spread));
        base = tile_base(l, range, enter_scan(l, const_i64(l->b.fn, 0), count, state));
    }
    lower_tile(l, range, base, TILE_FULL);
    leave_loop(l, const_bool(l->b.fn, true), state);
}

/* The full tiles run with no masks; a second loop takes the partial ones, at most one at each end. */
static void lower_full_then_edges(Lowering *l, const Range *range, TileList *state) {
    Builder *b = &l->b;
    Value *zero = const_i64(b->fn, 0), *go_on = const_bool(b->fn, true);
    Value *nonempty = build_binary(b, OP_LT, range->lo, range->hi);
    Value *length = build_select(b, nonempty, build_binary(b, OP_SUB, range->hi, range->origin), zero);
    Value *heads = build_binary(b, OP_AND, nonempty, build_binary(b, OP_NE, range->lo, range->origin));
    heads = build_cast(b, TYPE_I64, heads);
    Value *end = build_binary(b, OP_MAX, build_binary_int(b, OP_DIV, length, layout_tile(range->layout)), heads);
    Value *covered = build_binary_int(b, OP_MUL, end, layout_tile(range->layout));
    Value *tails = build_cast(b, TYPE_I64, build_binary(b, OP_LT, covered, length));
    Value *edges = build_binary(b, OP_ADD, heads, tails);

    lower_tile(l, range, tile_base(l, range, enter_scan(l, heads, end, state)), TILE_FULL);
    leave_loop(l, go_on, state);
    if (edges == zero)
        return;
    Value *edge = enter_scan(l, zero, edges, state);
    Value *tile = heads == zero ? end : build_select(b, build_binary(b, OP_LT, edge, heads), zero, end);
    lower_tile(l, range, tile_base(l, range, tile), TILE_MASKED);
    leave_loop(l, go_on, state);
}

/* A point that is out of range may skip its body, unless threads that it would leave behind need it. */
static bool can_skip_points(const Lowering *l, Layout layout) {
    bool team_is_warp = l->team.spread == l->target->lanes && l->team.spacing == 1;
    return layout_slots(layout) == 1 && (layout.spread == 1 || l->team.spread == 1 || team_is_warp);
}

static void lower_block_tile(Lowering *l, const Range *range, Value *base, bool may_be_empty) {
    if (layout_tile(range->layout) == 1 && !may_be_empty) {
        lower_tile(l, range, base, TILE_FULL);
    } else if (can_skip_points(l, range->layout)) {
        Value *index = build_binary(&l->b, OP_ADD, base, build_cast(&l->b, TYPE_I64, range->first));
        enter_branch(l, build_binary(&l->b, OP_LT, index, range->hi));
        lower_tile(l, range, base, TILE_FULL);
        leave_branch(l, &(TileList){0}, &(TileList){0});
    } else {
        lower_tile(l, range, base, may_be_empty ? TILE_MAYBE_EMPTY : TILE_MASKED);
    }
}

void lower_tiles(Lowering *l, const Op *loop, TileList *state) {
    Range range = {.loop = loop, .layout = loop_layout(loop)};
    range.lo = operand_tile(l, loop, 0).slots[0];
    range.hi = operand_tile(l, loop, 1).slots[0];
    range.origin = build_origin(&l->b, range.lo, range.layout);
    range.first = build_binary_int(&l->b, OP_MUL, thread_place(l, range.layout), range.layout.vector);

    if (loop->kind == OP_GRID) {
        int depth = loop_depth(&l->deps, loop);
        Value *base = tile_base(l, &range, build_binary_int(&l->b, OP_MUL, l->axis_tiles[depth], range.layout.steps));
        if (range.layout.steps == 1) {
            lower_block_tile(l, &range, base, l->may_be_empty[depth]);
            return;
        }
        Value *end = build_binary_int(&l->b, OP_ADD, base, range.layout.steps * layout_tile(range.layout));
        range.lo = range.origin == range.lo ? base : build_binary(&l->b, OP_MAX, range.lo, base);
        range.hi = build_binary(&l->b, OP_MIN, range.hi, end);
        range.origin = base;
    }
    if (range.layout.steps == 1)
        lower_tile(l, &range, range.origin, TILE_MAYBE_EMPTY);
    else if (layout_slots(range.layout) == 1)
        lower_strided(l, &range, state);
    else
        lower_full_then_edges(l, &range, state);
}
