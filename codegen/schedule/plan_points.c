/* Schedules in which the lanes of a warp hold neighbouring points: elementwise work, stencils, gathers, transposes,
 * column sums, and whatever has no better schedule. */
#include "codegen/schedule/plans.h"

#include "codegen/schedule/vectorize.h"
#include "codegen/schedule/windows.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_THREADS = 256,
    LIGHT_OPS = 96,    // Up to here a point is too little work for a thread.
    HEAVY_OPS = 400,   // From here on it is too much code to repeat.
    SCALAR_REPEAT = 4, // Light points a thread, where they cannot form a vector.
    STREAM_OPS = 32,
    STREAM_POINTS = 8,
    STREAM_LOADS = 8,
    WINDOW_ROWS = 8,  // That a thread takes, where a window slides down them.
    REUSE_REPEAT = 4, // Points that share a load from an inner loop, in one thread's registers.
    SECTOR_VECTORS = 2,
    SHARED_SCAN_COST = 6,  // Warps that share a scan meet for every tile, so it takes this many times fewer points.
    COLUMN_MIN_TERMS = 64, // Shorter loops are not worth a merge through shared memory.
};

/* Less than a byte a point is some table's entry, which should not decide. */
static double axis_weight(const Survey *s, const Op *axis) {
    return survey_weight_along(s, axis) < 1 ? 0 : survey_weight_along(s, axis);
}

Op *lane_axis(const Survey *s) {
    Op *best = NULL;
    VEC_FOR(axis, &s->axes) {
        bool is_longer = !best || !loop_is_small(*axis) || loop_is_small(best);
        if (is_longer && (!best || axis_weight(s, *axis) >= axis_weight(s, best)))
            best = *axis;
    }
    return best;
}

bool prefers_teams(const Survey *s) {
    double weight = 0;
    VEC_FOR(team, &s->teams)
        weight += survey_weight_along(s, *team);
    return weight > survey_weight_along(s, lane_axis(s));
}

/* The most threads that an axis with this layout's slots can use. */
static int64_t useful_threads(const Op *axis, Layout layout) {
    int64_t extent = op_attr(axis, ATTR_TILE, loop_constant_extent(axis));
    return extent < 0 || extent > INT32_MAX ? INT32_MAX : next_power_of_two(cdiv_i64(extent, layout_slots(layout)));
}

/* Adds threads to an axis; they must lie just above any that it has. */
static int widen_axis(Op *axis, int spacing, int factor) {
    Layout layout = loop_layout(axis);
    layout.spacing = layout.spread > 1 ? layout.spacing : spacing;
    layout.spread *= factor;
    loop_set_layout(axis, layout);
    return spacing * factor;
}

int spread_axes(Variant *variant, int spacing, int threads) {
    const Survey *s = &variant->survey;
    Op *top = s->grid;
    VEC_FOR(axis, &s->axes) {
        Layout layout = loop_layout(*axis);
        if (layout.spread > 1 && layout.spread * layout.spacing == spacing)
            top = *axis;
    }
    for (int i = s->axes.count - 1; i >= 0 && spacing < threads; i--) {
        Op *axis = s->axes.items[i];
        int64_t useful = useful_threads(axis, loop_layout(axis));
        if (loop_layout(axis).spread == 1 && useful > 1) {
            spacing = widen_axis(axis, spacing, (int)min_i64(useful, threads / spacing));
            top = axis;
        }
    }
    return spacing < s->target->lanes ? widen_axis(top, spacing, s->target->lanes / spacing) : spacing;
}

/* `tile T` on an axis: a block takes T of its indices, in several steps if its threads and slots hold fewer. */
static void honour_tiles(const Survey *s) {
    VEC_FOR(axis, &s->axes) {
        Layout layout = loop_layout(*axis);
        int64_t steps = op_attr(*axis, ATTR_TILE, 1) / layout_tile(layout);
        layout.steps = (int)clamp_i64(steps, layout.steps, INT32_MAX);
        loop_set_layout(*axis, layout);
    }
}

static bool inner_loops_follow(const Survey *s, const Op *axis) {
    VEC_FOR(access, &s->accesses)
        if (access->in_loop && access->near == axis)
            return true;
    return false;
}

/* Whether neighbouring indices of a loop share an element, as in x[j / 8]. */
static bool lingers(const Op *access, const Op *loop) {
    const Op *quotient = access_index(access, access_num_indices(access) - 1)->op;
    return quotient && (quotient->kind == OP_SHR || quotient->kind == OP_DIV) &&
           op_operand(quotient, 0) == loop_index(loop);
}

/* Whether as much moves in steps of a few elements along an axis. A vector would only set the lanes further apart. */
static bool has_strided_traffic(const Survey *s, const Op *axis) {
    double strided = 0, dense = 0;
    VEC_FOR(access, &s->accesses) {
        const Op *op = access->op;
        if (access->along == axis)
            dense += access->weight;
        else if (index_depends_on(s, op, axis) && (!access->along || loop_is_small(access->along)) &&
                 !lingers(op, axis) && !can_cover(s, op, axis, survey_vector(s, axis)))
            strided += access->weight;
    }
    return strided >= dense;
}

/* The most points in one thread that leave room to write out their small loops. */
static int points_that_unroll(const Survey *s) { return 1 << log2_i64(max_i64(MAX_SLOTS / window_size(s), 1)); }

/* Several points in one thread only pay if they make its accesses wider: elsewhere they cost it parallelism. */
static int axis_vector(const Survey *s, const Op *axis) {
    if (s->num_ops > HEAVY_OPS || (s->has_loops && !inner_loops_follow(s, axis)) || has_strided_traffic(s, axis))
        return 1;
    int64_t extent = op_attr(axis, ATTR_TILE, loop_constant_extent(axis));
    return (int)min_i64(min_i64(survey_vector(s, axis), points_that_unroll(s)),
                        extent < 0 ? INT32_MAX : next_power_of_two(extent));
}

bool axis_shares_loads(const Survey *s, const Op *axis, const Op *lanes) {
    VEC_FOR(access, &s->accesses) {
        const Value *loaded = access->op->kind == OP_LOAD ? op_result(access->op, 0) : NULL;
        if (loaded && access->in_loop && depends_on(&s->deps, loaded, lanes) && !depends_on(&s->deps, loaded, axis))
            return true;
    }
    return false;
}

Op *crossing_axis(const Survey *s, const Op *lanes) {
    VEC_FOR(axis, &s->axes)
        if (*axis != lanes && !loop_is_small(*axis) && !loop_is_irregular(s, *axis) &&
            axis_weight(s, *axis) * 8 > survey_weight_along(s, lanes))
            return *axis;
    return NULL;
}

static bool has_narrow_elements(const Survey *s, const Op *axis) {
    return survey_vector(s, axis) > s->target->vector_bytes / 4;
}

static Layout lane_layout(const Survey *s, const Op *lanes, Flavour flavour) {
    Layout layout = SERIAL_LAYOUT;
    layout.vector = flavour == FLAVOUR_SCALAR ? 1 : axis_vector(s, lanes);
    bool is_light = !s->has_loops && s->num_ops <= LIGHT_OPS && !loop_is_irregular(s, lanes);
    int64_t extent = op_attr(lanes, ATTR_TILE, loop_constant_extent(lanes));
    if (is_light && (extent < 0 || extent >= (int64_t)2 * LINE_VECTORS * SCALAR_REPEAT))
        layout.repeat = (int)max_i64((has_narrow_elements(s, lanes) ? 2 : 1) * SCALAR_REPEAT / layout.vector, 1);
    return layout;
}

/* A thread holds a square of vectors, so both sides of the transpose move whole vectors, and whole sectors a warp. */
static int lay_crossing(const Survey *s, Op *crossing, Flavour flavour, int spacing) {
    Layout layout = SERIAL_LAYOUT;
    layout.vector = flavour == FLAVOUR_SCALAR ? 1 : (int)min_i64(axis_vector(s, crossing), LINE_VECTORS);
    layout.repeat = layout.vector == 1 && s->num_ops <= LIGHT_OPS && !s->has_loops ? 2 : 1;
    layout.spread = (int)min_i64(useful_threads(crossing, layout), BLOCK_THREADS / spacing);
    layout.spacing = spacing;
    loop_set_layout(crossing, layout);
    return spacing * layout.spread;
}

static void lay_shared_loads(const Survey *s, const Op *lanes) {
    for (int i = s->axes.count - 1; i >= 0 && s->num_ops <= LIGHT_OPS; i--) {
        Op *axis = s->axes.items[i];
        if (axis == lanes || loop_is_irregular(s, axis) || !axis_shares_loads(s, axis, lanes))
            continue;
        Layout layout = loop_layout(axis);
        int most = layout_slots(loop_layout(lanes)) > REUSE_REPEAT ? REUSE_REPEAT / 2 : REUSE_REPEAT;
        layout.repeat = layout.vector > 1 ? 1 : (int)min_i64(most, useful_threads(axis, layout));
        loop_set_layout(axis, layout);
        return;
    }
}

static bool writes_along(const Survey *s, const Op *axis) {
    VEC_FOR(access, &s->accesses)
        if (access->along == axis && op_has(access->op, WRITES))
            return true;
    return false;
}

/* One thread takes a whole tile of an axis, so that its indices are neighbours. */
static void hold_whole(Op *axis, int indices) {
    Layout layout = SERIAL_LAYOUT;
    layout.repeat = indices;
    loop_set_layout(axis, layout);
    op_set_attr(axis, ATTR_TILE, indices);
}

static int lay_transpose(const Survey *s, Op *lanes, Op *crossing, Flavour flavour) {
    Layout layout = lane_layout(s, lanes, flavour);
    layout.spread = (int)min_i64(useful_threads(lanes, layout), layout.vector > 1 ? LINE_VECTORS : 2 * LINE_VECTORS);
    loop_set_layout(lanes, layout);
    return lay_crossing(s, crossing, flavour, layout.spread);
}

/* Without vectors, a window's loads are shared by a thread's neighbouring rows instead. */
static int lay_lanes(const Survey *s, Op *lanes, Flavour flavour, int most_lanes) {
    if (most_lanes == 1) {
        hold_whole(lanes, SCALAR_REPEAT);
        return 1;
    }
    Layout layout = lane_layout(s, lanes, flavour);
    Op *rows = layout.vector == 1 ? sliding_axis(s, lanes) : NULL;
    if (rows) {
        layout.repeat = 1;
        most_lanes *= s->axes.count == 2 ? 4 : 1; // No other axis can fill the block.
        hold_whole(rows, (int)min_i64(points_that_unroll(s), WINDOW_ROWS));
    }
    layout.spread = (int)min_i64(useful_threads(lanes, layout), most_lanes);
    loop_set_layout(lanes, layout);
    return layout.spread;
}

/* Whether the grid does little more than add up columns of one array, a vector at a time. */
static bool is_light_stream(const Survey *s, const Op *lanes) {
    int streams = 0, bytes = 0, points = layout_slots(loop_layout(lanes));
    VEC_FOR(access, &s->accesses)
        if (access->in_loop && access->near == lanes) {
            streams++;
            bytes = points * type_bytes(access_array(access->op)->type);
        }
    if (streams != 1 || bytes > s->target->vector_bytes || points > STREAM_POINTS)
        return false;
    const Op *loop = s->teams.count == 1 ? s->main : NULL;
    return loop && loop->kind == OP_REDUCE && loop->results.count == 1 && !loop_holds_loops(loop) &&
           !loop_is_irregular(s, loop) && !op_has_attr(loop, ATTR_TILE) && window_size(s) == 1 &&
           op_parent(loop) == s->axes.items[s->axes.count - 1] && s->num_ops <= STREAM_OPS;
}

/* Such a launch has few threads, so each needs many loads in flight. Left alone, ptxas would save their registers. */
static void deepen_stream(Variant *variant) {
    const Survey *s = &variant->survey;
    Layout layout = loop_layout(s->main);
    layout.repeat = STREAM_LOADS;
    loop_set_layout(s->main, layout);
    op_set_attr(s->grid, ATTR_RESIDENT, 4 * BLOCK_THREADS / variant->threads);
}

static void add_points(Variants *variants, Flavour flavour, int most_lanes, Value *condition) {
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    const Survey *s = &variant.survey;
    Op *lanes = lane_axis(s), *crossing = crossing_axis(s, lanes);
    // Without vectors, only one side of a transpose can fill its sectors. The cache mends that for loads alone.
    if (crossing && flavour == FLAVOUR_SCALAR && writes_along(s, crossing)) {
        Op *loaded = lanes;
        lanes = crossing;
        crossing = loaded;
    }
    int spacing = crossing ? lay_transpose(s, lanes, crossing, flavour) : lay_lanes(s, lanes, flavour, most_lanes);
    lay_shared_loads(s, lanes);
    variant.threads = spread_axes(&variant, spacing, BLOCK_THREADS);
    honour_tiles(s);

    int points = 1;
    VEC_FOR(axis, &s->axes)
        points *= layout_slots(loop_layout(*axis));
    if (points == layout_slots(loop_layout(lanes)) && is_light_stream(s, lanes) && variant.threads == BLOCK_THREADS)
        deepen_stream(&variant);
    text_printf(&variant.description, "%d point%s to a thread, %d thread%s along '%s'", points, points > 1 ? "s" : "",
                loop_layout(lanes).spread, loop_layout(lanes).spread > 1 ? "s" : "", loop_name(lanes));
    variant_finish(variants, &variant);
}

void plan_points(Variants *variants) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s);
    int vector = axis_vector(s, lanes);
    bool has_choice = s->axes.count > 1 && !crossing_axis(s, lanes) && !op_has_attr(lanes, ATTR_TILE);
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour++) {
        bool needs_shift = flavour == FLAVOUR_RAGGED && !can_align_unshifted(s, lanes, vector);
        if (needs_shift || !flavour_is_useful(s, lanes, vector, flavour))
            continue;
        // A scan's steps wait for each other, so while threads are few, each is better off with one point.
        Value *enough = variants_always(variants);
        if (flavour != FLAVOUR_SCALAR && vector > 1 && op_holds_kind(s->grid, OP_SCAN)) {
            Value *few = variants_points_at_most(variants, (int64_t)s->target->processors * 2 * BLOCK_THREADS * vector);
            enough = build_unary(&variants->head, OP_NOT, few);
        }
        // Short rows leave threads to the axis before. A row of up to four tiles wastes little of its last one.
        int slots = layout_slots(lane_layout(s, lanes, flavour));
        if (has_choice && loop_constant_extent(lanes) < 0) {
            if (flavour == FLAVOUR_SCALAR && slots > 1)
                add_points(variants, flavour, 1, variants_extent_at_most(variants, lanes, SCALAR_REPEAT));
            Value *is_short = variants_extent_at_most(variants, lanes, (int64_t)3 * LINE_VECTORS * slots);
            add_points(variants, flavour, LINE_VECTORS, variants_both(variants, enough, is_short));
        }
        add_points(variants, flavour, has_choice ? s->target->lanes : BLOCK_THREADS, enough);
    }
}

static void add_columns(Variants *variants, Flavour flavour, int most_vectors, Value *condition) {
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    const Survey *s = &variant.survey;
    Op *lanes = lane_axis(s);
    Layout layout = SERIAL_LAYOUT;
    layout.vector = flavour == FLAVOUR_SCALAR ? 1 : axis_vector(s, lanes);
    layout.spread = (int)min_i64(useful_threads(lanes, layout), layout.vector > 1 ? most_vectors : s->target->lanes);
    loop_set_layout(lanes, layout);
    variant.threads = 2 * BLOCK_THREADS;
    Layout team = {.vector = 1, .spread = variant.threads / layout.spread, .spacing = layout.spread};
    VEC_FOR(loop, &s->teams) {
        bool is_plain = !loop_is_irregular(s, *loop) && !loop_holds_loops(*loop) && s->num_ops <= LIGHT_OPS;
        team.repeat = is_plain ? SCALAR_REPEAT : 1;
        // A scan's threads exchange totals once for each repeat, so each takes its steps as one run.
        Layout run = {.vector = team.repeat, .spread = team.spread, .spacing = team.spacing, .repeat = 1};
        loop_set_layout(*loop, (*loop)->kind == OP_SCAN ? run : team);
    }
    if (is_light_stream(s, lanes))
        deepen_stream(&variant);
    text_printf(&variant.description, "%d points to a block, along '%s'; %d threads share each loop over '%s'",
                (int)layout_tile(layout), loop_name(lanes), team.spread, loop_name(s->main));
    variant_finish(variants, &variant);
}

void plan_columns(Variants *variants) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s);
    bool is_along = inner_loops_follow(s, lanes) && !survey_has_irregular_axis(s);
    int vector = is_along ? axis_vector(s, lanes) : 1;
    // Below this many points, their threads could not keep enough loads in flight; or, spread over a block each, the
    // points would still not be too many.
    int64_t few = (int64_t)s->target->processors * (is_along ? 2 * BLOCK_THREADS * vector : s->target->lanes);
    few /= is_along && s->main->kind == OP_SCAN ? SHARED_SCAN_COST : 1;
    Value *condition = variants_points_at_most(variants, few);
    if (survey_host_knows_range(s, s->main)) {
        Value *is_short = variants_extent_at_most(variants, s->main, COLUMN_MIN_TERMS - 1);
        condition = variants_both(variants, condition, build_unary(&variants->head, OP_NOT, is_short));
    }
    if (!is_along) {
        plan_long_rows(variants, condition);
        return;
    }
    if (vector > 1 ? flavour_is_useful(s, lanes, vector, FLAVOUR_WHOLE) : window_size(s) > 1) {
        // Nothing splits a scan along its steps, so blocks take as little as a sector of each, to be many.
        Value *leave_idle =
            variants_points_at_most(variants, (int64_t)s->target->processors * LINE_VECTORS * vector / 2);
        if (s->main->kind == OP_SCAN && vector > 1)
            add_columns(variants, FLAVOUR_WHOLE, SECTOR_VECTORS, variants_both(variants, condition, leave_idle));
        add_columns(variants, FLAVOUR_WHOLE, LINE_VECTORS, condition);
    }
    add_columns(variants, FLAVOUR_SCALAR, LINE_VECTORS, condition);
}
