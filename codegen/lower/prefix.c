/* Associative scans that have a layout. For each tile, every slot learns the carries as its step would find them, and
 * the body then runs on all slots at once, as written.
 *
 * The steps are composed upwards, from a vector's slots to a warp's lanes to the team's warps, always the earlier on
 * the left. The carries' values are then handed back down. */
#include "codegen/lower/steps.h"

#include "compiler/ir/multiple.h"
#include "support/numbers.h"

static TileList tiles_slice(Lowering *l, TileList tiles, int depth, int slot) {
    TileList sliced = {0};
    VEC_FOR(tile, &tiles)
        VEC_PUSH(l->arena, &sliced, tile_slice(l, *tile, depth, slot));
    return sliced;
}

static TileList tiles_from_last(Lowering *l, TileList tiles, Layout lanes) {
    return tiles_from_place(l, tiles, lanes, const_i32(l->b.fn, lanes.spread - 1));
}

/* Takes `values` through the scanned steps of all the lanes, and returns what they were just before this lane's. */
static TileList advance(const Batch *batch, TileList scanned, Layout lanes, TileList *values) {
    Lowering *l = batch->l;
    Value *place = thread_place(l, lanes);
    TileList after = step_apply(batch, scanned, *values);
    TileList before = tiles_from_place(l, after, lanes, build_binary_int(&l->b, OP_ADD, place, -1));
    before = tiles_select(l, build_binary_int(&l->b, OP_EQ, place, 0), *values, before);
    *values = tiles_from_last(l, after, lanes);
    return before;
}

/* The totals of a tile's runs, in order. A run is what one warp holds of one repeat. Every warp has them all, a run
 * to a lane, in as many rounds as that takes. */
typedef struct {
    Layout readers;
    int count, rounds;
    TileList *scanned; // For each round.
} Runs;

static Runs exchange_runs(const Batch *batch, const TeamShape *shape, const TileList *scanned, int repeat) {
    Lowering *l = batch->l;
    Runs runs = {.readers = shape->lanes, .count = repeat * shape->warps.spread};
    runs.readers.spread = (int)min_i64(runs.readers.spread, runs.count & -runs.count);
    runs.rounds = runs.count / runs.readers.spread;
    runs.scanned = ARENA_ARRAY(l->arena, TileList, runs.rounds);

    ValueList buffers = declare_buffers(l, &scanned[0], (int64_t)runs.count * shape->teams, "totals");
    Value *is_last = build_binary_int(&l->b, OP_EQ, thread_place(l, shape->lanes), shape->lanes.spread - 1);
    for (int r = 0; r < repeat; r++) {
        Value *run = build_binary_int(&l->b, OP_ADD, thread_place(l, shape->warps), (int64_t)r * shape->warps.spread);
        write_buffers(l, &buffers, is_last, team_entry(l, shape, run), &scanned[r]);
    }
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    for (int k = 0; k < runs.rounds; k++) {
        Value *run = build_binary_int(&l->b, OP_ADD, thread_place(l, runs.readers), (int64_t)k * runs.readers.spread);
        TileList total = read_buffers(l, &buffers, team_entry(l, shape, run), &scanned[0]);
        runs.scanned[k] = step_scan_lanes(batch, total, runs.readers);
    }
    if (l->serial_loops)
        emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH); // The next tile writes the same buffers.
    return runs;
}

static TileList total_of(const Batch *batch, const Runs *runs) {
    TileList total = tiles_from_last(batch->l, runs->scanned[0], runs->readers);
    for (int k = 1; k < runs->rounds; k++)
        total = step_compose(batch, total, tiles_from_last(batch->l, runs->scanned[k], runs->readers));
    return total;
}

/* Takes `values` through the tile, and returns what they were before each of this warp's runs. */
static TileList *scan_warps(const Batch *batch, const TeamShape *shape, const TileList *scanned, int repeat,
                            TileList *values) {
    Lowering *l = batch->l;
    Runs runs = exchange_runs(batch, shape, scanned, repeat);
    if (l->chain)
        *values = look_back(batch, total_of(batch, &runs), *values);
    TileList *rounds = ARENA_ARRAY(l->arena, TileList, runs.rounds), *starts = ARENA_ARRAY(l->arena, TileList, repeat);
    for (int k = 0; k < runs.rounds; k++)
        rounds[k] = advance(batch, runs.scanned[k], runs.readers, values);
    int warps = shape->warps.spread, readers = runs.readers.spread;
    for (int r = 0; r < repeat; r++) {
        Value *run = build_binary_int(&l->b, OP_ADD, thread_place(l, shape->warps), (int64_t)r * warps);
        TileList round = rounds[r * warps / readers];
        for (int k = r * warps / readers + 1; k * readers < (r + 1) * warps; k++)
            round = tiles_select(l, build_binary_int(&l->b, OP_LT, run, (int64_t)k * readers), round, rounds[k]);
        starts[r] = tiles_from_place(l, round, runs.readers, run);
    }
    return starts;
}

/* Takes `values` through the tile, and returns what they were before each of this thread's vectors. */
static TileList *scan_team(const Batch *batch, TileList steps, int depth, TileList *values) {
    Lowering *l = batch->l;
    Layout layout = l->axes[depth].layout;
    TeamShape shape = team_shape(l);
    TileList *scanned = ARENA_ARRAY(l->arena, TileList, layout.repeat);
    for (int r = 0; r < layout.repeat; r++) {
        TileList own = tiles_slice(l, steps, depth, r * layout.vector);
        for (int v = 1; v < layout.vector; v++)
            own = step_compose(batch, own, tiles_slice(l, steps, depth, r * layout.vector + v));
        scanned[r] = step_scan_lanes(batch, own, shape.lanes);
    }
    TileList *starts = shape.warps.spread > 1 ? scan_warps(batch, &shape, scanned, layout.repeat, values) : NULL;
    if (!starts && l->chain)
        *values = look_back(batch, total_of(batch, &(Runs){shape.lanes, .rounds = layout.repeat, scanned}), *values);
    for (int r = 0; r < layout.repeat; r++)
        scanned[r] = advance(batch, scanned[r], shape.lanes, starts ? &starts[r] : values);
    return scanned;
}

static void put_slice(const Lowering *l, Tile whole, int depth, int slot, Tile slice) {
    // The scan is the deepest of the active loops, so its slots are neighbours.
    for (int s = 0; s < tile_size(l, slice.axes); s++)
        whole.slots[s * layout_slots(l->axes[depth].layout) + slot] = slice.slots[s];
}

/* Binds the batch's carries in each slot, and takes `values` through the tile. */
static void scan_batch(const Batch *batch, int depth, TileList *values) {
    Lowering *l = batch->l;
    Layout layout = l->axes[depth].layout;
    TileList steps = step_of_slots(batch, depth), found = {0}, running = *values;
    VEC_FOR(value, values)
        VEC_PUSH(l->arena, &found, tile_new(l, value->axes | (LoopSet)1 << depth));
    const TileList *starts = layout.spread > 1 ? scan_team(batch, steps, depth, values) : NULL;
    for (int slot = 0; slot < layout_slots(layout); slot++) {
        if (starts && slot % layout.vector == 0)
            running = starts[slot / layout.vector];
        for (int i = 0; i < found.count; i++)
            put_slice(l, found.items[i], depth, slot, running.items[i]);
        running = step_apply(batch, tiles_slice(l, steps, depth, slot), running);
    }
    if (!starts)
        *values = running;
    for (int i = 0; i < found.count; i++)
        tile_bind(l, batch->carries.items[i]->before, found.items[i]);
}

static void scan_stage(Lowering *l, const Recurrence *recurrence, CarrySet stage, TileList *state) {
    Batch batch = {l, recurrence, {0}};
    TileList values = {0};
    for (int i = 0; i < recurrence->num_carries; i++)
        if (stage >> i & 1) {
            VEC_PUSH(l->arena, &batch.carries, &recurrence->carries[i]);
            VEC_PUSH(l->arena, &values, state->items[i]);
        }
    l->b.span = recurrence->scan->span;
    scan_batch(&batch, loop_depth(&l->deps, recurrence->scan), &values);
    for (int i = 0; i < values.count; i++)
        state->items[batch.carries.items[i] - recurrence->carries] = values.items[i];
}

/* Each op comes as soon as the carries that it needs are known. */
static void lower_stages(Lowering *l, const Op *scan, TileList *state) {
    Recurrence recurrence = recurrence_of(scan, l->arena);
    Map done = {.arena = l->arena};
    CarrySet known = 0;
    for (int stage = 0; stage <= recurrence.num_stages; stage++) {
        FOR_OPS(op, loop_body(scan))
            if (!map_get(&done, op) && (stage == recurrence.num_stages || !(op_needs(&recurrence, op) & ~known))) {
                lower_op(l, op);
                map_put(&done, op, op);
            }
        if (stage < recurrence.num_stages) {
            scan_stage(l, &recurrence, recurrence.stages[stage], state);
            known |= recurrence.stages[stage];
        }
    }
}

/* Tiles start on a whole vector, so the first may begin this far before the range. */
static int scan_slack(const Op *scan) {
    Layout layout = loop_layout(scan);
    return layout.whole_vectors || known_multiple(loop_lo(scan)) >= layout.vector ? 0 : layout.vector - 1;
}

/* How many of the tile's places lie before `end`, counted from this thread's first: an i32. */
static Value *places_before(Lowering *l, Layout layout, Value *base, Value *end, Value *first) {
    Value *room = build_binary_int(&l->b, OP_MAX, build_binary(&l->b, OP_SUB, end, base), 0);
    room = build_cast(&l->b, TYPE_I32, build_binary_int(&l->b, OP_MIN, room, layout_tile(layout)));
    return build_binary(&l->b, OP_SUB, room, first);
}

/* The slots must stay in the order of their indices, so a range's ragged ends are masked where they fall. */
static void scan_tile(Lowering *l, const Op *scan, Value *tile, TileList *state) {
    Builder *b = &l->b;
    Layout layout = loop_layout(scan);
    int depth = loop_depth(&l->deps, scan), bound_bits = l->bound_bits;
    LoopSet active = l->active, own = (LoopSet)1 << depth;
    Value *lo = operand_tile(l, scan, 0).slots[0], *hi = operand_tile(l, scan, 1).slots[0];
    Axis *axis = &l->axes[depth];
    *axis = (Axis){.layout = layout, .nonempty = build_binary(b, OP_LT, lo, hi)};
    axis->mask = tile_new(l, own);

    Value *base = scan_slack(scan) ? build_binary_int(b, OP_AND, lo, -layout.vector) : lo;
    base = build_binary(b, OP_ADD, base, build_binary_int(b, OP_MUL, tile, layout_tile(layout)));
    Value *first = build_binary_int(b, OP_MUL, thread_place(l, layout), layout.vector);
    Value *room = places_before(l, layout, base, build_binary(b, OP_MAX, hi, lo), first);
    Value *skipped = places_before(l, layout, base, lo, first), *live = NULL;
    Value *start = build_binary(b, OP_ADD, base, build_cast(b, TYPE_I64, first));
    Tile index = tile_new(l, own);
    for (int s = 0; s < layout_slots(layout); s++) {
        Value *place = const_i32(b->fn, layout_place(layout, s));
        if (!layout.whole_vectors || s % layout.vector == 0)
            live = build_binary(b, OP_LT, place, room);
        index.slots[s] = build_binary_int(b, OP_ADD, start, layout_place(layout, s));
        axis->mask.slots[s] =
            s < scan_slack(scan) ? build_binary(b, OP_AND, live, build_binary(b, OP_LE, skipped, place)) : live;
    }
    tile_bind(l, loop_index(scan), tile_expand(l, index, own | (dependence_of(&l->deps, loop_index(scan)) & active)));

    l->active |= own;
    l->bound_bits |= layout_thread_bits(layout);
    lower_stages(l, scan, state);
    l->active = active;
    l->bound_bits = bound_bits;
}

Value *build_scan_tiles(Builder *b, const Op *scan, Value *extent) {
    Value *places = build_binary_int(b, OP_ADD, extent, scan_slack(scan));
    return build_cdiv(b, places, const_i64(b->fn, layout_tile(loop_layout(scan))));
}

void lower_prefix_scan(Lowering *l, const Op *scan) {
    Builder *b = &l->b;
    Layout layout = loop_layout(scan);
    TileList state = {0};
    for (int i = 0; i < scan->results.count; i++) {
        LoopSet axes = dependence_of(&l->deps, loop_body(scan)->args.items[1 + i]) & l->active;
        VEC_PUSH(l->arena, &state, tile_expand(l, operand_tile(l, scan, 2 + i), axes));
    }
    if (l->chain) {
        scan_tile(l, scan, l->chain->tile, &state);
        // Only the last block of the chain has the results, so it alone runs the rest of the point.
        Value *is_last = build_binary(b, OP_EQ, build_binary_int(b, OP_ADD, l->chain->tile, 1), l->chain->tiles);
        l->guard = tile_binary(l, OP_AND, l->guard, tile_scalar(l, is_last));
    } else if (layout.steps == 1 && (layout.whole_vectors || layout.vector == 1)) {
        scan_tile(l, scan, const_i64(b->fn, 0), &state);
    } else {
        // The count follows from the extent alone, so rows that share a warp agree on it however they are shifted.
        Value *lo = operand_tile(l, scan, 0).slots[0], *hi = operand_tile(l, scan, 1).slots[0];
        Value *tiles = build_scan_tiles(b, scan, build_binary(b, OP_SUB, build_binary(b, OP_MAX, hi, lo), lo));
        Op *loop = build_loop(b, OP_SCAN, const_i64(b->fn, 0), tiles, NULL);
        enter_loop(l, loop, &state);
        scan_tile(l, scan, loop_index(loop), &state);
        leave_loop(l, poll_faults(l, scan, loop_index(loop)), &state);
    }
    for (int i = 0; i < state.count; i++)
        tile_bind(l, op_result(scan, i), state.items[i]);
}
