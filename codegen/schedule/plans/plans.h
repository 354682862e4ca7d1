/* The families of schedules. Each adds its variants to a grid's chain. */
#pragma once

#include "codegen/schedule/variants/axes.h"

/* Vectors in a cache line: the fewest lanes that should lie along memory. */
enum { LINE_VECTORS = 8 };

/* Shared memory kept back from scratch, for the buffers through which warps merge their results. */
enum { MERGE_BUFFER_BYTES = 16 << 10 };

/* A team of threads takes each point, and spreads over its inner loops. Completes the chain. */
void plan_rows(Variants *variants);
/* For plan_rows: part of a warp takes each point, where rows that share one array are short on average. */
void plan_compressed_rows(Variants *variants);
/* A warp keeps a run of short rows in shared memory, and each of its lanes takes whole rows, where those are many. */
void plan_runs(Variants *variants);
/* A block takes a few rows, where a strided array's memory lies across them. */
void plan_turned(Variants *variants);
/* A whole block takes each point, for launches where `condition` holds. */
void plan_long_rows(Variants *variants, Value *condition);
/* A block of this many threads takes each point. Completes the chain. */
void plan_blocks(Variants *variants, int threads);
/* Each thread takes whole points. Completes the chain. */
void plan_points(Variants *variants);
/* For plan_points: a transpose with a side of a few indices, and one whose rows are not whole vectors. */
void plan_narrow_transposes(Variants *variants);
void plan_staged_transpose(Variants *variants);
/* The lanes take neighbouring points and the warps share their inner loops, where there are too few points to fill the
 * device. */
void plan_columns(Variants *variants);
/* A block takes each tile of a point's one associative scan, where the points are few and the scan is long. */
void plan_chained(Variants *variants);
/* A thread takes a square of points, where their reduction pairs the rows of two operands. */
void plan_outer(Variants *variants);
/* The lanes take targets that all meet the same sources, where there are enough of them. */
void plan_pairs(Variants *variants);
/* A CPU. Completes the chain. */
void plan_simd(Variants *variants);

/* One thread takes many indices of a loop whose points need the same inner reductions. If the grid has such a loop,
 * it completes the chain and returns true. */
bool plan_shared_work(Variants *variants);

/* If the grid does little more than add up columns of one array, gives each thread more loads in flight. */
void deepen_light_stream(Variant *variant, const Op *lanes);
