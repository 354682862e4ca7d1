#include "codegen/schedule/variants/axes.h"

#include "codegen/schedule/variants/interleave.h"
#include "codegen/schedule/variants/windows.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum { HEAVY_OPS = 400 }; // From here on a point is too much code to repeat.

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

int64_t useful_threads(const Op *axis, Layout layout) {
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

bool inner_loops_follow(const Survey *s, const Op *axis) {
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
    return strided >= dense || (s->target->lanes > 1 && !s->has_loops && stores_odd_records(s, axis));
}

int points_that_unroll(const Survey *s) { return 1 << log2_i64(max_i64(MAX_SLOTS / window_size(s), 1)); }

int axis_vector(const Survey *s, const Op *axis) {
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
