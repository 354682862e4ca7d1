/* Joins accesses whose subscripts differ only by a constant, such as the four fields of a record. */
#pragma once

#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/survey/survey.h"

/* Puts each run of such accesses in a row, marked `adjacent`, and returns the first of each. The caller must see to it
 * that their arrays are aligned to a run's size, and to what this adds to `demands`. NULL allows none. */
OpList join_adjacent(const Survey *s, DemandList *demands);
/* The same for the one run of this many elements from that of `first` on, at most 16. False if there is none. */
bool join_run(Op *first, int width);
