/* Schedules in which a team of threads spreads over a point's inner loops, for grids whose memory lies along those.
 *
 * The team grows with the row: part of a warp, a warp, a block, a cluster. While one tile covers the row there is no
 * loop, so passes over the same row make the same reads, `share` merges them, and the row stays in registers. A row
 * that is read only once, or is too long for that, streams through a loop. */
#include "codegen/schedule/plans/row_teams.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    WARP_ROW_ELEMENTS = 2048, // Up to here a row stays in one warp, and needs no barrier.
    LONG_ROW_ELEMENTS = 1 << 17,
    SMALL_BLOCK_THREADS = 128,
};

/* The shape whose one tile holds this many vectors. */
static RowShape at_once(const Rows *rows, int64_t vectors) {
    const Target *target = rows->s->target;
    int64_t spread = clamp_i64(next_power_of_two(vectors) / rows->repeat, rows->least_spread, rows->most_spread);
    // A team should cover a whole cache line with each access.
    spread = max_i64(spread, min_i64(next_power_of_two(vectors) / 2, LINE_VECTORS));
    int64_t most_slots = KEPT_ELEMENTS / max_i64(rows->kept_arrays, 1);
    int64_t elements = vectors * rows->vector;
    if (elements <= WARP_ROW_ELEMENTS && elements <= most_slots * target->lanes)
        spread = min_i64(spread, target->lanes);
    // Past one block, each thread takes all it can hold: a merge across a cluster costs more with every warp.
    bool merges_twice = rows->s->teams.count > 2 && rows->most_spread > target->max_threads;
    if (merges_twice && spread == target->max_threads)
        spread = KEPT_THREADS;
    if (spread > target->max_threads)
        spread = clamp_i64(next_power_of_two(cdiv_i64(elements, most_slots)), target->max_threads, rows->most_spread);
    RowShape shape = rows_streamed(rows, (int)spread);
    shape.row.spread = vectors == 1 && rows->least_spread == PAIR ? 1 : shape.row.spread;
    shape.row.repeat = (int)cdiv_i64(vectors, spread);
    shape.row.steps = 1;
    if (rows->flavour == FLAVOUR_WHOLE && rows->least_spread < target->lanes && rows->s->num_ops <= LIGHT_OPS / 2)
        shape.point_repeat = (int)max_i64(rows->repeat / shape.row.repeat / (rows->kept_arrays ? 2 : 1), 1);
    // Several small blocks on a processor overlap their loads with each other's stores, where one large one cannot.
    bool fills_processor = merges_twice && (shape.row.repeat > rows->repeat || rows->flavour == FLAVOUR_RAGGED);
    if (rows->most_spread > target->max_threads &&
        (spread > KEPT_THREADS || (spread == KEPT_THREADS && fills_processor)))
        shape.threads = (int)max_i64(spread / target->max_cluster, STREAM_THREADS);
    return shape;
}

static bool fits_registers(const Rows *rows, RowShape shape) {
    int budget = shape.row.spread > KEPT_THREADS && shape.threads > KEPT_THREADS ? KEPT_ELEMENTS / 2 : KEPT_ELEMENTS;
    // Beside a shifted row, other arrays come an element to a register, for which a large block has no room.
    if (rows->flavour == FLAVOUR_RAGGED && min_i64(shape.row.spread, shape.threads) >= KEPT_THREADS &&
        shape.row.spread > KEPT_THREADS)
        budget /= 2;
    return layout_slots(shape.row) * max_i64(rows->kept_arrays, 1) <= budget &&
           (rows->kept_arrays || layout_slots(shape.row) <= points_that_unroll(rows->s));
}

static void add_bucket(const Rows *rows, RowShape shape) {
    int64_t longest = layout_tile(shape.row) + rows->vector - 1;
    rows_add(rows, shape, variants_extent_at_most(rows->variants, rows->s->main, longest));
}

/* A row just past one bucket leaves half of the next one's registers idle. Where that costs most, a bucket between. */
static void add_lesser_bucket(const Rows *rows, RowShape shape) {
    bool is_odd_warp = rows->flavour == FLAVOUR_RAGGED && shape.row.spread == rows->s->target->lanes &&
                       shape.row.repeat == VECTORS_IN_FLIGHT;
    bool is_full_cluster = shape.row.spread > shape.threads && shape.row.repeat == 2 * VECTORS_IN_FLIGHT &&
                           shape.threads == STREAM_THREADS && rows->s->teams.count > 2 && rows->kept_arrays;
    shape.row.repeat = shape.row.repeat / 2 + 1;
    // Left to itself, the assembler takes so many that a processor holds one block less.
    if (is_full_cluster && rows->s->num_ops <= LIGHT_OPS / 2)
        shape.registers = 2 * layout_slots(shape.row) * rows->kept_arrays;
    if (is_odd_warp || is_full_cluster)
        add_bucket(rows, shape);
}

/* Buckets of row length, each twice the one before. Only a row's whole vectors count: its ends have their own slots. */
static void add_rows_at_once(const Rows *rows) {
    const Op *main = rows->s->main;
    int64_t extent = loop_constant_extent(main);
    int64_t longest = (int64_t)rows->s->target->lanes * rows->repeat * (rows->flavour == FLAVOUR_WHOLE ? 2 : 1);
    longest = rows->kept_arrays ? INT32_MAX : longest;
    int64_t vectors = extent >= 0                  ? max_i64(extent / rows->vector, 1)
                      : rows->least_spread == PAIR ? 1
                                                   : rows->least_spread;
    for (; vectors <= longest; vectors *= 2) {
        RowShape shape = at_once(rows, vectors);
        if (!fits_registers(rows, shape))
            return;
        if (extent < 0)
            add_lesser_bucket(rows, shape);
        add_bucket(rows, shape);
        if (extent >= 0)
            return;
    }
}

/* A scan writes as much as it reads, which goes fastest when a block covers its row in one sweep. */
static void add_scans_streamed(const Rows *rows) {
    for (int threads = STREAM_THREADS / 2; threads <= 2 * STREAM_THREADS; threads *= 2) {
        RowShape shape = rows_streamed(rows, threads);
        shape.row.repeat /= 2;
        Value *fits = variants_extent_at_most(rows->variants, rows->s->main, layout_tile(shape.row));
        rows_add(rows, shape, threads > STREAM_THREADS ? variants_always(rows->variants) : fits);
    }
}

/* Whether many rows are only a little too long for a warp. */
static Value *leaves_blocks_half_idle(Variants *variants) {
    const Survey *s = variants->original;
    Value *is_near = variants_extent_at_most(variants, s->main, WARP_ROW_ELEMENTS * 3 / 2);
    return variants_both(variants, is_near,
                         variants_points_exceed(variants, (int64_t)s->target->processors * s->target->lanes));
}

/* Whether a block to each row would leave the device idle, or too few loads in flight for several long passes. */
static Value *needs_clusters(const Rows *rows) {
    Variants *variants = rows->variants;
    const Survey *s = rows->s;
    Value *needs = variants_points_at_most(variants, s->target->processors / 2);
    needs =
        variants_both(variants, needs,
                      variants_extent_exceeds(variants, s->main, layout_tile(rows_streamed(rows, STREAM_THREADS).row)));
    if (!rows->kept_arrays)
        return needs;
    Value *are_few = variants_points_at_most(variants, (int64_t)2 * s->target->processors);
    Value *are_long = variants_extent_exceeds(variants, s->main, LONG_ROW_ELEMENTS);
    return build_binary(&variants->head, OP_OR, needs, variants_both(variants, are_few, are_long));
}

static void add_rows_streamed(const Rows *rows) {
    const Survey *s = rows->s;
    Variants *variants = rows->variants;
    int lanes = s->target->lanes;
    if (!survey_host_knows_range(s, s->main)) {
        Value *few = variants_points_at_most(variants, (int64_t)s->target->processors * 4);
        rows_add(rows, rows_streamed(rows, STREAM_THREADS), few);
        rows_add(rows, rows_streamed(rows, lanes), variants_always(variants));
        return;
    }
    if (s->main->kind == OP_SCAN && rows->vector > 1 && rows->repeat > 1) {
        add_scans_streamed(rows);
        return;
    }
    int64_t warp_tile = layout_tile(rows_streamed(rows, lanes).row);
    bool loops_inside = loop_holds_loops(s->main);
    Value *is_short = variants_extent_at_most(variants, s->main, loops_inside ? warp_tile : WARP_ROW_ELEMENTS);
    if (!rows->kept_arrays && !loops_inside && rows->flavour != FLAVOUR_SCALAR)
        is_short = build_binary(&variants->head, OP_OR, is_short, leaves_blocks_half_idle(variants));
    if (!rows->kept_arrays || rows->flavour == FLAVOUR_SCALAR || rows->kept_arrays > 1 || !loop_is_plain(s, s->main))
        rows_add(rows, rows_streamed(rows, lanes), is_short);
    if (rows->flavour != FLAVOUR_SCALAR && !loops_inside && rows->most_spread > s->target->max_threads) {
        RowShape shape = rows_streamed(rows, KEPT_THREADS * s->target->max_cluster);
        shape.threads = KEPT_THREADS;
        rows_add(rows, shape, needs_clusters(rows));
    }
    // A wider tile has fewer DRAM pages open at once, and idles less of the device while the last rows end.
    bool has_buckets = !rows->kept_arrays && rows->flavour != FLAVOUR_SCALAR;
    int widest = rows->flavour == FLAVOUR_SCALAR && !rows->kept_arrays ? STREAM_THREADS : 2 * STREAM_THREADS;
    for (int threads = SMALL_BLOCK_THREADS; has_buckets && threads < widest; threads *= 2) {
        RowShape shape = rows_streamed(rows, threads);
        rows_add(rows, shape, variants_extent_at_most(variants, s->main, layout_tile(shape.row) * 3 / 2));
    }
    rows_add(rows, rows_streamed(rows, widest), variants_always(variants));
}

/* `tile T` on the main loop: T indices at a time, by as many threads as that can use. */
static void add_rows_as_written(Rows *rows) {
    int64_t tile = op_attr(rows->s->main, ATTR_TILE, 1);
    rows->vector = (int)clamp_i64(tile / rows->least_spread, 1, rows->vector);
    rows->most_spread = (int)min_i64(rows->most_spread, rows->s->target->max_threads);
    RowShape shape = rows_streamed(rows, (int)min_i64(tile / rows->vector / rows->repeat, INT32_MAX));
    int most_repeat = loop_is_plain(rows->s, rows->s->main) ? (int)max_i64(KEPT_ELEMENTS / 2 / rows->vector, 1) : 1;
    shape.row.repeat = (int)clamp_i64(tile / rows->vector / shape.row.spread, 1, most_repeat);
    rows_add(rows, shape, variants_always(rows->variants));
}

/* Whether a row could be held without vectors, by a team smaller than usual. */
static bool can_be_short(const Survey *s) {
    bool can = survey_host_knows_range(s, s->main) && loop_constant_extent(s->main) < 0 && !s->team_scratch_bytes &&
               !survey_has_irregular_axis(s) && s->num_ops <= LIGHT_OPS && !op_has_attr(s->main, ATTR_TILE);
    VEC_FOR(team, &s->teams)
        can &= loop_is_pass(s, *team) && loop_is_parallel(*team);
    return can;
}

/* An element at a time. On a row this short, shifting to its alignment would cost more than vectors save. */
static void add_short_rows(Variants *variants, int spread, int elements) {
    Rows rows = rows_of(variants, FLAVOUR_SCALAR, variants_always(variants));
    Layout row = {.vector = 1, .spread = spread, .spacing = 1, .repeat = elements / spread, .steps = 1};
    if (can_be_short(rows.s))
        rows_add(&rows, (RowShape){row, spread == 1 ? 2 : 1, .threads = STREAM_THREADS},
                 variants_extent_at_most(variants, rows.s->main, layout_tile(row)));
}

static bool writes_rows(const Survey *s) {
    VEC_FOR(team, &s->teams)
        if (op_holds(*team, WRITES))
            return true;
    return false;
}

void plan_rows(Variants *variants) {
    const Survey *s = variants->original;
    plan_compressed_rows(variants);
    if (s->teams.count == 1 && op_has_attr(s->main, ATTR_BRIEF)) {
        Rows rows = rows_of(variants, FLAVOUR_SCALAR, variants_always(variants));
        add_rows_streamed(&rows);
        return;
    }
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour++) {
        Rows rows = rows_of(variants, flavour, variants_always(variants));
        if (flavour == FLAVOUR_RAGGED) {
            plan_runs(variants);
            add_short_rows(variants, 1, 4);
            // Stores from so few lanes would each fill little of a sector.
            add_short_rows(variants, writes_rows(s) ? 4 : 2, 12);
            add_short_rows(variants, writes_rows(s) ? 8 : 2, 24);
        }
        if (!flavour_is_useful(s, s->main, survey_vector(s, s->main), flavour))
            continue;
        if (op_has_attr(s->main, ATTR_TILE)) {
            add_rows_as_written(&rows);
            continue;
        }
        bool is_fallback = flavour == FLAVOUR_SCALAR && survey_vector(s, s->main) > 1;
        if (is_fallback)
            add_short_rows(variants, writes_rows(s) ? 16 : 8, 128);
        else if (survey_host_knows_range(s, s->main) && loop_is_plain(s, s->main))
            add_rows_at_once(&rows);
        add_rows_streamed(&rows);
    }
}

void plan_long_rows(Variants *variants, Value *condition) {
    const Survey *s = variants->original;
    int vector = survey_vector(s, s->main);
    for (Flavour flavour = FLAVOUR_WHOLE; flavour <= FLAVOUR_SCALAR; flavour += FLAVOUR_SCALAR) {
        Rows rows = rows_of(variants, flavour, condition);
        if (flavour == FLAVOUR_SCALAR || (vector > 1 && flavour_is_useful(s, s->main, vector, flavour)))
            rows_add(&rows, rows_streamed(&rows, SMALL_BLOCK_THREADS), variants_always(variants));
    }
}
