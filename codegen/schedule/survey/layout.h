/* How a loop's indices are dealt out to threads and registers.
 *
 * A loop runs a tile of vector · spread · repeat indices at a time. Thread t holds, for each r below `repeat`, the
 * `vector` adjacent indices that start at (r · spread + t / spacing % spread) · vector. With vector 2, spread 4,
 * spacing 1 and repeat 2:
 *
 *   index    0  1  2  3  4  5  6  7  8  9 10 11 12 13 14 15
 *   thread   0  0  1  1  2  2  3  3  0  0  1  1  2  2  3  3
 *   slot     0  1  0  1  0  1  0  1  2  3  2  3  2  3  2  3
 *
 * Threads are numbered across a cluster. A value has a register for each combination of the slots of the loops that it
 * depends on, and is replicated over the threads of the others. Tiles cover only the whole vectors of a range. The few
 * indices left at its two ends are dealt out one to a thread, in `edge` further slots of one tile.
 *
 * In tile IR each `grid` is an axis of the launch, with a range that the host knows. The threads that the axes leave
 * over form a point's *team*. The inner loops that spread over threads all spread over exactly the team, and none
 * holds another. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    int vector, spread, spacing; // Powers of two.
    int repeat;
    int steps;          // Tiles that a block takes from an axis. On an inner loop 1 if one tile covers the range, or 0.
    bool whole_vectors; // Both ends of the range are multiples of `vector`.
    bool margins;       // Whole vectors keep `vector` − 1 indices from both ends, so that loads may be `unaligned`.
    int edge;           // Only while a tile is being lowered.
} Layout;

/* The most that a `chained` scan may have. */
enum { MAX_CHAINED_TILES = 1 << 20 };

/* One index at a time, on every thread. */
#define SERIAL_LAYOUT ((Layout){.vector = 1, .spread = 1, .spacing = 1, .repeat = 1})

static inline int layout_slots(Layout layout) { return layout.vector * layout.repeat + layout.edge; }
static inline int64_t layout_tile(Layout layout) { return (int64_t)layout.vector * layout.repeat * layout.spread; }
/* How far a slot's index lies from that of its thread's first. */
static inline int64_t layout_place(Layout layout, int slot) {
    return (int64_t)(slot / layout.vector) * layout.vector * layout.spread + slot % layout.vector;
}
static inline int layout_thread_bits(Layout layout) { return (layout.spread - 1) * layout.spacing; }

Layout loop_layout(const Op *loop);
void loop_set_layout(Op *loop, Layout layout);
/* Gives it a `tile` word that its author did not write. */
void loop_suggest_tile(Op *loop, int64_t tile);
/* Whether its indices may run in any order. */
static inline bool loop_is_parallel(const Op *op) { return op_has(op, LOOP) && op->kind != OP_SCAN; }
/* Whether its indices may run side by side. */
static inline bool loop_takes_layout(const Op *op) { return loop_is_parallel(op) || op_has_attr(op, ATTR_ASSOCIATIVE); }
/* Whether it is an inner loop that spreads over the team. */
static inline bool loop_is_team(const Op *op) {
    return op_has(op, LOOP) && op->kind != OP_GRID && op_attr(op, ATTR_SPREAD, 1) > 1;
}
/* The layout of any team loop in `op`, itself included; SERIAL_LAYOUT if there is none. */
Layout team_layout(const Op *op);
/* The narrowest barrier that all of a team meet at. `threads` counts one block. */
Scope team_scope(Layout team, int lanes, int threads);
