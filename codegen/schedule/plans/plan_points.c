/* Schedules in which the lanes of a warp hold neighbouring points: elementwise work, stencils, gathers, transposes,
 * column sums, and whatever has no better schedule. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/variants/interleave.h"
#include "codegen/schedule/variants/vectorize.h"
#include "codegen/schedule/variants/windows.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_THREADS = 256,
    RECURRENCE_THREADS = 64,
    FEW_ROWS = 5,
    LIGHT_OPS = 96,    // Up to here a point is too little work for a thread.
    SCALAR_REPEAT = 4, // Light points a thread, where they cannot form a vector.
    WINDOW_ROWS = 8,   // That a thread takes, where a window slides down them.
    REUSE_REPEAT = 4,  // Points that share a load from an inner loop, in one thread's registers.
};

/* `tile T` on an axis: a block takes T of its indices, in several steps if its threads and slots hold fewer. */
static void honour_tiles(const Survey *s) {
    VEC_FOR(axis, &s->axes) {
        Layout layout = loop_layout(*axis);
        int64_t steps = op_attr(*axis, ATTR_TILE, 1) / layout_tile(layout);
        layout.steps = (int)clamp_i64(steps, layout.steps, INT32_MAX);
        loop_set_layout(*axis, layout);
    }
}

static bool has_narrow_elements(const Survey *s, const Op *axis) {
    return survey_vector(s, axis) > s->target->vector_bytes / 4;
}

static bool is_light(const Survey *s, const Op *axis) {
    return !s->has_loops && s->num_ops <= LIGHT_OPS && !loop_is_irregular(s, axis);
}

/* The light points that keep enough of a thread's loads in flight. */
static int points_in_flight(const Survey *s, const Op *lanes) {
    return (has_narrow_elements(s, lanes) ? 2 : 1) * SCALAR_REPEAT;
}

static Layout lane_layout(const Survey *s, const Op *lanes, Flavour flavour) {
    Layout layout = SERIAL_LAYOUT;
    layout.vector = flavour == FLAVOUR_SCALAR ? 1 : axis_vector(s, lanes);
    int64_t extent = op_attr(lanes, ATTR_TILE, loop_constant_extent(lanes));
    if (is_light(s, lanes) && (extent < 0 || extent >= (int64_t)2 * LINE_VECTORS * SCALAR_REPEAT))
        layout.repeat = (int)max_i64(points_in_flight(s, lanes) / layout.vector, 1);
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

/* Whether points load mostly what they share along this axis, as in a table of distances between short vectors. */
static bool mostly_loads_shared(const Survey *s, const Op *axis, const Op *lanes) {
    double shared = 0, own = 0;
    VEC_FOR(access, &s->accesses) {
        if (!op_is_within(access->op, lanes) || !index_depends_on(s, access->op, lanes))
            continue;
        double bytes = type_bytes(access_array(access->op)->type);
        for (const Op *loop = op_parent(access->op); loop != lanes; loop = op_parent(loop))
            bytes *= loop_is_small(loop) ? (double)loop_constant_extent(loop) : 1;
        *(index_depends_on(s, access->op, axis) ? &own : &shared) += bytes;
    }
    return !s->has_loops && shared > 2 * own &&
           layout_slots(loop_layout(lanes)) * REUSE_REPEAT <= points_that_unroll(s);
}

static void lay_shared_loads(const Survey *s, const Op *lanes) {
    for (int i = s->axes.count - 1; i >= 0 && s->num_ops <= LIGHT_OPS; i--) {
        Op *axis = s->axes.items[i];
        if (axis == lanes || loop_is_irregular(s, axis) ||
            !(axis_shares_loads(s, axis, lanes) ||
              (layout_slots(loop_layout(axis)) == 1 && mostly_loads_shared(s, axis, lanes))))
            continue;
        Layout layout = loop_layout(axis);
        int most = layout_slots(loop_layout(lanes)) > REUSE_REPEAT ? REUSE_REPEAT / 2 : REUSE_REPEAT;
        layout.repeat = layout.vector > 1 ? 1 : (int)min_i64(most, useful_threads(axis, layout));
        loop_set_layout(axis, layout);
        return;
    }
}

static int count_points(const Survey *s) {
    int points = 1;
    VEC_FOR(axis, &s->axes)
        points *= layout_slots(loop_layout(*axis));
    return points;
}

/* Where the lanes' axis is too short for a thread to take several of its points, it takes them from a long one. */
static void lay_further_points(const Survey *s, const Op *lanes) {
    int repeat = points_in_flight(s, lanes) / count_points(s) / window_size(s);
    for (int i = s->axes.count - 1; i >= 0 && repeat > 1 && is_light(s, lanes); i--) {
        Op *axis = s->axes.items[i];
        Layout layout = loop_layout(axis);
        if (axis == lanes || layout_tile(layout) > 1 || !is_light(s, axis) || useful_threads(axis, layout) < INT32_MAX)
            continue;
        layout.repeat = repeat;
        loop_set_layout(axis, layout);
        return;
    }
}

/* One thread takes a whole tile of an axis, so that its indices are neighbours. */
static void hold_whole(Op *axis, int indices) {
    Layout layout = SERIAL_LAYOUT;
    layout.repeat = indices;
    loop_set_layout(axis, layout);
    loop_suggest_tile(axis, indices);
}

static int lay_transpose(const Survey *s, Op *lanes, Op *crossing, Flavour flavour) {
    Layout layout = lane_layout(s, lanes, flavour);
    layout.spread = (int)min_i64(useful_threads(lanes, layout), layout.vector > 1 ? LINE_VECTORS : 2 * LINE_VECTORS);
    loop_set_layout(lanes, layout);
    return lay_crossing(s, crossing, flavour, layout.spread);
}

static bool takes_long_pieces(const Survey *s, const Op *lanes) {
    return is_light(s, lanes) && loop_constant_extent(lanes) < 0 && window_size(s) == 1 &&
           !op_holds_kind(s->grid, OP_ATOMIC);
}

/* Without vectors, a window's loads are shared by a thread's neighbouring rows instead. */
static int lay_lanes(const Survey *s, Op *lanes, Flavour flavour, int most_lanes) {
    if (most_lanes == 1) {
        hold_whole(lanes, SCALAR_REPEAT);
        return 1;
    }
    Layout layout = lane_layout(s, lanes, flavour);
    int parts = s->has_loops || window_size(s) > 1 ? 1 : (int)cdiv_i64(layout.vector, survey_store_vector(s, lanes));
    layout.vector /= parts;
    layout.repeat *= parts;
    // Each of a block's warps then takes its own row, and should ask memory for a longer piece of it.
    if (most_lanes == s->target->lanes && parts == 1 && takes_long_pieces(s, lanes))
        layout.repeat *= 2;
    Op *rows = layout.vector == 1 && !stores_odd_records(s, lanes) ? sliding_axis(s, lanes) : NULL;
    if (rows) {
        layout.repeat = 1;
        most_lanes *= s->axes.count == 2 ? 4 : 1; // No other axis can fill the block.
        hold_whole(rows, (int)min_i64(points_that_unroll(s), WINDOW_ROWS));
    }
    layout.spread = (int)min_i64(useful_threads(lanes, layout), most_lanes);
    loop_set_layout(lanes, layout);
    return layout.spread;
}

/* The points of a recurrence tend to be few and long, so small blocks spread them over more processors. */
static int block_threads(const Survey *s) {
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (op->kind == OP_SCAN && op_holds(op, WRITES) && !op_has_attr(op, ATTR_IN_ORDER) &&
            !op_has_attr(op, ATTR_ASSOCIATIVE))
            return RECURRENCE_THREADS;
    return BLOCK_THREADS;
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
    if (loop_constant_extent(lanes) >= 0)
        lay_further_points(s, lanes);
    variant.threads = spread_axes(&variant, spacing, block_threads(s));
    honour_tiles(s);

    int points = count_points(s);
    if (points == layout_slots(loop_layout(lanes)) && variant.threads == BLOCK_THREADS)
        deepen_light_stream(&variant, lanes);
    text_printf(&variant.description, "%d point%s to a thread, %d thread%s along '%s'", points, points > 1 ? "s" : "",
                loop_layout(lanes).spread, loop_layout(lanes).spread > 1 ? "s" : "", loop_name(lanes));
    variant_finish(variants, &variant);
}

/* Too few rows to give each of a block's warps one, so its threads all go along them. */
static void add_few_rows(Variants *variants, Flavour flavour, int slots) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s);
    if (lanes == s->grid || !is_light(s, lanes) || loop_constant_extent(op_parent(lanes)) >= 0)
        return;
    Value *are_few = variants_extent_at_most(variants, op_parent(lanes), FEW_ROWS);
    Value *are_long = variants_extent_exceeds(variants, lanes, (int64_t)BLOCK_THREADS * slots);
    add_points(variants, flavour, BLOCK_THREADS, variants_both(variants, are_few, are_long));
}

/* While threads are few, each is better off with one point that loops; more so if its steps wait for each other. */
static Value *affords_vectors(Variants *variants, int vector) {
    const Survey *s = variants->original;
    int64_t threads = op_holds_kind(s->grid, OP_SCAN) ? 2 * BLOCK_THREADS : s->has_loops ? BLOCK_THREADS / 2 : 0;
    return threads ? variants_points_exceed(variants, s->target->processors * threads * vector)
                   : variants_always(variants);
}

void plan_points(Variants *variants) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s);
    bool is_transpose = crossing_axis(s, lanes) && is_light(s, lanes);
    if (is_transpose)
        plan_narrow_transposes(variants);
    int vector = axis_vector(s, lanes);
    bool has_choice = s->axes.count > 1 && !crossing_axis(s, lanes) && !op_has_attr(lanes, ATTR_TILE);
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour++) {
        if (is_transpose && flavour == FLAVOUR_SCALAR)
            plan_staged_transpose(variants);
        bool needs_shift = flavour == FLAVOUR_RAGGED && !can_align_unshifted(s, lanes, vector);
        if (needs_shift || !flavour_is_useful(s, lanes, vector, flavour))
            continue;
        Value *enough =
            flavour != FLAVOUR_SCALAR && vector > 1 ? affords_vectors(variants, vector) : variants_always(variants);
        // Short rows leave threads to the axis before. A row of up to four tiles wastes little of its last one.
        int slots = layout_slots(lane_layout(s, lanes, flavour));
        if (has_choice && loop_constant_extent(lanes) < 0) {
            if (flavour == FLAVOUR_SCALAR && slots > 1)
                add_points(variants, flavour, 1, variants_extent_at_most(variants, lanes, SCALAR_REPEAT));
            Value *is_short = variants_extent_at_most(variants, lanes, (int64_t)3 * LINE_VECTORS * slots);
            add_points(variants, flavour, LINE_VECTORS, variants_both(variants, enough, is_short));
        }
        if (has_choice)
            add_few_rows(variants, flavour, slots);
        add_points(variants, flavour, has_choice ? s->target->lanes : block_threads(s), enough);
    }
}
