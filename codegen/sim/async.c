/* The ops that start asynchronous copies, and those that wait for them in groups. */
#include "codegen/sim/matrix.h"
#include "codegen/sim/mbarrier.h"
#include "compiler/ir/memory.h"

#include <inttypes.h>

enum { BULK_ALIGNMENT = 16 };

static Mbarrier *signalled(Cluster *c, const Thread *thread, const Step *step, int block) {
    int operand = signalled_operand(step->op);
    return mbarrier_find(c, thread, step, operand, operand + 1, block);
}

static Place locate_side(Cluster *c, const Thread *thread, const Step *step, Space space, int64_t bytes,
                         int alignment) {
    bool shared = space == SPACE_SHARED;
    return thread_locate(c, thread, step,
                         (Wanted){.operand = shared ? 0 : COPY_DEVICE_ARRAY,
                                  .offset_operand = shared ? OFFSET_OPERAND : COPY_DEVICE_OFFSET,
                                  .count = bytes / c->run->arrays[step->array]->element_bytes,
                                  .alignment = alignment,
                                  .block = thread->block});
}

static void move(Cluster *c, Pending *work, Place from, Place to) {
    pending_reads(c, work, from);
    pending_writes(c, work, to, array_address(from.array, from.offset));
}

static void start_bulk_copy(Cluster *c, Thread *thread, const Step *step) {
    int64_t bytes = thread_operand(thread, step, COPY_BYTES);
    if (bytes < 0 || bytes % BULK_ALIGNMENT)
        run_hazard(c->run, HAZARD_MISALIGNED, step->op,
                   "%s makes a bulk copy of %" PRId64 " bytes, not of whole tiles of %d",
                   cluster_thread_name(c, thread), bytes, BULK_ALIGNMENT);
    if (bytes == 0 || c->run->stopped)
        return;
    bool loads = step->kind == OP_BULK_LOAD;
    Place shared = locate_side(c, thread, step, SPACE_SHARED, bytes, BULK_ALIGNMENT);
    Place device = locate_side(c, thread, step, SPACE_DEVICE, bytes, BULK_ALIGNMENT);
    Mbarrier *barrier = loads ? signalled(c, thread, step, thread->block) : NULL;
    if (c->run->stopped)
        return;
    Pending *work = pending_start(c, thread, step);
    move(c, work, loads ? device : shared, loads ? shared : device);
    if (loads)
        mbarrier_attach(c, barrier, work);
    else
        pending_enqueue(work, QUEUE_BULK);
}

static void start_copy(Cluster *c, Thread *thread, const Step *step) {
    int64_t bytes = thread_operand(thread, step, COPY_BYTES), read = thread_operand(thread, step, COPY_READ_BYTES);
    if (read < 0 || read > bytes || read % c->run->arrays[step->array]->element_bytes)
        run_hazard(c->run, HAZARD_MISALIGNED, step->op, "%s reads %" PRId64 " bytes for a copy of %" PRId64,
                   cluster_thread_name(c, thread), read, bytes);
    Place to = locate_side(c, thread, step, SPACE_SHARED, bytes, (int)bytes);
    Place from = read ? locate_side(c, thread, step, SPACE_DEVICE, read, (int)bytes) : (Place){0};
    if (c->run->stopped)
        return;
    Pending *work = pending_start(c, thread, step);
    if (read)
        move(c, work, from, (Place){to.array, to.offset, from.count});
    pending_writes(c, work, (Place){to.array, to.offset + from.count, to.count - from.count}, NULL);
    pending_enqueue(work, QUEUE_COPY);
}

static void start_send(Cluster *c, Thread *thread, const Step *step) {
    int rank = (int)thread_operand(thread, step, SEND_RANK);
    if (!thread_may_send(c, thread, step, rank))
        return;
    Place to = thread_locate(c, thread, step, (Wanted){0, OFFSET_OPERAND, .count = 1, .block = rank});
    Mbarrier *barrier = signalled(c, thread, step, rank);
    if (c->run->stopped)
        return;
    char *contents = arena_alloc(&c->arena, sizeof(Bits));
    bits_store(to.array->type, contents, (Bits)thread_operand(thread, step, FIRST_WRITTEN_OPERAND));
    Pending *work = pending_start(c, thread, step);
    pending_writes(c, work, to, contents);
    mbarrier_release(c, barrier, thread);
    mbarrier_attach(c, barrier, work);
}

static void fence(Cluster *c, Thread *thread, const Step *step) {
    thread->fenced_shared = order_tick(c);
    if (op_attr(step->op, ATTR_SPACE, SPACE_SHARED) == SPACE_DEVICE)
        thread->fenced_device = thread->fenced_shared;
}

static bool target_has(const Target *target, const Step *step) {
    switch (step->kind) {
    case OP_BULK_LOAD:
    case OP_BULK_STORE:
    case OP_TENSOR_LOAD:
    case OP_TENSOR_STORE:
    case OP_SEND_ASYNC:
    case OP_ASYNC_FENCE: return target->has_copy_engine;
    default: return target->copies_async;
    }
}

bool async_perform(Cluster *c, Thread *thread, const Step *step) {
    const Op *op = step->op;
    if (!target_has(c->target, step))
        run_hazard(c->run, HAZARD_LIMIT, op, "%s has no '%s'", c->target->name, op_info[op->kind].text);
    if (c->run->stopped || (op_has(op, ACCESS) && !thread->slots[step->b]))
        return true;
    switch (op->kind) {
    case OP_BULK_LOAD:
    case OP_BULK_STORE: start_bulk_copy(c, thread, step); break;
    case OP_TENSOR_LOAD:
    case OP_TENSOR_STORE: start_tensor_copy(c, thread, step); break;
    case OP_COPY_ASYNC: start_copy(c, thread, step); break;
    case OP_SEND_ASYNC: start_send(c, thread, step); break;
    case OP_ASYNC_FENCE: fence(c, thread, step); break;
    case OP_COMMIT: pending_commit(thread, (Queue)op_attr(op, ATTR_QUEUE, 0)); break;
    case OP_WAIT_GROUP:
        pending_wait(c, thread, (Queue)op_attr(op, ATTR_QUEUE, 0), thread_operand(thread, step, 0),
                     op_has_attr(op, ATTR_SOURCES));
        break;
    default: return mbarrier_perform(c, thread, step);
    }
    return true;
}
