/* How the threads with rows get a feed's stages and give them back.
 *
 * With a producer each stage has two mbarriers: the copies complete one, and the warps arrive at the other when they
 * have done with it. Both sides go round each ring in the same order, so each keeps its own stage and parity, across
 * all loops and tiles. In a pair of blocks, a stage is free once the warps of both have done with it. Without a
 * producer the threads fill the stages themselves, and meet at one barrier a step. */
#include "codegen/lower/matrix/block.h"

Op *build_with_int(Block *k, OpKind kind, int64_t operand) {
    return build_op(k->b, kind, (Value *[]){block_i32(k, operand)}, 1);
}

Value *read_variable(Block *k, Value *variable) {
    return build_value(k->b, OP_READ, TYPE_I32, (Value *[]){variable, block_true(k), block_i32(k, 0)}, 3);
}

static void write_variable(Block *k, Value *variable, Value *value) {
    build_op(k->b, OP_WRITE, (Value *[]){variable, block_true(k), block_i32(k, 0), value}, 4);
}

static const Ring *ring_of(const Block *k, const Feed *feed) { return &k->staging.rings.items[feed->ring]; }

static Value *stage_of(Block *k, const Feed *feed) {
    return ring_of(k, feed)->stages > 1 ? read_variable(k, k->rings[feed->ring].stage) : block_i32(k, 0);
}

static Value *declare_sheets(Block *k, Type type, int64_t elements, const char *name) {
    Value *array = declare_array(k->l, type, SPACE_SHARED, elements, name);
    op_set_attr(array->op, ATTR_ALIGN, SHEET_ALIGNMENT);
    return array;
}

static void declare_barriers(Block *k, RingState *state, int stages) {
    state->barriers = declare_array(k->l, TYPE_U64, SPACE_SHARED, (int64_t)2 * stages, "barriers");
    Value *own = k->l->thread, *exists = build_binary_int(k->b, OP_LT, own, (int64_t)2 * stages);
    Value *says_full = build_binary_int(k->b, OP_LT, own, stages);
    Value *arrivals =
        build_select(k->b, says_full, block_i32(k, 1), block_i32(k, (int64_t)nest_warps(&k->nest) * k->l->cluster));
    build_op(k->b, OP_MBARRIER_INIT, (Value *[]){state->barriers, exists, own, arrivals}, 4);
}

/* Each array goes before the ones declared earlier, so the aligned ones come last here and leave no gaps. */
void declare_rings(Block *k) {
    Lowering *l = k->l;
    int count = k->staging.rings.count;
    k->rings = ARENA_ARRAY(l->arena, RingState, count);
    k->feeds = ARENA_ARRAY(l->arena, FeedState, k->staging.feeds.count);
    for (int i = 0; i < count; i++) {
        k->rings[i].stage = declare_array(l, TYPE_I32, SPACE_LOCAL, 1, "stage");
        k->rings[i].parity = declare_array(l, TYPE_I32, SPACE_LOCAL, 1, "parity");
        if (k->has_producer)
            declare_barriers(k, &k->rings[i], k->staging.rings.items[i].stages);
    }
    for (int i = 0; i < count; i++) {
        const Ring *ring = &k->staging.rings.items[i];
        k->rings[i].array = declare_sheets(k, ring->type, (int64_t)ring->stages * ring->elements, "ring");
    }
    int64_t bytes = op_attr(k->nest.grid, ATTR_STORE_BUFFERS, 0) * nest_warps(&k->nest) * STORE_BUFFER_BYTES;
    FOR_NESTED_OPS(op, loop_body(k->nest.grid))
        if (op->kind == OP_STORE && op_has_attr(op, ATTR_BOXED) && !k->store_buffers)
            k->store_buffers = declare_sheets(k, access_array(op)->type, bytes / 2, "outputs");
}

void start_rings(Block *k, int parity) {
    for (int i = 0; i < k->staging.rings.count; i++) {
        write_variable(k, k->rings[i].stage, block_i32(k, 0));
        write_variable(k, k->rings[i].parity, block_i32(k, parity));
    }
}

Value *feed_start(Block *k, const Feed *feed) {
    return build_binary_int(k->b, OP_MUL, stage_of(k, feed), ring_of(k, feed)->elements);
}

void advance_ring(Block *k, const Feed *feed) {
    const RingState *state = &k->rings[feed->ring];
    Value *next = build_binary_int(k->b, OP_ADD, stage_of(k, feed), 1);
    Value *wraps = build_binary_int(k->b, OP_EQ, next, ring_of(k, feed)->stages);
    write_variable(k, state->stage, build_select(k->b, wraps, block_i32(k, 0), next));
    Value *parity = read_variable(k, state->parity);
    write_variable(k, state->parity, build_binary(k->b, OP_XOR, parity, build_cast(k->b, TYPE_I32, wraps)));
}

Value *ring_barrier(Block *k, const Feed *feed, bool of_free) {
    return build_binary_int(k->b, OP_ADD, stage_of(k, feed), of_free ? ring_of(k, feed)->stages : 0);
}

Op *build_ring_op(Block *k, OpKind kind, const Feed *feed, bool of_free, Value *predicate, Value *operand) {
    Value *barrier = ring_barrier(k, feed, of_free);
    return build_op(k->b, kind, (Value *[]){k->rings[feed->ring].barriers, predicate, barrier, operand}, 4);
}

static void meet(Block *k) {
    if (k->has_producer)
        build_op(k->b, OP_NAMED_BARRIER, (Value *[]){block_i32(k, BARRIER_OF_CONSUMERS), block_i32(k, k->threads)}, 2);
    else
        emit_barrier(k->l, SCOPE_BLOCK, PHASE_BOTH);
}

void publish_sheets(Block *k) {
    if (k->has_groups)
        build_op(k->b, OP_ASYNC_FENCE, NULL, 0);
    meet(k);
}

// ---- Without a producer

static void fill_feed(Block *k, const Feed *feed, Value *start) {
    VEC_FOR(sheet, &feed->sheets)
        fill_sheet(k, *sheet, start);
}

static void commit_copies(Block *k) {
    if (k->l->target->copies_async)
        op_set_attr(build_op(k->b, OP_COMMIT, NULL, 0), ATTR_QUEUE, QUEUE_COPY);
}

static void await_copies(Block *k, int groups_left) {
    if (k->l->target->copies_async)
        op_set_attr(build_with_int(k, OP_WAIT_GROUP, groups_left), ATTR_QUEUE, QUEUE_COPY);
    publish_sheets(k);
}

/* How many steps the fills run ahead of the products. */
static int steps_ahead(const Block *k, const Op *loop) {
    return k->has_producer ? 0 : (int)op_attr(loop, ATTR_RING, 1) - 1;
}

/* Fills step n's sheets, `ahead` stages past the present one, as one group of copies. */
static void prefetch(Block *k, const Sweep *sweep, Value *n, int ahead) {
    enter_branch(k->l, build_binary(k->b, OP_LT, n, sweep->count));
    set_frame(k, sweep->loop, sweep_frame(k, sweep, n));
    VEC_FOR(feed, &k->staging.feeds) {
        if (feed->home != sweep->loop)
            continue;
        int stages = ring_of(k, feed)->stages;
        Value *stage = build_binary_int(k->b, OP_ADD, ahead ? stage_of(k, feed) : build_cast(k->b, TYPE_I32, n), ahead);
        Value *wrapped = build_binary_int(k->b, OP_SUB, stage, stages);
        stage = build_select(k->b, build_binary_int(k->b, OP_LT, stage, stages), stage, wrapped);
        fill_feed(k, feed, build_binary_int(k->b, OP_MUL, stage, ring_of(k, feed)->elements));
    }
    leave_branch(k->l, &(TileList){0}, &(TileList){0});
    commit_copies(k);
}

void prefetch_first(Block *k, const Sweep *sweep) {
    int ahead = steps_ahead(k, sweep->loop);
    if (ahead == 0)
        return;
    meet(k); // The stages may still be in use from before.
    VEC_FOR(feed, &k->staging.feeds)
        if (feed->home == sweep->loop)
            write_variable(k, k->rings[feed->ring].stage, block_i32(k, 0));
    prefetch(k, sweep, enter_steps(k, const_i64(k->b->fn, 0), const_i64(k->b->fn, ahead), &(TileList){0}), 0);
    leave_steps(k, &(TileList){0});
}

void prefetch_next(Block *k, const Sweep *sweep, Value *n) {
    int ahead = steps_ahead(k, sweep->loop);
    if (ahead == 0)
        return;
    await_copies(k, ahead - 1);
    prefetch(k, sweep, build_binary_int(k->b, OP_ADD, n, ahead), ahead);
}

// ---- Users

static bool is_user(const Feed *feed, const Op *op) {
    VEC_FOR(user, &feed->users)
        if (*user == op)
            return true;
    return false;
}

static void await_feed(Block *k, const Feed *feed) {
    build_ring_op(k, OP_MBARRIER_WAIT, feed, false, block_true(k), read_variable(k, k->rings[feed->ring].parity));
}

void acquire_feeds(Block *k, const Op *user) {
    VEC_FOR(feed, &k->staging.feeds) {
        FeedState *state = &k->feeds[feed - k->staging.feeds.items];
        if (state->is_held || !is_user(feed, user))
            continue;
        *state = (FeedState){.is_held = true};
        if (k->has_producer) {
            await_feed(k, feed);
        } else if (steps_ahead(k, feed->home) == 0) {
            meet(k);
            fill_feed(k, feed, block_i32(k, 0));
            commit_copies(k);
            await_copies(k, 0);
        }
        scrub_feed(k, feed);
    }
}

void release_feeds(Block *k, const Op *user) {
    VEC_FOR(feed, &k->staging.feeds) {
        FeedState *state = &k->feeds[feed - k->staging.feeds.items];
        if (!is_user(feed, user) || ++state->users_done < feed->users.count)
            continue;
        state->is_held = false;
        if (k->has_producer) {
            // One lane speaks for the warp. A product that has landed has brought its lanes together already.
            if (user->kind != OP_ACCUMULATE && !map_get(&k->started, user))
                emit_barrier(k->l, SCOPE_WARP, PHASE_BOTH);
            Value *is_first = build_binary_int(k->b, OP_EQ, k->lane, 0);
            Op *arrival = build_ring_op(k, OP_MBARRIER_ARRIVE, feed, true, is_first, block_i32(k, 0));
            if (k->rank)
                op_set_attr(arrival, ATTR_MULTICAST, 1);
        }
        advance_ring(k, feed);
    }
}
