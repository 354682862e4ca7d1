/* Transfers as loads and stores. */
#pragma once

#include "codegen/schedule/transfers/runs.h"

/* Ends an empty loop with its yield, and returns a cursor before that. */
Builder enter_new_loop(Op *loop);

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
