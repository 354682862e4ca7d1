/* A warpgroup's asynchronous products.
 *
 * A wgmma holds its shared tiles until the wait that covers it, so nothing can change its answer, which is computed at
 * once. What must not happen earlier is a use of that answer: until a wait delivers an accumulator, the spare half of
 * its slot says which group it belongs to. */
#include "codegen/sim/matrix.h"
#include "support/numbers.h"

#include <inttypes.h>

enum { TAG_SHIFT = 32 };

static Bits in_flight(Bits accumulator, int group) { return (uint32_t)accumulator | (Bits)(group + 1) << TAG_SHIFT; }

/* Negative for a value that is not in flight, whose spare half is zero or its sign. */
static int group_in_flight(Bits value) { return (int32_t)(value >> TAG_SHIFT) - 1; }

// ---- The rules about registers, which ptxas applies to every path

static const Op *first_touch(const Value *value, bool *checked);

static const Op *first_touch_of_carry(const Op *loop, int i, bool *checked) {
    const Op *touch = first_touch(loop_body(loop)->args.items[(loop->kind == OP_SCAN) + i], checked);
    return touch ? touch : first_touch(op_result(loop, i), checked);
}

static const Op *first_touch_of_operand(const Op *op, int i, bool *checked) {
    const Op *owner = op_parent(op);
    switch (op->kind) {
    case OP_WGMMA: return i < first_accumulator(op) ? op : NULL;
    case OP_WGMMA_FENCE:
    case OP_WGMMA_WAIT: return NULL;
    case OP_WHILE: return first_touch_of_carry(op, i, checked);
    case OP_SCAN: return i < 2 ? op : first_touch_of_carry(op, i - 2, checked);
    case OP_YIELD:
        return owner->kind == OP_IF ? first_touch(op_result(owner, i), checked)
                                    : first_touch_of_carry(owner, i - 1, checked);
    default: return op;
    }
}

/* An op that the value may reach, and that needs it delivered. NULL if there is none. */
static const Op *first_touch(const Value *value, bool *checked) {
    if (checked[value->id])
        return NULL;
    checked[value->id] = true;
    FOR_USES(use, value)
        for (int i = 0; i < use->user->operands.count; i++) {
            const Op *touch =
                use->user->operands.items[i] == use ? first_touch_of_operand(use->user, i, checked) : NULL;
            if (touch)
                return touch;
        }
    return NULL;
}

static void check_untouched(Cluster *c, const Value *value, bool *checked) {
    const Op *touch = first_touch(value, checked);
    if (touch && run_hazard(c->run, HAZARD_RACE, touch, "this '%s' uses an accumulator that is still in flight",
                            op_info[touch->kind].text))
        run_note(c->run, value->op, "no wait has delivered it after this");
}

/* Whether `maker` writes a register that the wgmma reads. NULL stands for the maker of constants. */
static bool feeds(const Op *maker, const Op *wgmma) {
    int first = wgmma_has_fragment(wgmma) ? WGMMA_A : first_accumulator(wgmma);
    int end = value_is_int(op_operand(wgmma, WGMMA_ADDS), false) ? first_accumulator(wgmma) : wgmma->operands.count;
    for (int i = first; i < end; i++)
        if (maker ? op_operand(wgmma, i)->op == maker : value_is_const(op_operand(wgmma, i)))
            return true;
    return false;
}

static bool is_fenced(const Op *wgmma) {
    if (feeds(NULL, wgmma))
        return false;
    for (const Op *outer = wgmma; outer->kind != OP_LAUNCH; outer = op_parent(outer))
        for (const Op *op = outer->prev; op; op = op->prev) {
            if (op_holds_kind(op, OP_WGMMA_FENCE))
                return true;
            if (feeds(op, wgmma) && !op_holds_kind(op, OP_WGMMA))
                return false;
        }
    return false;
}

static void check_registers(Cluster *c, const Op *wgmma, bool *checked) {
    if (checked[op_result(wgmma, 0)->id])
        return;
    if (!is_fenced(wgmma))
        run_hazard(c->run, HAZARD_RACE, wgmma, "no 'wgmma_fence' stands between this and the making of its registers");
    VEC_FOR(result, &wgmma->results)
        check_untouched(c, *result, checked);
}

// ---- Shared tiles

/* Addresses are in bytes, from the start of the block's shared memory. */
typedef struct {
    SharedTile tile;
    Array *array;
    int64_t array_address, start;
} TileInMemory;

static bool locate_tile(Cluster *c, const Pending *work, int operand, int width, TileInMemory *found) {
    const Step *step = work->step;
    const Value *value = op_operand(step->op, operand);
    SharedTile tile = wgmma_tile(step->op, operand);
    Array *array = c->run->arrays[value->id];
    int64_t base = launch_shared_offset(value), offset = thread_operand(work->thread, step, operand + 1);
    *found = (TileInMemory){tile, array, base, base + (int32_t)offset * (int64_t)array->element_bytes};
    int64_t row_bytes =
        tile.transposed ? min_i64((int64_t)width * array->element_bytes, tile.swizzle) : MMA_DEPTH_BYTES;
    if (found->start % CHUNK_BYTES == 0 &&
        found->start % ((int64_t)SWIZZLE_ROWS * tile.swizzle) + row_bytes <= tile.swizzle)
        return true;
    run_hazard(c->run, HAZARD_MISALIGNED, step->op,
               "%s starts a tile at byte %" PRId64 " of shared memory, which does not suit a swizzle of %d bytes",
               cluster_thread_name(c, work->thread), found->start, tile.swizzle);
    return false;
}

/* The chunk that would be `bytes` past the tile's start with no swizzle. NULL after a hazard. */
static const char *read_chunk(Cluster *c, Pending *work, const TileInMemory *in, int64_t bytes) {
    Array *array = in->array;
    int64_t offset = (swizzled_address(in->start + bytes, in->tile.swizzle) - in->array_address) / array->element_bytes;
    int64_t count = CHUNK_BYTES / array->element_bytes;
    if (!array_holds(array, offset, count)) {
        run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, work->step->op,
                   "this tile reaches offset %" PRId64 " of %s, which spans %" PRId64, offset, array_name(array),
                   array->extent);
        return NULL;
    }
    offset += array->extent * work->thread->block;
    pending_reads(c, work, (Place){array, offset, count});
    return array_address(array, offset);
}

static void gather_tile(Cluster *c, Pending *work, int operand, Factors *factors) {
    int width = operand == WGMMA_A ? WGMMA_ROWS : wgmma_columns(work->step->op), bytes = type_bytes(factors->type);
    TileInMemory in;
    if (!locate_tile(c, work, operand, width, &in))
        return;
    bool transposed = in.tile.transposed;
    int rows = transposed ? MMA_DEPTH_BYTES / bytes : width, row_bytes = transposed ? width * bytes : MMA_DEPTH_BYTES;
    int64_t swizzle = in.tile.swizzle;
    for (int row = 0; row < rows; row++)
        for (int at = 0; at < row_bytes; at += CHUNK_BYTES) {
            const char *chunk =
                read_chunk(c, work, &in, at / swizzle * in.tile.panel_bytes + row * swizzle + at % swizzle);
            if (!chunk)
                return;
            for (int i = 0; i < CHUNK_BYTES; i += bytes) {
                int along = (at + i) / bytes, k = transposed ? row : along, other = transposed ? along : row;
                *(operand == WGMMA_A ? &factors->a[other][k] : &factors->b[k][other]) =
                    element_value(factors->type, chunk + i);
            }
        }
}

// ---- The ops

static void check_uniform(Cluster *c, const Group *warpgroup, const Step *step, int operand) {
    const Thread *first = warpgroup->threads;
    for (const Thread *thread = first; thread < first + warpgroup->count; thread++)
        if (thread_operand(thread, step, operand) != thread_operand(first, step, operand)) {
            run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s differs from its warpgroup in operand %d",
                       cluster_thread_name(c, thread), operand + 1);
            return;
        }
}

/* The tiles must be ready for all the threads. Each wgmma asks that of one, taking them in a scattered order. */
static Thread *next_witness(Products *products, const Group *warpgroup) {
    enum { STRIDE = 37 };
    return &warpgroup->threads[(unsigned)++products->started * STRIDE % WARPGROUP_THREADS];
}

static void start(Cluster *c, Products *products, const Group *warpgroup, const Step *step) {
    Thread *witness = next_witness(products, warpgroup);
    thread_take_turn(c, witness);
    Pending *work = pending_start(c, witness, step);
    work->commits = products->committed;
    work->next = products->pending;
    products->pending = work;

    Factors factors;
    factors.type = wgmma_type(step->op);
    check_uniform(c, warpgroup, step, WGMMA_ADDS);
    check_uniform(c, warpgroup, step, WGMMA_B_OFFSET);
    gather_tile(c, work, WGMMA_B, &factors);
    if (wgmma_has_fragment(step->op)) {
        gather_a_fragment(&factors, warpgroup, step, WGMMA_A);
    } else {
        check_uniform(c, warpgroup, step, WGMMA_A_OFFSET);
        gather_tile(c, work, WGMMA_A, &factors);
    }
    if (c->run->stopped)
        return;
    multiply(c, &factors, warpgroup, step, thread_operand(witness, step, WGMMA_ADDS));
    for (int t = 0; t < warpgroup->count; t++) {
        Bits *results = &warpgroup->threads[t].slots[step->result];
        for (int i = 0; i < step->op->results.count; i++)
            results[i] = in_flight(results[i], products->committed);
    }
}

static void complete(Cluster *c, Products *products, const Group *warpgroup, int64_t kept) {
    products->completed = (int)max_i64(products->completed, products->committed - kept);
    Pending **due = &products->pending;
    while (*due && (*due)->commits >= products->completed)
        due = &(*due)->next;
    if (!*due)
        return;
    for (Pending *work = *due; work; work = work->next)
        pending_complete(c, work, products->agent);
    *due = NULL;
    const Clocks *done = order_publish(c, &(Release){0}, products->agent);
    for (int t = 0; t < warpgroup->count; t++)
        order_acquire(c, &warpgroup->threads[t], done);
}

static void give_back(Cluster *c, const Group *warpgroup, const Step *step, int completed, bool *checked) {
    const Op *op = step->op;
    for (int i = 0; i < op->results.count; i++)
        for (int t = 0; t < warpgroup->count; t++) {
            Bits *slots = warpgroup->threads[t].slots, value = slots[step->operands[first_accumulator(op) + i]];
            bool delivered = group_in_flight(value) < completed;
            slots[step->result + i] = delivered ? bits_wrap(op_result(op, i)->type, value) : value;
            if (!delivered && t == 0)
                check_untouched(c, op_result(op, i), checked);
        }
}

void products_perform(Cluster *c, Products *products, const Group *warpgroup, const Step *step, bool *checked) {
    if (step->kind == OP_WGMMA) {
        check_registers(c, step->op, checked);
        start(c, products, warpgroup, step);
    } else if (step->kind == OP_WGMMA_COMMIT) {
        products->committed++;
    } else if (step->kind == OP_WGMMA_FENCE) {
        give_back(c, warpgroup, step, 0, checked);
    } else {
        complete(c, products, warpgroup, thread_operand(warpgroup->threads, step, 0));
        give_back(c, warpgroup, step, products->completed, checked);
    }
}
