/* Which accesses of threads are ordered: those of one thread, those with a barrier between them whose scope holds both
 * threads, those of different launches, and those that a chain of mbarriers and barriers leads between. Running in step
 * orders nothing, and neither does a shuffle.
 *
 * A barrier needs only the time at which its group last met. For mbarriers each thread has a vector clock. Threads
 * mostly learn the same things, so they share vectors, which never change once published. */
#include "codegen/sim/cluster.h"
#include "support/numbers.h"

#include <inttypes.h>

enum { ORDERED, IN_WARP, IN_BLOCK, IN_CLUSTER, IN_LAUNCH };

struct Clocks {
    const Clocks *joined_with, *join; // The last join of this with another, which the next thread will want too.
    int64_t before[];                 // By agent: what it did before this clock is ordered.
};

static int thread_separation(const void *context, Moment then) {
    const Cluster *c = context;
    int64_t clock = moment_clock(then);
    if (clock < c->start)
        return clock < c->launch_start ? ORDERED : IN_LAUNCH;
    const Thread *own = c->running;
    if (own->known && clock < own->known->before[moment_agent(then)])
        return ORDERED;
    if (moment_agent(then) >= c->all.count)
        return IN_CLUSTER;
    const Thread *other = &c->all.threads[moment_agent(then)];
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
    if (moment_clock(moment) < c->start)
        return "a thread of another block";
    int agent = moment_agent(moment);
    return agent < c->all.count ? cluster_thread_name(c, &c->all.threads[agent]) : "an asynchronous transfer";
}

Order cluster_order(const Cluster *c) {
    return (Order){.separation = thread_separation, .describe = describe_thread, .context = c};
}

int64_t order_tick(Cluster *c) {
    c->run->order.now = moment_of(++c->clock, moment_agent(c->run->order.now));
    return c->clock;
}

// ---- Vector clocks

static Clocks *clocks_create(Cluster *c) {
    return arena_alloc(&c->arena, sizeof(Clocks) + sizeof(int64_t) * (size_t)c->num_agents);
}

static void clocks_add(const Cluster *c, Clocks *to, const Clocks *from) {
    for (int agent = 0; agent < c->num_agents; agent++)
        to->before[agent] = max_i64(to->before[agent], from->before[agent]);
}

static bool covers(const Cluster *c, const Clocks *x, const Clocks *y) {
    for (int agent = 0; agent < c->num_agents; agent++)
        if (x->before[agent] < y->before[agent])
            return false;
    return true;
}

static const Clocks *join(Cluster *c, const Clocks *x, const Clocks *y) {
    if (!x || !y || x == y)
        return x ? x : y;
    if (y->joined_with == x)
        return y->join;
    const Clocks *both = covers(c, x, y) ? x : covers(c, y, x) ? y : NULL;
    if (!both) {
        Clocks *sum = clocks_create(c);
        clocks_add(c, sum, x);
        clocks_add(c, sum, y);
        both = sum;
    }
    ((Clocks *)y)->joined_with = x;
    ((Clocks *)y)->join = both;
    return both;
}

void order_meet(Cluster *c, Group *group) {
    group->synced = ++c->clock;
    const Clocks *known = NULL;
    for (int i = 0; i < group->count; i++)
        known = join(c, known, group->threads[i].known);
    for (int i = 0; known && i < group->count; i++)
        group->threads[i].known = known;
}

static void add_group(Clocks *clocks, const Group *group) {
    int64_t *before = &clocks->before[group->threads[0].index];
    for (int i = 0; i < group->count; i++)
        before[i] = max_i64(before[i], group->synced);
}

void order_release(Cluster *c, Release *release, const Thread *thread) {
    if (!release->clocks)
        release->clocks = clocks_create(c);
    if (thread->known && thread->known != release->last_added)
        clocks_add(c, release->clocks, thread->known);
    release->last_added = thread->known;
    add_group(release->clocks, &c->warps[thread->warp].group);
    add_group(release->clocks, &c->blocks[thread->block]);
    release->clocks->before[thread->index] = order_tick(c);
}

const Clocks *order_publish(Cluster *c, Release *release, int agent) {
    Clocks *published = clocks_create(c);
    if (release->clocks)
        clocks_add(c, published, release->clocks);
    published->before[agent] = order_tick(c);
    return published;
}

void order_acquire(Cluster *c, Thread *thread, const Clocks *clocks) { thread->known = join(c, thread->known, clocks); }
