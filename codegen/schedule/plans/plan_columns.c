/* Schedules in which the lanes of a warp hold neighbouring points, and several threads share each point's inner loops:
 * sums, scans and normalisations along an axis that is not the last in memory. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/variants/windows.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_THREADS = 256,
    LIGHT_OPS = 96,
    LOADS_IN_FLIGHT = 4,
    STREAM_OPS = 32,
    STREAM_POINTS = 8,
    STREAM_LOADS = 8,
    NARROW_STREAM_BYTES = 64,
    MOST_STREAM_LOADS = 32,
    SHARING_POINTS = 4,
    SECTOR_VECTORS = 2,
    SHARED_SCAN_COST = 6, // Warps that share a scan meet for every tile, so it takes this many times fewer points.
    SHORT_COLUMN = 63,    // Up to here a loop is not worth a merge through shared memory.
    KEPT_OPS = 160,
    KEPT_POINTS = 4,    // A thread. Each has its own accumulators, which the team must merge.
    KEPT_ELEMENTS = 32, // A thread.
    KEPT_LEAST_THREADS = 128,
    KEPT_MOST_THREADS = 512,
    KEPT_RESIDENT_THREADS = 640, // A processor. Left to itself, the assembler spills to fit more.
};

/* If the grid does little more than add up columns of one array, a vector at a time, the bytes of that load; else 0. */
static int light_stream_bytes(const Survey *s, const Op *lanes) {
    int streams = 0, bytes = 0, points = layout_slots(loop_layout(lanes));
    VEC_FOR(access, &s->accesses)
        if (access->in_loop && access->near == lanes) {
            streams++;
            bytes = points * type_bytes(access_array(access->op)->type);
        }
    if (streams != 1 || bytes > s->target->vector_bytes || points > STREAM_POINTS)
        return 0;
    const Op *loop = s->teams.count == 1 ? s->main : NULL;
    bool is_light = loop && loop->kind == OP_REDUCE && loop->results.count == 1 && loop_is_plain(s, loop) &&
                    !op_has_attr(loop, ATTR_TILE) && window_size(s) == 1 && op_parent(loop) == survey_last_axis(s) &&
                    s->num_ops <= STREAM_OPS;
    return is_light ? bytes : 0;
}

/* Whether a point's state in a reduction is one register. */
static bool accumulates_one_word(const Op *reduce) {
    int bytes = 0;
    FOR_OPS(op, loop_body(reduce))
        for (int i = 0; op_has(op, ACCUMULATES) && i < op->results.count; i++)
            bytes += type_bytes(op_result(op, i)->type);
    return bytes <= type_bytes(TYPE_F32);
}

/* Such a launch has few threads, so each needs many loads in flight. Left alone, ptxas would save their registers. */
void deepen_light_stream(Variant *variant, const Op *lanes) {
    const Survey *s = &variant->survey;
    int bytes = light_stream_bytes(s, lanes);
    if (!bytes)
        return;
    Layout layout = loop_layout(s->main);
    // Where a team shares a long column, and a thread loads one narrow element at a time, it takes more of them.
    bool is_narrow = loop_is_team(s->main) && layout_slots(loop_layout(lanes)) == 1 && accumulates_one_word(s->main);
    layout.repeat =
        is_narrow ? (int)clamp_i64(NARROW_STREAM_BYTES / bytes, STREAM_LOADS, MOST_STREAM_LOADS) : STREAM_LOADS;
    loop_set_layout(s->main, layout);
    op_set_attr(s->grid, ATTR_RESIDENT, 4 * BLOCK_THREADS / variant->threads);
}

/* Points of the axis before that load the same columns, as the few rows of a product do, share a thread. */
static void hold_sharing_points(const Survey *s, const Op *lanes) {
    Op *axis = lanes == s->grid ? NULL : op_parent(lanes);
    if (!axis || s->num_ops > STREAM_OPS || s->teams.count > 1 || s->main->kind != OP_REDUCE ||
        !loop_is_plain(s, s->main) || layout_slots(loop_layout(lanes)) > STREAM_POINTS ||
        !axis_shares_loads(s, axis, lanes))
        return;
    Layout layout = SERIAL_LAYOUT;
    bool has_room = accumulates_one_word(s->main) && layout_slots(loop_layout(lanes)) <= STREAM_POINTS / 2;
    int most = (has_room ? 2 : 1) * SHARING_POINTS;
    layout.repeat = (int)min_i64(useful_threads(axis, layout), most);
    loop_set_layout(axis, layout);
    op_set_attr(axis, ATTR_FEWER_FIRST, 1);
}

static void add_columns(Variants *variants, Flavour flavour, int most_vectors, int threads, Value *condition) {
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    const Survey *s = &variant.survey;
    Op *lanes = lane_axis(s);
    Layout layout = SERIAL_LAYOUT;
    layout.vector = flavour == FLAVOUR_SCALAR ? 1 : axis_vector(s, lanes);
    layout.spread = (int)min_i64(useful_threads(lanes, layout), layout.vector > 1 ? most_vectors : s->target->lanes);
    loop_set_layout(lanes, layout);
    variant.threads = threads;
    Layout team = {.vector = 1, .spread = variant.threads / layout.spread, .spacing = layout.spread};
    VEC_FOR(loop, &s->teams) {
        bool is_plain = loop_is_plain(s, *loop) && s->num_ops <= LIGHT_OPS;
        team.repeat = is_plain ? LOADS_IN_FLIGHT : 1;
        // A scan's threads exchange totals once for each repeat, so each takes its steps as one run.
        Layout run = {.vector = team.repeat, .spread = team.spread, .spacing = team.spacing, .repeat = 1};
        loop_set_layout(*loop, (*loop)->kind == OP_SCAN ? run : team);
    }
    hold_sharing_points(s, lanes);
    if (lanes == s->grid || layout_slots(loop_layout(op_parent(lanes))) == 1)
        deepen_light_stream(&variant, lanes);
    text_printf(&variant.description, "%d points to a block, along '%s'; %d threads share each loop over '%s'",
                (int)layout_tile(layout), loop_name(lanes), team.spread, loop_name(s->main));
    variant_finish(variants, &variant);
}

/* How many arrays a point would hold between its passes; 0 unless they are its own, and the passes can be one tile. */
static int count_kept_columns(const Survey *s, const Op *lanes) {
    bool can_keep = survey_host_knows_range(s, s->main) && !survey_has_irregular_axis(s) && !s->team_scratch_bytes &&
                    s->num_ops <= KEPT_OPS && window_size(s) == 1 && !op_has_attr(lanes, ATTR_TILE);
    VEC_FOR(team, &s->teams)
        can_keep &= loop_is_parallel(*team) && loop_is_pass(s, *team) && !op_has_attr(*team, ATTR_TILE);
    TrafficList loads = survey_kept_loads(s);
    int count = 0;
    VEC_FOR(load, &loads)
        count += load->along == lanes && load->weight >= 1;
    return can_keep ? count : 0;
}

/* `points` lies along memory, and the threads of `team` come above its own. */
static void add_kept(Variants *variants, Flavour flavour, Layout points, Layout team) {
    const Survey *s = variants->original;
    // A much shorter column, or a narrower array, would leave too much of the tile idle.
    Value *condition = variants_both(variants, variants_extent_at_most(variants, s->main, layout_tile(team)),
                                     variants_extent_exceeds(variants, s->main, layout_tile(team) / 4));
    condition =
        variants_both(variants, condition, variants_extent_exceeds(variants, lane_axis(s), layout_tile(points) / 2));
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    s = &variant.survey;
    if (loop_constant_extent(s->main) > 0)
        team.repeat = (int)cdiv_i64(loop_constant_extent(s->main), team.spread);
    loop_set_layout(lane_axis(s), points);
    VEC_FOR(loop, &s->teams)
        loop_set_layout(*loop, team);
    variant.threads = points.spread * team.spread;
    op_set_attr(s->grid, ATTR_RESIDENT, KEPT_RESIDENT_THREADS / variant.threads);
    text_printf(&variant.description,
                "%d points to a block, along '%s'; up to %d indices of '%s' at once, kept on chip",
                (int)layout_tile(points), loop_name(lane_axis(s)), (int)layout_tile(team), loop_name(s->main));
    variant_finish(variants, &variant);
}

/* Buckets of column length, each twice the one before. One tile covers the column, so its passes make the same reads.
 */
static void add_columns_kept(Variants *variants, Flavour flavour, int vector, int arrays) {
    const Survey *s = variants->original;
    int bytes = s->target->vector_bytes / survey_vector(s, lane_axis(s)) * vector;
    int line_lanes = (int)min_i64(LINE_VECTORS * s->target->vector_bytes / bytes, s->target->lanes);
    int most_spread = KEPT_MOST_THREADS / (line_lanes == s->target->lanes ? line_lanes : LINE_VECTORS);
    int repeat = KEPT_ELEMENTS / (int)max_i64(vector, 2) / (int)next_power_of_two(arrays);
    for (int spread = 1; spread <= most_spread && repeat > 1; spread *= 2) {
        Layout points = SERIAL_LAYOUT;
        points.vector = vector;
        points.spread = (int)clamp_i64((int64_t)spread * line_lanes, KEPT_LEAST_THREADS, KEPT_MOST_THREADS) / spread;
        Layout team = {.vector = 1, .spread = spread, .spacing = points.spread, .repeat = repeat, .steps = 1};
        add_kept(variants, flavour, points, team);
    }
}

static void plan_kept_columns(Variants *variants, const Op *lanes) {
    const Survey *s = variants->original;
    int arrays = count_kept_columns(s, lanes), vector = (int)min_i64(axis_vector(s, lanes), KEPT_POINTS);
    if (arrays && vector > 1 && flavour_is_useful(s, lanes, vector, FLAVOUR_WHOLE))
        add_columns_kept(variants, FLAVOUR_WHOLE, vector, arrays);
    if (arrays)
        add_columns_kept(variants, FLAVOUR_SCALAR, 1, arrays);
}

void plan_columns(Variants *variants) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s);
    bool is_along = inner_loops_follow(s, lanes) && !survey_has_irregular_axis(s);
    int vector = is_along ? axis_vector(s, lanes) : 1;
    plan_kept_columns(variants, lanes);
    // Below this many points, their threads could not keep enough loads in flight; or, spread over a block each, the
    // points would still not be too many.
    int64_t few = (int64_t)s->target->processors * (is_along ? 2 * BLOCK_THREADS * vector : s->target->lanes);
    few /= is_along && s->main->kind == OP_SCAN ? SHARED_SCAN_COST : 1;
    Value *condition = variants_points_at_most(variants, few);
    if (survey_host_knows_range(s, s->main))
        condition = variants_both(variants, condition, variants_extent_exceeds(variants, s->main, SHORT_COLUMN));
    if (!is_along) {
        plan_long_rows(variants, condition);
        return;
    }
    if (vector > 1 ? flavour_is_useful(s, lanes, vector, FLAVOUR_WHOLE) : window_size(s) > 1) {
        // Where whole lines would leave half of the device idle, blocks take half of each. Nothing splits a scan along
        // its steps, so there they take as little as a sector.
        Value *leave_idle =
            variants_points_at_most(variants, (int64_t)s->target->processors * LINE_VECTORS * vector / 2);
        if (vector > 1)
            add_columns(variants, FLAVOUR_WHOLE, s->main->kind == OP_SCAN ? SECTOR_VECTORS : LINE_VECTORS / 2,
                        2 * BLOCK_THREADS, variants_both(variants, condition, leave_idle));
        // A scan's warps meet for every tile, so a processor needs several blocks to keep loading.
        Value *are_many = variants_points_exceed(variants, (int64_t)2 * s->target->processors * LINE_VECTORS * vector);
        if (s->main->kind == OP_SCAN)
            add_columns(variants, FLAVOUR_WHOLE, LINE_VECTORS, BLOCK_THREADS,
                        variants_both(variants, condition, are_many));
        add_columns(variants, FLAVOUR_WHOLE, LINE_VECTORS, 2 * BLOCK_THREADS, condition);
    }
    add_columns(variants, FLAVOUR_SCALAR, LINE_VECTORS, 2 * BLOCK_THREADS, condition);
}
