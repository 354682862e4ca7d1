/* Which accesses of threads are ordered: those of one thread, those with a barrier between them whose scope holds both
 * threads, and those of different launches. Running in step orders nothing, and neither does a shuffle. */
#include "codegen/sim/cluster.h"

#include <inttypes.h>

enum { ORDERED, IN_WARP, IN_BLOCK, IN_CLUSTER, IN_LAUNCH };

static int64_t clock_of(Moment moment) { return (int64_t)(moment >> THREAD_BITS); }

static const Thread *thread_of(const Cluster *c, Moment moment) {
    return &c->all.threads[moment % MAX_CLUSTER_THREADS];
}

static int thread_separation(const void *context, Moment then) {
    const Cluster *c = context;
    int64_t clock = clock_of(then);
    if (clock < c->start)
        return clock < c->launch_start ? ORDERED : IN_LAUNCH;
    const Thread *other = thread_of(c, then), *own = c->running;
    if (other == own || clock < c->all.synced)
        return ORDERED;
    if (other->block != own->block)
        return IN_CLUSTER;
    if (clock < c->blocks[own->block].synced)
        return ORDERED;
    if (other->warp != own->warp)
        return IN_BLOCK;
    return clock < c->warps[own->warp].group.synced ? ORDERED : IN_WARP;
}

const char *cluster_thread_name(const Cluster *c, const Thread *thread) {
    return arena_printf(&c->run->arena, "thread %d of block %" PRId64, thread->index % c->launch.threads,
                        c->index * c->launch.cluster + thread->block);
}

static const char *describe_thread(const void *context, Moment moment) {
    const Cluster *c = context;
    return clock_of(moment) < c->start ? "a thread of another block" : cluster_thread_name(c, thread_of(c, moment));
}

Order cluster_order(const Cluster *c) {
    return (Order){.separation = thread_separation, .describe = describe_thread, .context = c};
}
