/* A schedule in which a block of a given size takes each point, and spreads over its inner loops. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/transfers/transfers.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    VECTORS_IN_FLIGHT = 4,
    ROWS_AT_ONCE = 16, // Reductions whose merges overlap.
    LIGHT_OPS = 32,
};

static Layout block_loop_layout(const Variant *variant, const Op *loop) {
    const Survey *s = &variant->survey;
    Layout layout = {.vector = 1, .spread = variant->threads, .spacing = 1, .repeat = 1};
    int64_t extent = loop_longest_extent(s, loop);
    if (variant->flavour != FLAVOUR_SCALAR)
        layout.vector = survey_vector(s, loop);
    while (layout.vector > 1 && layout_tile(layout) >= 2 * extent)
        layout.vector /= 2;
    // A copy that only stands in for the copy engine is not worth much code.
    bool is_plain = !loop_is_irregular(s, loop) && !loop_holds_loops(loop);
    if (is_plain && (variant->flavour == FLAVOUR_SCALAR || !is_alternative_copy(loop)))
        layout.repeat = (int)clamp_i64(cdiv_i64(extent, layout_tile(layout)), 1, VECTORS_IN_FLIGHT);
    layout.steps = extent <= layout_tile(layout);
    return layout;
}

/* Whether it is an `each` of little more than reductions that the block makes in one step. Merging a reduction is a
 * chain of shuffles, so one at a time would leave the block waiting. */
static bool is_list_of_rows(const Survey *s, const Op *loop) {
    if (loop->kind != OP_EACH || loop_is_team(loop) || loop_is_irregular(s, loop) ||
        layout_slots(loop_layout(loop)) > 1 || team_layout(loop).spread == 1)
        return false;
    int ops = 0;
    FOR_NESTED_OPS(op, loop_body(loop)) {
        bool is_row = op->kind == OP_REDUCE && loop_is_team(op) && loop_layout(op).steps == 1;
        if (++ops > LIGHT_OPS || (op->regions.count && !is_row) || (op_has(op, WRITES) && op->kind != OP_STORE))
            return false;
    }
    return true;
}

static void overlap_rows(const Survey *s) {
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (is_list_of_rows(s, op)) {
            Layout layout = SERIAL_LAYOUT;
            layout.repeat = (int)min_i64(loop_longest_extent(s, op), ROWS_AT_ONCE);
            loop_set_layout(op, layout);
        }
}

void plan_blocks(Variants *variants, int threads) {
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour += FLAVOUR_SCALAR) {
        Variant variant;
        if (!variant_start(variants, &variant, flavour, variants_always(variants)))
            return;
        // With no loop to share there is no team, and every thread would do the writing.
        variant.threads = variant.survey.teams.count ? threads : 1;
        VEC_FOR(loop, &variant.survey.teams)
            loop_set_layout(*loop, block_loop_layout(&variant, *loop));
        text_printf(&variant.description, "each point to a block%s",
                    op_holds_kind(variant.survey.grid, OP_DMA) ? ", with asynchronous transfers" : "");
        variant_finish(variants, &variant);
        overlap_rows(&variant.survey);
    }
}
