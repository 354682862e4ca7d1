/* Schedules for short rows that share one array, as in a sparse matrix. Their lengths are data, but the host knows
 * their mean: the entries over the points. */
#include "codegen/schedule/plans/row_teams.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    SHORT_ROW_LANES = 8,
    GATHER_STEPS = 4,
    GATHER_BLOCKS = 8, // A processor.
};

/* Teams whose ranges differ can still share a warp, if those are all that they disagree on. */
static bool only_team_loops_steer(const Survey *s) {
    FOR_NESTED_OPS(op, loop_body(survey_last_axis(s))) {
        bool steers = op->kind == OP_SCRATCH || (op->kind == OP_IF ? loop_holds_loops(op) : op->regions.count > 0);
        if (survey_team_of(s, op) ? op->kind == OP_SCAN || op->kind == OP_WHILE : steers)
            return false;
    }
    return true;
}

static bool has_gather(const Survey *s) {
    VEC_FOR(access, &s->accesses)
        if (!access->along && op_is_within(access->op, s->main))
            return true;
    return false;
}

/* Neighbouring rows tend to gather neighbouring elements, which a block finds in its first-level cache. So blocks are
 * large, and where that still leaves several rounds of them, each takes a few tiles of rows in turn. */
static void add_gathering_rows(const Rows *rows, RowShape shape, Value *condition) {
    shape.threads = KEPT_THREADS;
    RowShape stepped = shape;
    stepped.point_steps = GATHER_STEPS;
    int64_t block_points = (int64_t)GATHER_STEPS * shape.threads / shape.row.spread;
    Value *are_many =
        variants_points_exceed(rows->variants, block_points * GATHER_BLOCKS * rows->s->target->processors);
    rows_add(rows, stepped, variants_both(rows->variants, condition, are_many));
    rows_add(rows, shape, condition);
}

void plan_compressed_rows(Variants *variants) {
    const Survey *s = variants->original;
    const Op *walk = NULL;
    VEC_FOR(access, &s->accesses)
        if (access->along == s->main && array_rank(access_array(access->op)) == 1 &&
            !value_is_const(loop_lo(s->main)) && survey_is_host(s, array_size(access_array(access->op), 0)))
            walk = access->op;
    // The mean of a split's partial results hides the very row that it was made for.
    if (walk && op_has_attr(s->main, ATTR_BRIEF))
        return;
    if (!walk || survey_host_knows_range(s, s->main) || !loop_is_plain(s, s->main) || op_has_attr(s->main, ATTR_TILE) ||
        s->axes.count > 1)
        return;
    Rows rows = rows_of(variants, FLAVOUR_SCALAR, variants_always(variants));
    bool can_share_warp = only_team_loops_steer(s);
    rows.least_spread = can_share_warp ? 2 : s->target->lanes;
    rows.repeat = can_share_warp ? (int)min_i64(rows.repeat, VECTORS_IN_FLIGHT) : 1;
    Value *points = build_extent(&variants->head, s->grid), *entries = array_size(access_array(walk), 0);
    for (int spread = rows.least_spread; spread <= SHORT_ROW_LANES || spread == rows.least_spread; spread *= 2) {
        Value *most = build_binary_int(&variants->head, OP_MUL, points, (int64_t)3 * spread * rows.repeat);
        RowShape shape = rows_streamed(&rows, spread);
        Value *are_short = build_binary(&variants->head, OP_LE, entries, most);
        if (can_share_warp && has_gather(s))
            add_gathering_rows(&rows, shape, are_short);
        else
            rows_add(&rows, shape, are_short);
    }
}
