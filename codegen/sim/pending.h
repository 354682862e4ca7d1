/* Asynchronous work in flight: something that reads and writes elements, and completes on an mbarrier or in a group.
 *
 *   Pending *copy = pending_start(c, thread, step);
 *   pending_reads(c, copy, source);
 *   pending_writes(c, copy, destination, array_address(source.array, source.offset));
 *   mbarrier_attach(c, barrier, copy);     or     pending_enqueue(copy, QUEUE_BULK);
 *
 * Its accesses are checked against the thread's past as they are added, and the elements are then off limits. It
 * completes as late as is legal, when a wait needs it, and only those ordered after that wait may rely on it. */
#pragma once

#include "codegen/sim/cluster.h"

typedef struct {
    Place place;
    const char *contents; // Of elements that are written: where their bytes are until the reading ends. NULL for zeros.
} Written;

struct Pending {
    const Step *step;
    Thread *thread; // That started it.
    VEC(Place) reads;
    VEC(Written) writes;
    int64_t counted_bytes; // What it counts for on an mbarrier: by default, all that it writes.
    bool has_read;
    Queue queue;
    int commits; // Of its queue, since it started.
    Pending *next;
};

/* It lives in the cluster's arena, as may whatever else it needs. */
Pending *pending_start(Cluster *c, Thread *thread, const Step *step);
void pending_reads(Cluster *c, Pending *work, Place place);
void pending_writes(Cluster *c, Pending *work, Place place, const char *contents);
/* Adds it to its thread's next group. */
void pending_enqueue(Pending *work, Queue queue);

void pending_commit(Thread *thread, Queue queue);
/* Completes all but the thread's last `kept` groups, or only their reading. */
void pending_wait(Cluster *c, Thread *thread, Queue queue, int64_t kept, bool only_sources);
/* Its accesses count as made now by this agent (see order.c). */
void pending_complete(Cluster *c, Pending *work, int agent);
/* Completes what the ended threads have left in their queues, or reports what they may not leave. */
void pending_end_threads(Cluster *c);
