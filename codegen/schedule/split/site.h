/* A loop that might be spread over more launches, with the way to it from its grid, and all that it needs
 * on that way. */
#pragma once

#include "compiler/ir/builder.h"

typedef struct {
    Arena *arena;
    Op *grid;
    Op *loop;    // A reduce; or a grid or an each whose range the host does not know.
    OpList path; // The branches and loops around it, from the grid inwards.
    OpList axes; // The loops among those. The host knows their ranges.
    Map needed;  // The ops beside the path that it needs.
    bool needs_loops;
    // For a range that the host does not know: how much of the path, and how many axes, it takes to know it. A point of
    // those axes is a *row*, and a point of the others a *column*.
    int row_depth, row_axes;
} Site;

/* Returns NULL if a launch before the grid's could run the loop, or else the reason. */
const char *site_find(Site *site, Arena *arena, Op *grid, Op *loop);
static inline bool site_is_regular(const Site *site) { return site->row_depth == 0; }
/* Whether it lies in another reduction. */
static inline bool site_is_nested(const Site *site) { return op_enclosing(site->loop, OP_REDUCE) != NULL; }

/* The first op on the way to the loop that knows the row. */
static inline Op *site_row_start(const Site *site) {
    return site->row_depth < site->path.count ? site->path.items[site->row_depth] : site->loop;
}

/* Copies the path and what is needed, and leaves the cursor where the loop would be. An axis whose index is in `copies`
 * is taken at that index. */
void site_enter(const Site *site, Builder *b, Map *copies);
/* Puts in `copies` the indices of the row with this number. */
void site_choose_row(const Site *site, Builder *b, Value *row, Map *copies);
/* The number of the row with the indices in `copies`. */
Value *site_build_row(const Site *site, Builder *b, const Map *copies);
Value *site_build_num_rows(const Site *site, Builder *b);

typedef struct {
    Value *lo, *hi;
} Bounds;

/* The loop's range in one row, with no branch and no check: empty if the row does not reach the loop, else lo <= hi. */
Bounds site_build_bounds(const Site *site, Builder *b, Value *row);
/* A copy of the loop over another range. */
Op *site_copy_loop(const Site *site, Builder *b, Map *copies, Bounds bounds);

/* Adds a grid of one axis, and returns a cursor in it. */
Builder build_grid(Builder *host, const char *name, Value *points);
/* Workspace of one axis. */
Value *build_table(Builder *host, Type type, const char *name, Value *size);
/* x / y rounded up, for any x >= 0, and at least 1. */
Value *build_parts_of(Builder *b, Value *x, Value *y);
