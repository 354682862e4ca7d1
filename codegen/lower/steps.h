/* The steps of an associative scan as values, which threads can compose and exchange: see schedule/survey/recurrence.h.
 *
 * A *step* is a list of tiles. For each carry of one stage it holds the term, then the scale and the keep if the carry
 * has them. */
#pragma once

#include "codegen/lower/lower.h"
#include "codegen/schedule/survey/recurrence.h"

/* The carries that are scanned together. */
typedef struct {
    Lowering *l;
    const Recurrence *recurrence;
    VEC(const Carry *) carries;
} Batch;

// ---- steps.c

/* What each slot of the scan at `depth` does, once the ops that this needs are lowered. A masked slot does nothing. */
TileList step_of_slots(const Batch *batch, int depth);
/* `first`, and then `second`. */
TileList step_compose(const Batch *batch, TileList first, TileList second);
/* What becomes of the carries' values. */
TileList step_apply(const Batch *batch, TileList step, TileList values);
/* Gives each lane the steps of all of `lanes` up to and including its own. */
TileList step_scan_lanes(const Batch *batch, TileList step, Layout lanes);

TileList tiles_select(Lowering *l, Value *condition, TileList yes, TileList no);
/* The tiles of the thread at this place among `lanes`. */
TileList tiles_from_place(Lowering *l, TileList tiles, Layout lanes, Value *place);

// ---- look_back.c

/* Publishes `total`, the step of this block's whole tile, and returns what the tiles before it make of `values`. */
TileList look_back(const Batch *batch, TileList total, TileList values);

// ---- scan_totals.c

/* The same for a target whose blocks may not wait for each other, by more launches. */
TileList scan_totals(const Batch *batch, TileList total, TileList values);
