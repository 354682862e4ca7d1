/* Merging values across a team: lanes by shuffles, warps through shared memory, and a cluster's blocks by writing into
 * each other's. It takes one wait, because every thread then merges all the warps' results for itself. */
#include "codegen/lower/lower.h"

#include "support/numbers.h"

static void build_barrier(Lowering *l, Scope scope, Phase phase) {
    Op *barrier = build_op(&l->b, OP_BARRIER, NULL, 0);
    op_set_attr(barrier, ATTR_SCOPE, scope);
    if (phase != PHASE_BOTH)
        op_set_attr(barrier, ATTR_PHASE, phase);
}

/* The wait that matches the launch's opening `arrive` comes as late as it can, when the loads are in flight. */
void emit_barrier(Lowering *l, Scope scope, Phase phase) {
    if (scope == SCOPE_CLUSTER && l->awaits_cluster)
        build_barrier(l, SCOPE_CLUSTER, PHASE_WAIT);
    if (scope == SCOPE_CLUSTER)
        l->awaits_cluster = phase == PHASE_ARRIVE;
    if (phase != PHASE_WAIT)
        build_barrier(l, scope, phase);
}

Tile tile_shuffle(Lowering *l, OpKind kind, Tile tile, Value *lane) {
    Tile moved = tile_new(l, tile.axes);
    for (int s = 0; s < tile_size(l, tile.axes); s++)
        moved.slots[s] = build_value(&l->b, kind, tile.slots[s]->type, (Value *[]){tile.slots[s], lane}, 2);
    return moved;
}

Tile butterfly(Lowering *l, OpKind kind, Tile tile, int lane_bits) {
    for (; lane_bits; lane_bits &= lane_bits - 1)
        tile = tile_binary(l, kind, tile,
                           tile_shuffle(l, OP_SHUFFLE_XOR, tile, const_i32(l->b.fn, lane_bits & -lane_bits)));
    return tile;
}

TeamShape team_shape(const Lowering *l) {
    TeamShape shape = {l->team, l->team, (int)max_i64(l->threads / l->team.spread, 1)};
    shape.lanes.spread = (int)clamp_i64(target_warp(l->target) / l->team.spacing, 1, l->team.spread);
    shape.warps.spread /= shape.lanes.spread;
    shape.warps.spacing *= shape.lanes.spread;
    return shape;
}

/* The thread's number with its team's bits taken out. */
static Value *team_number(Lowering *l, const TeamShape *shape) {
    if (shape->teams == 1)
        return const_i32(l->b.fn, 0);
    Value *low = build_binary_int(&l->b, OP_AND, l->thread, l->team.spacing - 1);
    Value *high = build_binary_int(&l->b, OP_SHR, l->thread, log2_i64(l->team.spread));
    return build_binary(&l->b, OP_OR, low, build_binary_int(&l->b, OP_AND, high, -l->team.spacing));
}

Value *team_entry(Lowering *l, const TeamShape *shape, Value *n) {
    Value *row = build_binary_int(&l->b, OP_MUL, n, shape->teams);
    return build_binary(&l->b, OP_ADD, row, team_number(l, shape));
}

ValueList declare_buffers(Lowering *l, const TileList *tiles, int64_t entries, const char *name) {
    ValueList buffers = tiles_flatten(l, NULL, tiles);
    VEC_FOR(buffer, &buffers)
        *buffer = declare_array(l, (*buffer)->type, SPACE_SHARED, entries, name);
    return buffers;
}

void write_buffers(Lowering *l, const ValueList *buffers, Value *predicate, Value *entry, const TileList *tiles) {
    ValueList values = tiles_flatten(l, NULL, tiles);
    for (int i = 0; i < values.count; i++)
        build_op(&l->b, OP_WRITE, (Value *[]){buffers->items[i], predicate, entry, values.items[i]}, 4);
}

TileList read_buffers(Lowering *l, const ValueList *buffers, Value *entry, const TileList *shapes) {
    ValueList values = tiles_flatten(l, NULL, shapes);
    for (int i = 0; i < values.count; i++) {
        Value *operands[] = {buffers->items[i], const_bool(l->b.fn, true), entry};
        Value *word = build_value(&l->b, OP_READ, buffers->items[i]->type, operands, COUNT_OF(operands));
        values.items[i] = build_cast(&l->b, values.items[i]->type, word);
    }
    return tiles_refill(l, shapes, values.items);
}

static int64_t count_entries(const TeamShape *shape) { return (int64_t)shape->warps.spread * shape->teams; }

/* Gives each register a buffer, puts each warp's value in it, and waits for the other warps'. */
static ValueList publish_in_block(Lowering *l, const TeamShape *shape, const TileList *state) {
    Value *entry = team_entry(l, shape, thread_place(l, shape->warps));
    ValueList buffers = declare_buffers(l, state, count_entries(shape), "partials");
    write_buffers(l, &buffers, build_binary_int(&l->b, OP_EQ, thread_place(l, shape->lanes), 0), entry, state);
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    return buffers;
}

/* An mbarrier that completes once these bytes have come. It is set up before the block tells the others it has started.
 */
static Value *expect_bytes(Lowering *l, int64_t bytes) {
    Value *arrived = declare_array(l, TYPE_U64, SPACE_SHARED, 1, "arrived");
    Builder b = builder_before(l->opening);
    Value *is_first = build_binary_int(&b, OP_EQ, build_value(&b, OP_THREAD_ID, TYPE_I32, NULL, 0), 0);
    build_op(&b, OP_MBARRIER_INIT, (Value *[]){arrived, is_first, const_i32(b.fn, 0), const_i32(b.fn, 1)}, 4);
    build_op(&b, OP_MBARRIER_ARRIVE, (Value *[]){arrived, is_first, const_i32(b.fn, 0), const_i32(b.fn, bytes)}, 4);
    return arrived;
}

/* The same in every block of a cluster, a lane to a block. Each block counts the bytes that it receives: a cluster's
 * barrier would also wait for the threads' accesses of device memory. It serves once, so it stands in no loop. */
static ValueList publish_in_cluster(Lowering *l, const TeamShape *shape, const TileList *state) {
    Value *entry = team_entry(l, shape, thread_place(l, shape->warps)), *lane = thread_place(l, shape->lanes);
    Value *sends = build_binary_int(&l->b, OP_LT, lane, l->cluster), *zero = const_i32(l->b.fn, 0);
    ValueList values = tiles_flatten(l, NULL, state), buffers = {0};
    int64_t bytes = 0;
    VEC_FOR(value, &values) {
        Type type = (*value)->type == TYPE_BOOL ? TYPE_I32 : type_widened((*value)->type);
        VEC_PUSH(l->arena, &buffers, declare_array(l, type, SPACE_SHARED, count_entries(shape), "partials"));
        bytes += (int64_t)shape->warps.spread * type_bytes(type);
    }
    Value *arrived = expect_bytes(l, bytes);
    emit_barrier(l, SCOPE_CLUSTER, PHASE_WAIT);
    for (int i = 0; i < values.count; i++) {
        Value *word = build_cast(&l->b, buffers.items[i]->type, values.items[i]);
        build_op(&l->b, OP_SEND_ASYNC, (Value *[]){buffers.items[i], sends, entry, word, lane, arrived, zero}, 7);
    }
    build_op(&l->b, OP_MBARRIER_WAIT, (Value *[]){arrived, const_bool(l->b.fn, true), zero, zero}, 4);
    return buffers;
}

static Type bits_type(Type type) {
    return !type_is_float(type) ? type : type_bytes(type) == 8 ? TYPE_U64 : type_bytes(type) == 4 ? TYPE_U32 : TYPE_U16;
}

static Value *build_bitcast(Builder *b, Type type, Value *x) {
    return x->type == type ? x : build_value(b, OP_BITCAST, type, &x, 1);
}

static bool take_merge_room(Lowering *l, const TeamShape *shape, const TileList *state) {
    ValueList values = tiles_flatten(l, NULL, state);
    int64_t bytes = 0;
    VEC_FOR(value, &values)
        bytes += cdiv_i64(count_entries(shape) * type_bytes((*value)->type), l->target->vector_bytes) *
                 l->target->vector_bytes;
    bool fits = bytes <= l->merge_room;
    l->merge_room -= fits ? bytes : 0;
    return fits;
}

/* Through one buffer, a register at a time. Fills in the state that each of `entries` has. */
static void exchange_in_turns(Lowering *l, const TeamShape *shape, const TileList *state, const ValueList *entries,
                              TileList *states) {
    Builder *b = &l->b;
    l->turns = l->turns ? l->turns : declare_array(l, TYPE_U64, SPACE_SHARED, l->threads, "partials");
    Value *own = team_entry(l, shape, thread_place(l, shape->warps));
    Value *writes = build_binary_int(b, OP_EQ, thread_place(l, shape->lanes), 0);
    ValueList values = tiles_flatten(l, NULL, state);
    Value **others = ARENA_ARRAY(l->arena, Value *, entries->count * values.count);
    for (int i = 0; i < values.count; i++) {
        Type type = values.items[i]->type, bits = bits_type(type);
        Value *word = build_cast(b, TYPE_U64, build_bitcast(b, bits, values.items[i]));
        build_op(b, OP_WRITE, (Value *[]){l->turns, writes, own, word}, 4);
        emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
        for (int k = 0; k < entries->count; k++) {
            word =
                build_value(b, OP_READ, TYPE_U64, (Value *[]){l->turns, const_bool(b->fn, true), entries->items[k]}, 3);
            others[k * values.count + i] = build_bitcast(b, type, build_cast(b, bits, word));
        }
        emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    }
    for (int k = 0; k < entries->count; k++)
        states[k] = tiles_refill(l, state, &others[(ptrdiff_t)k * values.count]);
}

static TileList merge_warps(Lowering *l, const TeamShape *shape, TileList state, Merge *merge, const void *context) {
    Layout readers = shape->lanes;
    readers.spread = (int)min_i64(readers.spread, shape->warps.spread);
    int count = shape->warps.spread / readers.spread;
    Value *first = team_entry(l, shape, thread_place(l, readers));
    ValueList entries = {0};
    for (int k = 0; k < count; k++)
        VEC_PUSH(l->arena, &entries,
                 build_binary_int(&l->b, OP_ADD, first, (int64_t)k * readers.spread * shape->teams));

    TileList *states = ARENA_ARRAY(l->arena, TileList, count);
    if (l->cluster == 1 && !take_merge_room(l, shape, &state)) {
        exchange_in_turns(l, shape, &state, &entries, states);
    } else {
        ValueList buffers = (l->cluster > 1 ? publish_in_cluster : publish_in_block)(l, shape, &state);
        for (int k = 0; k < count; k++)
            states[k] = read_buffers(l, &buffers, entries.items[k], &state);
        if (l->serial_loops)
            emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH); // The next round writes the same buffers.
    }
    return merge(l, states, count, layout_thread_bits(readers), context);
}

TileList team_merge(Lowering *l, TileList state, Merge *merge, const void *context) {
    TeamShape shape = team_shape(l);
    int bound_bits = l->bound_bits;
    l->bound_bits |= layout_thread_bits(l->team); // While merging, the threads hold different values.
    state = merge(l, &state, 1, layout_thread_bits(shape.lanes), context);
    if (shape.warps.spread > 1)
        state = merge_warps(l, &shape, state, merge, context);
    l->bound_bits = bound_bits;
    return state;
}

static TileList merge_or(Lowering *l, const TileList *states, int count, int lane_bits, const void *context) {
    (void)context;
    Tile tile = states[0].items[0];
    for (int k = 1; k < count; k++)
        tile = tile_binary(l, OP_OR, tile, states[k].items[0]);
    TileList merged = {0};
    VEC_PUSH(l->arena, &merged, butterfly(l, OP_OR, tile, lane_bits));
    return merged;
}

Tile team_or(Lowering *l, Tile tile) {
    Type type = tile.slots[0]->type;
    tile = tile_apply(l, OP_BITCAST, bits_type(type), (Tile[3]){tile});
    tile = team_merge(l, (TileList){&tile, 1, 1}, merge_or, NULL).items[0];
    return tile_apply(l, OP_BITCAST, type, (Tile[3]){tile});
}
