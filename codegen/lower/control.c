/* The walk over a point's ops, and the ops that steer it: `if`, `scan` and `while`. */
#include "codegen/lower/lower.h"

#include <assert.h>

void enter_loop(Lowering *l, Op *loop, TileList *state) {
    ValueList carries = tiles_flatten(l, NULL, state);
    VEC_FOR(carry, &carries)
        *carry = loop_add_carry(loop, *carry);
    *state = tiles_refill(l, state, carries.items);
    l->b = builder_at_end(loop_body(loop), l->b.span);
    l->serial_loops++;
}

static void yield_tiles(Lowering *l, Value *lead, const TileList *tiles) {
    ValueList values = tiles_flatten(l, lead, tiles);
    build_yield(&l->b, values.items, values.count);
}

void leave_loop(Lowering *l, Value *go_on, TileList *state) {
    Op *loop = l->b.region->owner;
    yield_tiles(l, go_on, state);
    *state = tiles_refill(l, state, loop->results.items);
    l->b = builder_after(loop);
    l->serial_loops--;
}

void enter_branch(Lowering *l, Value *condition) {
    l->b = builder_at_end(op_region(build_if(&l->b, condition), 0), l->b.span);
}

/* Ends the branch that the cursor is in. */
static void close_if(Lowering *l, Op *branch, TileList *state) {
    yield_tiles(l, NULL, state);
    VEC_FOR(use, &l->b.region->last->operands)
        op_add_result(branch, (*use)->value->type);
    *state = tiles_refill(l, state, branch->results.items);
    l->b = builder_after(branch);
}

static Op *enter_else(Lowering *l, const TileList *state) {
    Op *branch = l->b.region->owner;
    yield_tiles(l, NULL, state);
    l->b = builder_at_end(op_region(branch, 1), l->b.span);
    return branch;
}

void leave_branch(Lowering *l, TileList *state, const TileList *otherwise) {
    Op *branch = enter_else(l, state);
    *state = *otherwise;
    close_if(l, branch, state);
}

TileList lower_region(Lowering *l, const Region *region) {
    TileList yielded = {0};
    FOR_OPS(op, region)
        lower_op(l, op);
    VEC_FOR(use, &region->last->operands)
        VEC_PUSH(l->arena, &yielded, tile_of(l, (*use)->value));
    return yielded;
}

/* Gives tiles[0], tiles[1], … the shapes that the values may take at most. */
static TileList shaped_like(const Lowering *l, const Tile *tiles, Value *const *values, int count) {
    TileList shaped = {0};
    for (int i = 0; i < count; i++)
        VEC_PUSH(l->arena, &shaped, tile_expand(l, tiles[i], dependence_of(&l->deps, values[i]) & l->active));
    return shaped;
}

static TileList lower_branch(Lowering *l, const Op *op, int which) {
    return shaped_like(l, lower_region(l, op_region(op, which)).items, op->results.items, op->results.count);
}

/* Threads that hold different points, masked or not, must still meet at each other's shuffles and barriers. */
static bool can_branch(const Lowering *l, const Op *op, Tile condition) {
    if (tile_size(l, condition.axes) > 1)
        return false;
    if (!is_replicated(l) || !(op_holds(op, COLLECTIVE) || op_holds_kind(op, OP_ATOMIC)))
        return true;
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        const Axis *axis = &l->axes[depth];
        if (condition.axes >> depth & 1 &&
            (!value_is_const(axis->mask.slots[0]) || (axis->layout.spread > 1 && !team_is_warp(l))))
            return false;
    }
    return true;
}

static void lower_if(Lowering *l, const Op *op) {
    Tile condition = operand_tile(l, op, 0), guard = l->guard;
    LoopSet conditions = l->conditions;
    l->conditions |= condition.axes;
    TileList results;
    if (can_branch(l, op, condition)) {
        enter_branch(l, condition.slots[0]);
        results = lower_branch(l, op, 0);
        Op *branch = enter_else(l, &results);
        results = lower_branch(l, op, 1);
        close_if(l, branch, &results);
    } else {
        l->guard = tile_binary(l, OP_AND, guard, condition);
        results = lower_branch(l, op, 0);
        l->guard = tile_binary(l, OP_AND, guard, tile_apply(l, OP_NOT, TYPE_BOOL, (Tile[3]){condition}));
        TileList otherwise = lower_branch(l, op, 1);
        for (int i = 0; i < results.count; i++)
            results.items[i] = tile_select(l, condition, results.items[i], otherwise.items[i]);
    }
    l->guard = guard;
    l->conditions = conditions;
    for (int i = 0; i < results.count; i++)
        tile_bind(l, op_result(op, i), results.items[i]);
}

/* The scheduler has seen to it that nothing which ends the loop varies from slot to slot. */
static void lower_serial_loop(Lowering *l, const Op *op) {
    const Region *body = loop_body(op);
    int count = op->results.count;
    Value *const *carries = body->args.items + (op->kind == OP_SCAN);
    Tile *firsts = ARENA_ARRAY(l->arena, Tile, count);
    for (int i = 0; i < count; i++)
        firsts[i] = operand_tile(l, op, op->operands.count - count + i);
    TileList state = shaped_like(l, firsts, carries, count);
    bool counts_steps = op->kind == OP_WHILE && loop_polls_faults(l, op);
    if (counts_steps)
        VEC_PUSH(l->arena, &state, tile_scalar(l, const_i32(l->b.fn, 0)));

    if (op->kind == OP_SCAN) {
        Value *lo = operand_tile(l, op, 0).slots[0], *hi = operand_tile(l, op, 1).slots[0];
        Op *scan = build_loop(&l->b, OP_SCAN, lo, hi, NULL);
        tile_bind(l, loop_index(op), tile_scalar(l, loop_index(scan)));
        enter_loop(l, scan, &state);
    } else {
        enter_loop(l, build_while(&l->b), &state);
    }
    for (int i = 0; i < count; i++)
        tile_bind(l, carries[i], state.items[i]);
    TileList yielded = lower_region(l, body);
    TileList next = shaped_like(l, yielded.items + 1, carries, count);
    assert(tile_size(l, yielded.items[0].axes) == 1);
    Value *step = counts_steps          ? state.items[count].slots[0]
                  : op->kind == OP_SCAN ? loop_index(l->b.region->owner)
                                        : NULL;
    if (counts_steps)
        VEC_PUSH(l->arena, &next, tile_scalar(l, build_binary_int(&l->b, OP_ADD, step, 1)));
    Value *go_on = build_binary(&l->b, OP_AND, yielded.items[0].slots[0], poll_faults(l, op, step));
    leave_loop(l, go_on, &next);
    for (int i = 0; i < count; i++)
        tile_bind(l, op_result(op, i), next.items[i]);
}

static void lower_elementwise(Lowering *l, const Op *op) {
    if (lower_reused_exp(l, op))
        return;
    Tile operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = operand_tile(l, op, i);
    tile_bind(l, op_result(op, 0), settle_guard(l, op, tile_apply(l, op->kind, op_result(op, 0)->type, operands)));
}

/* One check serves all the slots. */
static void lower_check(Lowering *l, const Op *op) {
    Tile holds = operand_tile(l, op, 0);
    Tile idle = tile_apply(l, OP_NOT, TYPE_BOOL, (Tile[3]){live_slots(l, holds.axes)});
    holds = tile_binary(l, OP_OR, holds, idle);
    Value *all = holds.slots[0];
    for (int s = 1; s < tile_size(l, holds.axes); s++)
        all = build_binary(&l->b, OP_AND, all, holds.slots[s]);
    build_check(&l->b, all, op_text(op));
}

static void lower_print(Lowering *l, const Op *op) {
    Tile *operands = ARENA_ARRAY(l->arena, Tile, op->operands.count);
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = tile_expand(l, operand_tile(l, op, i), l->active);
    operands[0] = tile_binary(l, OP_AND, operands[0], owned_slots(l));
    for (int s = 0; s < tile_size(l, l->active); s++) {
        Op *print = build_op(&l->b, OP_PRINT, NULL, 0);
        op_copy_attrs(print, op);
        for (int i = 0; i < op->operands.count; i++)
            op_add_operand(print, operands[i].slots[s]);
    }
}

void lower_op(Lowering *l, Op *op) { (l->lower_op ? l->lower_op : lower_plain_op)(l, op); }

void lower_plain_op(Lowering *l, Op *op) {
    l->b.span = op->span;
    switch (op->kind) {
    case OP_YIELD: break;
    case OP_IF: lower_if(l, op); break;
    case OP_SCAN: (layout_tile(loop_layout(op)) > 1 ? lower_prefix_scan : lower_serial_loop)(l, op); break;
    case OP_WHILE: lower_serial_loop(l, op); break;
    case OP_GRID:
    case OP_EACH: lower_tiles(l, op, &(TileList){0}); break;
    case OP_REDUCE: lower_reduce(l, op); break;
    case OP_ACCUMULATE:
    case OP_COMBINE: lower_accumulator(l, op); break;
    case OP_SCRATCH: lower_scratch(l, op); break;
    case OP_LOAD: lower_load(l, op); break;
    case OP_PREFETCH: lower_prefetch(l, op); break;
    case OP_STORE: lower_store(l, op); break;
    case OP_ATOMIC: lower_atomic(l, op); break;
    case OP_SEMAPHORE: lower_semaphore(l, op); break;
    case OP_DMA: lower_transfer(l, op); break;
    case OP_WAIT: lower_wait(l, op); break;
    case OP_CHECK: lower_check(l, op); break;
    case OP_PRINT: lower_print(l, op); break;
    case OP_BARRIER: emit_barrier(l, (Scope)op_attr(op, ATTR_SCOPE, SCOPE_BLOCK), PHASE_BOTH); break;
    default: assert(op_has(op, ELEMENTWISE)); lower_elementwise(l, op);
    }
}
