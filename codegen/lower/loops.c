/* Parallel loops as a thread runs them: which tiles, which indices of each, and which of those are in the range. */
#include "codegen/lower/lower.h"

#include "compiler/ir/multiple.h"
#include "support/numbers.h"

typedef struct {
    const Op *loop;
    Layout layout;
    Value *lo, *hi;
    Value *start, *end;       // Of its whole vectors: lo <= start <= end <= hi, unless the range is empty.
    Value *base, *limit;      // The part of those that this block takes.
    Value *place;             // This thread's among the loop's, an i32.
    int edge;                 // Slots for the indices outside start..end.
    Value *owns_edges;        // Whether this block takes them.
    const SourceStage *stage; // If it is set, a tile fills this, or else reads its sources from `in_stage` on.
    Value *in_stage;
} Range;

Value *thread_place(Lowering *l, Layout layout) {
    if (layout.spread == 1)
        return const_i32(l->b.fn, 0);
    Value *place = build_binary_int(&l->b, OP_SHR, l->thread, log2_i64(layout.spacing));
    bool is_top = layout.spread * layout.spacing == l->threads * l->cluster;
    return is_top ? place : build_binary_int(&l->b, OP_AND, place, layout.spread - 1);
}

static Range range_of(Lowering *l, const Op *loop) {
    Builder *b = &l->b;
    Range range = {.loop = loop, .layout = loop_layout(loop), .owns_edges = const_bool(b->fn, true)};
    range.base = range.start = range.lo = operand_tile(l, loop, 0).slots[0];
    range.limit = range.end = range.hi = operand_tile(l, loop, 1).slots[0];
    range.place = thread_place(l, range.layout);
    // A point that is masked has no range: what it would compute for one may be anything.
    if (loop_is_team(loop) && range.layout.steps != 1) {
        LoopSet varies = operand_tile(l, loop, 0).axes | operand_tile(l, loop, 1).axes;
        if (varies && l->team.spread < target_warp(l->target))
            range.limit = range.end = range.hi = build_select(b, live_slots(l, varies).slots[0], range.hi, range.lo);
    }
    int vector = range.layout.vector, margin = range.layout.margins ? vector - 1 : 0, ends = 1;
    if (range.layout.whole_vectors || vector == 1)
        return range;
    range.hi = build_binary(b, OP_MAX, range.hi, range.lo);
    if (margin || known_multiple(loop_lo(loop)) < vector) {
        Value *raised = build_binary_int(b, OP_ADD, range.lo, margin + vector - 1);
        raised = build_binary_int(b, OP_AND, raised, -vector);
        range.base = range.start = build_binary(b, OP_MIN, raised, range.hi);
        ends++;
    }
    Value *lowered = build_binary_int(b, OP_AND, build_binary_int(b, OP_SUB, range.hi, margin), -vector);
    range.limit = range.end = build_binary(b, OP_MAX, lowered, range.start);
    range.edge = (int)cdiv_i64((int64_t)ends * (margin + vector - 1), range.layout.spread);
    return range;
}

typedef enum { TILE_FULL, TILE_MASKED, TILE_MAYBE_EMPTY } Fullness;

/* A vector has one mask, which compares one register with a constant. */
static void fill_vectors(Lowering *l, const Range *range, Value *base, Fullness fullness, Tile index, Tile mask) {
    Builder *b = &l->b;
    Layout layout = range->layout;
    Value *first = build_binary_int(b, OP_MUL, range->place, layout.vector), *room = NULL;
    if (fullness != TILE_FULL) {
        room = build_binary_int(b, OP_MAX, build_binary(b, OP_SUB, range->limit, base), 0);
        room = build_cast(b, TYPE_I32, build_binary_int(b, OP_MIN, room, layout_tile(layout)));
        room = value_is_int(room, layout_tile(layout)) ? NULL : build_binary(b, OP_SUB, room, first);
    }
    Value *start = build_binary(b, OP_ADD, base, build_cast(b, TYPE_I64, first)), *live = const_bool(b->fn, true);
    for (int s = 0; s < layout_slots(layout); s++) {
        if (room && s % layout.vector == 0)
            live = build_binary(b, OP_LT, const_i32(b->fn, layout_place(layout, s)), room);
        index.slots[s] = build_binary_int(b, OP_ADD, start, layout_place(layout, s));
        mask.slots[s] = live;
    }
}

/* The indices before the whole vectors come first, then those after them. */
static void fill_edges(Lowering *l, const Range *range, Tile index, Tile mask) {
    Builder *b = &l->b;
    Value *heads = build_cast(b, TYPE_I32, build_binary(b, OP_SUB, range->start, range->lo));
    Value *count =
        build_binary(b, OP_ADD, heads, build_cast(b, TYPE_I32, build_binary(b, OP_SUB, range->hi, range->end)));
    Value *tail = build_binary(b, OP_SUB, range->end, build_cast(b, TYPE_I64, heads));
    for (int k = 0; k < range->edge; k++) {
        int s = layout_slots(range->layout) + k;
        Value *nth = build_binary_int(b, OP_ADD, range->place, (int64_t)k * range->layout.spread);
        Value *from =
            value_is_int(heads, 0) ? tail : build_select(b, build_binary(b, OP_LT, nth, heads), range->lo, tail);
        index.slots[s] = build_binary(b, OP_ADD, from, build_cast(b, TYPE_I64, nth));
        mask.slots[s] = build_binary(b, OP_AND, build_binary(b, OP_LT, nth, count), range->owns_edges);
    }
}

static void lower_slots(Lowering *l, const Range *range, Tile index) {
    LoopSet active = l->active, varies = dependence_of(&l->deps, loop_index(range->loop)) & active;
    int bound_bits = l->bound_bits;
    tile_bind(l, loop_index(range->loop), tile_expand(l, index, index.axes | varies));
    l->active |= index.axes;
    l->bound_bits |= layout_thread_bits(range->layout);
    if (!range->stage)
        lower_region(l, loop_body(range->loop));
    else if (range->in_stage)
        stage_use(l, range->stage, range->in_stage);
    else
        stage_fill(l, range->stage);
    l->active = active;
    l->bound_bits = bound_bits;
}

/* Lowers the loop's body for the tile that starts at `base`. One that is not full takes the edges too. */
static void lower_tile(Lowering *l, const Range *range, Value *base, Fullness fullness) {
    int depth = loop_depth(&l->deps, range->loop);
    LoopSet own = (LoopSet)1 << depth;
    Axis *axis = &l->axes[depth];
    axis->layout = range->layout;
    axis->layout.edge = fullness == TILE_FULL ? 0 : range->edge;
    axis->mask = tile_new(l, own);
    axis->nonempty =
        fullness == TILE_MAYBE_EMPTY ? build_binary(&l->b, OP_LT, range->lo, range->hi) : const_bool(l->b.fn, true);
    Tile index = tile_new(l, own);
    fill_vectors(l, range, base, fullness, index, axis->mask);
    if (axis->layout.edge)
        fill_edges(l, range, index, axis->mask);
    int parts = op_has_attr(range->loop, ATTR_BY_VECTORS) ? range->layout.repeat : 1;
    Layout whole = axis->layout;
    axis->layout.repeat /= parts;
    for (int part = 0; part < parts; part++) {
        axis->layout.edge = part == parts - 1 ? whole.edge : 0;
        lower_slots(l, range, index);
        index.slots += whole.vector;
        axis->mask.slots += whole.vector;
    }
}

static Value *tile_base(Lowering *l, const Range *range, Value *tile) {
    return build_binary(&l->b, OP_ADD, range->base, build_binary_int(&l->b, OP_MUL, tile, layout_tile(range->layout)));
}

static Value *enter_scan(Lowering *l, Value *lo, Value *hi, TileList *state) {
    Op *scan = build_loop(&l->b, OP_SCAN, lo, hi, NULL);
    enter_loop(l, scan, state);
    return loop_index(scan);
}

static void leave_scan(Lowering *l, const Range *range, TileList *state) {
    leave_loop(l, poll_faults(l, range->loop, loop_index(l->b.region->owner)), state);
}

/* With one slot, each thread simply stops after its own last index. */
static void lower_strided(Lowering *l, const Range *range, TileList *state) {
    Value *base;
    if (range->layout.spread == 1) {
        base = enter_scan(l, range->base, range->limit, state);
    } else {
        Value *left = build_binary(&l->b, OP_SUB, build_binary(&l->b, OP_MAX, range->limit, range->base), range->base);
        left = build_binary(&l->b, OP_SUB, left, build_cast(&l->b, TYPE_I64, range->place));
        left = build_binary_int(&l->b, OP_ADD, left, range->layout.spread - 1);
        Value *count = build_binary_int(&l->b, OP_SHR, left, log2_i64(range->layout.spread));
        base = tile_base(l, range, enter_scan(l, const_i64(l->b.fn, 0), count, state));
    }
    lower_tile(l, range, base, TILE_FULL);
    leave_scan(l, range, state);
}

/* Runs `count` full tiles, a stage at a time. */
static void lower_stages(Lowering *l, Range range, Value *count, TileList *state) {
    Builder *b = &l->b;
    Value *zero = const_i64(b->fn, 0);
    Range fill = range;
    fill.layout = stage_layout(l, range.stage);
    fill.place = thread_place(l, fill.layout);
    fill.limit = tile_base(l, &range, count);
    fill.edge = 0;
    int64_t tiles = layout_tile(fill.layout) / layout_tile(range.layout);
    Value *stage = enter_scan(l, zero, build_cdiv(b, count, const_i64(b->fn, tiles)), state);
    range.base = tile_base(l, &fill, stage);
    lower_tile(l, &fill, range.base, TILE_MASKED);

    Value *left = build_binary(b, OP_SUB, count, build_binary_int(b, OP_MUL, stage, tiles));
    Value *tile = enter_scan(l, zero, build_binary_int(b, OP_MIN, left, tiles), state);
    range.in_stage = build_binary_int(b, OP_MUL, build_cast(b, TYPE_I32, tile), layout_tile(range.layout));
    lower_tile(l, &range, tile_base(l, &range, tile), TILE_FULL);
    leave_loop(l, const_bool(b->fn, true), state);
    leave_loop(l, const_bool(b->fn, true), state);
}

/* The full tiles run with no masks. One more takes what they leave, if anything. */
static void lower_full_then_rest(Lowering *l, const Range *range, TileList *state) {
    Builder *b = &l->b;
    Value *length = build_binary(b, OP_SUB, build_binary(b, OP_MAX, range->limit, range->base), range->base);
    Value *count = build_binary_int(b, OP_DIV, length, layout_tile(range->layout));
    Range staged = *range;
    staged.stage = value_is_int(count, 0) || loop_polls_faults(l, range->loop) ? NULL : stage_create(l, range->loop);
    if (staged.stage) {
        lower_stages(l, staged, count, state);
    } else if (!value_is_int(count, 0)) {
        lower_tile(l, range, tile_base(l, range, enter_scan(l, const_i64(b->fn, 0), count, state)), TILE_FULL);
        leave_scan(l, range, state);
    }
    Value *base = tile_base(l, range, count);
    if (op_has_attr(range->loop, ATTR_IN_ORDER) && range->layout.spread == 1 && range->start == range->lo) {
        // Such a loop is bound by its arithmetic, which masks would not save.
        lower_strided(l, &(Range){range->loop, SERIAL_LAYOUT, .base = base, .limit = range->hi, .place = range->place},
                      state);
        return;
    }
    Value *has_edges = build_binary(b, OP_LT, range->lo, range->start);
    has_edges = build_binary(b, OP_OR, has_edges, build_binary(b, OP_LT, range->end, range->hi));
    has_edges = build_binary(b, OP_AND, has_edges, range->edge ? range->owns_edges : const_bool(b->fn, false));
    Value *has_rest = build_binary(b, OP_OR, build_binary(b, OP_LT, base, range->limit), has_edges);
    if (value_is_int(has_rest, 0))
        return;
    TileList before = tiles_refill(l, state, tiles_flatten(l, NULL, state).items);
    enter_branch(l, has_rest);
    lower_tile(l, range, base, TILE_MASKED);
    leave_branch(l, state, &before);
}

/* A point that is out of range may skip its body, unless threads that it would leave behind need it. */
static bool can_skip_points(const Lowering *l, Layout layout) {
    return layout_slots(layout) == 1 && (layout.spread == 1 || l->team.spread == 1 || team_is_warp(l));
}

static void lower_block_tile(Lowering *l, const Range *range, Value *base, bool may_be_empty) {
    if (layout_tile(range->layout) == 1 && !may_be_empty) {
        lower_tile(l, range, base, TILE_FULL);
    } else if (can_skip_points(l, range->layout)) {
        Value *index = build_binary(&l->b, OP_ADD, base, build_cast(&l->b, TYPE_I64, range->place));
        enter_branch(l, build_binary(&l->b, OP_LT, index, range->hi));
        lower_tile(l, range, base, TILE_FULL);
        leave_branch(l, &(TileList){0}, &(TileList){0});
    } else {
        lower_tile(l, range, base, may_be_empty ? TILE_MAYBE_EMPTY : TILE_MASKED);
    }
}

/* Teams that share a warp must go round together, since its lanes all take part in each shuffle. */
static void lower_team_steps(Lowering *l, const Range *range) {
    Builder *b = &l->b;
    Value *length = build_binary(b, OP_SUB, range->limit, range->base);
    Value *count = build_cdiv(b, length, const_i64(b->fn, layout_tile(range->layout)));
    TileList none = {0};
    lower_block_tile(l, range, tile_base(l, range, enter_scan(l, const_i64(b->fn, 0), count, &none)), false);
    leave_loop(l, const_bool(b->fn, true), &none);
}

void lower_tiles(Lowering *l, const Op *loop, TileList *state) {
    Range range = range_of(l, loop);
    if (loop->kind == OP_GRID) {
        int depth = loop_depth(&l->deps, loop);
        Value *base = tile_base(l, &range, build_binary_int(&l->b, OP_MUL, l->axis_tiles[depth], range.layout.steps));
        range.owns_edges = build_binary_int(&l->b, OP_EQ, l->axis_tiles[depth], 0);
        if (range.layout.steps == 1) {
            lower_block_tile(l, &range, base, l->may_be_empty[depth]);
            return;
        }
        Value *limit = build_binary_int(&l->b, OP_ADD, base, range.layout.steps * layout_tile(range.layout));
        range.limit = build_binary(&l->b, OP_MIN, limit, range.end);
        range.base = base;
        if (l->team.spread > 1 && range.layout.spread > 1) {
            lower_team_steps(l, &range);
            return;
        }
    }
    if (range.layout.steps == 1)
        lower_tile(l, &range, range.base, TILE_MAYBE_EMPTY);
    else if (layout_slots(range.layout) == 1 &&
             !(l->target->simd_lanes && range.layout.spread > 1)) // Masks cost a CPU dear.
        lower_strided(l, &range, state);
    else
        lower_full_then_rest(l, &range, state);
}
