/* Finds a call's scalars and dimensions, from the values given and from the shapes of the arrays. */
#pragma once

#include "cli/call/given.h"
#include "cli/call/host_values.h"

typedef struct {
    Arena *arena;
    const GivenList *givens;
    Call call;
    const char **origins;  // By position: what a known value came from.
    const char **unsolved; // By position: why no shape could give a value, or NULL.
    HostValues values;
} Sizes;

/* Knows only the parameters that the function fixes. */
Sizes sizes_start(Function *fn, const GivenList *givens, Arena *arena);
/* Takes the given scalars, and solves for what else the shapes decide. Returns NULL, or the first contradiction. */
const char *sizes_solve(Sizes *sizes);
/* Gives small values to the dimensions and integer scalars that are still unknown: ragged, if `require`s allow. */
void sizes_invent(Sizes *sizes);
