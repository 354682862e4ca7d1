/* A grid's launch: how many blocks it has, and which tile of each axis a block takes. */
#include "codegen/lower/lower.h"

#include "codegen/schedule/plans/plans.h"

static Op *inner_axis(const Op *axis) {
    FOR_OPS(op, loop_body(axis))
        if (op->kind == OP_GRID)
            return op;
    return NULL;
}

Value *count_blocks(Lowering *l, const Op *grid, Value **counts) {
    Builder *b = &l->b;
    Value *blocks = const_i64(b->fn, 1);
    int depth = 0;
    bool follows_check = false;
    for (const Op *axis = grid; axis; axis = inner_axis(axis), depth++) {
        Layout layout = loop_layout(axis);
        counts[depth] = build_cdiv(b, build_extent(b, axis), const_i64(b->fn, layout_tile(layout) * layout.steps));
        // The checks of the axes around it must run even if this one is empty.
        follows_check |= axis != grid && op_follows_check(axis);
        if (follows_check)
            counts[depth] = build_binary_int(b, OP_MAX, counts[depth], 1);
        l->may_be_empty[depth] = follows_check;
        blocks = build_binary(b, OP_MUL, blocks, counts[depth]);
    }
    return blocks;
}

/* The last axis varies fastest. Unsigned division is the cheaper one. */
static void place_block(Lowering *l, Value *const *counts, int num_axes) {
    Builder *b = &l->b;
    Value *rest = build_cast(b, TYPE_U64, l->chain ? take_ticket(l) : build_value(b, OP_BLOCK_ID, TYPE_I64, NULL, 0));
    for (int depth = num_axes - 1; depth > 0; depth--) {
        Value *count = build_cast(b, TYPE_U64, counts[depth]), *quotient = build_binary(b, OP_DIV, rest, count);
        Value *tile = build_binary(b, OP_SUB, rest, build_binary(b, OP_MUL, quotient, count));
        l->axis_tiles[depth] = build_cast(b, TYPE_I64, tile);
        rest = quotient;
    }
    l->axis_tiles[0] = build_cast(b, TYPE_I64, rest);
}

/* Exchanges two neighbouring values where the condition holds. */
static void exchange_if(Builder *b, Value *condition, Value **pair) {
    Value *first = build_select(b, condition, pair[1], pair[0]);
    pair[1] = build_select(b, condition, pair[0], pair[1]);
    pair[0] = first;
}

static void number_thread(Lowering *l) {
    Builder *b = &l->b;
    l->thread = l->threads > 1 ? build_value(b, OP_THREAD_ID, TYPE_I32, NULL, 0) : const_i32(b->fn, 0);
    if (l->cluster == 1)
        return;
    Value *rank = build_value(b, OP_CLUSTER_RANK, TYPE_I32, NULL, 0);
    l->thread = build_binary(b, OP_ADD, l->thread, build_binary_int(b, OP_MUL, rank, l->threads));
    emit_barrier(l, SCOPE_CLUSTER, PHASE_ARRIVE);
    l->opening = l->launch->last;
}

void enter_launch(Lowering *l, const Op *grid, Value *blocks) {
    blocks = chain_blocks(l, grid, blocks);
    Op *launch = build_op(&l->b, OP_LAUNCH, &blocks, 1);
    op_set_text(launch, op_text(grid));
    static const AttrKey kept[] = {ATTR_THREADS, ATTR_CLUSTER, ATTR_RESIDENT};
    for (int i = 0; i < COUNT_OF(kept); i++)
        if (op_has_attr(grid, kept[i]))
            op_set_attr(launch, kept[i], op_attr(grid, kept[i], 0));

    l->launch = op_add_region(launch);
    l->b = builder_at_end(l->launch, grid->span);
    l->threads = (int)op_attr(grid, ATTR_THREADS, 1);
    l->cluster = (int)op_attr(grid, ATTR_CLUSTER, 1);
}

void lower_launch(Lowering *l, Op *grid) {
    Value *counts[MAX_DEPTH + 1] = {0};
    int num_axes = 0, turned = 0;
    Value *blocks = count_blocks(l, grid, counts), *turns = const_bool(l->b.fn, false);
    for (const Op *axis = grid; axis; axis = inner_axis(axis), num_axes++)
        if (op_has_attr(axis, ATTR_FEWER_FIRST)) {
            turned = num_axes;
            turns = build_binary(&l->b, OP_LT, counts[turned], counts[turned + 1]);
            exchange_if(&l->b, turns, &counts[turned]);
        }
    enter_launch(l, grid, blocks);
    l->team = team_layout(grid);
    l->merge_room = op_holds_kind(grid, OP_SCRATCH) ? MERGE_BUFFER_BYTES : l->target->max_shared_bytes / 2;
    l->merge_room -= (int64_t)l->threads * type_bytes(TYPE_U64);
    number_thread(l);
    place_block(l, counts, num_axes);
    if (!value_is_int(turns, false))
        exchange_if(&l->b, turns, &l->axis_tiles[turned]);
    lower_op(l, grid);
    emit_barrier(l, SCOPE_CLUSTER, PHASE_WAIT);
    build_yield(&l->b, NULL, 0);
}
