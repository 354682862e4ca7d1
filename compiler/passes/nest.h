/* Launches as the passes over grids see them: a nest of axes, and the host's code around it. */
#pragma once

#include "compiler/passes/regions.h"

/* Whether all that stands before an op in its region can be repeated at any time: it only computes, from arrays that
 * `grid`, the launch, does not write. */
bool nest_can_repeat_before(const Op *op, const Op *grid);
/* The `grid` or `each` that ends a loop's body, if each of its points can repeat all that stands before it. Else NULL.
 */
Op *nest_next_loop(const Op *loop, const Op *grid);
/* The launch's grid and the loops that follow from it in that way, while the host knows their ranges. */
OpList nest_axes(Op *grid, Arena *arena);
/* Replaces the axes by their bodies, for the point with these indices. */
void nest_dissolve(const OpList *axes, Value *const *indices);
/* Adds an axis with the binder and the words of `like`, and moves the cursor into it. Returns its index. */
Value *build_axis(Builder *b, const Op *like, Value *lo, Value *hi);
/* Adds an `if` with no results, and moves the cursor into its first branch. Returns it. */
Op *build_branch(Builder *b, Value *condition);
/* The outermost grids in an op, itself included. */
OpList launches_in(Op *op, Arena *arena);
OpList function_grids(const Function *fn, Arena *arena);

/* Whether it declares scratch in the kernel's body. */
bool op_is_workspace(const Op *op);
/* The number of ops in it, itself included. */
int op_size(const Op *op);
/* Whether it is a float or integer product of two 16-bit floats or two bytes, as tensor cores take. */
bool op_is_narrow_product(const Op *op);
bool op_holds_narrow_product(const Op *loop);
/* Why the steps of a scan around grids must stay on the host, whatever they touch. NULL if they need not. */
const char *host_scan_obstacle(const Op *scan);
/* Moves a host scan's own checks to a copy before it, so that the rest may move to the device. */
void host_scan_check_first(Op *scan);
