/* From a tile-IR grid that has a `unit` to a launch. Shared by the files of this folder only.
 *
 * The ordinary lowering still does the elementwise work, the plain accumulators, and the threads' own loads and stores.
 * This folder takes over the parallel loops, whose tiles a whole block steps through together, and the contractions.
 * codegen/schedule/matrix/nest.h and staging.h explain the terms. */
#pragma once

#include "codegen/lower/lower.h"
#include "codegen/schedule/matrix/staging.h"
#include "support/numbers.h"

/* The tile of a loop that the block is at, and where the range ends for the last of its rows. Both are i64s. */
typedef struct {
    Value *base, *hi;
    bool is_full; // Known to lie inside every row's range.
} Frame;

/* The tiles of a loop, in the order that a block takes them: the `edges`, which need masks, and then the full ones.
 * Of the edges, `heads` lie before the full tiles in the range. */
typedef struct {
    const Op *loop;
    Value *lo, *hi;
    Value *count, *edges, *heads;
} Sweep;

/* The masks of a ragged loop's tile: of the indices that any row has, of each row's own, and of the rows with any. */
typedef struct {
    Tile any_row, own_row, has_indices;
} RaggedMasks;

typedef struct {
    Value *array;
    Value *barriers;       // For each stage one that says it is full; then for each, one that says it is free.
    Value *stage, *parity; // Each thread's own variables.
} RingState;

typedef struct {
    bool is_held;
    int users_done;
} FeedState;

/* Products that have been started. Their sums may not be touched until they have landed. */
typedef struct {
    const Op *user; // The contraction's `accumulate`, or a loop that only multiplies.
    Tile *sums;     // One for each of its results.
} Flight;

typedef struct {
    Lowering *l;
    Builder *b;
    Nest nest;
    Staging staging;
    bool has_groups, has_producer, takes_turns;
    Value *rank;                // The block's place in its pair, an i32; NULL if blocks work alone.
    int threads;                // Those that hold rows.
    Value *lane, *warp, *group; // i32s.

    Map frames, maps; // From a loop to its Frame; from a sheet or a store to its tensor map.
    RaggedMasks ragged[MAX_DEPTH + 1];
    RingState *rings;
    FeedState *feeds;
    Value *store_buffers;
    VEC(Flight) flights;
    const Op *overlapping; // The reduction whose products now wait for its next step, or NULL.
    Map started;           // The loops whose products were started ahead of their place.
    Map maximised;         // From a running maximum to its terms in the present tile.
} Block;

enum { BARRIER_OF_CONSUMERS = 1, FIRST_TURN_BARRIER };

static inline Value *block_i32(const Block *k, int64_t number) { return const_i32(k->b->fn, number); }
static inline Value *block_true(const Block *k) { return const_bool(k->b->fn, true); }
static inline int block_depth(const Block *k, const Op *loop) { return loop_depth(&k->nest.deps, loop); }
static inline LoopSet block_bit(const Block *k, const Op *loop) { return loop_bit(&k->nest.deps, loop); }
/* x / 2^n, for an x that is not negative. */
static inline Value *build_quotient(Builder *b, Value *x, int divisor) {
    return build_binary_int(b, OP_SHR, x, log2_i64(divisor));
}
/* x · factor + y */
static inline Value *build_scaled_sum(Builder *b, Value *x, int64_t factor, Value *y) {
    return build_binary(b, OP_ADD, build_binary_int(b, OP_MUL, x, factor), y);
}

/* The shuffle tells the assembler that the i32 is the same in all of a warp's lanes. No pass can tell that it is also
 * the same for every `lane`. */
static inline Value *build_warp_number(const Block *k, int lane) {
    Value *warp = build_quotient(k->b, k->l->thread, k->l->target->lanes);
    return build_value(k->b, OP_SHUFFLE, TYPE_I32, (Value *[]){warp, block_i32(k, lane)}, 2);
}

// ---- walk.c

/* Stands in for lower_op. */
void block_lower_op(Lowering *l, Op *op);
/* Lowers a loop's body for its frame. */
void lower_frame(Block *k, const Op *loop, bool is_masked);

// ---- sink.c

/* Moves the arithmetic since the last loop or wait for products down to its first uses, up to the cursor. */
void sink_epilogue(Block *k);

// ---- sweep.c

Frame frame_of(Block *k, const Op *loop);
void set_frame(Block *k, const Op *loop, Frame frame);
Sweep sweep_of(Block *k, const Op *loop);
static inline Value *sweep_step(const Block *k, const Sweep *sweep, int n) {
    return const_int(k->b->fn, sweep->count->type, n);
}
/* The frame of the sweep's n-th step. */
Frame sweep_frame(Block *k, const Sweep *sweep, Value *n);
/* Moves the cursor into a loop over lo..hi, and returns its index. leave_steps ends it. */
Value *enter_steps(Block *k, Value *lo, Value *hi, TileList *state);
void leave_steps(Block *k, TileList *state);
/* Runs steps that are all edges, or all full. */
void lower_steps(Block *k, const Sweep *sweep, Value *lo, Value *hi, bool is_masked, TileList *state);
/* Runs the sweep's steps, but for the first `skipped`. */
void lower_sweep(Block *k, const Sweep *sweep, int skipped, TileList *state);
/* A mask that leaves all of a loop's slots in. */
static inline Tile full_mask(const Block *k, const Op *loop) {
    return tile_expand(k->l, tile_scalar(k->l, block_true(k)), block_bit(k, loop));
}
/* Gives a loop's axis its masks, and its index its registers. */
void bind_frame(Block *k, const Op *loop, bool is_masked);

// ---- slice.c

/* A slice, with the values that `point` holds. Any other loop's index is its frame's base. */
Value *slice_at(Block *k, Map *point, Value *value);
Value *slice_at_frames(Block *k, Value *value);
/* A point with one loop's index set. */
Map point_with(Block *k, const Op *loop, Value *index);
/* An access's offset at a point. Ands `is_inside` with whether its indices are in range. */
Value *offset_at(Block *k, Map *point, const Op *access, Value **is_inside);

// ---- sheet.c

/* Where an element lies in a stage, given as i32s. `column` is a multiple of a chunk. */
Value *sheet_offset(Block *k, const Sheet *sheet, Value *line, Value *column);
/* All the threads fill a sheet for the present frames, in the stage at `start`. Copies may be left in flight. */
void fill_sheet(Block *k, const Sheet *sheet, Value *start);
/* Zeroes what must not reach a sum from the sheets that the block has just acquired. */
void scrub_feed(Block *k, const Feed *feed);

// ---- rings.c

void declare_rings(Block *k);
void start_rings(Block *k, int parity);
static inline Value *sheet_array(const Block *k, const Sheet *sheet) {
    return k->rings[k->staging.feeds.items[sheet->feed].ring].array;
}
/* The offset of the stage that a feed is at. */
Value *feed_start(Block *k, const Feed *feed);
void advance_ring(Block *k, const Feed *feed);
/* Waits for the feeds that an op of their home's body uses; and gives back those that have no other user left. */
void acquire_feeds(Block *k, const Op *user);
void release_feeds(Block *k, const Op *user);
/* Where there is no producer: before a sweep, and at the top of each step, fills the stages that lie ahead. */
void prefetch_first(Block *k, const Sweep *sweep);
void prefetch_next(Block *k, const Sweep *sweep, Value *n);
/* Makes what the threads with rows wrote to shared memory visible to them all, and to their products. */
void publish_sheets(Block *k);
/* The ops whose first operands are a ring's mbarriers, a predicate and a stage's full or free one. */
Op *build_ring_op(Block *k, OpKind kind, const Feed *feed, bool of_free, Value *predicate, Value *operand);
Value *ring_barrier(Block *k, const Feed *feed, bool of_free);
Value *read_variable(Block *k, Value *variable);
Op *build_with_int(Block *k, OpKind kind, int64_t operand);

// ---- producer.c

/* On the host. */
void make_tensor_maps(Block *k);
/* An access's coordinates for a tensor copy, after `operands`. */
void push_coordinates(Block *k, Map *point, const Op *access, ValueList *operands);
/* The producer warp's part of an op. */
void produce(Block *k, const Op *op);

// ---- products.c

/* One register of a tile that varies with the rows and with `quad`; and the u32 that holds a run of them. */
Value **tile_element(Block *k, Tile tile, const Op *quad, int row_slot, int quad_slot);
Value *pack_word(Block *k, Tile tile, const Op *quad, int row_slot, int word);
/* The words of a contraction's left factors that are not staged, from the present tile. */
ValueList pack_fragments(Block *k, const Contraction *contraction);
/* Adds the products to `sums`; or, for a warpgroup, starts to. */
void add_products(Block *k, const Contraction *contraction, ValueList fragments, Tile *sums);
Tile zero_sums(Block *k, const Contraction *contraction);
/* Ends the group of the products started since the last one. */
void launch_flight(Block *k, Flight flight);
/* Waits for the oldest `count` flights. */
void land_flights(Block *k, int count);

// ---- sums.c

void lower_sums(Block *k, const Op *loop);
void lower_contraction(Block *k, const Contraction *contraction);
/* Starts all the products of a tile that need nothing from its other ops. */
void start_products(Block *k, const Op *loop);
void open_turns(Block *k);
void close_turns(Block *k);

// ---- exponentials.c

/* Each returns false if the op is not of its kind. The last says that the first two have no use for the op. */
bool lower_running_max(Block *k, const Op *op);
bool lower_shifted_exp(Block *k, const Op *op);
bool is_bypassed(Block *k, const Op *op);
/* Whether a value needs no mask as a term of a sum. */
bool is_zero_where_masked(const Block *k, const Op *sum, const Value *value);

// ---- boxed.c

void lower_boxed_load(Block *k, const Op *load);
void lower_boxed_store(Block *k, const Op *store);
