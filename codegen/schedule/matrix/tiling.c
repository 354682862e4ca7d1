/* Larger tiles read each operand less often, so each loop starts from the largest that the unit can use, and tiles are
 * halved until an estimate of the registers, and the shared memory, fit. The loops that stream give way first, then the
 * rows, and last the columns of the outputs, whose halving repeats work. */
#include "codegen/schedule/matrix/tiling.h"

#include "codegen/schedule/survey/survey.h"
#include "compiler/passes/guards.h"
#include "support/numbers.h"

enum {
    MAX_TILE = WGMMA_MAX_COLUMNS,
    STREAMED_COLUMNS = 128,
    MIN_GOOD_TILE = 32,
    PLAIN_VECTOR = 8, // Of a loop over the quad that no product uses.
    PLAIN_REPEAT = 2,
    MAX_STAGES = 16,
    GROUP_WARPS = 4,
    PLAIN_PRODUCER = 24, // Registers of each of its threads.
    PRODUCER_BESIDE_THREE = 32,
    BUSY_PRODUCER = 40,
};

/* For addresses, counters and a row's own values; without a producer, also for fragments and the copies' addresses. */
static const int SPARE_REGISTERS[] = {[FILLING_TENSORS] = 32, [FILLING_VECTORS] = 104, [FILLING_ELEMENTS] = 128};

/* Each warp holds `repeat` times 16 rows. */
typedef struct {
    int warps, repeat;
} RowShape;

typedef enum {
    HALVE_NOTHING,
    HALVE_STREAMS, // Reductions, down to MIN_GOOD_TILE.
    HALVE_ALL,
} Halving;

typedef struct {
    Nest *nest;
    const Target *target;
    TileLimits limits;
    bool obeys;        // The author's words.
    int store_buffers; // The most that are of use.
    Staging staging;
} Tiler;

/* Whether it works out the ranges of a tile's rows from both ends, or from data. */
static bool has_busy_producer(const Nest *nest) {
    VEC_FOR(loop, &nest->loops)
        if (value_is_data(loop_lo(*loop)) || value_is_data(loop_hi(*loop)) ||
            (value_is_inside(loop_lo(*loop), nest->grid) && value_is_inside(loop_hi(*loop), nest->grid)))
            return true;
    return false;
}

int producer_registers(const Nest *nest) {
    return nest_warps(nest) > 2 * GROUP_WARPS ? PRODUCER_BESIDE_THREE
           : has_busy_producer(nest)          ? BUSY_PRODUCER
                                              : PLAIN_PRODUCER;
}

static int registers_beside(const Nest *nest, int producer) {
    int groups = nest_warps(nest) / GROUP_WARPS;
    int each = registers_for((int64_t)WARPGROUP_THREADS * (groups + 1));
    int left = (each * (groups + 1) - producer) / groups;
    return (int)min_i64(left / REGISTER_GRAIN * REGISTER_GRAIN, MAX_THREAD_REGISTERS);
}

int consumer_registers(const Nest *nest) { return registers_beside(nest, producer_registers(nest)); }

static bool has_producer(const Nest *nest) { return grid_filling(nest->grid) == FILLING_TENSORS; }
static int shape_rows(RowShape shape) { return shape.warps * shape.repeat * MMA_ROWS; }
static bool is_pinned(const Tiler *t, const Op *loop, AttrKey word) { return t->obeys && op_has_attr(loop, word); }

// ---- Layouts

static void set_rows(Nest *nest, RowShape shape) {
    Layout layout = {1, shape.warps * SWIZZLE_ROWS, QUAD_LANES, .repeat = shape.repeat * MMA_ROWS / SWIZZLE_ROWS};
    loop_set_layout(nest->rows, layout);
    int threads = layout.spread * QUAD_LANES + (has_producer(nest) ? WARPGROUP_THREADS : 0);
    op_set_attr(nest->grid, ATTR_THREADS, threads);
    op_set_attr(nest->grid, ATTR_RESIDENT, 1); // Or the assembler may spill, to make room for another block.
}

static bool in_product(const Nest *nest, const Op *loop) {
    return nest_is_columns(nest, loop) || nest_depth_bytes(nest, loop) > 0;
}

/* What a tile must be a multiple of. */
static int grain_of(const Nest *nest, const Op *loop) {
    if (!in_product(nest, loop))
        return PLAIN_VECTOR * QUAD_LANES;
    return MMA_DEPTH_BYTES / (nest_depth_bytes(nest, loop) == 1 ? 1 : 2);
}

static void set_tile(const Nest *nest, Op *loop, int64_t tile) {
    int vector = in_product(nest, loop) ? grain_of(nest, loop) / (2 * QUAD_LANES) : PLAIN_VECTOR;
    loop_set_layout(loop, (Layout){vector, QUAD_LANES, 1, .repeat = (int)tile / (vector * QUAD_LANES)});
}

static int64_t first_tile(const Tiler *t, const Op *loop) {
    const Nest *nest = t->nest;
    int64_t grain = grain_of(nest, loop), extent = loop_constant_extent(loop), tile = MAX_TILE;
    if (!in_product(nest, loop))
        tile = grain * PLAIN_REPEAT;
    else if (is_pinned(t, loop, ATTR_TILE))
        tile = clamp_i64(op_attr(loop, ATTR_TILE, 0), grain, MAX_TILE);
    else if (extent > 0 && extent <= MAX_TILE)
        tile = MAX_TILE;
    else if (!nest_is_columns(nest, loop))
        tile = PANEL_BYTES / nest_depth_bytes(nest, loop);
    else if (loop->kind == OP_REDUCE || grid_unit(nest->grid) == UNIT_WARP)
        tile = STREAMED_COLUMNS;
    else
        tile = t->limits.columns;
    return extent > 0 && extent < tile ? cdiv_i64(extent, grain) * grain : tile;
}

/* Only the innermost homes stream: a tile of any other lasts long, and one stage does for it. */
static void set_stages(Tiler *t, int stages) {
    t->staging = staging_plan(t->nest);
    FOR_NESTED_OPS(op, loop_body(t->nest->grid))
        op_remove_attr(op, ATTR_RING);
    op_remove_attr(t->nest->grid, ATTR_RING);
    VEC_FOR(feed, &t->staging.feeds) {
        Op *home = feed->home;
        bool streams = has_producer(t->nest) || home->kind == OP_REDUCE || home->kind == OP_EACH;
        if (streams && is_pinned(t, home, ATTR_STAGES)) {
            op_set_attr(home, ATTR_RING, clamp_i64(op_attr(home, ATTR_STAGES, 1), 1, MAX_STAGES));
            continue;
        }
        VEC_FOR(other, &t->staging.feeds)
            streams &= other->home == home || !op_is_within(other->home, home);
        if (streams)
            op_set_attr(home, ATTR_RING, stages);
    }
    t->staging = staging_plan(t->nest);
}

// ---- Registers

static int tile_registers(const Nest *nest, const Op *loop) {
    return layout_slots(loop_layout(nest->rows)) * layout_slots(loop_layout(loop));
}

/* A load from device memory in a reduction is issued long before its use. */
static int loaded_registers(const Nest *nest, const Op *op) {
    const Op *loop = op_parent(op);
    if (!nest_needs(nest, op) || op_has_attr(op, ATTR_BOXED) || loop->kind != OP_REDUCE || !in_product(nest, loop) ||
        !depends_on(&nest->deps, op_result(op, 0), loop))
        return 0;
    bool has_rows = depends_on(&nest->deps, op_result(op, 0), nest->rows);
    return has_rows ? tile_registers(nest, loop) : layout_slots(loop_layout(loop));
}

/* Of the values that outlast an op's own work: the results of a reduction, or the carries of a scan. */
static int kept_registers(const Nest *nest, const Op *op) {
    int registers = op->kind == OP_LOAD ? loaded_registers(nest, op) : 0;
    VEC_FOR(result, &op->results)
        for (const Op *loop = op_parent(op); op->regions.count && loop; loop = op_parent(loop))
            if (nest_is_quad(nest, loop) && depends_on(&nest->deps, *result, loop))
                registers += tile_registers(nest, loop) * (type_bytes((*result)->type) > 4 ? 2 : 1);
    return registers;
}

static int fragment_registers(const Nest *nest, const Op *loop) {
    int registers = 0;
    VEC_FOR(contraction, &nest->contractions)
        VEC_FOR(product, &contraction->products)
            if (contraction->depth == loop && !product->left.is_staged)
                registers += tile_registers(nest, loop) / elements_per_word(product->left.value->type);
    return registers;
}

/* The left factors take the place of the sums that they come from, unless their products overlap the next tile's. */
static int peak_registers(const Nest *nest, const Op *op) {
    int peak = 0, fragments = fragment_registers(nest, op);
    VEC_FOR(region, &op->regions) {
        int live = 0;
        FOR_OPS(inner, *region) {
            peak = (int)max_i64(peak, live + peak_registers(nest, inner));
            live += kept_registers(nest, inner);
        }
    }
    peak = op_has_attr(op, ATTR_OVERLAP) ? peak + fragments : (int)max_i64(peak, 2 * fragments);
    VEC_FOR(contraction, &nest->contractions)
        if (contraction->depth == op && !value_is_int(op_operand(contraction->op, 0), true))
            peak += tile_registers(nest, op); // For the arithmetic of its condition.
    return kept_registers(nest, op) + peak;
}

static int registers_needed(const Nest *nest) {
    return peak_registers(nest, nest->grid) + SPARE_REGISTERS[grid_filling(nest->grid)];
}

/* What a plain producer leaves over is kept as a margin. */
static int registers_allowed(const Nest *nest) {
    if (has_producer(nest))
        return registers_beside(nest, (int)max_i64(producer_registers(nest), PRODUCER_BESIDE_THREE));
    return registers_for(op_attr(nest->grid, ATTR_THREADS, 1));
}

// ---- The search

static bool fits_shared(const Tiler *t) { return staging_bytes(t->nest, &t->staging) <= t->target->max_shared_bytes; }
static bool fits_registers(const Tiler *t) { return registers_needed(t->nest) <= registers_allowed(t->nest); }

static void set_store_buffers(const Tiler *t, int count) {
    op_remove_attr(t->nest->grid, ATTR_STORE_BUFFERS);
    if (count > 0)
        op_set_attr(t->nest->grid, ATTR_STORE_BUFFERS, count);
}

static bool fit_shared(Tiler *t) {
    for (int buffers = t->store_buffers; buffers >= 0; buffers--)
        for (int stages = t->limits.stages; stages >= 2; stages--) {
            set_store_buffers(t, buffers);
            set_stages(t, stages);
            if (fits_shared(t))
                return true;
        }
    return false;
}

/* How much halving a loop's tile would help; 0 if it may not be halved. */
static int64_t halving_gain(const Tiler *t, const Op *loop, Halving halving, bool for_registers) {
    const Nest *nest = t->nest;
    int least = halving == HALVE_ALL ? grain_of(nest, loop) : MIN_GOOD_TILE;
    if (!in_product(nest, loop) || is_pinned(t, loop, ATTR_TILE) || loop_tile(loop) <= least)
        return 0;
    bool streams = loop->kind == OP_REDUCE && (nest_is_columns(nest, loop) || !nest_is_whole(nest, loop));
    if (halving == HALVE_NOTHING || (halving == HALVE_STREAMS && !streams))
        return 0;
    int64_t gain = 0;
    if (for_registers && (nest_is_columns(nest, loop) || fragment_registers(nest, loop)))
        gain = peak_registers(nest, loop) - kept_registers(nest, loop);
    VEC_FOR(sheet, &t->staging.sheets)
        if (!for_registers && ((*sheet)->outer == loop || ((*sheet)->inner == loop && sheet_panels(*sheet) > 1)))
            gain += (int64_t)sheet_panels(*sheet) * sheet_panel_stride(*sheet);
    return streams ? gain << 24 : gain;
}

static bool halve_one(const Tiler *t, Halving halving, bool for_registers) {
    Op *best = NULL;
    int64_t most = 0;
    VEC_FOR(loop, &t->nest->loops) {
        int64_t gain = halving_gain(t, *loop, halving, for_registers);
        if (gain > most) {
            best = *loop;
            most = gain;
        }
    }
    if (best)
        set_tile(t->nest, best, next_power_of_two(loop_tile(best)) / 2);
    return best != NULL;
}

static bool try_shape(Tiler *t, RowShape shape, Halving halving) {
    set_rows(t->nest, shape);
    VEC_FOR(loop, &t->nest->loops)
        if (nest_is_quad(t->nest, *loop))
            set_tile(t->nest, *loop, first_tile(t, *loop));
    for (;;) {
        bool has_room = fit_shared(t);
        if (has_room && fits_registers(t))
            return true;
        if (!halve_one(t, halving, !fits_registers(t)))
            return false;
    }
}

static RowShape pinned_shape(const Nest *nest) {
    int least = grid_unit(nest->grid) == UNIT_GROUP ? WGMMA_ROWS : MMA_ROWS;
    int warps = (int)clamp_i64(op_attr(nest->rows, ATTR_TILE, 0), least, MAX_TILE) / MMA_ROWS;
    return warps > 2 * GROUP_WARPS ? (RowShape){warps / 2, 2} : (RowShape){warps, 1};
}

/* A warp's product reads the right factor once for all its rows, so it takes 32 where it can. */
static bool search(Tiler *t) {
    static const RowShape for_groups[] = {{8, 1}, {4, 1}}, for_warps[] = {{4, 2}, {8, 1}, {4, 1}, {2, 1}, {1, 1}};
    bool has_groups = grid_unit(t->nest->grid) == UNIT_GROUP;
    const RowShape *shapes = has_groups ? for_groups : for_warps;
    int count = has_groups ? COUNT_OF(for_groups) : COUNT_OF(for_warps);
    int64_t extent = loop_constant_extent(t->nest->rows);
    if (is_pinned(t, t->nest->rows, ATTR_TILE))
        return try_shape(t, pinned_shape(t->nest), HALVE_ALL);
    for (Halving halving = HALVE_STREAMS; halving <= HALVE_ALL; halving++)
        for (int i = 0; i < count; i++) {
            bool next_covers = i + 1 < count && extent >= 0 && extent <= shape_rows(shapes[i]) / 2;
            bool is_poor = halving == HALVE_STREAMS ? shape_rows(shapes[i]) < WGMMA_ROWS
                                                    : !has_groups && shape_rows(shapes[i]) > WGMMA_ROWS;
            bool is_allowed = shapes[i].warps <= t->limits.groups * GROUP_WARPS;
            if (is_allowed && !next_covers && !is_poor && try_shape(t, shapes[i], halving))
                return true;
        }
    return false;
}

/* Spends what is left: shared memory on a second stage for the outer homes, and registers on overlap. */
static void use_slack(Tiler *t) {
    VEC_FOR(loop, &t->nest->loops) {
        bool is_home = false;
        VEC_FOR(feed, &t->staging.feeds)
            is_home |= feed->home == *loop;
        if (is_home && !op_has_attr(*loop, ATTR_RING)) {
            op_set_attr(*loop, ATTR_RING, 2);
            t->staging = staging_plan(t->nest);
            if (!fits_shared(t))
                op_remove_attr(*loop, ATTR_RING);
            t->staging = staging_plan(t->nest);
        }
        if (loop_can_overlap(t->nest, &t->staging, *loop)) {
            op_set_attr(*loop, ATTR_OVERLAP, 1);
            if (!fits_registers(t))
                op_remove_attr(*loop, ATTR_OVERLAP);
        }
        // Three warpgroups have no registers left for masks beside the waiting products.
        if (op_has_attr(*loop, ATTR_OVERLAP) && nest_is_ragged(t->nest, *loop) && nest_warps(t->nest) > 2 * GROUP_WARPS)
            op_set_attr(*loop, ATTR_PLAIN_EDGES, 1);
        if (is_home && (*loop)->kind == OP_REDUCE && nest_is_columns(t->nest, *loop) &&
            nest_warps(t->nest) > GROUP_WARPS)
            op_set_attr(*loop, ATTR_TURNS, 1);
    }
}

// ---- Words

void describe_tiling(const Nest *nest, Text *out) {
    text_printf(out, "%s %d", loop_name(nest->rows), loop_tile(nest->rows));
    VEC_FOR(loop, &nest->loops) {
        if (!in_product(nest, *loop) || (nest_is_whole(nest, *loop) && !nest_is_columns(nest, *loop)))
            continue;
        text_printf(out, ", %s %d", loop_name(*loop), loop_tile(*loop));
        if ((*loop)->kind != OP_GRID && op_has_attr(*loop, ATTR_RING))
            text_printf(out, " in %d stages", (int)op_attr(*loop, ATTR_RING, 1));
    }
}

static void warn_of_unused_words(const Nest *nest) {
    Diagnostics *diags = op_function(nest->grid)->module->diags;
    VEC_FOR(item, &nest->loops) {
        const Op *loop = *item;
        int64_t word = op_attr(loop, ATTR_TILE, loop_tile(loop));
        if (word != loop_tile(loop) && !(nest_is_whole(nest, loop) && word > loop_tile(loop)))
            diag_warning(diags, loop->span, "'tile %lld' is not used: on tensor cores '%s' takes tiles of %d",
                         (long long)word, loop_name(loop), loop_tile(loop));
        if (op_attr(loop, ATTR_STAGES, 0) > MAX_STAGES)
            diag_warning(diags, loop->span, "'stages %lld' is not used: a ring has at most %d",
                         (long long)op_attr(loop, ATTR_STAGES, 0), MAX_STAGES);
    }
}

/* Where a step is mostly the threads' own work, a third warpgroup keeps the unit busier, if it costs no tile its size
 * or its overlap. */
static bool try_three_groups(Tiler *t) {
    const Nest *nest = t->nest;
    if (has_busy_producer(nest) || !try_shape(t, (RowShape){3 * GROUP_WARPS, 1}, HALVE_NOTHING))
        return false;
    bool gains = false;
    VEC_FOR(loop, &nest->loops)
        if (loop_can_overlap(nest, &t->staging, *loop)) {
            op_set_attr(*loop, ATTR_OVERLAP, 1);
            gains |= fits_registers(t);
            op_remove_attr(*loop, ATTR_OVERLAP);
        }
    return gains;
}

bool choose_tiling(Nest *nest, const Target *target, TileLimits limits, bool warns, Staging *staging) {
    Tiler t = {nest, target, limits, .obeys = true, (int)op_attr(nest->grid, ATTR_STORE_BUFFERS, 0)};
    if (limits.groups > 2) {
        if (!try_three_groups(&t))
            return false;
    } else if (!search(&t)) {
        int registers = registers_needed(nest), allowed = registers_allowed(nest);
        int64_t bytes = staging_bytes(nest, &t.staging);
        t.obeys = false;
        if (!search(&t))
            return false;
        Text chosen = {.arena = nest->arena};
        describe_tiling(nest, &chosen);
        if (warns)
            diag_warning(op_function(nest->grid)->module->diags, nest->grid->span,
                         "this schedule does not fit %s: it needs about %d registers a thread, of %d, and %lld bytes "
                         "of shared memory, of %d; the tiles are %s instead",
                         target->name, registers, allowed, (long long)bytes, target->max_shared_bytes,
                         text_string(&chosen));
    } else if (warns) {
        warn_of_unused_words(nest);
    }
    if (has_producer(nest))
        use_slack(&t);
    *staging = t.staging;
    return true;
}
