#include "codegen/sim/mbarrier.h"

#include "compiler/ir/memory.h"

#include <inttypes.h>

enum { MAX_COUNT = (1 << 20) - 1 }; // Of arrivals and of bytes: PTX ISA, "Contents of the mbarrier object".

struct Mbarrier {
    const Step *init; // NULL until then.
    Moment born;
    int64_t splits_before_init; // Arrivals that the initialising warp had made at split cluster barriers.
    int64_t count, phase;
    int64_t arrivals_left, expected_bytes, attached_bytes; // Of the phase in progress.
    Pending *attached;
    Release release;
    const Clocks *published; // What the last complete phase orders.
};

static int agent_of(const Cluster *c, const Mbarrier *barrier) { return c->all.count + (int)(barrier - c->mbarriers); }

bool mbarriers_declare(Cluster *c) {
    Arena *arena = &c->run->arena;
    int64_t count = 0;
    c->first_mbarrier = ARENA_ARRAY(arena, int, c->run->fn->num_values);
    FOR_OPS(op, op_region(c->launch.op, 0)) {
        bool holds_mbarriers = false;
        if (op->kind == OP_SCRATCH)
            FOR_USES(use, op_result(op, 0))
                holds_mbarriers |= use->user->kind == OP_MBARRIER_INIT;
        if (holds_mbarriers) {
            c->first_mbarrier[op_result(op, 0)->id] = 1 + (int)count;
            count += array_constant_elements(op_result(op, 0)) * c->launch.cluster;
        }
    }
    if (c->all.count + count > MAX_AGENTS)
        return false;
    c->num_mbarriers = (int)count;
    c->num_agents = c->all.count + (int)count;
    c->mbarriers = ARENA_ARRAY(arena, Mbarrier, count);
    return true;
}

static Mbarrier *mbarriers_end(const Cluster *c) { return c->mbarriers + c->num_mbarriers; }

void mbarriers_start_cluster(Cluster *c) {
    for (Mbarrier *barrier = c->mbarriers; barrier < mbarriers_end(c); barrier++)
        *barrier = (Mbarrier){0};
}

void mbarriers_end_cluster(Cluster *c) {
    for (const Mbarrier *barrier = c->mbarriers; barrier < mbarriers_end(c); barrier++)
        if (barrier->attached)
            run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, barrier->attached->step->op,
                       "no thread waits for this, which %s started, so the block that it writes may have ended",
                       cluster_thread_name(c, barrier->attached->thread));
}

static Mbarrier *locate(Cluster *c, const Thread *thread, const Step *step, int operand, int offset_operand,
                        int block) {
    Place place = thread_locate(c, thread, step, (Wanted){operand, offset_operand, .count = 1, .block = block});
    int first = place.array ? c->first_mbarrier[place.array->value->id] : 0;
    if (place.array && !first)
        run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, step->op, "no mbarrier of %s is ever initialised",
                   array_name(place.array));
    return first ? &c->mbarriers[first - 1 + place.offset] : NULL;
}

Mbarrier *mbarrier_find(Cluster *c, const Thread *thread, const Step *step, int operand, int offset_operand,
                        int block) {
    Mbarrier *barrier = locate(c, thread, step, operand, offset_operand, block);
    if (!barrier)
        return NULL;
    const Order *order = &c->run->order;
    if (barrier->init && (!order->separation(order->context, barrier->born) ||
                          barrier->splits_before_init < c->warps[thread->warp].waits))
        return barrier;
    if (run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, step->op, "%s uses an mbarrier that may not have been initialised",
                   cluster_thread_name(c, thread)) &&
        barrier->init)
        run_note(c->run, barrier->init->op, "no barrier follows its initialisation here");
    return NULL;
}

static bool is_ready(const Mbarrier *barrier) {
    return barrier->arrivals_left == 0 && barrier->attached_bytes == barrier->expected_bytes;
}

static void complete_phase(Cluster *c, Mbarrier *barrier) {
    for (Pending *work = barrier->attached; work; work = work->next)
        pending_complete(c, work, agent_of(c, barrier));
    barrier->published = order_publish(c, &barrier->release, agent_of(c, barrier));
    barrier->attached = NULL;
    barrier->expected_bytes = barrier->attached_bytes = 0;
    barrier->arrivals_left = barrier->count;
    barrier->phase++;
}

/* A phase that has work in flight stays open until a thread waits for it. */
static void note_change(Cluster *c, Mbarrier *barrier) {
    c->stirred = true;
    if (is_ready(barrier) && !barrier->attached)
        complete_phase(c, barrier);
}

void mbarrier_attach(Cluster *c, Mbarrier *barrier, Pending *work) {
    work->next = barrier->attached;
    barrier->attached = work;
    barrier->attached_bytes += work->counted_bytes;
    if (barrier->arrivals_left == 0 && barrier->attached_bytes > barrier->expected_bytes)
        run_hazard(c->run, HAZARD_DIVERGENCE, work->step->op,
                   "%s sends %" PRId64 " bytes more than the mbarrier's phase expects",
                   cluster_thread_name(c, work->thread), barrier->attached_bytes - barrier->expected_bytes);
    note_change(c, barrier);
}

void mbarrier_release(Cluster *c, Mbarrier *barrier, const Thread *thread) {
    order_release(c, &barrier->release, thread);
}

static bool check_count(Cluster *c, const Step *step, int64_t count, int64_t least, const char *unit) {
    if (count >= least && count <= MAX_COUNT)
        return true;
    run_hazard(c->run, HAZARD_LIMIT, step->op, "an mbarrier cannot count %" PRId64 " %s", count, unit);
    return false;
}

static void initialise(Cluster *c, const Thread *thread, const Step *step, int64_t count) {
    Mbarrier *barrier = locate(c, thread, step, 0, OFFSET_OPERAND, thread->block);
    if (!barrier || !check_count(c, step, count, 1, "arrivals"))
        return;
    if (barrier->init)
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op, "%s initialises an mbarrier for the second time",
                   cluster_thread_name(c, thread));
    *barrier = (Mbarrier){.init = step,
                          .born = c->run->order.now,
                          .splits_before_init = c->warps[thread->warp].arrivals,
                          .count = count,
                          .arrivals_left = count};
}

static void track_copies(Cluster *c, Mbarrier *barrier, Thread *thread) {
    for (Pending **link = &thread->queued; *link;) {
        Pending *work = *link;
        if (work->queue != QUEUE_COPY) {
            link = &work->next;
            continue;
        }
        *link = work->next;
        work->counted_bytes = 0;
        mbarrier_attach(c, barrier, work);
    }
}

static void contribute(Cluster *c, Mbarrier *barrier, Thread *thread, const Step *step, int64_t bytes) {
    if (barrier->arrivals_left == 0) {
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op,
                   "%s adds to an mbarrier's phase that has had all its arrivals, and that no thread has seen end",
                   cluster_thread_name(c, thread));
        return;
    }
    if (bytes && !c->target->has_copy_engine)
        run_hazard(c->run, HAZARD_LIMIT, step->op, "the mbarriers of %s do not count bytes", c->target->name);
    if (check_count(c, step, bytes, 0, "bytes") && check_count(c, step, barrier->expected_bytes + bytes, 0, "bytes"))
        barrier->expected_bytes += bytes;
    if (step->kind == OP_MBARRIER_TRACK)
        track_copies(c, barrier, thread);
    if (step->kind == OP_MBARRIER_ARRIVE) {
        mbarrier_release(c, barrier, thread);
        barrier->arrivals_left--;
    }
    note_change(c, barrier);
}

static bool try_wait(Cluster *c, Mbarrier *barrier, Thread *thread, const Step *step, int64_t parity) {
    if (parity != 0 && parity != 1)
        run_hazard(c->run, HAZARD_LIMIT, step->op, "an mbarrier's phase cannot have the parity %" PRId64, parity);
    if (barrier->phase % 2 == parity) {
        if (!is_ready(barrier))
            return false;
        complete_phase(c, barrier);
        c->stirred = true;
    }
    order_acquire(c, thread, barrier->published);
    return true;
}

bool mbarrier_perform(Cluster *c, Thread *thread, const Step *step) {
    int64_t amount = step->kind == OP_MBARRIER_TRACK ? 0 : thread_operand(thread, step, MBARRIER_AMOUNT);
    if (step->kind == OP_MBARRIER_INIT) {
        initialise(c, thread, step, amount);
        return true;
    }
    for (Reach blocks = thread_reach(c, thread, step); blocks.first < blocks.end; blocks.first++) {
        Mbarrier *barrier = mbarrier_find(c, thread, step, 0, OFFSET_OPERAND, blocks.first);
        if (barrier && step->kind == OP_MBARRIER_WAIT)
            return try_wait(c, barrier, thread, step, amount);
        if (barrier)
            contribute(c, barrier, thread, step, amount);
    }
    return true;
}

void mbarrier_report_stuck(Cluster *c, const Thread *thread) {
    const Step *step = thread->step;
    const Mbarrier *barrier = locate(c, thread, step, 0, OFFSET_OPERAND, thread->block);
    if (barrier)
        run_hazard(c->run, HAZARD_DIVERGENCE, step->op,
                   "%s waits for ever: phase %" PRId64 " of its mbarrier has %" PRId64 " of %" PRId64
                   " arrivals and %" PRId64 " of %" PRId64 " bytes",
                   cluster_thread_name(c, thread), barrier->phase, barrier->count - barrier->arrivals_left,
                   barrier->count, barrier->attached_bytes, barrier->expected_bytes);
}
