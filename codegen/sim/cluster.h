/* The threads that run together: one cluster of a launch, which without the attribute is one block.
 *
 * Each thread runs alone, from its own slots and its own next step, until it needs others. Clusters run one after
 * another. No result may depend on that order, so the clock below tells which accesses a barrier really orders. */
#pragma once

#include "codegen/sim/sim.h"
#include "codegen/target/launch.h"
#include "compiler/interp/array.h"

typedef struct {
    const Step *step; // The next. Between turns it is one that needs other threads, or the end.
    Bits *slots;
    int index;       // In the cluster.
    int block, warp; // Likewise.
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
    const Thread *running;       //
    const Step *unsettled_send;  // A send to another block that no cluster barrier has followed yet.
} Cluster;

/* A Moment is the clock, and below it a thread's index. */
enum { THREAD_BITS = 13, MAX_CLUSTER_THREADS = 1 << THREAD_BITS };

/* Runs the threads, which stand at their first step, to their end or until the run stops. */
void cluster_run(Cluster *cluster);
Order cluster_order(const Cluster *cluster);
/* As in `thread 3 of block 17`. */
const char *cluster_thread_name(const Cluster *cluster, const Thread *thread);

/* Runs one thread until it needs others. */
void thread_run(Cluster *cluster, Thread *thread);
