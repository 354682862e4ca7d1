/* Give each grid its variants, and each variant its layouts: from loop IR to tile IR.
 *
 * The choice follows memory. Neighbouring lanes should touch neighbouring elements, so they go to the loop along which
 * the most bytes lie: an inner loop (plan_rows.c) or an axis of the grid (plan_points.c). */
#include "codegen/schedule/matrix/plan_matrix.h"
#include "codegen/schedule/passes.h"
#include "codegen/schedule/plans/cut_tiles.h"
#include "codegen/schedule/plans/plans.h"
#include "codegen/schedule/reshape/flatten_nests.h"
#include "codegen/schedule/reshape/merge_axes.h"
#include "codegen/schedule/reshape/sink_prelude.h"
#include "codegen/schedule/reshape/sink_short_axis.h"
#include "codegen/schedule/reshape/spill_scratch.h"
#include "codegen/schedule/transfers/transfers.h"

static bool fits_teams(const Survey *s) {
    return s->main && s->team_scratch_bytes <= s->target->max_shared_bytes - MERGE_BUFFER_BYTES &&
           s->thread_scratch_bytes <= s->target->max_local_bytes;
}

static bool fits_threads(const Survey *s) {
    return s->team_scratch_bytes + s->thread_scratch_bytes <= s->target->max_local_bytes;
}

static bool takes_rows(const Survey *s) { return fits_teams(s) && (prefers_teams(s) || !fits_threads(s)); }

static void plan_flattened(Op *grid, const Survey *original) {
    if (!grid)
        return;
    Survey s = survey_grid(grid, original->target, original->arena);
    Variants variants = variants_start(&s);
    plan_rows(&variants);
    variants_finish(&variants);
}

static void plan_by_memory(Variants *variants) {
    const Survey *s = variants->original;
    if (s->target->lanes == 1) {
        plan_simd(variants);
    } else if (takes_rows(s)) {
        plan_turned(variants);
        plan_flattened(flatten_short_nests(variants), s);
        plan_rows(variants);
    } else {
        if (fits_teams(s))
            plan_columns(variants);
        plan_points(variants);
    }
}

/* Returns whether it planned the grid. It comes before merge_axes, which would merge only some of the passes. */
static bool plan_dense_passes(const Survey *s) {
    if (!takes_rows(s))
        return false;
    Variants variants = variants_start(s);
    Op *flat = flatten_dense_passes(&variants);
    if (!flat) {
        variants_abandon(&variants);
        return false;
    }
    plan_flattened(flat, s);
    // A few rows that are too long to flatten fill the device's memory, so they deserve no more variants.
    plan_long_rows(&variants, variants_always(&variants));
    variants_finish(&variants);
    return true;
}

/* Reshapes a GPU's grid to suit its memory. Returns what is left to plan, or NULL. */
static Op *reshape(Op *grid, const Target *target, Arena *arena) {
    Survey s = survey_grid(grid, target, arena);
    return sink_prelude(&s) ? grid : plan_dense_passes(&s) ? NULL : sink_short_axis(&s);
}

static void plan_grid(Op *grid, const Target *target, int block_threads, Arena *arena) {
    Survey s = survey_grid(merge_axes(grid, arena), target, arena);
    if (!block_threads && !fits_teams(&s) && !fits_threads(&s))
        s = survey_grid(spill_scratch(&s), target, arena);
    Variants variants = variants_start(&s);
    if (block_threads) {
        plan_blocks(&variants, block_threads);
    } else {
        plan_chained(&variants);
        plan_outer(&variants);
        plan_pairs(&variants);
        if (!plan_shared_work(&variants))
            plan_by_memory(&variants);
    }
    variants_finish(&variants);
}

static void schedule_grid(Op *grid, const Target *target) {
    if (plan_matrix(grid, target))
        return;
    Arena arena = {0};
    int block_threads = target->simd_lanes ? 0 : (int)op_attr(grid, ATTR_THREADS, 0); // A CPU has only its lanes.
    if (target->lanes > 1 && !block_threads)
        grid = reshape(grid, target, &arena);
    if (grid)
        plan_grid(grid, target, block_threads, &arena);
    arena_release(&arena);
}

static void schedule_region(Region *region, const Target *target) {
    FOR_OPS_SAFE(op, region) {
        if (op->kind == OP_GRID) {
            schedule_grid(op, target);
            continue;
        }
        VEC_FOR(inner, &op->regions)
            schedule_region(*inner, target);
    }
}

bool pass_choose_variants(Function *fn, const Target *target) {
    if (fn->stage != STAGE_LOOP)
        return false;
    place_transfers(fn, target);
    schedule_region(fn->body, target);
    warn_of_cut_tiles(fn, target);
    fn->stage = STAGE_TILE;
    return true;
}
