/* Reductions, whose contractions keep their sums in the unit's own layout from tile to tile.
 *
 * A warpgroup's products run while its threads go on. With `overlap`, a tile's own products start only in the next
 * step, behind that step's inner ones, so the unit has work while the threads turn those into the next left factors:
 *
 *   unit       S1 = Q K1 | O += P0 V0       S2 = Q K2 | O += P1 V1
 *   threads              | P1 = exp(S1)               | P2 = exp(S2)
 *
 * With `turns`, the warpgroups start a step's inner products one after another, which keeps one's
 * exponentials beside another's products. */
#include "codegen/lower/matrix/block.h"

// ---- Turns

static int count_groups(const Block *k) { return k->threads / WARPGROUP_THREADS; }

/* A warpgroup's turn is a barrier at which it waits, and the one before it arrives. */
static void meet_for_turn(Block *k, int groups_ahead, Phase phase) {
    Value *group = build_binary_int(k->b, OP_ADD, k->group, groups_ahead);
    Value *wraps = build_binary_int(k->b, OP_EQ, group, count_groups(k));
    group = groups_ahead ? build_select(k->b, wraps, block_i32(k, 0), group) : group;
    Value *operands[] = {build_binary_int(k->b, OP_ADD, group, FIRST_TURN_BARRIER),
                         block_i32(k, 2 * WARPGROUP_THREADS)};
    Op *barrier = build_op(k->b, OP_NAMED_BARRIER, operands, COUNT_OF(operands));
    if (phase == PHASE_ARRIVE)
        op_set_attr(barrier, ATTR_PHASE, phase);
}

static void take_turn(Block *k) { meet_for_turn(k, 0, PHASE_BOTH); }
static void pass_turn(Block *k) { meet_for_turn(k, 1, PHASE_ARRIVE); }

static void in_one_group(Block *k, int group, void (*act)(Block *k)) {
    if (!k->takes_turns)
        return;
    enter_branch(k->l, build_binary_int(k->b, OP_EQ, k->group, group));
    act(k);
    leave_branch(k->l, &(TileList){0}, &(TileList){0});
}

void open_turns(Block *k) { in_one_group(k, count_groups(k) - 1, pass_turn); }
void close_turns(Block *k) { in_one_group(k, 0, take_turn); }

// ---- A reduction's state: the plain accumulators, the contractions' sums, then any fragments that wait for a step.

static Tile *sums_of(const Block *k, const Contraction *contraction) {
    Reduction *reduction = k->l->reduction;
    return &reduction->state.items[reduction_entry(reduction, op_result(contraction->op, 0))];
}

static int count_fragments(const Block *k, const Contraction *contraction) {
    int slots = layout_slots(loop_layout(k->nest.rows)) * layout_slots(loop_layout(contraction->depth));
    return contraction->products.count * slots / elements_per_word(contraction->products.items[0].left.value->type);
}

static Tile *waiting_fragments(const Block *k, const Contraction *contraction) {
    Reduction *reduction = k->l->reduction;
    int at = reduction->partials.count;
    for (const Contraction *other = k->nest.contractions.items; other != contraction; other++)
        at += other->depth == contraction->depth ? count_fragments(k, other) : 0;
    return &reduction->state.items[at];
}

static void start_waiting_products(Block *k, const Op *loop) {
    VEC_FOR(contraction, &k->nest.contractions) {
        if (contraction->depth != loop)
            continue;
        ValueList fragments = {0};
        for (int i = 0; i < count_fragments(k, contraction); i++)
            VEC_PUSH(k->l->arena, &fragments, waiting_fragments(k, contraction)[i].slots[0]);
        add_products(k, contraction, fragments, sums_of(k, contraction));
        launch_flight(k, (Flight){contraction->op, sums_of(k, contraction)});
    }
}

static void start_inner_loop(Block *k, Op *loop) {
    Tile *sums = ARENA_ARRAY(k->l->arena, Tile, loop->results.count);
    acquire_feeds(k, loop);
    for (int i = 0; i < loop->results.count; i++) {
        const Contraction *contraction = nest_contraction(&k->nest, op_operand(loop_body(loop)->last, i)->op);
        sums[i] = zero_sums(k, contraction);
        add_products(k, contraction, (ValueList){0}, &sums[i]);
    }
    launch_flight(k, (Flight){loop, sums});
    map_put(&k->started, loop, loop);
}

void start_products(Block *k, const Op *loop) {
    bool overlaps = op_has_attr(loop, ATTR_OVERLAP), takes_turn = op_has_attr(loop, ATTR_TURNS);
    OpList inner = {0};
    FOR_OPS(op, loop_body(loop))
        if (k->has_groups && loop_only_multiplies(&k->nest, op))
            VEC_PUSH(k->l->arena, &inner, op);
    if (!inner.count)
        return;
    VEC_FOR(op, &inner)
        acquire_feeds(k, *op);
    if (takes_turn)
        take_turn(k);
    VEC_FOR(op, &inner)
        start_inner_loop(k, *op);
    if (overlaps && k->l->reduction->state.count > k->l->reduction->partials.count)
        start_waiting_products(k, loop);
    if (takes_turn)
        pass_turn(k);
}

/* A running sum is made relative to the maximum that this tile has reached. */
static void rescale_sums(Block *k, const Contraction *contraction, Tile *sums) {
    const Reduction *reduction = k->l->reduction;
    if (contraction->op->operands.count < 3)
        return;
    int top = reduction_entry(reduction, op_operand(contraction->op, 2));
    *sums = tile_rescale(k->l, *sums, reduction->before.items[top], reduction->state.items[top]);
}

void lower_contraction(Block *k, const Contraction *contraction) {
    Lowering *l = k->l;
    Reduction *reduction = l->reduction;
    bool overlaps = contraction->depth == k->overlapping;
    land_flights(k, overlaps ? k->flights.count : 0);
    rescale_sums(k, contraction, sums_of(k, contraction));
    ValueList fragments = pack_fragments(k, contraction);
    acquire_feeds(k, contraction->op);
    if (!overlaps) {
        add_products(k, contraction, fragments, sums_of(k, contraction));
        launch_flight(k, (Flight){contraction->op, sums_of(k, contraction)});
        return;
    }
    int first = (int)(waiting_fragments(k, contraction) - reduction->state.items);
    for (int i = 0; i < fragments.count; i++)
        if (first + i == reduction->state.count)
            VEC_PUSH(l->arena, &reduction->state, tile_scalar(l, fragments.items[i]));
        else
            reduction->state.items[first + i] = tile_scalar(l, fragments.items[i]);
}

/* The first step to overlap has no products waiting, and the last one's are left for the end. */
static void lower_overlapped(Block *k, const Sweep *sweep, Reduction *reduction) {
    Lowering *l = k->l;
    Value *zero = sweep_step(k, sweep, 0);
    TileList before = tiles_refill(l, &reduction->state, tiles_flatten(l, NULL, &reduction->state).items);
    enter_branch(l, build_binary(k->b, OP_LT, zero, sweep->count));
    bool has_plain_edges = op_has_attr(sweep->loop, ATTR_PLAIN_EDGES);
    Value *first = zero;
    if (has_plain_edges) {
        first = build_binary(k->b, OP_MAX, build_binary_int(k->b, OP_SUB, sweep->edges, 1), zero);
        lower_steps(k, sweep, zero, first, true, &reduction->state);
    }
    k->overlapping = sweep->loop;
    set_frame(k, sweep->loop, sweep_frame(k, sweep, first));
    lower_frame(k, sweep->loop, sweep->edges != zero);
    if (has_plain_edges)
        lower_steps(k, sweep, build_binary_int(k->b, OP_ADD, first, 1), sweep->count, false, &reduction->state);
    else
        lower_sweep(k, sweep, 1, &reduction->state);
    k->overlapping = NULL;
    start_waiting_products(k, sweep->loop);
    land_flights(k, k->flights.count);
    reduction->state.count = reduction->partials.count;
    leave_branch(l, &reduction->state, &before);
}

static void lower_all_tiles(Block *k, const Op *loop, Reduction *reduction) {
    if (nest_is_whole(&k->nest, loop)) {
        lower_frame(k, loop, true);
        return;
    }
    Sweep sweep = sweep_of(k, loop);
    if (op_has_attr(loop, ATTR_OVERLAP))
        lower_overlapped(k, &sweep, reduction);
    else
        lower_sweep(k, &sweep, 0, &reduction->state);
}

void lower_sums(Block *k, const Op *loop) {
    Lowering *l = k->l;
    Reduction reduction = {.depth = block_depth(k, loop)}, *outer = l->reduction;
    FOR_OPS(op, loop_body(loop))
        if (op_has(op, ACCUMULATES) && !nest_contraction(&k->nest, op))
            reduction_add(l, &reduction, op);
    int num_plain = reduction.partials.count;
    reduction.before.items = ARENA_ARRAY(l->arena, Tile, num_plain);
    VEC_FOR(contraction, &k->nest.contractions)
        if (contraction->depth == loop)
            reduction_add(l, &reduction, contraction->op);
    l->reduction = &reduction;
    lower_all_tiles(k, loop, &reduction);
    l->reduction = outer;
    l->b.span = loop->span;

    // The unit has already summed its products over the quad.
    Reduction plain = reduction;
    plain.partials.count = plain.state.count = num_plain;
    if (num_plain && nest_is_quad(&k->nest, loop))
        reduction_merge(l, &plain);
    for (int i = 0; i < num_plain; i++)
        reduction.state.items[i] = plain.state.items[i];
    reduction_bind(l, loop, &reduction);
}
