/* The threads that run together: one cluster of a launch, which without the attribute is one block.
 *
 * Each thread runs alone, from its own slots and its own next step, until it needs others. Clusters run one after
 * another. No result may depend on that order, so the clock below tells which accesses a barrier really orders. */
#pragma once

#include "codegen/sim/sim.h"
#include "codegen/target/launch.h"
#include "compiler/interp/array.h"

typedef struct Pending Pending;
typedef struct Mbarrier Mbarrier;
typedef struct Clocks Clocks;
typedef struct Teams Teams;

typedef struct {
    const Step *step; // The next. Between turns it is one that needs other threads, or the end.
    Bits *slots;
    int index;                            // In the cluster.
    int block, warp;                      // Likewise.
    const Clocks *known;                  // What mbarriers have ordered before it, or NULL.
    Pending *queued;                      // Its work in groups, newest first.
    int64_t fenced_shared, fenced_device; // The clock at its last `async_fence`.
} Thread;

/* A warp, a block or the cluster. */
typedef struct {
    Thread *threads;
    int count;
    int64_t synced; // The clock at its last barrier: what its threads did earlier is ordered before what they do now.
} Group;

typedef struct {
    Group group;
    int64_t arrivals, waits; // At the halves of a split cluster barrier.
    bool knows_started;      // That all blocks of the cluster have.
} Warp;

typedef struct {
    Run *run;
    const Target *target;
    SimStats *stats;
    Launch launch;
    int64_t index; // Among the launch's clusters.
    Group all;
    Group *blocks;
    Warp *warps;
    int num_warps;
    int64_t clock;               // Ticks at each barrier, and for each new cluster.
    int64_t launch_start, start; // The clock as the launch began, and as this cluster did.
    const Thread *running;       // Whose turn it is.
    const Step *unsettled_send;  // A send to another block that no cluster barrier has followed yet.
    Arena arena;                 // For asynchronous work. Released as each cluster ends.
    int num_agents;              // The threads, then the mbarriers and the warpgroups, in whose name work completes.
    Mbarrier *mbarriers;         // Of all its blocks.
    int num_mbarriers;
    int *first_mbarrier;        // By an array's id: 1 + the index of its first, or 0.
    bool stirred;               // An mbarrier has changed or a thread has paused, so one may be able to go on.
    Teams *teams;               // By block, or NULL.
    bool *checked_accumulators; // By value id: see wgmma.c.
} Cluster;

/* A Moment is the clock, and below it an agent's index. */
enum { AGENT_BITS = 14, MAX_AGENTS = 1 << AGENT_BITS };

static inline Moment moment_of(int64_t clock, int agent) { return (Moment)clock << AGENT_BITS | (Moment)agent; }
static inline int64_t moment_clock(Moment moment) { return (int64_t)(moment >> AGENT_BITS); }
static inline int moment_agent(Moment moment) { return (int)(moment % MAX_AGENTS); }

/* The first thread that is not at `step`, or NULL. */
const Thread *group_straggler(const Group *group, const Step *step);
/* Runs the threads, which stand at their first step, to their end or until the run stops. */
void cluster_run(Cluster *cluster);

// ---- order.c

Order cluster_order(const Cluster *cluster);
/* As in `thread 3 of block 17`. */
const char *cluster_thread_name(const Cluster *cluster, const Thread *thread);

/* Advances the clock in the middle of a thread's turn, and returns it. */
int64_t order_tick(Cluster *cluster);
/* The group's threads have met at a barrier. */
void order_meet(Cluster *cluster, Group *group);

/* Gathers the pasts of threads, to order them before those that acquire what it publishes. It starts zeroed. */
typedef struct {
    Clocks *clocks;
    const Clocks *last_added;
} Release;

void order_release(Cluster *cluster, Release *release, const Thread *thread);
/* Adds the agent's own accesses so far, and leaves the release ready for more. */
const Clocks *order_publish(Cluster *cluster, Release *release, int agent);
void order_acquire(Cluster *cluster, Thread *thread, const Clocks *clocks);

// ---- thread.c, async.c

/* Adjacent elements. Those of on-chip memory are in one block's or one thread's copy. */
typedef struct {
    Array *array; // NULL for none.
    int64_t offset, count;
} Place;

typedef struct {
    int operand, offset_operand; // Of the step: the array, and the first element's offset.
    int64_t count;
    int alignment; // Bytes; 0 for the size of them all.
    int block;     // Whose shared memory.
} Wanted;

static inline int64_t thread_operand(const Thread *thread, const Step *step, int i) {
    return (int64_t)thread->slots[step->operands[i]];
}
/* No elements, after a hazard, if they are out of range or misaligned. */
Place thread_locate(Cluster *cluster, const Thread *thread, const Step *step, Wanted wanted);
/* False, after a hazard, if that block of the cluster may not be running. */
bool thread_may_send(Cluster *cluster, const Thread *thread, const Step *step, int rank);
/* The blocks on which an op acts, from `first` up to `end`: with `multicast` all, or after a hazard none. */
typedef struct {
    int first, end;
} Reach;

Reach thread_reach(Cluster *cluster, const Thread *thread, const Step *step);
/* Executes an op about mbarriers or copies. False if the thread must wait. */
bool async_perform(Cluster *cluster, Thread *thread, const Step *step);
/* Accesses are this thread's from now on. */
static inline void thread_take_turn(Cluster *cluster, const Thread *thread) {
    cluster->run->order.now = moment_of(cluster->clock, thread->index);
    cluster->running = thread;
}
/* Runs one thread until it needs others. */
void thread_run(Cluster *cluster, Thread *thread);
