/* `dma`, `wait` and `semaphore`, in a block that takes one point (see schedule/transfers/transfers.h).
 *
 * A semaphore's slot is an mbarrier. A transfer adds to what its phase expects; at a `wait` every thread arrives and
 * waits, so no thread can fall a whole phase behind. Each thread keeps the slots' parities as the bits of a word. */
#include "codegen/lower/lower.h"

#include "codegen/schedule/transfers/runs.h"

typedef struct {
    Value *mbarriers, *parities;
} Semaphore;

/* It is set up once, as the launch begins: between its lives in a loop nothing is in flight. */
void lower_semaphore(Lowering *l, const Op *op) {
    const Value *old = op_result(op, 0);
    int64_t slots = array_constant_elements(old);
    Semaphore *semaphore = ARENA_NEW(l->arena, Semaphore);
    semaphore->mbarriers = declare_array(l, TYPE_U64, SPACE_SHARED, slots, old->name);
    semaphore->parities = declare_array(l, TYPE_I32, SPACE_LOCAL, 1, "parities");
    map_put(&l->semaphores, old, semaphore);

    Builder b = builder_after(l->thread->op);
    b.span = op->span;
    Value *zero = const_i32(b.fn, 0), *initialises = build_binary_int(&b, OP_LT, l->thread, slots);
    build_op(&b, OP_WRITE, (Value *[]){semaphore->parities, const_bool(b.fn, true), zero, zero}, 4);
    build_op(&b, OP_MBARRIER_INIT,
             (Value *[]){semaphore->mbarriers, initialises, l->thread, const_i32(b.fn, l->threads)}, 4);
    op_set_attr(build_op(&b, OP_BARRIER, NULL, 0), ATTR_SCOPE, team_scope(l->team, l->target->lanes, l->threads));
}

static Value *scalar_of(const Lowering *l, Value *value) { return tile_of(l, value).slots[0]; }

static Value *live_predicate(Lowering *l, Value *predicate) {
    return build_binary(&l->b, OP_AND, scalar_of(l, predicate), live_slots(l, l->active).slots[0]);
}

static bool signals_stores(const Value *semaphore) {
    FOR_USES(use, semaphore)
        if (use->user->kind == OP_DMA && array_space(transfer_of(use->user).to.array) == SPACE_DEVICE)
            return true;
    return false;
}

void lower_wait(Lowering *l, const Op *op) {
    Builder *b = &l->b;
    const Semaphore *semaphore = map_get(&l->semaphores, access_array(op));
    Value *zero = const_i32(b->fn, 0), *waits = live_predicate(l, access_predicate(op));
    Value *slot = build_cast(b, TYPE_I32, scalar_of(l, access_index(op, 0)));
    if (signals_stores(access_array(op)))
        op_set_attr(build_op(b, OP_WAIT_GROUP, &zero, 1), ATTR_QUEUE, QUEUE_BULK);
    Value *parities = build_value(b, OP_READ, TYPE_I32, (Value *[]){semaphore->parities, waits, zero}, 3);
    Value *parity = build_binary_int(b, OP_AND, build_binary(b, OP_SHR, parities, slot), 1);
    build_op(b, OP_MBARRIER_ARRIVE, (Value *[]){semaphore->mbarriers, waits, slot, zero}, 4);
    build_op(b, OP_MBARRIER_WAIT, (Value *[]){semaphore->mbarriers, waits, slot, parity}, 4);
    parities = build_binary(b, OP_XOR, parities, build_binary(b, OP_SHL, const_i32(b->fn, 1), slot));
    build_op(b, OP_WRITE, (Value *[]){semaphore->parities, waits, zero, parities}, 4);
}

/* A transfer in a thread's terms. It fits in shared memory, so whatever is not a device offset fits an i32. */
typedef struct {
    Runs runs;
    RunSide shared, device;
    Value *mbarriers, *slot;
    bool loads;
} Issue;

static Transfer lowered_transfer(Lowering *l, const Op *op) {
    Transfer t = transfer_of(op);
    t.predicate = live_predicate(l, t.predicate);
    for (int axis = 0; axis < MAX_RANK; axis++) {
        t.from.starts[axis] = t.from.starts[axis] ? scalar_of(l, t.from.starts[axis]) : NULL;
        t.to.starts[axis] = t.to.starts[axis] ? scalar_of(l, t.to.starts[axis]) : NULL;
        t.sizes[axis] = t.sizes[axis] ? scalar_of(l, t.sizes[axis]) : NULL;
    }
    return t;
}

/* The next digit of `number`, the lowest first. The last one needs no division. */
static Value *take_digit(Builder *b, Value **number, Value *base, bool is_last) {
    Value *whole = *number;
    if (is_last)
        return build_cast(b, TYPE_I64, whole);
    base = build_cast(b, TYPE_U32, base);
    *number = build_binary(b, OP_DIV, whole, base);
    return build_cast(b, TYPE_I64, build_binary(b, OP_SUB, whole, build_binary(b, OP_MUL, *number, base)));
}

/* A piece is a run for the copy engine, and a tile where threads copy. `number` is a u32. */
static void issue_piece(Lowering *l, const Issue *issue, Value *predicate, Value *number, Value *tiles_a_run) {
    Builder *b = &l->b;
    const Runs *runs = &issue->runs;
    Value *shared = issue->shared.offset, *device = issue->device.offset;
    if (tiles_a_run) {
        Value *tile = take_digit(b, &number, tiles_a_run, runs->num_outer == 0);
        Value *within = build_binary_int(b, OP_MUL, tile, tile_elements(issue->shared.array));
        shared = build_binary(b, OP_ADD, shared, within);
        device = build_binary(b, OP_ADD, device, within);
    }
    for (int i = runs->num_outer - 1; i >= 0; i--) {
        Value *run = take_digit(b, &number, runs->counts[i], i == 0);
        shared = build_binary(b, OP_ADD, shared, build_binary(b, OP_MUL, run, issue->shared.strides[i]));
        device = build_binary(b, OP_ADD, device, build_binary(b, OP_MUL, run, issue->device.strides[i]));
    }
    Value *length = build_cast(b, TYPE_I32, runs->length), *buffer = scalar_of(l, issue->shared.array);
    Value *bytes = tiles_a_run ? const_i32(b->fn, TRANSFER_TILE_BYTES)
                               : build_binary_int(b, OP_MUL, length, type_bytes(buffer->type));
    Value *operands[] = {buffer, predicate, build_cast(b, TYPE_I32, shared),        issue->device.array,
                         device, bytes,     tiles_a_run ? bytes : issue->mbarriers, issue->slot};
    OpKind kind = tiles_a_run ? OP_COPY_ASYNC : issue->loads ? OP_BULK_LOAD : OP_BULK_STORE;
    if (kind == OP_BULK_LOAD)
        build_op(b, OP_MBARRIER_EXPECT, (Value *[]){issue->mbarriers, predicate, issue->slot, bytes}, 4);
    build_op(b, kind, operands, op_info[kind].num_operands);
}

/* The threads take the pieces in turn. */
static void issue_pieces(Lowering *l, const Issue *issue, Value *moves) {
    Builder *b = &l->b;
    const Runs *runs = &issue->runs;
    Value *zero = const_i32(b->fn, 0), *tiles_a_run = NULL, *pieces = const_i64(b->fn, 1);
    if (!l->target->has_copy_engine)
        pieces = tiles_a_run = build_binary_int(b, OP_DIV, runs->length, tile_elements(issue->shared.array));
    for (int i = 0; i < runs->num_outer; i++)
        pieces = build_binary(b, OP_MUL, pieces, runs->counts[i]);
    bool one_turn = value_is_const(pieces) && (int64_t)pieces->bits <= l->threads;
    pieces = build_select(b, moves, build_cast(b, TYPE_I32, pieces), zero);
    if (one_turn) {
        Value *takes_one = build_binary(b, OP_LT, l->thread, pieces);
        issue_piece(l, issue, takes_one, build_cast(b, TYPE_U32, l->thread), tiles_a_run);
        return;
    }
    Value *turns = build_cdiv(b, build_binary(b, OP_SUB, pieces, l->thread), const_i32(b->fn, l->threads));
    Op *scan = build_loop(b, OP_SCAN, zero, turns, NULL);
    enter_loop(l, scan, &(TileList){0});
    Value *number = build_binary(b, OP_ADD, build_binary_int(b, OP_MUL, loop_index(scan), l->threads), l->thread);
    issue_piece(l, issue, const_bool(b->fn, true), build_cast(b, TYPE_U32, number), tiles_a_run);
    leave_loop(l, const_bool(b->fn, true), &(TileList){0});
}

/* Whether threads may write either window in a launch that gives this transfer to the copy engine. The plain copy
 * that stands in for it does not count, if the host chooses between the two. */
static bool needs_fence(const Op *dma, const Issue *issue) {
    const Value *chosen = op_parent(dma)->kind == OP_IF ? op_operand(op_parent(dma), 0) : NULL;
    FOR_USES(use, issue->shared.array) {
        const Op *choice = op_enclosing(use->user, OP_IF);
        bool stands_in = choice && op_operand(choice, 0) == chosen && value_def(chosen, OP_IS_ALIGNED);
        if (use->user->kind != OP_DMA && op_has(use->user, WRITES) && !stands_in)
            return true;
    }
    return !array_is_read_only(issue->device.array);
}

void lower_transfer(Lowering *l, const Op *op) {
    Builder *b = &l->b;
    Transfer t = lowered_transfer(l, op);
    const Semaphore *semaphore = map_get(&l->semaphores, t.semaphore);
    Issue issue = {.runs = build_runs(b, &t), .mbarriers = semaphore->mbarriers};
    issue.loads = array_space(t.from.array) == SPACE_DEVICE;
    issue.shared = issue.loads ? issue.runs.to : issue.runs.from;
    issue.device = issue.loads ? issue.runs.from : issue.runs.to;
    issue.slot = build_cast(b, TYPE_I32, scalar_of(l, t.slot));
    Value *moves = build_transfer_moves(b, &t);

    // Whatever any thread has done to either window comes before the copy.
    if (l->target->has_copy_engine && needs_fence(op, &issue)) {
        Op *fence = build_op(b, OP_ASYNC_FENCE, NULL, 0);
        if (!array_is_read_only(issue.device.array))
            op_set_attr(fence, ATTR_SPACE, SPACE_DEVICE);
    }
    emit_barrier(l, team_scope(l->team, l->target->lanes, l->threads), PHASE_BOTH);
    issue_pieces(l, &issue, moves);
    if (!l->target->has_copy_engine)
        build_op(b, OP_MBARRIER_TRACK, (Value *[]){issue.mbarriers, moves, issue.slot}, 3);
    else if (!issue.loads)
        op_set_attr(build_op(b, OP_COMMIT, NULL, 0), ATTR_QUEUE, QUEUE_BULK);
}
