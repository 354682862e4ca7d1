#include "codegen/sim/pending.h"

Pending *pending_start(Cluster *c, Thread *thread, const Step *step) {
    Pending *work = ARENA_NEW(&c->arena, Pending);
    *work = (Pending){.step = step, .thread = thread};
    return work;
}

/* All asynchronous work but `copy_async` and `send_async` goes round the path that threads take to memory. */
static bool uses_async_proxy(const Step *step) {
    return op_has(step->op, ASYNC) && step->kind != OP_COPY_ASYNC && step->kind != OP_SEND_ASYNC;
}

/* The fence may be the writer's, or that of the thread that starts the work. */
static void check_fenced(Cluster *c, const Pending *work, Array *array, int64_t offset) {
    Moment moment;
    const Step *write = shadow_last_write(c->run, array, offset, &moment);
    int64_t clock = moment_clock(moment);
    if (!write || clock < c->start || uses_async_proxy(write))
        return;
    const Thread *writer = moment_agent(moment) < c->all.count ? &c->all.threads[moment_agent(moment)] : work->thread;
    bool shared = array->space == SPACE_SHARED;
    if (clock < (shared ? writer->fenced_shared : writer->fenced_device) ||
        clock < (shared ? work->thread->fenced_shared : work->thread->fenced_device))
        return;
    if (run_hazard(c->run, HAZARD_RACE, work->step->op,
                   "race on %s: %s hands it to the copy engine, but no async_fence follows its last write",
                   array_element_name(array, offset, &c->run->arena), cluster_thread_name(c, work->thread)))
        run_note(c->run, write->op, "it is written here");
}

static bool is_checked(const Cluster *c, Place place) {
    return c->run->options.checking && place.array->shadow.watched;
}

static Plane plane_in_flight(Touch touch) { return touch == TOUCH_READ ? PLANE_LEAVING : PLANE_ARRIVING; }

static void reserve(Cluster *c, const Pending *work, Place place, Touch touch) {
    for (int64_t at = place.offset; at < place.offset + place.count && is_checked(c, place); at++) {
        if (uses_async_proxy(work->step))
            check_fenced(c, work, place.array, at);
        shadow_touch(c->run, place.array, at, touch, work->step);
        shadow_count_transfer(c->run, place.array, at, plane_in_flight(touch), work->step, +1);
    }
}

static void release(Cluster *c, const Pending *work, Place place, Touch touch, int agent) {
    const Thread *running = c->running;
    Moment now = c->run->order.now;
    c->running = work->thread;
    c->run->order.now = moment_of(c->clock, agent);
    for (int64_t at = place.offset; at < place.offset + place.count && is_checked(c, place); at++) {
        shadow_count_transfer(c->run, place.array, at, plane_in_flight(touch), work->step, -1);
        shadow_touch(c->run, place.array, at, touch, work->step);
    }
    c->running = running;
    c->run->order.now = now;
}

static int64_t place_bytes(Place place) { return place.count * place.array->element_bytes; }

void pending_reads(Cluster *c, Pending *work, Place place) {
    reserve(c, work, place, TOUCH_READ);
    VEC_PUSH(&c->arena, &work->reads, place);
    if (place.array->space == SPACE_DEVICE) {
        c->stats->global_read_bytes += place_bytes(place);
        c->stats->dma_bytes += place_bytes(place);
    }
}

void pending_writes(Cluster *c, Pending *work, Place place, const char *contents) {
    reserve(c, work, place, TOUCH_WRITE);
    VEC_PUSH(&c->arena, &work->writes, (Written){place, contents});
    work->counted_bytes += place_bytes(place);
    if (place.array->space == SPACE_DEVICE) {
        c->stats->global_write_bytes += place_bytes(place);
        c->stats->dma_bytes += place_bytes(place);
    }
}

/* The bytes move here, since the sources may change afterwards. */
static void finish_reading(Cluster *c, Pending *work, int agent) {
    if (work->has_read)
        return;
    work->has_read = true;
    VEC_FOR(written, &work->writes) {
        char *to = array_address(written->place.array, written->place.offset);
        if (written->contents)
            memmove(to, written->contents, (size_t)place_bytes(written->place));
        else
            memset(to, 0, (size_t)place_bytes(written->place));
    }
    VEC_FOR(place, &work->reads)
        release(c, work, *place, TOUCH_READ, agent);
}

void pending_complete(Cluster *c, Pending *work, int agent) {
    finish_reading(c, work, agent);
    VEC_FOR(written, &work->writes)
        release(c, work, written->place, TOUCH_WRITE, agent);
}

// ---- Groups

void pending_enqueue(Pending *work, Queue queue) {
    work->queue = queue;
    work->next = work->thread->queued;
    work->thread->queued = work;
}

void pending_commit(Thread *thread, Queue queue) {
    for (Pending *work = thread->queued; work; work = work->next)
        work->commits += work->queue == queue;
}

void pending_wait(Cluster *c, Thread *thread, Queue queue, int64_t kept, bool only_sources) {
    for (Pending **link = &thread->queued; *link;) {
        Pending *work = *link;
        bool due = work->queue == queue && work->commits > kept;
        if (due && !only_sources) {
            pending_complete(c, work, thread->index);
            *link = work->next;
            continue;
        }
        if (due)
            finish_reading(c, work, thread->index);
        link = &work->next;
    }
}

void pending_end_threads(Cluster *c) {
    for (Thread *thread = c->all.threads; thread < c->all.threads + c->all.count; thread++)
        for (Pending *work = thread->queued; work; work = work->next) {
            if (!work->has_read && work->queue != QUEUE_COPY)
                run_hazard(c->run, HAZARD_OUT_OF_BOUNDS, work->step->op,
                           "%s ends without a wait for this, which may still be reading its block's shared memory",
                           cluster_thread_name(c, thread));
            pending_complete(c, work, thread->index);
        }
}
