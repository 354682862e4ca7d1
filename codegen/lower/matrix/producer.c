/* The producer: a warp that follows the same loops as the others, and only starts the copies of their sheets. */
#include "codegen/lower/matrix/block.h"

#include "codegen/schedule/matrix/alignment.h"

/* The map of an access whose boxes are `lines` by one panel. */
static Value *make_map(Block *k, const Op *access, const Op *outer, const Op *inner, int lines) {
    Value *array = access_array(access), *operands[1 + MAX_MAP_RANK] = {array};
    int rank = array_rank(array), outer_axis = access_box_axis(&k->nest, access, outer, inner, &(DemandList){0});
    for (int axis = 0; axis < rank; axis++)
        operands[1 + axis] = const_i64(k->b->fn, axis == rank - 1     ? panel_elements(array->type)
                                                 : axis == outer_axis ? lines
                                                                      : 1);
    return build_value(k->b, OP_TENSOR_MAP, TYPE_U64, operands, 1 + rank);
}

static Value *make_strip_map(Block *k, const Op *load) {
    Value *array = access_array(load), *operands[1 + MAX_MAP_RANK] = {array};
    int rank = array_rank(array);
    for (int axis = 0; axis < rank; axis++)
        operands[1 + axis] = const_i64(k->b->fn, axis == rank - 1 ? loop_tile(op_parent(load)) : 1);
    Value *map = build_value(k->b, OP_TENSOR_MAP, TYPE_U64, operands, 1 + rank);
    op_set_attr(map->op, ATTR_SWIZZLE, 0);
    return map;
}

/* Each block of a pair brings half the lines of a sheet that they share, to both. */
static int box_lines(Block *k, const Sheet *sheet) {
    return loop_tile(sheet->outer) /
           (value_spans(&k->nest, sheet->value, k->nest.rows) ? 1 : grid_cluster(k->nest.grid));
}

void make_tensor_maps(Block *k) {
    VEC_FOR(item, &k->staging.sheets) {
        const Sheet *sheet = *item;
        map_put(&k->maps, sheet, make_map(k, sheet->value->op, sheet->outer, sheet->inner, box_lines(k, sheet)));
    }
    FOR_NESTED_OPS(op, loop_body(k->nest.grid))
        if (op_has_attr(op, ATTR_BOXED))
            map_put(&k->maps, op,
                    op->kind == OP_LOAD ? make_strip_map(k, op)
                                        : make_map(k, op, k->nest.rows, access_quad(&k->nest, op), MMA_ROWS));
}

/* An index that does not fit is out of range, and follows a fault: the copy engine is safe at any coordinate. */
void push_coordinates(Block *k, Map *point, const Op *access, ValueList *operands) {
    for (int axis = 0; axis < access_num_indices(access); axis++)
        VEC_PUSH(k->l->arena, operands, build_cast(k->b, TYPE_I32, slice_at(k, point, access_index(access, axis))));
}

static Op *load_box(Block *k, const Feed *feed, Value *offset, Value *map, const Op *load, Map point) {
    Arena *arena = k->l->arena;
    ValueList operands = {0};
    VEC_PUSH(arena, &operands, k->rings[feed->ring].array);
    VEC_PUSH(arena, &operands, block_true(k));
    VEC_PUSH(arena, &operands, build_binary(k->b, OP_ADD, feed_start(k, feed), offset));
    VEC_PUSH(arena, &operands, map);
    push_coordinates(k, &point, load, &operands);
    VEC_PUSH(arena, &operands, k->rings[feed->ring].barriers);
    VEC_PUSH(arena, &operands, ring_barrier(k, feed, false));
    return build_op(k->b, OP_TENSOR_LOAD, operands.items, operands.count);
}

static void load_sheet(Block *k, const Feed *feed, const Sheet *sheet) {
    Builder *b = k->b;
    int lines = box_lines(k, sheet), width = panel_elements(feed->type);
    bool is_shared = lines < loop_tile(sheet->outer);
    Value *line = is_shared ? build_binary_int(b, OP_MUL, k->rank, lines) : block_i32(k, 0);
    Value *outer = build_binary(b, OP_ADD, frame_of(k, sheet->outer).base, build_cast(b, TYPE_I64, line));
    for (int panel = 0; panel < sheet_panels(sheet); panel++) {
        Map point = point_with(k, sheet->outer, outer);
        map_put(&point, loop_index(sheet->inner),
                build_binary_int(b, OP_ADD, frame_of(k, sheet->inner).base, (int64_t)panel * width));
        Value *offset =
            build_scaled_sum(b, line, width, block_i32(k, sheet->offset + panel * sheet_panel_stride(sheet)));
        Op *load = load_box(k, feed, offset, map_get(&k->maps, sheet), sheet->value->op, point);
        if (is_shared)
            op_set_attr(load, ATTR_MULTICAST, 1);
    }
}

static void load_feed(Block *k, const Feed *feed) {
    enter_branch(k->l, build_value(k->b, OP_ELECT, TYPE_BOOL, NULL, 0));
    build_ring_op(k, OP_MBARRIER_WAIT, feed, true, block_true(k), read_variable(k, k->rings[feed->ring].parity));
    int64_t elements = feed->strips.count ? feed->strips.count * loop_tile(feed->home) : feed->elements;
    build_ring_op(k, OP_MBARRIER_ARRIVE, feed, false, block_true(k), block_i32(k, elements * type_bytes(feed->type)));
    VEC_FOR(sheet, &feed->sheets)
        load_sheet(k, feed, *sheet);
    VEC_FOR(strip, &feed->strips) {
        int offset = 0;
        find_strip(&k->staging, *strip, &offset);
        load_box(k, feed, block_i32(k, offset), map_get(&k->maps, *strip), *strip, (Map){.arena = k->l->arena});
    }
    leave_branch(k->l, &(TileList){0}, &(TileList){0});
    advance_ring(k, feed);
}

static void produce_region(Block *k, const Region *region) {
    VEC_FOR(feed, &k->staging.feeds)
        if (feed->home == region->owner)
            load_feed(k, feed);
    FOR_OPS(op, region)
        produce(k, op);
}

static void produce_branch(Block *k, const Op *op, int side) {
    bool is_followed = nest_is_uniform(&k->nest, op_operand(op, 0), op);
    Value *condition = is_followed ? slice_at_frames(k, op_operand(op, 0)) : NULL;
    enter_branch(k->l, !condition ? block_true(k) : side ? build_unary(k->b, OP_NOT, condition) : condition);
    produce_region(k, op_region(op, side));
    leave_branch(k->l, &(TileList){0}, &(TileList){0});
}

static void produce_steps(Block *k, const Op *loop) {
    if (loop->kind == OP_SCAN) {
        Value *lo = slice_at_frames(k, loop_lo(loop)), *hi = slice_at_frames(k, loop_hi(loop));
        tile_bind(k->l, loop_index(loop), tile_scalar(k->l, enter_steps(k, lo, hi, &(TileList){0})));
    } else {
        Sweep sweep = sweep_of(k, loop);
        Value *n = enter_steps(k, sweep_step(k, &sweep, 0), sweep.count, &(TileList){0});
        set_frame(k, loop, sweep_frame(k, &sweep, n));
    }
    produce_region(k, loop_body(loop));
    leave_steps(k, &(TileList){0});
}

void produce(Block *k, const Op *op) {
    bool holds_home = false;
    VEC_FOR(feed, &k->staging.feeds)
        holds_home |= op_is_within(feed->home, op);
    if (!holds_home)
        return;
    if (op->kind == OP_IF) {
        produce_branch(k, op, 0);
        produce_branch(k, op, 1);
    } else if (op->kind == OP_GRID || nest_is_whole(&k->nest, op)) {
        produce_region(k, loop_body(op));
    } else {
        produce_steps(k, op);
    }
}
