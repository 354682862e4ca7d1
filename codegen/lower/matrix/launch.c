/* The launch: which block takes which tile of the axes, and which warps do what.
 *
 * Blocks that run at once should share operands in the L2 cache, so tiles are numbered down the rows first, in bands.
 * With a producer the blocks are persistent, and it fills the rings for a block's next tile during the end of this one.
 */
#include "codegen/lower/matrix/launch.h"

#include "codegen/lower/matrix/block.h"
#include "codegen/schedule/matrix/tiling.h"

enum { BAND_TILES = 16 };

typedef struct {
    Value *counts[MAX_DEPTH + 1]; // Of tiles along each axis.
    Value *total, *blocks;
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
    Value *base = build_scaled_sum(k->b, build_cast(k->b, TYPE_I64, tile), loop_tile(axis), loop_lo(axis));
    set_frame(k, axis, (Frame){base, .hi = loop_hi(axis)});
}

static void place_in_bands(Block *k, const Items *items, const Op *columns, Value **number) {
    Builder *b = k->b;
    Type type = (*number)->type;
    Value *height = build_cast(b, type, items->counts[block_depth(k, k->nest.rows)]);
    Value *width = build_cast(b, type, items->counts[block_depth(k, columns)]);
    Value *band = next_digit(b, number, build_binary(b, OP_MUL, height, width));
    Value *column = next_digit(b, &band, build_binary_int(b, OP_MUL, width, BAND_TILES));
    Value *top = build_binary_int(b, OP_MUL, band, BAND_TILES);
    Value *row = next_digit(b, &column, build_binary_int(b, OP_MIN, build_binary(b, OP_SUB, height, top), BAND_TILES));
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

static Value *from_the_end(Block *k, const Items *items, Value *number) {
    Value *last = build_binary_int(k->b, OP_SUB, build_cast(k->b, number->type, items->total), 1);
    return build_binary(k->b, OP_SUB, last, number);
}

/* Where tiles differ in cost, a block takes them in turn from the front and the back: each pair costs about the same.
 */
static void run_rounds(Block *k, const Items *items, bool produces) {
    Builder *b = k->b;
    Value *block = build_cast(b, TYPE_U32, build_value(b, OP_BLOCK_ID, TYPE_I64, NULL, 0));
    Value *blocks = build_cast(b, TYPE_U32, items->blocks);
    Value *rounds = build_cdiv(b, build_binary(b, OP_SUB, build_cast(b, TYPE_U32, items->total), block), blocks);
    Value *round =
        build_cast(b, TYPE_U32, enter_steps(k, block_i32(k, 0), build_cast(b, TYPE_I32, rounds), &(TileList){0}));
    bool pairs = has_moving_end(k, 0) || has_moving_end(k, 1);
    Value *number = build_binary(b, OP_MUL, build_binary_int(b, OP_SHR, round, pairs), blocks);
    number = build_binary(b, OP_ADD, number, block);
    if (pairs) {
        Value *is_even = build_binary_int(b, OP_EQ, build_binary_int(b, OP_AND, round, 1), 0);
        number = build_select(b, is_even, number, from_the_end(k, items, number));
    }
    place_item(k, items, number);
    if (produces)
        produce(k, k->nest.grid);
    else
        lower_op(k->l, k->nest.grid);
    leave_steps(k, &(TileList){0});
}

/* The last warpgroup gives most of its registers to the others, and its first warp is the producer. */
static void run_roles(Block *k, const Items *items) {
    Lowering *l = k->l;
    int groups = k->threads / WARPGROUP_THREADS;
    TileList none = {0};
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
    Op *roles = build_if(k->b, build_binary_int(k->b, OP_EQ, k->group, groups));
    *k->b = builder_at_end(op_region(roles, 0), roles->span);
    if (groups > 1)
        build_with_int(k, OP_RELEASE_REGISTERS, producer_registers(groups));
    enter_branch(l, build_binary_int(k->b, OP_EQ, k->warp, nest_warps(&k->nest)));
    start_rings(k, 1);
    run_rounds(k, items, true);
    leave_branch(l, &none, &none);
    build_yield(k->b, NULL, 0);

    *k->b = builder_at_end(op_region(roles, 1), roles->span);
    if (groups > 1)
        build_with_int(k, OP_CLAIM_REGISTERS, consumer_registers(groups));
    start_rings(k, 0);
    open_turns(k);
    run_rounds(k, items, false);
    close_turns(k);
    if (k->store_buffers)
        op_set_attr(build_with_int(k, OP_WAIT_GROUP, 0), ATTR_QUEUE, QUEUE_BULK);
    build_yield(k->b, NULL, 0);
    *k->b = builder_after(roles);
}

/* The dearest tiles start first. */
static void run_one_item(Block *k, const Items *items) {
    Value *number = build_cast(k->b, TYPE_U64, build_value(k->b, OP_BLOCK_ID, TYPE_I64, NULL, 0));
    place_item(k, items, has_moving_end(k, 1) ? from_the_end(k, items, number) : number);
    start_rings(k, 0);
    lower_op(k->l, k->nest.grid);
}

/* The shuffle tells the assembler that a warp's number is the same in all its lanes. */
static void number_threads(Block *k) {
    Lowering *l = k->l;
    l->thread = build_value(k->b, OP_THREAD_ID, TYPE_I32, NULL, 0);
    k->lane = build_binary_int(k->b, OP_AND, l->thread, l->target->lanes - 1);
    Value *warp = build_quotient(k->b, l->thread, l->target->lanes);
    k->warp = build_value(k->b, OP_SHUFFLE, TYPE_I32, (Value *[]){warp, block_i32(k, 0)}, 2);
    k->group = build_quotient(k->b, k->warp, WARPGROUP_THREADS / l->target->lanes);
}

static Op *find_rows(Op *grid) {
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op_has_attr(op, ATTR_ROWS))
            return op;
    return grid;
}

void lower_matrix_launch(Lowering *l, Op *grid) {
    Map empty = {.arena = l->arena};
    Block k = {l, &l->b, .frames = empty, .maps = empty, .started = empty};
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

    Items items = {0};
    items.blocks = items.total = count_blocks(l, grid, items.counts);
    if (k.has_producer) {
        items.blocks = build_binary(k.b, OP_MIN, items.total, build_value(k.b, OP_PROCESSORS, TYPE_I64, NULL, 0));
        make_tensor_maps(&k);
    }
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
