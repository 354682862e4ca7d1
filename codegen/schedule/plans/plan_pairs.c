/* Schedules in which many *targets* meet the same *sources*: N-body sums, distances to centroids, convolutions.
 *
 * The targets are the indices of an axis, and the sources what an inner reduction loads without regard to that axis.
 * The axis takes the lanes and a few registers, so a source is one load for a whole warp, from a stage in shared memory
 * or from the first-level cache, and serves each thread several times. The reduction stays in its thread, unrolled, and
 * takes its terms in order, so that a product and its sum are one instruction. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/reshape/free_sources.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    PAIR_THREADS = 128,
    TARGETS = 2, // A thread.
    SHARING_WARPS = 4,
    FEW_RESULTS = 8,
    RESIDENT_WARPS = 20,   // A processor. Few, with registers for many pairs in flight.
    UNROLLED_OPS = 1024,   // Of one step of the unrolled loop, which must fit the instruction cache.
    MOST_SOURCES = 16,     // Likewise. Their loads are in flight together.
    BUSY_TARGETS = 2048,   // A processor. With fewer, each takes a thread.
    MANY_ROUNDS = 65536,   // Targets a processor: several times what it holds at once.
    FEW_TARGETS = 128,     // A processor. Up to here a whole warp takes each target.
    MOST_WINDOW_STEP = 2,  // From one target to the next, for a window to count as a source by itself.
    SOURCES_IN_FLIGHT = 4, // For each lane of that warp.
};

static bool is_source_loop(const Op *op) {
    return op->kind == OP_REDUCE && !loop_is_small(op) && !loop_holds_loops(op);
}

/* Whether it loads sources, and nothing that belongs to one pair alone. A window that slides along the targets, as a
 * convolution's does, is shared by neighbouring pairs. */
static bool shares_sources(const Survey *s, const Op *loop, const Op *targets) {
    bool has_sources = false;
    VEC_FOR(access, &s->accesses) {
        const Op *op = access->op;
        if (!op_is_within(op, loop) || !index_depends_on(s, op, loop))
            continue;
        bool slides = access->along && depends_on(&s->deps, access_index(op, access_num_indices(op) - 1), loop) &&
                      depends_on(&s->deps, access_index(op, access_num_indices(op) - 1), targets);
        if (index_depends_on(s, op, targets) && !slides)
            return false;
        int64_t step = step_along(&s->deps, op, targets);
        has_sources |= !slides || (step > 0 && step <= MOST_WINDOW_STEP);
    }
    return has_sources;
}

static bool meets_sources(const Survey *s, const Op *targets) {
    bool found = false;
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        if (op->kind == OP_SCRATCH || op->kind == OP_WHILE)
            return false;
        if (!op_has(op, LOOP) || op_is_within(targets, op) || loop_is_small(op))
            continue;
        bool is_uniform = !(dependence_of_range(&s->deps, op) & loop_bit(&s->deps, targets));
        if (!op_is_within(op, targets) || !is_uniform || op_has_attr(op, ATTR_TILE))
            return false;
        if (op->kind != OP_REDUCE || !op->results.count || !depends_on(&s->deps, op_result(op, 0), targets) ||
            !shares_sources(s, op, targets))
            return false;
        found |= is_source_loop(op);
    }
    return found;
}

static Op *target_axis(const Survey *s) { return survey_last_axis(s); }

static bool start_pairs(Variants *variants, Variant *variant, Value *condition) {
    if (!variant_start(variants, variant, FLAVOUR_WHOLE, condition))
        return false;
    const Survey *s = &variant->survey;
    OpList loops = {0};
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (is_source_loop(op))
            VEC_PUSH(s->arena, &loops, op);
    VEC_FOR(loop, &loops)
        free_sources(s, *loop, target_axis(s));
    variant->survey = survey_grid(s->grid, s->target, s->arena);
    return true;
}

static void lay_sources(const Survey *s, Layout layout, int targets) {
    FOR_NESTED_OPS(loop, loop_body(s->grid)) {
        if (!is_source_loop(loop) || op_has_attr(loop, ATTR_IN_ORDER))
            continue;
        int64_t ops = 0, extent = loop_constant_extent(loop);
        FOR_NESTED_OPS(op, loop_body(loop))
            ops += op_parent(op) == loop ? targets : targets * SMALL_LOOP;
        Layout own = layout;
        own.repeat = 1 << log2_i64(clamp_i64(UNROLLED_OPS / max_i64(ops, 1), 1, layout.repeat));
        if (extent > 0 && layout.spread == 1 && extent <= 2 * own.repeat)
            own = (Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = (int)extent, .steps = 1};
        own.repeat = loop_is_irregular(s, loop) ? 1 : own.repeat;
        loop_set_layout(loop, own);
        op_set_attr(loop, ATTR_IN_ORDER, 1);
        // A thread with several targets masks them, and so never leaves its warp to stage without it.
        if (targets > 1 && own.repeat > 1 && !own.steps)
            op_set_attr(loop, ATTR_STAGED, 1);
    }
}

/* The reduction around all the source loops, if there is just one. */
static Op *outer_reduction(const Survey *s) {
    Op *outer = NULL;
    FOR_OPS(op, loop_body(target_axis(s))) {
        if (!op->regions.count || loop_is_small(op))
            continue;
        if (outer || op->kind != OP_REDUCE || is_source_loop(op))
            return NULL;
        outer = op;
    }
    return outer;
}

/* A warp takes `targets` for each lane. With several `warps`, they share those and take turns at the outer reduction.
 */
static void add_pairs(Variants *variants, int targets, int warps, Value *condition) {
    Variant variant;
    if (!start_pairs(variants, &variant, condition))
        return;
    const Survey *s = &variant.survey;
    Op *axis = target_axis(s);
    int lanes = s->target->lanes;
    int spread = s->axes.count == 1 && !outer_reduction(s) ? PAIR_THREADS : lanes;
    loop_set_layout(axis, (Layout){.vector = 1, .spread = spread, .spacing = 1, .repeat = targets});
    lay_sources(s, (Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = MOST_SOURCES}, targets);
    if (warps > 1)
        loop_set_layout(outer_reduction(s), (Layout){.vector = 1, .spread = warps, .spacing = lanes, .repeat = 1});
    // Ranges in a nest tend to differ from point to point, and a block lasts as long as its longest.
    variant.threads = outer_reduction(s) ? lanes * warps : spread_axes(&variant, spread, PAIR_THREADS);
    if (targets > 1 && outer_reduction(s) && outer_reduction(s)->results.count <= FEW_RESULTS)
        op_set_attr(s->grid, ATTR_RESIDENT, RESIDENT_WARPS * lanes / variant.threads);
    text_printf(&variant.description, "%d target%s to a thread, along '%s', and each source loaded once for a warp",
                targets, targets > 1 ? "s" : "", loop_name(axis));
    if (warps > 1)
        text_printf(&variant.description, "; %d warps share the loop over '%s'", warps, loop_name(outer_reduction(s)));
    variant_finish(variants, &variant);
}

static void add_few_targets(Variants *variants, Value *condition) {
    Variant variant;
    if (!start_pairs(variants, &variant, condition))
        return;
    int lanes = variant.survey.target->lanes;
    lay_sources(&variant.survey, (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = SOURCES_IN_FLIGHT}, 1);
    variant.threads = spread_axes(&variant, lanes, PAIR_THREADS);
    text_printf(&variant.description, "each target along '%s' to a warp", loop_name(target_axis(&variant.survey)));
    variant_finish(variants, &variant);
}

static Value *points_exceed(Variants *variants, int64_t per_processor) {
    return variants_points_exceed(variants, per_processor * variants->original->target->processors);
}

/* Whether tiles of this size waste at most an eighth of the axis's lanes. */
static Value *fills_tiles(Variants *variants, const Op *axis, int tile) {
    Builder *b = &variants->head;
    Value *extent = build_extent(b, axis);
    Value *idle = build_binary_int(b, OP_AND, build_unary(b, OP_NEG, extent), tile - 1);
    return build_binary(b, OP_LE, idle, build_binary_int(b, OP_SHR, extent, 3));
}

void plan_pairs(Variants *variants) {
    const Survey *s = variants->original;
    const Op *axis = target_axis(s);
    int lanes = s->target->lanes;
    if (lanes == 1 || op_has_attr(axis, ATTR_TILE) || !meets_sources(s, axis))
        return;
    Value *are_many = points_exceed(variants, FEW_TARGETS);
    if (!loop_is_irregular(s, axis)) {
        Value *fills = fills_tiles(variants, axis, TARGETS * lanes);
        // A launch of few rounds ends unevenly, by about the work of one warp, so there that is cut smaller.
        bool can_share = outer_reduction(s) != NULL;
        Value *is_busy = points_exceed(variants, can_share ? MANY_ROUNDS : BUSY_TARGETS);
        add_pairs(variants, TARGETS, 1, variants_both(variants, is_busy, fills));
        if (can_share)
            add_pairs(variants, TARGETS, SHARING_WARPS, variants_both(variants, are_many, fills));
    }
    Value *fills_warps = variants_extent_exceeds(variants, axis, lanes * 3 / 4);
    add_pairs(variants, 1, 1, variants_both(variants, are_many, fills_warps));
    Value *are_few = build_unary(&variants->head, OP_NOT, are_many);
    add_few_targets(variants, variants_both(variants, are_few, points_exceed(variants, lanes / 2)));
}
