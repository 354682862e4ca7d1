/* Finds races, reads of unwritten elements and early uses of a transfer, by remembering who touched each element.
 *
 * An element keeps its last write, and two each of its reads and of its atomic updates. A new read replaces the kept
 * one that is nearer to it (see Order), so the two lie as far apart as any: a write that is ordered after both is, as
 * a rule, ordered after all. For points, which nest, the rule is exact. */
#pragma once

#include "compiler/interp/run.h"

typedef enum { TOUCH_WRITE, TOUCH_READ, TOUCH_UPDATE } Touch;

/* A plane has one Record for each element, and is made when first needed. */
typedef enum {
    PLANE_WRITE,
    PLANE_READ,
    PLANE_SECOND_READ,
    PLANE_UPDATE,
    PLANE_SECOND_UPDATE,
    PLANE_ARRIVING, // In these two, `moment` counts the transfers in flight.
    PLANE_LEAVING,
    NUM_PLANES,
} Plane;

typedef struct {
    uint64_t moment : MOMENT_BITS;
    uint64_t step : 64 - MOMENT_BITS; // Its index in the program.
} Record;

typedef struct {
    bool watched; // Not so a read-only array.
    bool starts_unwritten;
    Moment born; // Earlier records belong to an earlier life of the scratch.
    int64_t length;
    Record *planes[NUM_PLANES];
} Shadow;

/* Reports any hazard of this access to the run, and remembers it. */
void shadow_touch(Run *run, Array *array, int64_t offset, Touch touch, const Step *step);
/* Counts one transfer more (+1) or fewer (-1) that is still to read the element, or to write it. */
void shadow_count_transfer(Run *run, Array *array, int64_t offset, Plane plane, const Step *dma, int change);
/* The step that last wrote the element, and when. NULL if none is known. */
const Step *shadow_last_write(Run *run, Array *array, int64_t offset, Moment *moment);
void shadow_release(Shadow *shadow);
