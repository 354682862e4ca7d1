/* The schedule for a few long associative scans: each tile of the scan has a block of its own, and the blocks hand
 * their totals on through workspace, all in one pass (codegen/lower/look_back.c), or where blocks may not wait
 * for each other, in two (scan_totals.c).
 *
 * Every block of a point runs what comes before the scan, and only the last one what comes after. So the point's
 * stores move behind the scan, and must not meet the scan's own accesses: other blocks may still be making those. */
#include "codegen/schedule/plans/plans.h"

#include "compiler/ir/memory.h"
#include "compiler/ir/prover.h"
#include "support/numbers.h"

enum {
    CHAINED_THREADS = 128,
    CHAINED_BYTES = 256,    // Of loads that a thread holds while it waits for the tiles before its own.
    MOST_SLOTS = 64,        //
    ROWS_PER_PROCESSOR = 4, // With more, a block to each row keeps the device busy.
    FEW_COLUMNS = 64,       // Where memory lies across the scans, a block uses only part of each sector that it reads.
    LEAST_TILES = 2,
};

static bool are_apart(Prover *prover, const Op *a, const Op *b) {
    for (int axis = 0; axis < access_num_indices(a); axis++)
        if (prover_shows_less(prover, access_index(a, axis), access_index(b, axis)) ||
            prover_shows_less(prover, access_index(b, axis), access_index(a, axis)))
            return true;
    return false;
}

static bool meets_scan(const Survey *s, const Op *store, Prover *prover) {
    FOR_NESTED_OPS(op, loop_body(s->main)) {
        if (!op_has(op, ACCESS) || access_array(op) != access_array(store))
            continue;
        prover_enter(prover, op);
        if (!are_apart(prover, op, store))
            return true;
    }
    return false;
}

static bool can_chain(const Survey *s) {
    const Op *last = survey_last_axis(s);
    if (!s->main || s->main->kind != OP_SCAN || op_parent(s->main) != last || !survey_host_knows_range(s, s->main))
        return false;
    // Totals that are scanned by a launch take an array for each carry's term, scale and keep.
    if (s->target->max_arrays && s->accesses.count + 3 * s->main->results.count > s->target->max_arrays)
        return false;
    Prover *prover = prover_create(s->arena);
    FOR_OPS(op, loop_body(last)) {
        bool is_harmless = op == s->main || op->kind == OP_YIELD || op_has(op, ELEMENTWISE | FAULTS) ||
                           (op->kind == OP_LOAD && !op_may_write(s->grid, access_array(op))) ||
                           (op->kind == OP_STORE && !meets_scan(s, op, prover));
        if (!is_harmless)
            return false;
    }
    return true;
}

static Layout chained_layout(const Survey *s, Flavour flavour) {
    Layout layout = {.vector = 1, .spread = CHAINED_THREADS, .spacing = 1, .repeat = 1};
    if (flavour != FLAVOUR_SCALAR)
        layout.vector = survey_vector(s, s->main);
    int64_t step_bytes = 0;
    FOR_NESTED_OPS(op, loop_body(s->main))
        step_bytes += op->kind == OP_LOAD ? type_bytes(type_widened(access_array(op)->type)) : 0;
    int64_t slots = clamp_i64(CHAINED_BYTES / max_i64(step_bytes, 1), 1, MOST_SLOTS);
    if (loop_is_plain(s, s->main))
        layout.repeat = (int)clamp_i64(slots / layout.vector, 1, MOST_SLOTS / 4);
    if (op_has_attr(s->main, ATTR_TILE)) {
        int64_t vectors = op_attr(s->main, ATTR_TILE, 1) / layout.vector;
        layout.spread = (int)clamp_i64(vectors, s->target->lanes, layout.spread);
        layout.repeat = (int)clamp_i64(vectors / layout.spread, 1, layout.repeat);
    }
    return layout;
}

static void sink_stores(Op *scan) {
    for (Op *op = scan->prev, *prev; op; op = prev) {
        prev = op->prev;
        if (op->kind == OP_STORE)
            op_move(op, scan->parent, scan->next);
    }
}

static void add_chained(Variants *variants, Flavour flavour, Value *few) {
    const Op *scan = variants->original->main;
    Layout layout = chained_layout(variants->original, flavour);
    int64_t tile = layout_tile(layout);
    Value *condition = variants_both(variants, few, variants_extent_exceeds(variants, scan, LEAST_TILES * tile));
    Value *fits_tree = variants_extent_at_most(variants, scan, (MAX_CHAINED_TILES - 1) * tile);
    Variant variant;
    if (!variant_start(variants, &variant, flavour, variants_both(variants, condition, fits_tree)))
        return;
    Op *copy = variant.survey.main;
    sink_stores(copy);
    loop_set_layout(copy, layout);
    op_set_attr(copy, ATTR_CHAINED, 1);
    variant.threads = layout.spread;
    text_printf(&variant.description, "each scan over '%s' to a chain of blocks, %d steps to each", loop_name(copy),
                (int)tile);
    variant_finish(variants, &variant);
}

void plan_chained(Variants *variants) {
    const Survey *s = variants->original;
    if (s->target->lanes == 1 || !can_chain(s))
        return;
    bool lies_across = survey_weight_along(s, lane_axis(s)) > survey_weight_along(s, s->main);
    Value *few =
        variants_points_at_most(variants, lies_across ? FEW_COLUMNS : ROWS_PER_PROCESSOR * s->target->processors);
    int vector = survey_vector(s, s->main);
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour++)
        if (flavour == FLAVOUR_SCALAR || (vector > 1 && flavour_is_useful(s, s->main, vector, flavour)))
            add_chained(variants, flavour, few);
}
