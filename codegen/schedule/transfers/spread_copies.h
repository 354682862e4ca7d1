/* Copies between device arrays whose runs may be too long for their points. */
#pragma once

#include "compiler/ir/ir.h"

/* Whether the runs of a `dma` between device arrays may be long, and may as well move after its grid has ended. */
bool copy_can_be_spread(const Op *dma, const Op *grid);
/* Replaces such a `dma`, and adds grids around `grid` that move its long runs in pieces. */
void spread_copy(Op *dma, Op *grid);
/* Whether the host knows the grid's points, and the transfer is all that they do. */
bool grid_only_copies(const Op *grid, const Op *dma);
