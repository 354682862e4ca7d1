/* What some of a block's warps do together: named barriers, and the ops of a warpgroup. */
#pragma once

#include "codegen/sim/cluster.h"

/* Gives each warpgroup an agent. False if there are too many. */
bool teams_declare(Cluster *c);
void teams_start_cluster(Cluster *c);
/* Reports any product that is still in flight. */
void teams_end_cluster(Cluster *c);

/* The warp stands at a collective op other than a shuffle or a `barrier`. False if it must wait. The caller moves this
 * warp on; others that took part have been. */
bool teams_perform(Cluster *c, Warp *warp, const Step *step);
/* For a warp that stands at such an op when nothing can move. */
void teams_report_stuck(Cluster *c, const Warp *warp);
