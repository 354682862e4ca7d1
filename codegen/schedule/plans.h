/* The families of schedules. Each adds its variants to a grid's chain. */
#pragma once

#include "codegen/schedule/variants.h"

/* Vectors in a cache line: the fewest lanes that should lie along memory. */
enum { LINE_VECTORS = 8 };

/* Shared memory kept back from scratch, for the buffers through which warps merge their results. */
enum { MERGE_BUFFER_BYTES = 16 << 10 };

/* A team of threads takes each point, and spreads over its inner loops. Completes the chain. */
void plan_rows(Variants *variants);
/* A whole block takes each point, for launches where `condition` holds. */
void plan_long_rows(Variants *variants, Value *condition);
/* A block of this many threads takes each point. Completes the chain. */
void plan_blocks(Variants *variants, int threads);
/* Each thread takes whole points. Completes the chain. */
void plan_points(Variants *variants);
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

/* Gives the threads from `spacing` up to the axes that have none yet, the last axis first, and returns the block's
 * size: `threads`, or less if the axes are known to be short, but never part of a warp. */
int spread_axes(Variant *variant, int spacing, int threads);
/* The axis along which the most memory lies; the last one if none does. */
Op *lane_axis(const Survey *s);
/* The other axis that memory lies along, as in a transpose, or NULL. */
Op *crossing_axis(const Survey *s, const Op *lanes);
/* Whether more lies along the team loops than along that axis. */
bool prefers_teams(const Survey *s);
/* Whether an inner loop loads something that differs along `lanes` but not along `axis`. */
bool axis_shares_loads(const Survey *s, const Op *axis, const Op *lanes);
