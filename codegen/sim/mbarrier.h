/* Mbarriers. They live beside the shared memory that stands for them, whose bytes the simulator leaves alone. */
#pragma once

#include "codegen/sim/pending.h"

/* Gives each element of the shared arrays that hold mbarriers an agent. False if there are too many. */
bool mbarriers_declare(Cluster *c);
void mbarriers_start_cluster(Cluster *c);
/* Reports any work that would land in a block that has ended. */
void mbarriers_end_cluster(Cluster *c);

/* The mbarrier of `block` that the step names by its operands `operand` and `offset_operand`. NULL after a hazard. */
Mbarrier *mbarrier_find(Cluster *c, const Thread *thread, const Step *step, int operand, int offset_operand, int block);
/* The work's bytes go to the phase in progress. */
void mbarrier_attach(Cluster *c, Mbarrier *barrier, Pending *work);
/* Orders the thread's past before whatever follows a wait for the phase in progress. */
void mbarrier_release(Cluster *c, Mbarrier *barrier, const Thread *thread);

/* Executes one of the `mbarrier_` ops, whose predicate is true. False if the thread must wait. */
bool mbarrier_perform(Cluster *c, Thread *thread, const Step *step);
/* For a thread that stands at an `mbarrier_wait` when nothing can move. */
void mbarrier_report_stuck(Cluster *c, const Thread *thread);
