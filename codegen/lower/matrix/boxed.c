/* A thread's accesses that go through the copy engine: the loads of strips, and stores.
 *
 * A thread's own store would write 4 bytes at a time, so each warp instead lays 16 rows of one panel out in
 * shared memory, and the copy engine takes them from there while the warp goes on. */
#include "codegen/lower/matrix/block.h"

#include "codegen/schedule/matrix/alignment.h"

typedef struct {
    const Op *store, *columns;
    Tile values;
    Value *is_leader, *is_live;
} BoxedStore;

/* Two chunks of each of a warp's 16 rows. Past the tile they are zeros, which the end of the array cuts off. */
static void write_matrices(Block *k, const BoxedStore *s, Value *buffer, int repeat, int column) {
    Builder *b = k->b;
    Type type = access_array(s->store)->type;
    int width = panel_elements(type), chunk = chunk_elements(type);
    Value *line = build_binary_int(b, OP_AND, k->lane, MMA_ROWS - 1);
    Value *own = build_scaled_sum(b, build_quotient(b, k->lane, MMA_ROWS), chunk, block_i32(k, column % width));
    Value *turn = build_binary_int(b, OP_MUL, build_binary_int(b, OP_AND, k->lane, SWIZZLE_ROWS - 1), chunk);
    Value *offset = build_scaled_sum(b, line, width, build_binary(b, OP_XOR, own, turn));
    Value *operands[3 + A_FRAGMENT_WORDS] = {k->store_buffers, block_true(k), build_binary(b, OP_ADD, offset, buffer)};
    for (int i = 0; i < A_FRAGMENT_WORDS; i++)
        operands[3 + i] = column < loop_tile(s->columns)
                              ? pack_word(k, s->values, s->columns, 2 * repeat + i % 2, column / MMA_COLUMNS + i / 2)
                              : const_int(b->fn, TYPE_U32, 0);
    build_op(b, OP_STORE_MATRIX, operands, COUNT_OF(operands));
}

static void send_box(Block *k, const BoxedStore *s, Value *buffer, int repeat, int column) {
    Builder *b = k->b;
    Value *row =
        build_scaled_sum(b, k->warp, MMA_ROWS, block_i32(k, (int64_t)repeat * nest_warps(&k->nest) * MMA_ROWS));
    Map point = point_with(k, k->nest.rows,
                           build_binary(b, OP_ADD, frame_of(k, k->nest.rows).base, build_cast(b, TYPE_I64, row)));
    map_put(&point, loop_index(s->columns), build_binary_int(b, OP_ADD, frame_of(k, s->columns).base, column));
    ValueList operands = {0};
    VEC_PUSH(k->l->arena, &operands, k->store_buffers);
    VEC_PUSH(k->l->arena, &operands, build_binary(b, OP_AND, s->is_leader, s->is_live));
    VEC_PUSH(k->l->arena, &operands, buffer);
    VEC_PUSH(k->l->arena, &operands, map_get(&k->maps, s->store));
    push_coordinates(k, &point, s->store, &operands);
    build_op(b, OP_TENSOR_STORE, operands.items, operands.count);
    op_set_attr(build_op(b, OP_COMMIT, NULL, 0), ATTR_QUEUE, QUEUE_BULK);
}

/* Reading after the inner products have landed keeps the strip out of the registers for as long as they need them. */
void lower_boxed_load(Block *k, const Op *load) {
    const Op *loop = op_parent(load);
    int landed = 0, offset = 0;
    while (landed < k->flights.count && k->flights.items[landed].user->kind == OP_REDUCE)
        landed++;
    land_flights(k, landed);
    const Feed *feed = find_strip(&k->staging, load, &offset);
    Layout layout = loop_layout(loop);
    Value *place = build_binary_int(k->b, OP_AND, k->lane, QUAD_LANES - 1), *start = feed_start(k, feed);
    start = build_scaled_sum(k->b, place, layout.vector, start);
    Tile tile = tile_new(k->l, block_bit(k, loop));
    for (int s = 0; s < layout_slots(layout); s += layout.vector) {
        Value *at = build_binary_int(k->b, OP_ADD, start, offset + s * QUAD_LANES);
        Op *read = build_op(k->b, OP_READ, (Value *[]){k->rings[feed->ring].array, block_true(k), at}, 3);
        for (int i = 0; i < layout.vector; i++)
            tile.slots[s + i] = op_add_result(read, feed->type);
    }
    tile_bind(k->l, op_result(load, 0), tile);
}

void lower_boxed_store(Block *k, const Op *store) {
    Lowering *l = k->l;
    BoxedStore s = {store, access_quad(&k->nest, store), .values = tile_of(l, access_value(store))};
    s.values = tile_expand(l, s.values, s.values.axes | block_bit(k, k->nest.rows) | block_bit(k, s.columns));
    s.is_leader = build_value(k->b, OP_ELECT, TYPE_BOOL, NULL, 0);
    s.is_live = live_slots(l, 0).slots[0];
    int width = panel_elements(access_array(store)->type), columns = loop_tile(s.columns);
    int buffers = (int)op_attr(k->nest.grid, ATTR_STORE_BUFFERS, 1), box = 0;
    for (int repeat = 0; repeat < layout_slots(loop_layout(k->nest.rows)) / 2; repeat++)
        for (int first = 0; first < columns; first += width, box++) {
            // The first box cannot know which buffer the store before it ended on.
            Op *wait = build_with_int(k, OP_WAIT_GROUP, box ? buffers - 1 : 0);
            op_set_attr(wait, ATTR_QUEUE, QUEUE_BULK);
            op_set_attr(wait, ATTR_SOURCES, 1);
            emit_barrier(l, SCOPE_WARP, PHASE_BOTH);
            Value *buffer = build_scaled_sum(k->b, k->warp, buffers, block_i32(k, box % buffers));
            buffer = build_binary_int(k->b, OP_MUL, buffer, (int64_t)MMA_ROWS * width);
            for (int column = first; column < first + width; column += 2 * MMA_COLUMNS)
                write_matrices(k, &s, buffer, repeat, column);
            build_op(k->b, OP_ASYNC_FENCE, NULL, 0);
            emit_barrier(l, SCOPE_WARP, PHASE_BOTH);
            send_box(k, &s, buffer, repeat, first);
        }
}
