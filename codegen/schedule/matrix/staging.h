/* How the factors of a nest's contractions pass through shared memory. It follows from the loops' layouts.
 *
 * A *sheet* is one factor's tile over two loops. Its lines run along the inner loop, and are cut into panels of 128
 * bytes, which lie one after another with the 128-byte swizzle. Products read it in either orientation, so `k[j, e]`
 * as columns by depth and `k[j, d]` as depth by columns are one sheet. It is filled anew for each tile of its *home*,
 * the innermost loop with several tiles that it varies with, or else the last axis.
 *
 * A *strip* is the tile of a `boxed` load that varies only with the columns of a reduction, such as a value for each
 * key. It is staged as it lies in memory.
 *
 * A *feed* is the sheets, or the strips, of one home that arrive and leave together. Successive fillings go round the
 * stages of a *ring*, which feeds share if their homes never run at once. */
#pragma once

#include "codegen/schedule/matrix/nest.h"

enum {
    PANEL_BYTES = MAX_SWIZZLE,
    SHEET_ALIGNMENT = MAX_SWIZZLE * SWIZZLE_ROWS,
    STORE_BUFFER_BYTES = MMA_ROWS * PANEL_BYTES, // What a warp hands to the copy engine at a time.
};

typedef struct {
    Type type;
    int elements, stages; // Elements a stage.
} Ring;

typedef struct {
    Op *home;
    Type type;
    bool is_early, is_late; // Used by loops inside the home; by the home's own sums.
    VEC(Sheet *) sheets;
    OpList strips;
    OpList users; // The ops of the home's body that need it.
    int elements;
    int ring;
} Feed;

struct Sheet {
    Value *value;
    Op *outer, *inner, *home;
    const Contraction *filter;   // The filtered contraction that it alone serves, or NULL.
    bool sums_outer, sums_inner; // Whether that loop is a product's depth.
    bool is_early, is_late;
    OpList users;
    int feed, offset; // Elements from the start of the feed's stage.
};

typedef struct {
    VEC(Sheet *) sheets;
    VEC(Feed) feeds;
    VEC(Ring) rings;
} Staging;

/* Also gives each staged factor its sheet. */
Staging staging_plan(Nest *nest);
/* The feed of a boxed load, and its offset in a stage. */
const Feed *find_strip(const Staging *staging, const Op *load, int *offset);
/* All the shared memory that the grid takes. */
int64_t staging_bytes(const Nest *nest, const Staging *staging);
/* Whether a loop does nothing but multiply staged factors. */
bool loop_is_bare(const Nest *nest, const Op *loop);
/* Whether it does so in one tile: its products can start ahead of the ops before it. */
bool loop_only_multiplies(const Nest *nest, const Op *loop);
/* Whether a reduction's own products can wait until those inside its next tile have started. */
bool loop_can_overlap(const Nest *nest, const Staging *staging, const Op *loop);

static inline int loop_tile(const Op *loop) { return (int)layout_tile(loop_layout(loop)); }
static inline int panel_elements(Type type) { return PANEL_BYTES / type_bytes(type); }
static inline int chunk_elements(Type type) { return CHUNK_BYTES / type_bytes(type); }
static inline int sheet_panels(const Sheet *sheet) {
    return (loop_tile(sheet->inner) - 1) / panel_elements(sheet->value->type) + 1;
}
/* Elements from one panel to the next. */
static inline int sheet_panel_stride(const Sheet *sheet) {
    return loop_tile(sheet->outer) * panel_elements(sheet->value->type);
}
static inline MatrixUnit grid_unit(const Op *grid) { return (MatrixUnit)op_attr(grid, ATTR_UNIT, UNIT_WARP); }
static inline Filling grid_filling(const Op *grid) { return (Filling)op_attr(grid, ATTR_FILLING, FILLING_ELEMENTS); }
static inline int grid_cluster(const Op *grid) { return (int)op_attr(grid, ATTR_CLUSTER, 1); }
/* The warps that hold rows. A producer's come on top. */
static inline int nest_warps(const Nest *nest) { return loop_layout(nest->rows).spread / SWIZZLE_ROWS; }
