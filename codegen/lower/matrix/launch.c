/* The launch: which block takes which tile of the axes, and which warps do what.
 *
 * Blocks that run at once should share operands in the L2 cache, so tiles are numbered down the rows first, in bands.
 * With a producer the blocks are persistent, and it fills the rings for a block's next tile during the end of this one.
 * A pair of blocks takes two tiles of rows together, and shares the loads of the factors that do not vary with them. */
#include "codegen/lower/matrix/launch.h"

#include "codegen/lower/matrix/block.h"
#include "codegen/schedule/matrix/tiling.h"

enum { BAND_TILES = 16, SINGLE_ROUNDS = 2 };

typedef struct {
    Value *counts[MAX_DEPTH + 1]; // Of tiles along each axis.
    Value *total, *blocks;
    // Where tiles differ in cost. A *column* is the tiles of one point of the other axes, from the first rows down.
    Value *height;       // Of a column.
    Value *couples;      // Of the first columns' tiles: one from the front, and its mirror image from the back.
    Value *last_columns; // The others, whose tiles go one by one.
} Items;

/* Takes the last digit off a number in mixed bases. */
static Value *next_digit(Builder *b, Value **number, Value *base) {
    base = build_cast(b, (*number)->type, base);
    Value *quotient = build_binary(b, OP_DIV, *number, base);
    Value *digit = build_binary(b, OP_SUB, *number, build_binary(b, OP_MUL, quotient, base));
    *number = quotient;
    return digit;
}

static void place_axis(Block *k, const Op *axis, Value *tile) {
    if (k->rank && axis == k->nest.rows)
        tile = build_scaled_sum(k->b, tile, k->l->cluster, build_cast(k->b, tile->type, k->rank));
    Value *base = build_scaled_sum(k->b, build_cast(k->b, TYPE_I64, tile), loop_tile(axis), loop_lo(axis));
    set_frame(k, axis, (Frame){base, .hi = loop_hi(axis)});
}

static void place_in_bands(Block *k, const Items *items, const Op *columns, Value **number) {
    Builder *b = k->b;
    Type type = (*number)->type;
    int tiles = BAND_TILES / k->l->cluster;
    Value *height = build_cast(b, type, items->counts[block_depth(k, k->nest.rows)]);
    Value *width = build_cast(b, type, items->counts[block_depth(k, columns)]);
    Value *band = next_digit(b, number, build_binary(b, OP_MUL, height, width));
    Value *column = next_digit(b, &band, build_binary_int(b, OP_MUL, width, tiles));
    Value *top = build_binary_int(b, OP_MUL, band, tiles);
    Value *row = next_digit(b, &column, build_binary_int(b, OP_MIN, build_binary(b, OP_SUB, height, top), tiles));
    place_axis(k, k->nest.rows, build_binary(b, OP_ADD, top, row));
    place_axis(k, columns, column);
}

/* Sets the axes' frames. `number` is unsigned, since that division is the cheaper. */
static void place_item(Block *k, const Items *items, Value *number) {
    const Nest *nest = &k->nest;
    const Op *rows = nest->rows->kind == OP_GRID ? nest->rows : NULL, *columns = NULL;
    VEC_FOR(axis, &nest->axes)
        if (rows && nest_is_quad(nest, *axis) && !nest_is_whole(nest, *axis))
            columns = *axis;
    if (columns)
        place_in_bands(k, items, columns, &number);
    else if (rows)
        place_axis(k, rows, next_digit(k->b, &number, items->counts[block_depth(k, rows)]));
    for (int depth = nest->axes.count - 1; depth >= 0; depth--) {
        const Op *axis = nest->axes.items[depth];
        if (axis != rows && axis != columns)
            place_axis(k, axis, depth ? next_digit(k->b, &number, items->counts[depth]) : number);
    }
}

/* Whether an end of some product's range moves with the rows, so that their tiles differ in cost. */
static bool has_moving_end(Block *k, int end) {
    VEC_FOR(loop, &k->nest.loops)
        if (nest_is_ragged(&k->nest, *loop) && nest_holds_contraction(&k->nest, *loop) &&
            value_spans(&k->nest, op_operand(*loop, end), k->nest.rows))
            return true;
    return false;
}

static bool is_uneven(Block *k) { return has_moving_end(k, 0) || has_moving_end(k, 1); }

static void run_item(Block *k, const Items *items, Value *number, bool produces) {
    place_item(k, items, number);
    if (produces)
        produce(k, k->nest.grid);
    else
        lower_op(k->l, k->nest.grid);
}

static Value *as_u32(Block *k, Value *value) { return build_cast(k->b, TYPE_U32, value); }
static Value *block_number(Block *k) { return as_u32(k, build_value(k->b, OP_BLOCK_ID, TYPE_I64, NULL, 0)); }

static void run_even_rounds(Block *k, const Items *items, bool produces) {
    TileList state = {(Tile[]){tile_scalar(k->l, block_number(k))}, 1, 1};
    enter_steps(k, block_i32(k, 0), block_i32(k, INT32_MAX), &state);
    run_item(k, items, state.items[0].slots[0], produces);
    Value *next = build_binary(k->b, OP_ADD, state.items[0].slots[0], as_u32(k, items->blocks));
    state.items[0] = tile_scalar(k->l, next);
    leave_loop(k->l, build_binary(k->b, OP_LT, next, as_u32(k, items->total)), &state);
}

/* `count` − 1 − n */
static Value *mirrored(Builder *b, Value *n, Value *count) {
    return build_binary(b, OP_SUB, build_binary_int(b, OP_SUB, count, 1), n);
}

static Value *is_even(Builder *b, Value *n) { return build_binary_int(b, OP_EQ, build_binary_int(b, OP_AND, n, 1), 0); }

/* The n-th dearest tile of the last columns. */
static Value *single_item(Block *k, const Items *items, Value *n) {
    Builder *b = k->b;
    Value *height = as_u32(k, items->height), *column = next_digit(b, &n, items->last_columns);
    Value *row = has_moving_end(k, 1) ? mirrored(b, n, height) : n;
    Value *number = build_binary(b, OP_ADD, build_binary(b, OP_MUL, column, height), row);
    return build_scaled_sum(b, as_u32(k, items->couples), 2, number);
}

/* The jobs come dearest first, and every other round is dealt backwards. Couples all cost about the same, and keep a
 * column's tiles close in time, which the L2 cache needs. The last two rounds or so are single tiles of falling cost,
 * so that the blocks end together. A step is half a round, and a single tile counts for both halves. */
static void run_uneven_rounds(Block *k, const Items *items, bool produces) {
    Builder *b = k->b;
    Tile carries[] = {tile_scalar(k->l, block_number(k)), tile_scalar(k->l, const_int(b->fn, TYPE_U32, 0))};
    TileList state = {carries, COUNT_OF(carries), COUNT_OF(carries)};
    enter_steps(k, block_i32(k, 0), block_i32(k, INT32_MAX), &state);
    Value *job = state.items[0].slots[0], *step = state.items[1].slots[0], *couples = as_u32(k, items->couples);
    Value *partner = mirrored(b, job, build_binary_int(b, OP_MUL, couples, 2));
    Value *coupled = build_select(b, is_even(b, step), job, partner);
    Value *single = single_item(k, items, build_binary(b, OP_SUB, job, couples));
    Value *is_single = build_binary(b, OP_LE, couples, job);
    step = build_binary(b, OP_ADD, build_binary_int(b, OP_ADD, step, 1), as_u32(k, is_single));
    Value *next = mirrored(b, job, build_binary(b, OP_MUL, step, as_u32(k, items->blocks)));
    job = build_select(b, is_even(b, step), next, job);
    run_item(k, items, build_select(b, is_single, single, coupled), produces);
    state.items[0] = tile_scalar(k->l, job);
    state.items[1] = tile_scalar(k->l, step);
    leave_loop(k->l, build_binary(b, OP_LT, job, build_binary(b, OP_SUB, as_u32(k, items->total), couples)), &state);
}

static void run_rounds(Block *k, const Items *items, bool produces) {
    (items->couples ? run_uneven_rounds : run_even_rounds)(k, items, produces);
}

/* The last warpgroup gives most of its registers to the others, and its first warp is the producer. */
static void run_roles(Block *k, const Items *items) {
    Lowering *l = k->l;
    int groups = k->threads / WARPGROUP_THREADS;
    TileList none = {0};
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    if (k->rank) {
        emit_barrier(l, SCOPE_CLUSTER, PHASE_ARRIVE);
        emit_barrier(l, SCOPE_CLUSTER, PHASE_WAIT);
    }
    Op *roles = build_if(k->b, build_binary_int(k->b, OP_EQ, k->group, groups));
    *k->b = builder_at_end(op_region(roles, 0), roles->span);
    if (groups > 1)
        build_with_int(k, OP_RELEASE_REGISTERS, producer_registers(&k->nest));
    enter_branch(l, build_binary_int(k->b, OP_EQ, k->warp, nest_warps(&k->nest)));
    start_rings(k, 1);
    run_rounds(k, items, true);
    leave_branch(l, &none, &none);
    build_yield(k->b, NULL, 0);

    *k->b = builder_at_end(op_region(roles, 1), roles->span);
    if (groups > 1)
        build_with_int(k, OP_CLAIM_REGISTERS, consumer_registers(&k->nest));
    start_rings(k, 0);
    open_turns(k);
    run_rounds(k, items, false);
    close_turns(k);
    if (k->store_buffers)
        op_set_attr(build_with_int(k, OP_WAIT_GROUP, 0), ATTR_QUEUE, QUEUE_BULK);
    build_yield(k->b, NULL, 0);
    *k->b = builder_after(roles);
    if (k->rank)
        emit_barrier(l, SCOPE_CLUSTER, PHASE_BOTH);
}

/* The dearest tiles start first. */
static void run_one_item(Block *k, const Items *items) {
    Value *number = build_cast(k->b, TYPE_U64, build_value(k->b, OP_BLOCK_ID, TYPE_I64, NULL, 0));
    place_item(k, items,
               has_moving_end(k, 1) ? mirrored(k->b, number, build_cast(k->b, TYPE_U64, items->total)) : number);
    start_rings(k, 0);
    lower_op(k->l, k->nest.grid);
}

static void number_threads(Block *k) {
    Lowering *l = k->l;
    l->thread = build_value(k->b, OP_THREAD_ID, TYPE_I32, NULL, 0);
    k->lane = build_binary_int(k->b, OP_AND, l->thread, l->target->lanes - 1);
    k->warp = build_warp_number(k, 0);
    k->group = build_quotient(k->b, k->warp, WARPGROUP_THREADS / l->target->lanes);
    k->rank = l->cluster > 1 ? build_value(k->b, OP_CLUSTER_RANK, TYPE_I32, NULL, 0) : NULL;
}

static Op *find_rows(Op *grid) {
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op_has_attr(op, ATTR_ROWS))
            return op;
    return grid;
}

static void plan_uneven_rounds(Block *k, Items *items) {
    Builder *b = k->b;
    Value *height = k->nest.rows->kind == OP_GRID ? items->counts[block_depth(k, k->nest.rows)] : const_i64(b->fn, 1);
    items->height = height = build_binary_int(b, OP_MAX, height, 1);
    Value *columns = build_binary(b, OP_DIV, items->total, height);
    Value *last = build_cdiv(b, build_binary_int(b, OP_MUL, items->blocks, SINGLE_ROUNDS), height);
    Value *first =
        build_binary_int(b, OP_AND, build_binary_int(b, OP_MAX, build_binary(b, OP_SUB, columns, last), 0), ~1);
    items->couples = build_binary(b, OP_MUL, build_quotient(b, first, 2), height);
    items->last_columns = build_binary(b, OP_SUB, columns, first);
}

/* An item is a tile, or a pair's two. */
static Items count_items(Block *k) {
    Builder *b = k->b;
    Items items = {0};
    int cluster = grid_cluster(k->nest.grid);
    items.total = count_blocks(k->l, k->nest.grid, items.counts);
    if (cluster > 1) {
        Value **rows = &items.counts[block_depth(k, k->nest.rows)];
        *rows = build_cdiv(b, *rows, const_i64(b->fn, cluster));
        items.total = const_i64(b->fn, 1);
        for (int depth = 0; depth < k->nest.axes.count; depth++)
            items.total = build_binary(b, OP_MUL, items.total, items.counts[depth]);
    }
    items.blocks = items.total;
    if (k->has_producer) {
        Value *processors = build_value(b, OP_PROCESSORS, TYPE_I64, NULL, 0);
        processors = build_binary_int(b, OP_MAX, build_binary_int(b, OP_DIV, processors, cluster), 1);
        items.blocks = build_binary(b, OP_MIN, items.total, processors);
        if (is_uneven(k))
            plan_uneven_rounds(k, &items);
    }
    return items;
}

void lower_matrix_launch(Lowering *l, Op *grid) {
    Map empty = {.arena = l->arena};
    Block k = {l, &l->b, .frames = empty, .maps = empty, .started = empty, .maximised = empty};
    const char *problem = nest_analyse(&k.nest, grid, find_rows(grid), l->arena);
    if (problem) {
        diag_error(l->b.fn->module->diags, grid->span, "this grid cannot have a 'unit': %s", problem);
        return;
    }
    k.staging = staging_plan(&k.nest);
    k.has_groups = grid_unit(grid) == UNIT_GROUP;
    k.has_producer = grid_filling(grid) == FILLING_TENSORS;
    k.threads = nest_warps(&k.nest) * l->target->lanes;
    VEC_FOR(loop, &k.nest.loops)
        k.takes_turns |= op_has_attr(*loop, ATTR_TURNS);

    Items items = count_items(&k);
    if (k.has_producer)
        make_tensor_maps(&k);
    enter_launch(l, grid, items.blocks);
    l->deps = k.nest.deps;
    l->team = (Layout){.vector = 1, QUAD_LANES, 1, 1};
    l->lower_op = block_lower_op;
    l->context = &k;
    number_threads(&k);
    declare_rings(&k);
    if (k.has_producer)
        run_roles(&k, &items);
    else
        run_one_item(&k, &items);
    build_yield(k.b, NULL, 0);
    l->context = NULL;
}
