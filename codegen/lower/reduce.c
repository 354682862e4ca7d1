/* Reductions. Each thread folds its own slots into its own accumulators, tile after tile, and the team merges them once
 * at the end. A running sum is therefore relative to the thread's own maximum until that merge. */
#include "codegen/lower/lower.h"

#include "compiler/ir/affine.h"

/* Terms are added in runs of at most this many, which keeps both the chains and the rounding error short. */
enum { RUN_TERMS = 8 };

int reduction_entry(const Reduction *reduction, const Value *partial) {
    int at = 0;
    while (reduction->partials.items[at] != partial)
        at++;
    return at;
}

static OpKind merge_op(const Op *accumulator) { return monoid_op((Monoid)op_attr(accumulator, ATTR_MONOID, 0)); }

/* The `max` accumulator that a running sum is relative to, or NULL. */
static Value *reference_of(const Op *op) {
    return op->kind == OP_ACCUMULATE && op->operands.count == 3 ? op_operand(op, 2) : NULL;
}

static Tile identity_of(Lowering *l, const Value *partial) {
    const Op *op = partial->op;
    if (op->kind == OP_COMBINE)
        return operand_tile(l, op, 1 + op->results.count + partial->index);
    return tile_scalar(l, const_identity(l->b.fn, (Monoid)op_attr(op, ATTR_MONOID, 0), partial->type));
}

Tile tile_rescale(Lowering *l, Tile sum, Tile from, Tile to) {
    Type type = sum.slots[0]->type;
    Tile factors = tile_new(l, to.axes);
    for (int s = 0; s < tile_size(l, to.axes); s++) {
        if (from.slots[s] == to.slots[s])
            continue;
        Value *old = build_finite_clamp(&l->b, from.slots[s]);
        Value *drop = build_binary(&l->b, OP_SUB, old, build_finite_clamp(&l->b, to.slots[s]));
        factors.slots[s] = build_cast(&l->b, type, build_unary(&l->b, OP_EXP, drop));
    }
    factors = tile_expand(l, factors, sum.axes);
    Tile scaled = tile_new(l, sum.axes);
    for (int s = 0; s < tile_size(l, sum.axes); s++) {
        bool stays = !factors.slots[s] || sum.slots[s] == const_int(l->b.fn, type, 0);
        scaled.slots[s] = stays ? sum.slots[s] : build_binary(&l->b, OP_MUL, sum.slots[s], factors.slots[s]);
    }
    return scaled;
}

/* into = f(into, other), where f is the region of a `combine`. */
static void combine_into(Lowering *l, const Reduction *reduction, const Op *op, Tile *into, const Tile *other) {
    const Region *merge = op_region(op, 0);
    int count = op->results.count;
    LoopSet active = l->active;
    l->active &= ~((LoopSet)1 << reduction->depth);
    for (int i = 0; i < count; i++) {
        tile_bind(l, merge->args.items[i], into[i]);
        tile_bind(l, merge->args.items[count + i], other[i]);
    }
    TileList merged = lower_region(l, merge);
    for (int i = 0; i < count; i++)
        into[i] = tile_expand(l, merged.items[i], into[i].axes);
    l->active = active;
}

/* A term that is not kept is replaced by the identity, a whole run at a time. */
Tile fold_terms(Lowering *l, const Op *op, Tile terms, Tile keep) {
    int depth = l->reduction->depth, slots = layout_slots(l->axes[depth].layout);
    Tile total = {0};
    for (int k = 0; k < slots;) {
        Tile kept = tile_slice(l, keep, depth, k), run = tile_slice(l, terms, depth, k);
        for (k++; k < slots && k % RUN_TERMS && tile_equal(l, kept, tile_slice(l, keep, depth, k)); k++)
            run = tile_binary(l, merge_op(op), run, tile_slice(l, terms, depth, k));
        run = tile_select(l, kept, run, identity_of(l, op_result(op, 0)));
        total = total.slots ? tile_binary(l, merge_op(op), total, run) : run;
    }
    return total;
}

static Tile chain_slots(Lowering *l, const Op *op, Tile keep, Tile total) {
    int depth = l->reduction->depth;
    for (int k = 0; k < layout_slots(l->axes[depth].layout); k++) {
        Tile merged = tile_binary(l, merge_op(op), total, tile_slice(l, operand_tile(l, op, 1), depth, k));
        total = tile_select(l, tile_slice(l, keep, depth, k), merged, total);
    }
    return total;
}

/* A thread's vectors lie in the order of their indices, so a search needs only their best value and the first slot that
 * has it. That is a quarter of the work of merging each. Returns how many slots it took. */
static int search_vectors(Lowering *l, const Op *op, Tile keep, Tile *state) {
    int depth = l->reduction->depth;
    Layout layout = l->axes[depth].layout;
    int slots = layout.vector * layout.repeat;
    Affine index = affine_of(op_operand(op, 2));
    if (slots < 3 || affine_factor(&index, loop_index(op_parent(op))) != 1)
        return 0;
    OpKind extreme = monoid_op((Monoid)op_attr(op, ATTR_SEARCH, 0));
    Tile values = operand_tile(l, op, 1), worst = identity_of(l, op_result(op, 0)), best = worst;
    for (int k = 0; k < slots; k++) {
        Tile kept = tile_select(l, tile_slice(l, keep, depth, k), tile_slice(l, values, depth, k), worst);
        best = k ? tile_binary(l, extreme, best, kept) : kept;
    }
    Tile none = tile_scalar(l, const_i32(l->b.fn, -1)), place = none;
    for (int k = slots - 1; k >= 0; k--) {
        Tile value = tile_slice(l, values, depth, k), equals = tile_binary(l, OP_EQ, value, best);
        Tile is_best = tile_binary(l, OP_OR, equals, tile_binary(l, OP_NE, value, value));
        is_best = tile_binary(l, OP_AND, is_best, tile_slice(l, keep, depth, k));
        place = tile_select(l, is_best, tile_scalar(l, const_i32(l->b.fn, layout_place(layout, k))), place);
    }
    Tile first = tile_slice(l, operand_tile(l, op, 2), depth, 0);
    Tile found = tile_binary(l, OP_ADD, first, tile_apply(l, OP_CAST, TYPE_I64, (Tile[3]){place}));
    found = tile_select(l, tile_binary(l, OP_EQ, place, none), identity_of(l, op_result(op, 1)), found);
    combine_into(l, l->reduction, op, state, (Tile[]){best, found});
    return slots;
}

static void combine_slots(Lowering *l, const Op *op, Tile keep, Tile *state) {
    const Reduction *reduction = l->reduction;
    Tile *terms = ARENA_ARRAY(l->arena, Tile, op->results.count);
    bool is_search = op_has_attr(op, ATTR_SEARCH) && op->results.count == 2;
    for (int k = is_search ? search_vectors(l, op, keep, state) : 0; k < layout_slots(l->axes[reduction->depth].layout);
         k++) {
        Tile kept = tile_slice(l, keep, reduction->depth, k);
        for (int i = 0; i < op->results.count; i++) {
            Tile term = tile_slice(l, operand_tile(l, op, 1 + i), reduction->depth, k);
            terms[i] = tile_select(l, kept, term, identity_of(l, op_result(op, i)));
        }
        combine_into(l, reduction, op, state, terms);
    }
}

void lower_accumulator(Lowering *l, const Op *op) {
    Reduction *reduction = l->reduction;
    int at = reduction_entry(reduction, op_result(op, 0));
    Tile *state = &reduction->state.items[at];
    Tile keep = tile_binary(l, OP_AND, operand_tile(l, op, 0), l->axes[reduction->depth].mask);
    reduction->before.items[at] = *state;
    if (op->kind == OP_COMBINE) {
        combine_slots(l, op, keep, state);
    } else {
        if (reference_of(op)) {
            int top = reduction_entry(reduction, reference_of(op));
            *state = tile_rescale(l, *state, reduction->before.items[top], reduction->state.items[top]);
        }
        *state = op_has_attr(op_parent(op), ATTR_IN_ORDER)
                     ? chain_slots(l, op, keep, *state)
                     : tile_binary(l, merge_op(op), *state, fold_terms(l, op, operand_tile(l, op, 1), keep));
    }
    for (int i = 0; i < op->results.count; i++)
        tile_bind(l, op_result(op, i), state[i]);
}

/* A user's merge need not be commutative to the last bit, so all lanes end by taking the first one's result. */
static void merge_combined(Lowering *l, const Reduction *reduction, int at, const TileList *states, int count,
                           int lane_bits, Tile *merged) {
    const Op *op = reduction->partials.items[at]->op;
    Tile *other = ARENA_ARRAY(l->arena, Tile, op->results.count);
    for (int i = 0; i < op->results.count; i++)
        merged[i] = states[0].items[at + i];
    for (int k = 1; k < count; k++)
        combine_into(l, reduction, op, merged, &states[k].items[at]);
    for (int bits = lane_bits; bits; bits &= bits - 1) {
        for (int i = 0; i < op->results.count; i++)
            other[i] = tile_shuffle(l, OP_SHUFFLE_XOR, merged[i], const_i32(l->b.fn, bits & -bits));
        combine_into(l, reduction, op, merged, other);
    }
    for (int i = 0; lane_bits && i < op->results.count; i++) {
        Value *first = build_binary_int(&l->b, OP_AND, l->thread, (target_warp(l->target) - 1) & ~lane_bits);
        merged[i] = tile_shuffle(l, OP_SHUFFLE, merged[i], first);
    }
}

/* A maximum is merged before the sums that refer to it, so each of those is rescaled only once. */
static TileList merge_states(Lowering *l, const TileList *states, int count, int lane_bits, const void *context) {
    const Reduction *reduction = context;
    int size = reduction->partials.count;
    TileList merged = {ARENA_ARRAY(l->arena, Tile, size), size, size};
    for (int at = 0; at < size; at += reduction->partials.items[at]->op->results.count) {
        const Op *op = reduction->partials.items[at]->op;
        if (op->kind == OP_COMBINE) {
            merge_combined(l, reduction, at, states, count, lane_bits, &merged.items[at]);
            continue;
        }
        int top = reference_of(op) ? reduction_entry(reduction, reference_of(op)) : -1;
        Tile total = {0};
        for (int k = 0; k < count; k++) {
            Tile part = states[k].items[at];
            if (top >= 0)
                part = tile_rescale(l, part, states[k].items[top], merged.items[top]);
            total = k ? tile_binary(l, merge_op(op), total, part) : part;
        }
        merged.items[at] = butterfly(l, merge_op(op), total, lane_bits);
    }
    return merged;
}

/* The reduction directly inside `op` that supplies all its terms, and nothing else, under the same monoids. The
 * threads' partial results then need no merging until `op` ends. */
static const Op *feeding_reduction(const Op *op) {
    const Op *inner = NULL;
    int fed = 0;
    FOR_OPS(outer, loop_body(op)) {
        if (!op_has(outer, ACCUMULATES))
            continue;
        const Value *term = op_operand(outer, 1);
        if (outer->kind != OP_ACCUMULATE || reference_of(outer) || !value_def(term, OP_REDUCE) ||
            !value_has_one_use(term) || op_parent(term->op) != op || (inner && term->op != inner))
            return NULL;
        inner = term->op;
        const Op *own = op_operand(loop_body(inner)->last, term->index)->op;
        if (own->kind != OP_ACCUMULATE || reference_of(own) || merge_op(own) != merge_op(outer))
            return NULL;
        fed++;
    }
    return inner && fed == inner->results.count ? inner : NULL;
}

static bool needs_team_merge(const Op *op) {
    const Op *outer = op_parent(op);
    if (outer && outer->kind == OP_REDUCE && !loop_is_team(outer) && feeding_reduction(outer) == op)
        return false;
    while (op && !loop_is_team(op))
        op = feeding_reduction(op);
    return op != NULL;
}

/* It has registers only for the loops that its terms vary with. Those of a `combine` share one shape. */
void reduction_add(Lowering *l, Reduction *reduction, const Op *op) {
    LoopSet axes = 0;
    VEC_FOR(partial, &op->results)
        axes |= dependence_of(&l->deps, *partial) & l->active;
    VEC_FOR(partial, &op->results) {
        VEC_PUSH(l->arena, &reduction->partials, *partial);
        VEC_PUSH(l->arena, &reduction->state, tile_expand(l, identity_of(l, *partial), axes));
    }
}

void reduction_merge(Lowering *l, Reduction *reduction) {
    reduction->state = team_merge(l, reduction->state, merge_states, reduction);
}

void reduction_bind(Lowering *l, const Op *op, const Reduction *reduction) {
    for (int i = 0; i < op->results.count; i++) {
        Tile result = reduction->state.items[reduction_entry(reduction, op_operand(loop_body(op)->last, i))];
        // A result may not vary with more than its own terms do.
        for (int depth = 0; depth < MAX_DEPTH; depth++)
            if (!(dependence_of(&l->deps, op_result(op, i)) >> depth & 1))
                result = tile_slice(l, result, depth, 0);
        tile_bind(l, op_result(op, i), result);
    }
}

void lower_reduce(Lowering *l, const Op *op) {
    Reduction reduction = {.depth = loop_depth(&l->deps, op)}, *outer = l->reduction;
    FOR_OPS(inner, loop_body(op))
        if (op_has(inner, ACCUMULATES))
            reduction_add(l, &reduction, inner);
    reduction.before.items = ARENA_ARRAY(l->arena, Tile, reduction.partials.count);

    l->reduction = &reduction;
    if (!lower_panels(l, op, &reduction.state))
        lower_tiles(l, op, &reduction.state);
    l->reduction = outer;
    l->b.span = op->span;
    if (needs_team_merge(op))
        reduction_merge(l, &reduction);
    reduction_bind(l, op, &reduction);
}
