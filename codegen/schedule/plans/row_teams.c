#include "codegen/schedule/plans/row_teams.h"

#include "codegen/schedule/reshape/flatten_axes.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

/* Loops over the main loop's range get its layout. The others get what suits them on the same threads. */
static Layout team_loop_layout(const Variant *variant, const Op *loop, Layout row) {
    const Survey *s = &variant->survey;
    if (loop == s->main || loop_is_pass(s, loop))
        return row;
    Layout layout = {.vector = 1, .spread = row.spread, .spacing = 1, .repeat = 1};
    int64_t extent = loop_constant_extent(loop);
    if (variant->flavour != FLAVOUR_SCALAR)
        layout.vector = survey_vector(s, loop);
    while (extent >= 0 && layout.vector > 1 && layout_tile(layout) >= 2 * extent)
        layout.vector /= 2;
    if (loop_is_plain(s, loop) && layout.vector == 1)
        layout.repeat = (int)clamp_i64(extent < 0 ? INT32_MAX : cdiv_i64(extent, row.spread), 1, VECTORS_IN_FLIGHT);
    return layout;
}

static void describe(Variant *variant, RowShape shape, int kept_arrays) {
    const Survey *s = &variant->survey;
    Text *text = &variant->description;
    int spread = shape.row.spread, lanes = s->target->lanes;
    text_printf(text, "each row over '%s' to ", loop_name(s->main));
    if (spread == 1)
        text_puts(text, "a thread");
    else if (spread < lanes)
        text_printf(text, "%d lanes of a warp", spread);
    else if (spread == lanes)
        text_puts(text, "a warp");
    else if (variant->cluster == 1)
        text_puts(text, "a block");
    else
        text_printf(text, "a cluster of %d blocks", variant->cluster);
    if (shape.row.steps == 1)
        text_printf(text, ", up to %d at once%s", (int)layout_tile(shape.row), kept_arrays ? ", kept on chip" : "");
    else
        text_printf(text, ", streamed %d at a time", (int)layout_tile(shape.row));
}

/* Leaves room for the buffers through which warps merge their results. */
static int points_that_fit(const Survey *s) {
    int64_t room = s->target->max_shared_bytes / 4;
    return 1 << log2_i64(clamp_i64(room / max_i64(s->team_scratch_bytes, 1), 1, s->target->max_threads));
}

void rows_add(const Rows *rows, RowShape shape, Value *condition) {
    Variant variant;
    if (!variant_start(rows->variants, &variant, rows->flavour,
                       variants_both(rows->variants, rows->condition, condition)))
        return;
    const Survey *s = &variant.survey;
    int spread = shape.row.spread;
    if (spread < s->target->lanes)
        variant.survey = flatten_axes(s);
    VEC_FOR(loop, &s->teams)
        loop_set_layout(*loop, team_loop_layout(&variant, *loop, shape.row));
    if (spread > s->target->lanes) {
        variant.threads = (int)min_i64(spread, shape.threads);
        variant.cluster = spread / variant.threads;
    } else {
        Op *last = survey_last_axis(s);
        Layout points = SERIAL_LAYOUT;
        points.repeat = loop_constant_extent(last) < 0 || loop_constant_extent(last) >= 64 ? shape.point_repeat : 1;
        points.steps = shape.point_steps;
        loop_set_layout(last, points);
        int64_t wanted = op_has_attr(last, ATTR_TILE) ? s->target->max_threads / 4 : shape.threads;
        variant.threads = spread_axes(&variant, spread, (int)min_i64(wanted, (int64_t)spread * points_that_fit(s)));
    }
    // Left to itself, the assembler spills a register or two of these to fit one more block.
    if (rows->flavour == FLAVOUR_SCALAR && spread > s->target->lanes && !survey_host_knows_range(s, s->main))
        op_set_attr(s->grid, ATTR_RESIDENT, 1);
    else if (rows->flavour == FLAVOUR_SCALAR && spread > s->target->lanes && s->main->kind == OP_SCAN &&
             survey_vector(s, s->main) > 1)
        op_set_attr(s->grid, ATTR_RESIDENT, max_i64(KEPT_THREADS / variant.threads, 1));
    if (shape.registers)
        op_set_attr(s->grid, ATTR_RESIDENT, max_i64(PROCESSOR_REGISTERS / shape.registers / variant.threads, 1));
    describe(&variant, shape, rows->kept_arrays);
    variant_finish(rows->variants, &variant);
}

RowShape rows_streamed(const Rows *rows, int spread) {
    spread = (int)clamp_i64(spread, rows->least_spread, rows->most_spread);
    Layout row = {.vector = rows->vector, .spread = spread, .spacing = 1, .repeat = rows->repeat};
    return (RowShape){row, 1,
                      .threads = spread <= rows->s->target->lanes ? rows->s->target->row_threads
                                                                  : rows->s->target->max_threads};
}

/* A cluster's merges and barriers must stand outside any branch or loop. */
static bool suits_cluster(const Survey *s) {
    const Op *last = survey_last_axis(s);
    VEC_FOR(team, &s->teams)
        if (op_parent(*team) != last || (*team)->kind == OP_SCAN)
            return false;
    FOR_OPS(op, loop_body(last))
        if (op->regions.count && survey_team_of(s, op) != op && (op_holds(op, WRITES) || op_holds_kind(op, OP_WHILE)))
            return false;
    return s->axes.count == 1 && !s->team_scratch_bytes && !survey_has_irregular_axis(s);
}

/* A long last axis takes all of a block's teams, so the axes before it are the same for them all. */
static bool block_has_irregular_axis(const Survey *s) {
    const Op *last = survey_last_axis(s);
    int64_t extent = loop_constant_extent(last);
    bool fills_block = (extent < 0 || extent >= STREAM_THREADS) && !op_has_attr(last, ATTR_TILE);
    return fills_block ? loop_is_irregular(s, last) : survey_has_irregular_axis(s);
}

Rows rows_of(Variants *variants, Flavour flavour, Value *condition) {
    const Survey *s = variants->original;
    Rows rows = {variants, s, flavour, condition, .kept_arrays = survey_kept_loads(s).count};
    rows.vector = flavour == FLAVOUR_SCALAR ? 1 : survey_vector(s, s->main);
    int64_t in_flight = rows.vector == 1 ? 2 * VECTORS_IN_FLIGHT : VECTORS_IN_FLIGHT;
    int64_t room = KEPT_ELEMENTS / max_i64(rows.kept_arrays, 2) / rows.vector;
    in_flight = min_i64(in_flight, (int64_t)1 << log2_i64(max_i64(room, 1)));
    rows.repeat = !loop_is_plain(s, s->main) ? 1
                  : s->num_ops > LIGHT_OPS   ? (int)max_i64(in_flight / 4, 1)
                                             : (int)in_flight;
    rows.repeat = (int)clamp_i64(points_that_unroll(s) / rows.vector, 1, rows.repeat);
    VEC_FOR(team, &s->teams) {
        bool is_pass = (*team)->kind == OP_EACH && loop_is_pass(s, *team);
        int parts = is_pass && rows.kept_arrays ? (int)cdiv_i64(rows.vector, survey_store_vector(s, *team)) : 1;
        rows.vector /= parts;
        rows.repeat *= parts;
    }
    // Points that take different courses cannot share a warp's shuffles.
    rows.least_spread = block_has_irregular_axis(s)                   ? s->target->lanes
                        : flavour == FLAVOUR_WHOLE && rows.vector > 1 ? PAIR
                                                                      : 4;
    rows.most_spread = s->target->max_threads * (suits_cluster(s) ? s->target->max_cluster : 1);
    return rows;
}
