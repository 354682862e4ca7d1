#pragma once

#include "codegen/schedule/survey/survey.h"

/* An array whose rows a run keeps in scratch. */
typedef struct {
    Value *array;
    bool is_loaded, is_stored; // As a whole: before the rows' work, and after it.
    const Value *overwrites;   // An earlier array whose scratch it takes over, or NULL.
} Staged;

typedef VEC(Staged) StagedList;

/* Of a grid of one axis, from 0, whose team loops share a range from 0: the dense arrays in which each point touches
 * only its own row, and first all of that. */
StagedList find_staged(const Survey *s);
/* Makes the grid a loop over the rows of a run, inside a new grid of runs, which it returns. `length` is that of a row,
 * and the scratch has `capacity` elements. The copies get their layouts, on a warp. */
Op *stage_runs(const Survey *s, Builder *host, Value *length, Value *run_rows, int64_t capacity);
