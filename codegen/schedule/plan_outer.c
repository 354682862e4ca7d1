/* Schedules for a reduction that pairs each row of one operand with each row of another, where no tensor core takes it:
 * `f32` and `f64` products, tables of distances, shortest paths.
 *
 * A thread holds a square of results, so each element that it loads serves a whole side of the square. The first-level
 * cache shares those loads among the block's threads, which therefore need no barrier. Where both operands lie along
 * the reduction, a few lanes take neighbouring parts of it, so that each access still fills whole sectors. */
#include "codegen/schedule/plans.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    SIDE_POINTS = 8, // Along each side of a thread's square.
    BLOCK_THREADS = 128,
    ACROSS_LANES = 16, // Of a warp, along one side and the reduction.
    STEP_TERMS = 2,    // More would cost a resident block in registers.
    TEAM_LANES = 4,
    TERM_OPS = 24,    // A heavier term is bound by its arithmetic anyway.
    POINT_OPS = 160,  // All of them are repeated for each result.
    LEAST_TERMS = 16, // With fewer, the stores take longer than the reduction.
};

typedef struct {
    Op *reduce;
    Op *lanes, *rows; // The two axes. The first takes neighbouring lanes.
} Outer;

/* The one loop in a grid that is no axis, if it is a light reduction that all points run alike. */
static Op *only_reduction(const Survey *s) {
    Op *found = NULL, *last = s->axes.items[s->axes.count - 1];
    FOR_NESTED_OPS(op, loop_body(last)) {
        if (!op->regions.count || (op->kind == OP_IF && !op_holds(op, LOOP)))
            continue;
        if (found || op->kind != OP_REDUCE || op_parent(op) != last)
            return NULL;
        found = op;
    }
    bool is_light = found && found->results.count == 1 && loop_num_ops(found) <= TERM_OPS && s->num_ops <= POINT_OPS;
    return is_light && !loop_is_small(found) && !op_has_attr(found, ATTR_TILE) ? found : NULL;
}

/* Whether the reduction loads something that varies with `axis`, and nothing that varies with `other` as well. */
static bool has_own_operand(const Survey *s, const Op *reduce, const Op *axis, const Op *other) {
    bool found = false;
    VEC_FOR(access, &s->accesses) {
        if (!op_is_within(access->op, reduce) || !depends_on(&s->deps, op_result(access->op, 0), axis))
            continue;
        if (depends_on(&s->deps, op_result(access->op, 0), other))
            return false;
        found = true;
    }
    return found;
}

static bool can_be_side(const Survey *s, const Op *axis) {
    return !loop_is_irregular(s, axis) && !loop_is_small(axis) && !op_has_attr(axis, ATTR_TILE);
}

static bool operand_lies_along(const Survey *s, const Op *reduce, const Op *loop) {
    VEC_FOR(access, &s->accesses)
        if (access->along == loop && op_is_within(access->op, reduce))
            return true;
    return false;
}

static bool find_outer(const Survey *s, Outer *outer) {
    Op *reduce = only_reduction(s);
    for (int j = s->axes.count - 1; reduce && j > 0; j--)
        for (int i = j - 1; i >= 0; i--) {
            Op *x = s->axes.items[j], *y = s->axes.items[i];
            if (can_be_side(s, x) && can_be_side(s, y) && has_own_operand(s, reduce, x, y) &&
                has_own_operand(s, reduce, y, x)) {
                bool swaps = !operand_lies_along(s, reduce, x) && operand_lies_along(s, reduce, y);
                *outer = (Outer){reduce, swaps ? y : x, swaps ? x : y};
                return true;
            }
        }
    return false;
}

static int vector_along(const Variant *variant, const Outer *outer, const Op *loop, int most) {
    const Survey *s = &variant->survey;
    bool pays = variant->flavour == FLAVOUR_WHOLE && operand_lies_along(s, outer->reduce, loop);
    return pays ? (int)min_i64(survey_vector(s, loop), most) : 1;
}

static void lay_side(const Variant *variant, const Outer *outer, Op *axis, int side, int spread, int spacing) {
    int vector = vector_along(variant, outer, axis, side);
    loop_set_layout(axis, (Layout){.vector = vector, .spread = spread, .spacing = spacing, .repeat = side / vector});
}

static void add_squares(Variants *variants, Flavour flavour, int side, Value *condition) {
    Variant variant;
    Outer outer;
    if (!variant_start(variants, &variant, flavour, condition) || !find_outer(&variant.survey, &outer))
        return;
    bool shares_terms = !operand_lies_along(&variant.survey, outer.reduce, outer.lanes);
    int team = shares_terms ? TEAM_LANES : 1, across = ACROSS_LANES / team;
    bool is_wide = type_bytes(op_result(outer.reduce, 0)->type) > 4;
    int terms = shares_terms && !is_wide ? 2 * STEP_TERMS : STEP_TERMS;
    int vector = vector_along(&variant, &outer, outer.reduce, terms);
    loop_set_layout(outer.reduce, (Layout){.vector = vector, .spread = team, .spacing = 1, .repeat = terms / vector});
    op_set_attr(outer.reduce, ATTR_IN_ORDER, 1);
    lay_side(&variant, &outer, outer.lanes, side, across, team);
    lay_side(&variant, &outer, outer.rows, side, BLOCK_THREADS / across / team, across * team);
    variant.threads = BLOCK_THREADS;
    text_printf(&variant.description, "%d × %d points to %s, along '%s' and '%s'", side, side,
                team > 1 ? "a few lanes" : "a thread", loop_name(outer.rows), loop_name(outer.lanes));
    variant_finish(variants, &variant);
}

static Value *extent_reaches(Variants *variants, const Op *loop, int64_t least) {
    return build_unary(&variants->head, OP_NOT, variants_extent_at_most(variants, loop, least - 1));
}

/* Whether squares of this side fill their blocks, and those the device. */
static Value *squares_fill(Variants *variants, const Outer *outer, int side) {
    const Survey *s = variants->original;
    int64_t least = (int64_t)s->target->processors * BLOCK_THREADS * side * side;
    Value *fills = build_unary(&variants->head, OP_NOT, variants_points_at_most(variants, least));
    fills = variants_both(variants, fills, extent_reaches(variants, outer->lanes, (int64_t)12 * side));
    fills = variants_both(variants, fills, extent_reaches(variants, outer->rows, (int64_t)6 * side));
    if (survey_host_knows_range(s, outer->reduce))
        fills = variants_both(variants, fills, extent_reaches(variants, outer->reduce, LEAST_TERMS));
    return fills;
}

void plan_outer(Variants *variants) {
    Outer outer;
    if (variants->original->target->lanes == 1 || !find_outer(variants->original, &outer))
        return;
    int side = SIDE_POINTS;
    add_squares(variants, FLAVOUR_WHOLE, side, squares_fill(variants, &outer, side));
    add_squares(variants, FLAVOUR_WHOLE, side / 2, squares_fill(variants, &outer, side / 2));
    add_squares(variants, FLAVOUR_SCALAR, side / 2, squares_fill(variants, &outer, side / 2));
}
