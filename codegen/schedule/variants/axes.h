/* A grid's axes: which of them memory lies along, and how many threads and slots each can use. */
#pragma once

#include "codegen/schedule/variants/variants.h"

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
/* Whether an inner loop's accesses lie along this axis, or near it. */
bool inner_loops_follow(const Survey *s, const Op *axis);
/* The most threads that an axis with this layout's slots can use. */
int64_t useful_threads(const Op *axis, Layout layout);
/* The most points in one thread that leave room to write out their small loops. */
int points_that_unroll(const Survey *s);
/* Several points in one thread only pay if they make its accesses wider: elsewhere they cost it parallelism. */
int axis_vector(const Survey *s, const Op *axis);
