/* Transfers as loads and stores. */
#pragma once

#include "codegen/schedule/transfers/runs.h"

/* A loop for each sliced axis. It suits every transfer, and every stage. */
void build_element_copy(Builder *b, const Transfer *transfer);
/* The same, but its loops' ranges are just the sizes, and a fault masks the accesses instead. */
void build_masked_copy(Builder *b, const Transfer *transfer);

/* One run. Its loops index by flat offsets, as only tile IR may. */
typedef struct {
    Value *from, *to; // Arrays.
    Value *from_offset, *to_offset, *length;
} FlatCopy;

/* Moves whole vectors where both offsets turn out to allow it. */
void build_flat_copy(Builder *b, FlatCopy copy);

typedef void RunBuilder(Builder *b, FlatCopy copy, void *context);
/* Calls `build` once, inside a loop for each outer axis. If the transfer moves nothing, the length is 0. */
void build_for_runs(Builder *b, const Transfer *transfer, RunBuilder *build, void *context);

/* Whether the runs of a `dma` between device arrays may be long, and may as well move after its grid has ended. */
bool copy_can_be_spread(const Op *dma, const Op *grid);
/* Replaces such a `dma`, and adds grids around `grid` that move its long runs in pieces. */
void spread_copy(Op *dma, Op *grid);
/* Whether the host knows the grid's points, and the transfer is all that they do. */
bool grid_only_copies(const Op *grid, const Op *dma);
