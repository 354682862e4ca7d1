/* A schedule in which a block of a given size takes each point, and spreads over its inner loops. */
#include "codegen/schedule/plans.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum { VECTORS_IN_FLIGHT = 4 };

static Layout block_loop_layout(const Variant *variant, const Op *loop) {
    const Survey *s = &variant->survey;
    Layout layout = {.vector = 1, .spread = variant->threads, .spacing = 1, .repeat = 1};
    int64_t extent = loop_constant_extent(loop);
    if (variant->flavour != FLAVOUR_SCALAR)
        layout.vector = survey_vector(s, loop);
    while (extent >= 0 && layout.vector > 1 && layout_tile(layout) >= 2 * extent)
        layout.vector /= 2;
    // Repeats hide the latency of device memory, which a block that has a copy engine leaves to that.
    bool is_plain = !loop_is_irregular(s, loop) && !loop_holds_loops(loop);
    if (is_plain && (extent >= 0 || !op_holds_kind(s->grid, OP_DMA)))
        layout.repeat =
            (int)clamp_i64(extent < 0 ? INT32_MAX : cdiv_i64(extent, layout_tile(layout)), 1, VECTORS_IN_FLIGHT);
    layout.steps = extent >= 0 && extent <= layout_tile(layout);
    return layout;
}

void plan_blocks(Variants *variants, int threads) {
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour += FLAVOUR_SCALAR) {
        Variant variant;
        if (!variant_start(variants, &variant, flavour, variants_always(variants)))
            return;
        variant.threads = threads;
        VEC_FOR(loop, &variant.survey.teams)
            loop_set_layout(*loop, block_loop_layout(&variant, *loop));
        text_printf(&variant.description, "each point to a block%s",
                    op_holds_kind(variant.survey.grid, OP_DMA) ? ", with asynchronous transfers" : "");
        variant_finish(variants, &variant);
    }
}
