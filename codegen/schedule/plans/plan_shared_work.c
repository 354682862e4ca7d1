/* Schedules for a loop whose points all need the same inner reductions, as the outputs `d` of attention all need each
 * key's score:
 *
 *   each d { reduce j { s = reduce e { q[e] * k[j, e] }; accumulate f(s) * v[j, d] } }
 *
 * One thread holds many of its indices, so that it computes `s` once for all of them. On a CPU they lie in its lanes.
 * On a GPU they lie in its registers, and a point has one thread, or a team that spreads over the *passes* `j`. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/blocked/plans.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    ACCUMULATOR_REGISTERS = 96, // Of a GPU's thread.
    MOST_SLOTS = 64,
    LONG_AXIS = 256,  // More indices than this are needed to fill the device.
    DOT_TERMS = 8,    // That a thread takes at once from a shared reduction.
    LONG_PASS = 1024, // A shorter one is not worth a block's merge.
    BLOCK_THREADS = 128,
    CPU_PASS_TERMS = 4, // They share a rescaling, and their sums overlap.
    LIGHT_PASS_OPS = 48,
    WARPS_A_PROCESSOR = 4, // With fewer, points take teams.
};

static bool is_pass(const Op *op) { return op->kind == OP_REDUCE && loop_holds_loops(op); }

/* Whether `op` is a reduction inside a pass of `loop` that is the same for all of that loop's indices. */
static bool is_shared_work(const Survey *s, const Op *op, const Op *loop) {
    if (op->kind != OP_REDUCE || loop_is_small(op) || op_parent(op) == loop)
        return false;
    VEC_FOR(result, &op->results)
        if (depends_on(&s->deps, *result, loop))
            return false;
    return true;
}

static bool is_last_axis(const Survey *s, const Op *op) { return op == survey_last_axis(s); }

static bool shares_work(const Survey *s, const Op *loop) {
    if ((loop->kind != OP_EACH && loop->kind != OP_GRID) || loop == s->grid || loop_is_irregular(s, loop))
        return false;
    int64_t extent = loop_constant_extent(loop);
    if (extent == 0 || extent == 1 || (is_last_axis(s, loop) && (extent < 0 || extent > LONG_AXIS)))
        return false;
    bool shares = false;
    FOR_NESTED_OPS(op, loop_body(loop)) {
        if (op->kind == OP_EACH || op->kind == OP_GRID)
            return false;
        shares |= is_shared_work(s, op, loop);
    }
    return shares;
}

static OpList sharing_loops(const Survey *s) {
    OpList loops = {0};
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (shares_work(s, op))
            VEC_PUSH(s->arena, &loops, op);
    return loops;
}

/* How many of the loop's indices a thread's `registers` can hold the accumulators of. */
static int slots_that_fit(const Survey *s, const Op *loop, int registers, int spread) {
    int accumulators = 0;
    FOR_NESTED_OPS(op, loop_body(loop))
        for (int i = 0; op_has(op, ACCUMULATES) && i < op->results.count; i++)
            accumulators += depends_on(&s->deps, op_result(op, i), loop);
    int64_t extent = op_attr(loop, ATTR_TILE, loop_constant_extent(loop));
    int64_t most = clamp_i64(next_power_of_two(registers / max_i64(accumulators, 1) + 1) / 2, 1, MOST_SLOTS);
    return (int)(extent < 0 ? most : min_i64(most, cdiv_i64(extent, spread)));
}

static Layout own_slots(const Variant *variant, const Op *loop, int slots) {
    int vector = variant->flavour == FLAVOUR_SCALAR ? 1 : survey_vector(&variant->survey, loop);
    vector = (int)min_i64(vector, slots & -slots);
    return (Layout){.vector = vector, .spread = 1, .spacing = 1, .repeat = slots / vector};
}

static void lay_sharing_loop(Variant *variant, Op *loop, Layout layout) {
    const Survey *s = &variant->survey;
    int64_t extent = loop_constant_extent(loop);
    layout.steps = is_last_axis(s, loop) || (extent >= 0 && extent <= layout_tile(layout));
    loop_set_layout(loop, layout);
    FOR_NESTED_OPS(op, loop_body(loop))
        if (is_shared_work(s, op, loop) && !loop_holds_loops(op) && !loop_is_irregular(s, op) &&
            !op_enclosing(op, OP_COMBINE))
            loop_set_layout(op, own_slots(variant, op, DOT_TERMS));
    if (variant->description.length == 0)
        text_printf(&variant->description, "%d of '%s' at a time share their inner sums", (int)layout_tile(layout),
                    loop_name(loop));
}

/* No lane leaves a sharing loop that has whole vectors, or masks, so all of them can also work on its shared sums. */
static void spread_shared_sums(const Survey *s, const Op *loop) {
    int lanes = s->target->simd_lanes;
    if (layout_slots(loop_layout(loop)) == 1 && is_last_axis(s, loop) && loop_constant_extent(loop) % lanes)
        return;
    FOR_NESTED_OPS(op, loop_body(loop)) {
        if (!is_shared_work(s, op, loop) || loop_holds_loops(op) || loop_is_irregular(s, op) ||
            op_enclosing(op, OP_COMBINE) || op_has_attr(op, ATTR_IN_ORDER) || survey_weight_along(s, op) == 0)
            continue;
        loop_set_layout(op, (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = 1});
        Op *pass = op_parent(op);
        if (is_pass(pass) && !loop_is_irregular(s, pass) && loop_num_ops(pass) <= LIGHT_PASS_OPS)
            loop_set_layout(pass, (Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = CPU_PASS_TERMS});
    }
}

static void plan_lanes(Variants *variants) {
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_SCALAR, variants_always(variants)))
        return;
    const Survey *s = &variant.survey;
    Layout lanes = {.vector = 1, .spread = s->target->simd_lanes, .spacing = 1, .repeat = 1};
    OpList loops = sharing_loops(s);
    VEC_FOR(team, &s->teams) {
        bool is_apart = !loop_is_irregular(s, *team) && (*team)->kind == OP_REDUCE;
        VEC_FOR(loop, &loops)
            is_apart &= !op_is_within(*team, *loop) && !op_is_within(*loop, *team) && !is_last_axis(s, *loop);
        if (is_apart)
            loop_set_layout(*team, lanes);
    }
    VEC_FOR(loop, &loops) {
        lanes.repeat = slots_that_fit(s, *loop, s->target->simd_registers / 2, lanes.spread);
        lay_sharing_loop(&variant, *loop, lanes);
        spread_shared_sums(s, *loop);
    }
    variant.threads = lanes.spread;
    variant_finish(variants, &variant);
}

/* The outermost ones. */
static void find_passes(const Survey *s, const Region *region, OpList *passes) {
    FOR_OPS(op, region)
        if (is_pass(op))
            VEC_PUSH(s->arena, passes, op);
        else if (op->kind != OP_COMBINE)
            VEC_FOR(inner, &op->regions)
                find_passes(s, *inner, passes);
}

static void add_teams(Variants *variants, Flavour flavour, int team, Value *condition) {
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    const Survey *s = &variant.survey;
    OpList loops = sharing_loops(s), passes = {0};
    VEC_FOR(loop, &loops)
        lay_sharing_loop(&variant, *loop,
                         own_slots(&variant, *loop, slots_that_fit(s, *loop, ACCUMULATOR_REGISTERS, 1)));
    find_passes(s, loop_body(s->grid), &passes);
    VEC_FOR(pass, &passes)
        loop_set_layout(*pass, (Layout){.vector = 1, .spread = team, .spacing = 1, .repeat = 1});
    variant.threads = team > s->target->lanes ? team : spread_axes(&variant, team, BLOCK_THREADS);
    text_printf(&variant.description, "; %d thread%s to each pass over '%s'", team, team > 1 ? "s" : "",
                loop_name(passes.items[0]));
    variant_finish(variants, &variant);
}

/* Whether neighbouring points load the same elements in this pass, so that one load can serve a warp of them. */
static bool points_share_loads(const Survey *s, const Op *pass, const Op *sharing) {
    const Op *axis = s->axes.items[s->axes.count - 1 - is_last_axis(s, sharing)];
    return axis_shares_loads(s, axis, pass);
}

static void plan_registers(Variants *variants, const Op *sharing, const Op *pass) {
    const Survey *s = variants->original;
    int lanes = s->target->lanes;
    int64_t warps = (int64_t)s->target->processors * WARPS_A_PROCESSOR;
    int64_t width = is_last_axis(s, sharing) ? loop_constant_extent(sharing) : 1;
    Value *is_long = survey_host_knows_range(s, pass)
                         ? build_unary(&variants->head, OP_NOT, variants_extent_at_most(variants, pass, LONG_PASS - 1))
                         : variants_always(variants);
    if (points_share_loads(s, pass, sharing)) {
        Value *few = variants_points_at_most(variants, warps * lanes / 2 * width);
        add_teams(variants, FLAVOUR_WHOLE, 1, build_unary(&variants->head, OP_NOT, few));
    } else {
        Value *few = variants_points_at_most(variants, 2 * warps * width);
        add_teams(variants, FLAVOUR_WHOLE, 2 * BLOCK_THREADS, variants_both(variants, few, is_long));
    }
    add_teams(variants, FLAVOUR_WHOLE, lanes, variants_always(variants));
    add_teams(variants, FLAVOUR_SCALAR, lanes, variants_always(variants));
}

bool plan_shared_work(Variants *variants) {
    const Survey *s = variants->original;
    OpList loops = sharing_loops(s), passes = {0};
    if (loops.count == 0 || s->team_scratch_bytes + s->thread_scratch_bytes > 0 || op_holds_kind(s->grid, OP_ATOMIC) ||
        op_holds_kind(s->grid, OP_PRINT))
        return false;
    find_passes(s, loop_body(loops.items[0]), &passes);
    if (passes.count == 0)
        return false;
    if (s->target->lanes == 1) {
        plan_dependent(variants, loops.items[0]);
        plan_lanes(variants);
    } else {
        plan_registers(variants, loops.items[0], passes.items[0]);
    }
    return true;
}
