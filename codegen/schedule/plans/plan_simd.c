/* Schedules for a CPU, where a block is one thread's work and its "threads" are the lanes of that thread's vectors.
 * As on a GPU, the lanes go to the loop along which memory lies. Where lanes would not pay, a block has just one. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/blocked/plans.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    VECTORS_AT_ONCE = 4, // Independent chains, which hide an instruction's latency.
    LIGHT_OPS = 48,      // With more, one vector is enough work, and enough code.
    SHARED_ROWS = 6,     // Of a product's register tile, which then takes three quarters of the registers.
    BLOCK_POINTS = 4096, // Light points a block, which pays for handing the block to a thread.
    BLOCK_ROW_TILES = 16,
    PATCH_STEPS = 64,
    MATH_OPS = 16,          // What a math function comes to, once it is expanded.
    AHEAD_BYTES = 32 << 10, // Past most rows, and well within a second-level cache.
};

static int expanded_ops(const Op *loop) {
    int count = 0;
    FOR_NESTED_OPS(op, loop_body(loop))
        count += op_has(op, MATH) ? MATH_OPS : 1;
    return count;
}

/* Whether an axis holds light loops that go down the columns of an array, where a wider strip wastes less of each page.
 */
static bool walks_columns(const Survey *s, const Op *loop) {
    bool walks = false;
    VEC_FOR(access, &s->accesses)
        walks |= access->in_loop && access->along == loop;
    return walks && loop == lane_axis(s) && expanded_ops(loop) <= LIGHT_OPS / 2;
}

static int vectors_at_once(const Survey *s, const Op *loop) {
    int64_t extent = op_attr(loop, ATTR_TILE, loop_constant_extent(loop));
    int64_t most = loop_num_ops(loop) > LIGHT_OPS                      ? 1
                   : loop_holds_loops(loop) && !walks_columns(s, loop) ? s->target->simd_registers / 8
                                                                       : VECTORS_AT_ONCE;
    if (loop->kind != OP_REDUCE && op_holds(loop, MATH)) // Its constants need the registers, and it carries nothing.
        most = min_i64(most, s->target->simd_registers / 8);
    return loop_is_irregular(s, loop)
               ? 1
               : (int)clamp_i64(extent < 0 ? most : cdiv_i64(extent, s->target->simd_lanes), 1, most);
}

static Layout lane_layout(const Survey *s, const Op *loop) {
    return (Layout){.vector = 1, .spread = s->target->simd_lanes, .spacing = 1, .repeat = vectors_at_once(s, loop)};
}

/* Lanes have no atomics, output or memory of their own. */
static bool allows_lanes(const Survey *s) {
    return !op_holds_kind(s->grid, OP_ATOMIC) && !op_holds_kind(s->grid, OP_PRINT) && !s->thread_scratch_bytes &&
           s->team_scratch_bytes <= s->target->max_shared_bytes;
}

static bool suits_rows(const Survey *s) { return s->main && !loop_is_irregular(s, s->main) && prefers_teams(s); }

/* Whether each point runs along a row of its own, which one lane would read far better than many. */
static bool points_walk_rows(const Survey *s, const Op *lanes) {
    VEC_FOR(access, &s->accesses) {
        int last = access_num_indices(access->op) - 1;
        bool is_own = false;
        for (int axis = 0; axis <= last; axis++)
            is_own |= depends_on(&s->deps, access_index(access->op, axis), lanes);
        Affine index = affine_of(access_index(access->op, last));
        for (int i = 0; access->in_loop && access->along != lanes && is_own && i < index.num_terms; i++)
            if (value_loop(index.terms[i].value) && value_is_inside(index.terms[i].value, survey_last_axis(s)) &&
                index.terms[i].value != loop_index(survey_last_axis(s)))
                return true;
    }
    return false;
}

static bool suits_points(const Survey *s) {
    const Op *lanes = lane_axis(s);
    int64_t extent = loop_constant_extent(lanes);
    return !s->team_scratch_bytes && !loop_is_irregular(s, lanes) && !points_walk_rows(s, lanes) &&
           (extent < 0 || extent > SMALL_LOOP);
}

static void fetch_ahead_in(const Survey *s, const Op *loop) {
    VEC_FOR(access, &s->accesses)
        if (access->op->kind == OP_LOAD && access->along == loop && access_array(access->op)->op->kind == OP_ARRAY &&
            depends_on(&s->deps, op_result(access->op, 0), survey_last_axis(s)))
            op_set_attr(access->op, ATTR_AHEAD, AHEAD_BYTES);
}

/* A row's first pass would only wait for memory, and its later ones only compute. So the longest fetches later rows. */
static void fetch_later_rows(const Survey *s) {
    const Op *longest = s->main;
    VEC_FOR(loop, &s->teams)
        longest = expanded_ops(*loop) > expanded_ops(longest) ? *loop : longest;
    fetch_ahead_in(s, longest);
}

/* The operand that the rows share takes the registers of one more row. */
static int rows_that_fit(const Op *columns) {
    int bytes = 0;
    FOR_NESTED_OPS(op, loop_body(columns))
        for (int i = 0; op_has(op, ACCUMULATES) && i < op->results.count; i++)
            bytes += type_bytes(op_result(op, i)->type);
    return (int)clamp_i64((SHARED_ROWS + 1) * type_bytes(TYPE_F32) / max_i64(bytes, 1) - 1, 2, SHARED_ROWS);
}

static void lay_rows(Variant *variant, int most_vectors) {
    const Survey *s = &variant->survey;
    VEC_FOR(loop, &s->teams) {
        Layout layout = lane_layout(s, *loop);
        layout.repeat = (int)min_i64(layout.repeat, most_vectors);
        loop_set_layout(*loop, layout);
    }
    if (!loop_holds_loops(s->main))
        fetch_later_rows(s);
    Op *last = survey_last_axis(s);
    Layout rows = SERIAL_LAYOUT;
    if (loop_holds_loops(s->main) && loop_num_ops(last) <= LIGHT_OPS && !loop_is_irregular(s, last) &&
        axis_shares_loads(s, last, s->main))
        rows = (Layout){
            .vector = 1, .spread = 1, .spacing = 1, .repeat = rows_that_fit(s->main), .steps = BLOCK_ROW_TILES};
    loop_set_layout(last, rows);
    text_printf(&variant->description, "%d row%s at a time to a thread, with its lanes along '%s'", rows.repeat,
                rows.repeat > 1 ? "s" : "", loop_name(s->main));
}

static void lay_points(Variant *variant) {
    const Survey *s = &variant->survey;
    Op *lanes = lane_axis(s), *crossing = s->has_loops ? NULL : crossing_axis(s, lanes);
    if (crossing && !stores_along(s, lanes) && stores_along(s, crossing)) { // A gather is far cheaper than a scatter.
        Op *other = lanes;
        lanes = crossing;
        crossing = other;
    }
    Layout layout = lane_layout(s, lanes);
    // Two steps or more let the full tiles go without masks.
    layout.steps = s->has_loops ? 2 : (int)max_i64(BLOCK_POINTS / layout_tile(layout), 2);
    if (crossing) { // A block takes a patch, whose lines of both arrays stay in the cache until they are used up.
        layout.repeat = 1;
        layout.steps = 2;
        loop_set_layout(crossing, (Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = 1, .steps = PATCH_STEPS});
    }
    loop_set_layout(lanes, layout);
    text_printf(&variant->description, "%d points at a time to a thread, with its lanes along '%s'",
                (int)layout_tile(layout), loop_name(lanes));
}

static void lay_single(Variant *variant) {
    const Survey *s = &variant->survey;
    Op *last = survey_last_axis(s);
    Layout layout = SERIAL_LAYOUT;
    layout.steps = (int)min_i64(op_attr(last, ATTR_TILE, s->has_loops ? 1 : BLOCK_POINTS), INT32_MAX);
    loop_set_layout(last, layout);
    text_puts(&variant->description, "one point at a time to a thread");
}

/* Merging the lanes then costs more than a short row's own terms, and more than gathering them with a row to a lane. */
static bool only_folds_math(const Survey *s) {
    bool only_folds = !s->team_scratch_bytes && !loop_is_irregular(s, lane_axis(s)) && !loop_is_small(lane_axis(s));
    VEC_FOR(loop, &s->teams)
        only_folds &= (*loop)->kind == OP_REDUCE;
    return only_folds && op_holds(s->main, MATH);
}

/* A row in one vector is a single long chain of instructions, so several rows run side by side. */
static void plan_vector_rows(Variants *variants) {
    const Survey *s = variants->original;
    int lanes = s->target->simd_lanes, last = s->axes.count - 1;
    bool fits = op_holds(s->grid, MATH) && !loop_is_irregular(s, s->axes.items[last]) && s->num_ops <= 2 * LIGHT_OPS;
    VEC_FOR(loop, &s->teams)
        fits &= (*loop)->kind != OP_SCAN && !loop_holds_loops(*loop) && loop_longest_extent(s, *loop) <= lanes;
    Variant variant;
    if (!fits || !variant_start(variants, &variant, FLAVOUR_SCALAR, variants_always(variants)))
        return;
    s = &variant.survey;
    variant.threads = lanes;
    VEC_FOR(loop, &s->teams) {
        loop_set_layout(*loop, (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = 1, .steps = 1});
        fetch_ahead_in(s, *loop); // In every pass, since their reads become one.
    }
    Layout rows = {.vector = 1, .spread = 1, .spacing = 1, .repeat = VECTORS_AT_ONCE, .steps = BLOCK_ROW_TILES};
    loop_set_layout(s->axes.items[last], rows);
    text_printf(&variant.description, "%d rows at a time to a thread, each in one vector along '%s'", rows.repeat,
                loop_name(s->main));
    variant_finish(variants, &variant);
}

/* A row that is shorter than a tile would run wholly under masks. */
static void plan_short_rows(Variants *variants) {
    const Survey *s = variants->original;
    int64_t tile = (int64_t)VECTORS_AT_ONCE * s->target->simd_lanes;
    Variant variant;
    if (loop_holds_loops(s->main) || loop_constant_extent(s->main) >= 0 || !survey_host_knows_range(s, s->main) ||
        op_has_attr(s->main, ATTR_TILE) ||
        !variant_start(variants, &variant, FLAVOUR_SCALAR, variants_extent_at_most(variants, s->main, tile - 1)))
        return;
    variant.threads = s->target->simd_lanes;
    if (only_folds_math(&variant.survey))
        lay_points(&variant);
    else
        lay_rows(&variant, 1);
    variant_finish(variants, &variant);
}

void plan_simd(Variants *variants) {
    const Survey *s = variants->original;
    bool rows = allows_lanes(s) && suits_rows(s), points = allows_lanes(s) && suits_points(s);
    plan_thin(variants);
    if (rows) {
        plan_vector_rows(variants);
        plan_short_rows(variants);
    }
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_SCALAR, variants_always(variants)))
        return;
    variant.threads = rows || points ? s->target->simd_lanes : 1;
    if (rows)
        lay_rows(&variant, VECTORS_AT_ONCE);
    else
        (points ? lay_points : lay_single)(&variant);
    variant_finish(variants, &variant);
}
