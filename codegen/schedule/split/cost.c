#include "codegen/schedule/split/cost.h"

#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/multiple.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum {
    WORKSPACE_BYTES = 128 << 20, // For partial results, beyond one for each point.
    MOST = INT32_MAX,            // Estimates saturate here.
    UNKNOWN_EXTENT = 16,         // Stands for an inner loop that no array bounds.
    VECTOR_GRANULE = 16,         // Elements of any type that keep a chunk's start on a whole vector.
    MATRIX_TILE = 128,           // Of a product, on each of its three sides.
    CLUSTER_ROW_TERMS = 1 << 18, // Up to here a cluster ends a row sooner, and can keep it between its passes.
    BLOCK_ROW_TERMS = 8192,      // A row that keeps enough of a processor's loads in flight.
    NEST_POINTS_PER_BLOCK = 128,
    LOADED_LEAST_WORK = 1 << 18,  // Less than this is over before the plan for it is made.
    LOADED_LEAST_ROW_WORK = 4096, // A shorter row holds up nothing.
    LOADED_WORK_PER_ROW = 64,     // What a row must do on average, to pay for its part in the plan.
    LOADED_CHUNKS_PER_BLOCK = 8,  // For each lane of each processor: chunks differ in length, so there are many.
    NEST_CHUNKS_PER_PROCESSOR = 64,
    OUTLIER_LEAST_WORK = 1 << 22, // Looking for long rows then adds little.
    OUTLIER_CHUNKS_PER_PROCESSOR = 16,
    ROW_POINTS_PER_PROCESSOR = 512,
    MOST_ROW_CHUNKS = 1024, // That one thread lists or merges.
};

/* How the loop's points will take threads. */
typedef enum { KIND_ROWS, KIND_COLUMNS, KIND_PRODUCT } Kind;

/* When a split of that kind pays, and how far it goes. Work is counted in terms of innermost loops. */
typedef struct {
    int points_per_block;
    int64_t few_blocks;       // With more, the device is full enough as it is.
    int64_t wanted_points;    // After a split.
    int64_t least_work;       // Of a point that is worth a further launch.
    int64_t least_chunk_work; // Of a chunk that is worth its partial result.
} Thresholds;

static Thresholds thresholds_of(Kind kind, const Target *target) {
    int64_t processors = target->processors, lanes = target->lanes;
    // clang-format off
    //                   points_per_block  few_blocks          wanted_points            least_work  least_chunk_work
    Thresholds cpu =     {1,               processors - 1,     processors * 8,          1 << 16,    1 << 14};
    Thresholds gpu[] = {
        [KIND_ROWS] =    {1,               processors * 3,     processors * 32,         1 << 16,    1 << 12},
        [KIND_COLUMNS] = {target->lanes,   processors / 2,     processors * 64 * lanes, 1 << 12,    1 << 6},
        [KIND_PRODUCT] = {MATRIX_TILE,     processors / 2,     processors,              1 << 11,    1 << 9},
    };
    // clang-format on
    return lanes == 1 ? cpu : gpu[kind];
}

/* Whether each of the two factors lacks an axis that the other has. */
static bool is_matrix_product(const Dependence *deps, LoopSet axes, const Op *op) {
    if (!op_is_narrow_product(op))
        return false;
    LoopSet x = dependence_of(deps, op_operand(op, 0)), y = dependence_of(deps, op_operand(op, 1));
    return axes & x & ~y && axes & y & ~x;
}

bool holds_matrix_product(const Op *grid, Arena *arena) {
    Dependence deps = dependence_analyse(grid, arena);
    FOR_NESTED_OPS(op, loop_body(grid))
        if (is_matrix_product(&deps, ~(LoopSet)0, op))
            return true;
    return false;
}

static Kind kind_of(const Site *site, const Target *target) {
    Survey s = survey_grid(site->grid, target, site->arena);
    if (!site_is_regular(site))
        return site->row_axes < site->axes.count ? KIND_COLUMNS : KIND_ROWS;
    LoopSet axes = 0;
    VEC_FOR(axis, &site->axes)
        axes |= loop_bit(&s.deps, *axis);
    bool may_be_product = target->has_matrices || (target->lanes > 1 && !loop_holds_loops(site->loop));
    FOR_OPS(op, loop_body(site->loop))
        if (may_be_product && is_matrix_product(&s.deps, axes, op))
            return KIND_PRODUCT;
    double along_loop = 0, along_axes = 0;
    VEC_FOR(access, &s.accesses)
        if (access->near && op_is_within(access->op, site->loop))
            *(op_is_within(access->near, site->loop) ? &along_loop : &along_axes) += access->weight;
    return along_axes > 0 && along_axes >= along_loop ? KIND_COLUMNS : KIND_ROWS;
}

// ---- Estimates

static Value *at_most(Builder *b, Value *x, int64_t most) { return build_binary_int(b, OP_MIN, x, most); }
static Value *at_least(Builder *b, Value *x, int64_t least) { return build_binary_int(b, OP_MAX, x, least); }
static Value *reaches(Builder *b, Value *x, int64_t least) {
    return build_binary(b, OP_LE, const_i64(b->fn, least), x);
}

static Value *times(Builder *b, Value *x, Value *y) {
    x = at_most(b, x, MOST);
    return at_most(b, build_binary(b, OP_MUL, x, at_most(b, y, MOST)), MOST);
}

/* x / y for a y that may be 0, and at least 1. */
static Value *share_of(Builder *b, int64_t x, Value *y) {
    return at_least(b, build_binary(b, OP_DIV, const_i64(b->fn, x), at_least(b, y, 1)), 1);
}

static void also(Builder *b, Cut *cut, Value *condition) { cut->pays = build_binary(b, OP_AND, cut->pays, condition); }

/* A loop's extent, or else the size of an axis that its index walks along. NULL if there is none. */
static Value *build_longest(const Site *site, Builder *b, const Op *loop) {
    if (!value_is_inside(loop_lo(loop), site->grid) && !value_is_inside(loop_hi(loop), site->grid))
        return build_extent(b, loop);
    FOR_NESTED_OPS(op, loop_body(loop))
        for (int axis = 0; op_has(op, ACCESS) && axis < access_num_indices(op); axis++) {
            Affine index = affine_of(access_index(op, axis));
            Value *size = array_size(access_array(op), axis);
            if (affine_factor(&index, loop_index(loop)) != 0 && !value_is_inside(size, site->grid))
                return size;
        }
    return NULL;
}

/* Of one run of an op's regions. */
static Value *build_work(const Site *site, Builder *b, const Op *outer) {
    Value *work = const_i64(b->fn, 1);
    VEC_FOR(region, &outer->regions)
        FOR_OPS(op, *region) {
            Value *steps = op_has(op, LOOP) ? build_longest(site, b, op) : const_i64(b->fn, 1);
            if (op->regions.count > 0) {
                Value *inner = build_work(site, b, op);
                work = build_binary(b, OP_MAX, work, times(b, steps ? steps : const_i64(b->fn, UNKNOWN_EXTENT), inner));
            }
        }
    return work;
}

static Value *build_points(const Site *site, Builder *b, int first_axis, int end_axis) {
    Value *points = const_i64(b->fn, 1);
    for (int i = first_axis; i < end_axis; i++)
        points = times(b, points, build_extent(b, site->axes.items[i]));
    return points;
}

static bool multiplies_only_loads(const Op *loop) {
    FOR_OPS(op, loop_body(loop))
        for (int i = 0; op_is_narrow_product(op) && i < op->operands.count; i++)
            if (!value_def(op_operand(op, i), OP_CAST) || !value_def(op_operand(op_operand(op, i)->op, 0), OP_LOAD))
                return false;
    return !loop_holds_loops(loop);
}

/* The points of an `each` around a loop of loops share those inner loops' work, and so a block. */
static Value *build_blocks(const Site *site, Builder *b, Kind kind, int points_per_block) {
    Value *blocks = const_i64(b->fn, 1), *per_block = const_i64(b->fn, points_per_block);
    for (int i = 0; i < site->axes.count; i++) {
        const Op *axis = site->axes.items[i];
        Value *extent = at_most(b, build_extent(b, axis), MOST);
        if (kind == KIND_PRODUCT && i >= site->axes.count - 2)
            extent = build_cdiv(b, extent, per_block);
        if (axis->kind != OP_EACH || !loop_holds_loops(site->loop))
            blocks = times(b, blocks, extent);
    }
    if (kind != KIND_PRODUCT)
        return build_cdiv(b, blocks, per_block);
    if (!multiplies_only_loads(site->loop))
        return blocks;
    // A narrow product waits for memory, so it loses nothing in tiles of half the size.
    Value *side = build_extent(b, site->axes.items[site->axes.count - 1]);
    side = build_binary(b, OP_MIN, side, build_extent(b, site->axes.items[site->axes.count - 2]));
    return build_select(b, reaches(b, side, MATRIX_TILE + 1), blocks, build_binary_int(b, OP_MUL, blocks, 2));
}

static bool has_other_pass(const Site *site) {
    FOR_NESTED_OPS(op, loop_body(site->grid))
        if (op != site->loop && op_has(op, LOOP) && loops_share_range(op, site->loop))
            return true;
    return false;
}

/* Then the points are never few while the loop is long. Nor is a loop worth it whose inputs are dear to repeat. */
static bool never_pays(const Site *site) {
    VEC_FOR(axis, &site->axes)
        if (loops_share_range(*axis, site->loop))
            return true;
    return site->needs_loops;
}

// ---- Regular ranges

static void lay_out(Cut *cut, const Site *site, Kind kind) {
    bool has_each = false, is_plain = !loop_holds_loops(site->loop);
    VEC_FOR(axis, &site->axes)
        has_each |= (*axis)->kind != OP_GRID;
    bool has_many_points =
        kind == KIND_PRODUCT || (kind == KIND_COLUMNS && (op_has_attr(site->loop, ATTR_CHUNK) || site->axes.count > 1));
    cut->in_launch = kind == KIND_ROWS && is_plain && site->path.count == site->axes.count ? CHUNKS_LAST : CHUNKS_FIRST;
    cut->in_memory = has_many_points || (has_each && !is_plain) ? CHUNKS_FIRST : CHUNKS_LAST;
    cut->granule = kind == KIND_PRODUCT ? MATRIX_TILE : is_plain || has_each ? VECTOR_GRANULE : 1;
}

/* Whether a loop only adds up the results of one plain inner reduction, as over `b` and `p` of x[b, c, p]. */
static bool is_nest_of_rows(const Op *loop) {
    int rows = 0;
    FOR_OPS(op, loop_body(loop)) {
        if (op->regions.count && (op->kind != OP_REDUCE || loop_holds_loops(op) || loop_is_small(op)))
            return false;
        rows += op->kind == OP_REDUCE;
        if (op->kind == OP_ACCUMULATE && !value_def(op_operand(op, 1), OP_REDUCE))
            return false;
    }
    return rows == 1 && !op_holds_narrow_product(loop);
}

static void follow_chunk_word(Cut *cut, const Site *site, Builder *b, Value *length) {
    int64_t chunk = op_attr(site->loop, ATTR_CHUNK, 1);
    cut->least_length = const_i64(b->fn, chunk);
    cut->granule = (int)min_i64(power_of_two_factor(chunk), MATRIX_TILE);
    cut->pays = build_binary(b, OP_LT, cut->least_length, length);
}

/* Unasked, a split pays if each point has much work and the points leave the device idle. */
static void weigh_split(Cut *cut, const Site *site, Builder *b, const Target *target, Kind kind, Value *length,
                        Value *points) {
    Thresholds limits = thresholds_of(kind, target);
    Value *work = kind == KIND_PRODUCT ? const_i64(b->fn, 1) : build_work(site, b, site->loop);
    Value *blocks = build_blocks(site, b, kind, limits.points_per_block);
    // A short row takes only part of a warp. So many more points fill the device, and each takes as much longer.
    Value *per_block = const_i64(b->fn, 1);
    if (kind == KIND_ROWS && target->lanes > 1 && is_nest_of_rows(site->loop))
        per_block = at_most(b, share_of(b, BLOCK_ROW_TERMS, work), NEST_POINTS_PER_BLOCK);
    blocks = build_cdiv(b, blocks, per_block);
    work = times(b, work, per_block);

    bool is_row = kind == KIND_ROWS && !site_is_nested(site);
    bool suits_cluster = is_row && target->max_cluster > 1 && !loop_holds_loops(site->loop);
    if (suits_cluster)
        limits.least_work = CLUSTER_ROW_TERMS + 1;
    if (suits_cluster || (is_row && has_other_pass(site)))
        limits.few_blocks = target->processors * 2 / 3;

    cut->least_length = share_of(b, limits.least_chunk_work, work);
    cut->pays = const_bool(b->fn, !never_pays(site));
    also(b, cut, reaches(b, times(b, length, work), limits.least_work));
    also(b, cut, build_binary_int(b, OP_LE, blocks, limits.few_blocks));
    Value *wanted = share_of(b, limits.wanted_points, kind == KIND_COLUMNS ? points : blocks);
    cut->most_chunks = build_binary(b, OP_MIN, cut->most_chunks, wanted);
}

static Cut cut_regular(const Site *site, Builder *b, const Target *target) {
    Kind kind = kind_of(site, target);
    Value *length = build_extent(b, site->loop), *points = build_points(site, b, 0, site->axes.count);
    Cut cut = {.most_chunks = share_of(b, WORKSPACE_BYTES / partial_bytes(site), points)};
    lay_out(&cut, site, kind);
    if (op_has_attr(site->loop, ATTR_CHUNK))
        follow_chunk_word(&cut, site, b, length);
    else
        weigh_split(&cut, site, b, target, kind, length, points);
    also(b, &cut, reaches(b, cut.most_chunks, 2));
    also(b, &cut, reaches(b, length, cut.granule + 1));
    return cut;
}

// ---- Ranges that the host does not know

/* A range from a fixed start lies in its own row of an array, and is limited by that. Others share one array, as in
 * CSR, and any one of them may take most of it. */
static bool is_padded(const Site *site) { return !value_is_inside(loop_lo(site->loop), site->grid); }

static Value *build_loaded_pays(const Site *site, Builder *b, const Target *target, Value *row_work) {
    Value *rows = build_points(site, b, 0, site->row_axes);
    Value *work = times(b, row_work, build_points(site, b, site->row_axes, site->axes.count));
    bool is_data = value_is_data(loop_lo(site->loop)) || value_is_data(loop_hi(site->loop));
    Cut cut = {.pays = const_bool(b->fn, is_data && !never_pays(site))};
    also(b, &cut, reaches(b, row_work, LOADED_LEAST_ROW_WORK));
    also(b, &cut, reaches(b, work, LOADED_LEAST_WORK));
    also(b, &cut, build_binary(b, OP_LE, build_binary_int(b, OP_MUL, rows, LOADED_WORK_PER_ROW), work));
    int64_t per_processor = is_padded(site) ? 2 : (int64_t)LOADED_CHUNKS_PER_BLOCK * target->lanes;
    also(b, &cut, build_binary_int(b, OP_LE, rows, target->processors * per_processor));
    return cut.pays;
}

/* Whether a ragged grid's indices are the rows of a product, which tensor cores take a tile at a time. */
static bool holds_product_rows(const Site *site, const Target *target) {
    if (!target->has_matrices || site->loop->kind == OP_REDUCE)
        return false;
    Dependence deps = dependence_analyse(site->grid, site->arena);
    FOR_NESTED_OPS(op, loop_body(site->loop))
        if (op_is_narrow_product(op) &&
            depends_on(&deps, op_operand(op, 0), site->loop) != depends_on(&deps, op_operand(op, 1), site->loop))
            return true;
    return false;
}

/* Where a row has columns, one thread merges each. So it gets no more chunks than fill the device. */
static Value *build_most_row_chunks(const Site *site, Builder *b, const Target *target) {
    Value *columns = build_points(site, b, site->row_axes, site->axes.count);
    Value *filling = share_of(b, (int64_t)target->processors * ROW_POINTS_PER_PROCESSOR, columns);
    return at_most(b, at_least(b, filling, target->processors), MOST_ROW_CHUNKS);
}

static Cut cut_loaded(const Site *site, Builder *b, const Target *target) {
    Kind kind = kind_of(site, target);
    Value *longest = build_longest(site, b, site->loop);
    int64_t wanted = (int64_t)target->processors * target->lanes * LOADED_CHUNKS_PER_BLOCK;
    // Each chunk of a nest is work for several warps, and its columns' partial results are many.
    if (kind == KIND_COLUMNS && loop_holds_loops(site->loop))
        wanted = (int64_t)target->processors * NEST_CHUNKS_PER_PROCESSOR;
    Cut cut = {.pays = const_bool(b->fn, false), .granule = 1};
    if (op_has_attr(site->loop, ATTR_CHUNK)) {
        cut.least_length = const_i64(b->fn, op_attr(site->loop, ATTR_CHUNK, 1));
        cut.pays = longest ? build_binary(b, OP_LT, cut.least_length, longest) : const_bool(b->fn, true);
        wanted = longest ? MOST : wanted;
    } else {
        Value *work = build_work(site, b, site->loop);
        cut.least_length = share_of(b, thresholds_of(kind, target).least_chunk_work, work);
        if (holds_product_rows(site, target))
            cut.least_length = const_i64(b->fn, MATRIX_TILE);
        cut.pays = longest ? build_loaded_pays(site, b, target, times(b, longest, work)) : cut.pays;
    }
    bool merges_alone = site->loop->kind == OP_REDUCE && kind == KIND_COLUMNS && !op_has_attr(site->loop, ATTR_CHUNK);
    cut.most_row_chunks = merges_alone ? build_most_row_chunks(site, b, target) : NULL;
    cut.most_chunks = const_i64(b->fn, wanted);
    if (site->loop->kind == OP_REDUCE) {
        // Each chunk also has three entries in the plan.
        Value *columns = build_points(site, b, site->row_axes, site->axes.count);
        Value *bytes = build_binary_int(b, OP_MUL, columns, partial_bytes(site));
        bytes = build_binary_int(b, OP_ADD, bytes, 3 * (int64_t)sizeof(int64_t));
        cut.most_chunks = build_binary(b, OP_MIN, cut.most_chunks, share_of(b, WORKSPACE_BYTES, bytes));
    }
    if (longest) {
        Value *needed = build_binary_int(b, OP_ADD, build_binary(b, OP_DIV, longest, cut.least_length), 1);
        needed = is_padded(site) ? times(b, needed, build_points(site, b, 0, site->row_axes)) : needed;
        cut.most_chunks = build_binary(b, OP_MIN, cut.most_chunks, at_least(b, needed, 1));
    }
    return cut;
}

Cut site_cut(const Site *site, Builder *host, const Target *target) {
    return site_is_regular(site) ? cut_regular(site, host, target) : cut_loaded(site, host, target);
}

Cut site_cut_outliers(const Site *site, Builder *b, const Target *target) {
    Value *longest = site_is_regular(site) || is_padded(site) ? NULL : build_longest(site, b, site->loop);
    Cut cut = {.pays = const_bool(b->fn, false)};
    if (!longest || !value_is_data(loop_lo(site->loop)) || target->lanes == 1)
        return cut;
    Value *work = build_work(site, b, site->loop), *row_work = times(b, longest, work);
    Value *columns = build_points(site, b, site->row_axes, site->axes.count);
    cut.pays = reaches(b, times(b, row_work, columns), OUTLIER_LEAST_WORK);
    also(b, &cut, reaches(b, row_work, LOADED_LEAST_ROW_WORK));
    also(b, &cut, reaches(b, build_points(site, b, 0, site->row_axes), 1));
    // Each row may end in a short chunk, which doubles the list. Each item has a partial result and a merged one.
    Value *wanted = const_i64(b->fn, (int64_t)target->processors * OUTLIER_CHUNKS_PER_PROCESSOR);
    if (site->loop->kind == OP_REDUCE) {
        Value *bytes = build_binary_int(b, OP_MUL, columns, 4 * partial_bytes(site));
        wanted = build_binary(b, OP_MIN, wanted, share_of(b, WORKSPACE_BYTES, bytes));
    }
    cut.least_length = build_binary(b, OP_MAX, build_parts_of(b, longest, wanted),
                                    const_i64(b->fn, thresholds_of(KIND_COLUMNS, target).least_chunk_work));
    cut.most_row_chunks =
        site->loop->kind == OP_REDUCE ? build_most_row_chunks(site, b, target) : const_i64(b->fn, MOST_ROW_CHUNKS);
    cut.most_chunks = build_binary_int(b, OP_MUL, build_parts_of(b, longest, cut.least_length), 2);
    return cut;
}

Value *cut_row_length(const Cut *cut, Builder *b, Value *extent, Value *usual) {
    return cut->most_row_chunks ? build_binary(b, OP_MAX, usual, build_parts_of(b, extent, cut->most_row_chunks))
                                : usual;
}
