#include "codegen/schedule/matrix/sizes.h"

#include "support/numbers.h"

/* Cycles of a step 128 bytes deep, fitted on an H100. It takes the longer of its products and its loads. A line that
 * does not start on 128 bytes costs the copy engine two requests. */
static const double CYCLES_PER_SUM = 1.0 / 32, CYCLES_PER_LINE = 2.4, CYCLES_PER_SKEWED_LINE = 4;
static const double THIRD_GROUP_FACTOR = 0.86;
/* Threads that compute a factor wait for its loads. */
static const double CYCLES_PER_COMPUTED_LINE = 30;

/* For each 64 lines. Even a load that is hidden draws power, and a long product runs at the limit of that. */
enum { CYCLES_OF_POWER = 38 };

/* With more products than this, a nest is too dear to compile again for the sake of small launches. */
enum { FEW_PRODUCTS = 2 };

static const TileSize SIZES[] = {
    {{3, 256, 4}, false}, {{2, 256, 4}, true},  {{2, 192, 5}, false}, {{2, 192, 5}, true},
    {{2, 128, 6}, false}, {{1, 128, 8}, false}, {{1, 64, 10}, false},
};
enum { MIDDLE_SIZE = 4 };

/* For an output that cannot be stored in vectors, which is rarer. */
static const TileSize ODD_SIZES[] = {{{2, 128, 6}, false}, {{1, 64, 10}, false}};

/* Without a producer, several small blocks share a processor, and hide each other's loads. */
enum { SMALL_BLOCKS = 4 };
static const TileSize UNFED_SIZES[] = {{{2, 256, 4}, false}, {{1, 64, 3}, false}};

const TileSize USUAL_SIZE = {{2, 256, 4}, false};

static bool has_words(const Op *grid) {
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op_has_attr(op, ATTR_TILE) || op_has_attr(op, ATTR_STAGES))
            return true;
    return op_has_attr(grid, ATTR_TILE);
}

TileSizes tile_sizes(const Survey *s, const Op *rows, MatrixUnit unit, Filling filling, bool has_vectors) {
    bool is_axis = false;
    VEC_FOR(axis, &s->axes)
        is_axis |= *axis == rows;
    if (unit != UNIT_GROUP || !is_axis || has_words(s->grid))
        return (TileSizes){&USUAL_SIZE, 1};
    if (filling != FILLING_TENSORS)
        return (TileSizes){UNFED_SIZES, has_vectors ? COUNT_OF(UNFED_SIZES) : 1};
    if (!has_vectors)
        return (TileSizes){ODD_SIZES, COUNT_OF(ODD_SIZES)};
    int first = op_has_attr(s->grid, ATTR_FEW_SIZES) ? MIDDLE_SIZE : 0;
    return (TileSizes){&SIZES[first], COUNT_OF(SIZES) - first};
}

bool size_is_worth_compiling(const Nest *nest, TileSize size) {
    int products = 0;
    VEC_FOR(contraction, &nest->contractions)
        products += contraction->products.count;
    return size.limits.groups > 1 || products <= FEW_PRODUCTS;
}

bool same_tiles(const Nest *a, const Nest *b) {
    for (int i = 0; i < a->loops.count; i++)
        if (loop_tile(a->loops.items[i]) != loop_tile(b->loops.items[i]))
            return false;
    return grid_cluster(a->grid) == grid_cluster(b->grid);
}

/* The second block may have no rows. Its boxes must then fall outside their arrays, as they do past a dimension. */
bool can_pair_blocks(Nest *nest, const Staging *staging) {
    int64_t height = loop_constant_extent(nest->rows);
    if (staging->feeds.count != 1 || (height >= 0 && height % (2 * loop_tile(nest->rows)) == loop_tile(nest->rows)))
        return false;
    VEC_FOR(loop, &nest->loops)
        if (nest_is_ragged(nest, *loop))
            return false;
    VEC_FOR(contraction, &nest->contractions)
        if (contraction->is_filtered || !loop_is_bare(nest, contraction->depth))
            return false;
    return true;
}

static Value *build_cycles(Builder *host, double cycles) { return const_i64(host->fn, (int64_t)cycles); }

/* To load a factor's part of a tile of this loop. What lies past the loop's end costs next to nothing. */
static Value *build_load_cycles(Builder *host, const Nest *nest, Factor factor, const Op *loop) {
    const Value *array = access_array(factor.value->op);
    int last = array_rank(array) - 1, sharers = loop == nest->rows ? 1 : grid_cluster(nest->grid);
    Value *pitch = array_is_strided(array) ? array_stride(array, last - 1) : array_size(array, last);
    Value *skew = build_binary_int(host, OP_AND, pitch, panel_elements(array->type) - 1);
    Value *lines = const_i64(host->fn, loop_tile(loop));
    if (nest_host_knows_range(nest, loop))
        lines = build_binary(host, OP_MIN, lines, build_extent(host, loop));
    double band = (double)WGMMA_ROWS / sharers;
    Value *cycles =
        build_select(host, build_binary_int(host, OP_EQ, skew, 0), build_cycles(host, band * CYCLES_PER_LINE),
                     build_cycles(host, band * CYCLES_PER_SKEWED_LINE));
    return build_binary(host, OP_MUL, build_cdiv(host, lines, const_i64(host->fn, WGMMA_ROWS)), cycles);
}

/* `output` is the loop of columns whose tiles differ from size to size, or NULL. */
static Value *build_step_cycles(Builder *host, const Nest *nest, const Op *output) {
    double rows = loop_tile(nest->rows), columns = output ? loop_tile(output) : WGMMA_MAX_COLUMNS;
    double products = rows * columns * CYCLES_PER_SUM * (rows > 2 * WGMMA_ROWS ? THIRD_GROUP_FACTOR : 1);
    double lines = (rows + columns) * CYCLES_PER_LINE;
    Value *cycles = build_cycles(host, products > lines ? products : lines);
    const Product *product = nest->contractions.items->products.items;
    if (!output || !product->left.is_staged)
        return cycles;
    if (grid_filling(nest->grid) != FILLING_TENSORS) {
        double computed =
            !value_def(product->left.value, OP_LOAD) * rows + !value_def(product->right.value, OP_LOAD) * columns;
        double waits = computed * CYCLES_PER_COMPUTED_LINE / (rows > WGMMA_ROWS ? 1 : SMALL_BLOCKS);
        return build_binary(host, OP_ADD, cycles, build_cycles(host, waits));
    }
    Value *left = build_load_cycles(host, nest, product->left, nest->rows);
    Value *loads = build_binary(host, OP_ADD, left, build_load_cycles(host, nest, product->right, output));
    cycles = build_binary(host, OP_MAX, cycles, loads);
    return build_binary(host, OP_ADD, cycles, build_cycles(host, (rows + columns) / WGMMA_ROWS * CYCLES_OF_POWER));
}

/* Under a range that moves with the rows, blocks even out their work, but a taller tile wastes more at the edge. */
static Value *build_ragged_rounds(Builder *host, const Nest *nest, Value *items, int blocks) {
    Value *height = build_binary_int(host, OP_MAX, build_extent(host, nest->rows), 1);
    items = build_binary_int(host, OP_MAX, items, blocks);
    Value *waste =
        build_binary(host, OP_DIV, build_binary_int(host, OP_MUL, items, (int64_t)2 * loop_tile(nest->rows)), height);
    return build_binary(host, OP_ADD, items, waste);
}

Value *build_launch_cost(Builder *host, const Nest *nest, const Target *target) {
    int cluster = grid_cluster(nest->grid), blocks = target->processors / cluster;
    const Op *output = NULL;
    bool is_ragged = false;
    Value *items = const_i64(host->fn, 1), *repeats = items;
    VEC_FOR(item, &nest->loops) {
        const Op *loop = *item;
        if (loop->kind != OP_REDUCE && nest_is_columns(nest, loop) && !nest_is_whole(nest, loop))
            output = loop;
        is_ragged |= nest_is_ragged(nest, loop);
        if ((loop->kind != OP_GRID && loop != output) || !nest_host_knows_range(nest, loop))
            continue;
        Value *tile = const_i64(host->fn, (int64_t)loop_tile(loop) * (loop == nest->rows ? cluster : 1));
        Value **count = loop->kind == OP_GRID ? &items : &repeats;
        *count = build_binary(host, OP_MUL, *count, build_cdiv(host, build_extent(host, loop), tile));
    }
    Value *rounds = is_ragged ? build_ragged_rounds(host, nest, items, blocks)
                              : build_cdiv(host, items, const_i64(host->fn, blocks));
    rounds = build_binary(host, OP_MUL, rounds, repeats);
    return build_binary(host, OP_MUL, rounds, build_step_cycles(host, nest, output));
}
