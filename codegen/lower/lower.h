/* From tile IR to thread IR: each op is written out once for every register slot of its result.
 * Shared by the files of this folder only. codegen/schedule/survey/layout.h explains slots and teams. */
#pragma once

#include "codegen/schedule/survey/dependence.h"
#include "codegen/schedule/survey/layout.h"
#include "codegen/target/target.h"
#include "compiler/ir/memory.h"

/* One thread's part of a value: a register for each combination of the slots of `axes`, the deepest varying fastest. */
typedef struct {
    LoopSet axes;
    Value **slots;
} Tile;

typedef VEC(Tile) TileList;

/* A loop with a layout, whose body is being lowered. */
typedef struct {
    Layout layout;
    Tile mask;       // Which slots are in the range.
    Value *nonempty; // Whether any thread's are.
} Axis;

/* The accumulators of a `reduce`, one entry for each of their results. */
typedef struct {
    ValueList partials;
    TileList state;
    TileList before; // The state as it was before the current tile.
    int depth;
} Reduction;

/* The blocks of a `chained` scan. */
typedef struct {
    Value *points;
    Value *tiles, *tile; // Of each point, and this block's among them.
    Value *words;        // Workspace: the tickets, then each point's trees of totals.
    Value *tree_words;
    int trees;        // A point.
    Value *next_tree; // Where the first of this point's that is not yet in use starts.
} Chain;

typedef struct Lowering Lowering;
struct Lowering {
    Builder b;
    Arena *arena;
    const Target *target;
    Dependence deps;
    Map tiles;             // From a value to its Tile.
    const Lowering *outer; // If it is set: has the tiles that this one lacks.
    Map scratch_offsets;   // From a point's shared scratch to where this point's part starts.
    Map semaphores;        // From a semaphore to what stands for it.

    Region *launch; // NULL on the host.
    Value *thread;  // Numbered across the cluster.
    int threads, cluster;
    Layout team;
    bool polls_faults;
    int64_t merge_room;               // Bytes of shared memory left for merges to have buffers of their own.
    Value *turns;                     // The buffer that later merges take turns with, once one has needed it.
    Op *opening;                      // The barrier by which a block tells its cluster that it has started.
    bool awaits_cluster;              // The other blocks are not yet known to have started.
    Value *axis_tiles[MAX_DEPTH + 1]; // This block's place on each axis of the launch.
    bool may_be_empty[MAX_DEPTH + 1]; // An axis that gets one block even if it has no index.

    Axis axes[MAX_DEPTH + 1];
    LoopSet active;     // The entries of `axes` in use.
    int bound_bits;     // Of the thread's number: those that the active axes tell apart.
    LoopSet conditions; // What the `if`s around vary with.
    Tile guard;         // The conditions of those `if`s that are masks rather than branches.
    int serial_loops;   // How many of the loops around may run more than once.
    Reduction *reduction;
    Chain *chain;
    int64_t stage_bytes; // That each warp has for sources.

    void (*lower_op)(Lowering *l, Op *op); // Sees each op first, if it is set: see matrix/block.h.
    void *context;
};

// ---- tile.c

int tile_size(const Lowering *l, LoopSet axes);
Tile tile_new(const Lowering *l, LoopSet axes);
Tile tile_scalar(const Lowering *l, Value *value);
/* A value from outside the grid stands for itself. */
Tile tile_of(const Lowering *l, Value *value);
static inline Tile operand_tile(const Lowering *l, const Op *op, int i) { return tile_of(l, op_operand(op, i)); }
void tile_bind(Lowering *l, const Value *value, Tile tile);
/* Repeats registers so that the tile has `axes`, which include its own. */
Tile tile_expand(const Lowering *l, Tile tile, LoopSet axes);
/* Slot k of one axis. */
Tile tile_slice(const Lowering *l, Tile tile, int depth, int k);
/* How far apart the registers of an axis's neighbouring slots lie. */
int tile_stride(const Lowering *l, LoopSet axes, int depth);
bool tile_equal(const Lowering *l, Tile a, Tile b);
Tile tile_apply(Lowering *l, OpKind kind, Type type, const Tile *operands);
Tile tile_binary(Lowering *l, OpKind kind, Tile x, Tile y);
Tile tile_select(Lowering *l, Tile condition, Tile yes, Tile no);
/* The registers of all the tiles in a row, after `lead` if that is not NULL. */
ValueList tiles_flatten(const Lowering *l, Value *lead, const TileList *tiles);
/* Tiles of the same shapes, with the registers values[0], values[1], … */
TileList tiles_refill(const Lowering *l, const TileList *shapes, Value *const *values);

// ---- launch.c

/* Fills in the number of tiles along each axis of a grid, and returns their product. */
Value *count_blocks(Lowering *l, const Op *grid, Value **counts);
/* Builds a grid's launch, and moves the cursor into it. */
void enter_launch(Lowering *l, const Op *grid, Value *blocks);
/* All of it, for a grid that does not use the matrix unit. */
void lower_launch(Lowering *l, Op *grid);

// ---- control.c

void lower_op(Lowering *l, Op *op);
/* The same, past the lowering's own `lower_op`. */
void lower_plain_op(Lowering *l, Op *op);
/* Lowers all but the yield, and returns the yield's operands. */
TileList lower_region(Lowering *l, const Region *region);
/* Moves the cursor into a new `scan` or `while` that carries `state`, which becomes its arguments. */
void enter_loop(Lowering *l, Op *loop, TileList *state);
/* Yields `state`, which becomes the loop's results, and moves the cursor after the loop. */
void leave_loop(Lowering *l, Value *go_on, TileList *state);
/* Moves the cursor into a new `if`; then after it, making `state` its results, which are `otherwise` if it is false. */
void enter_branch(Lowering *l, Value *condition);
void leave_branch(Lowering *l, TileList *state, const TileList *otherwise);

// ---- faults.c

bool loop_polls_faults(const Lowering *l, const Op *loop);
/* Whether such a loop may go on after the step with this number. Any other loop always may. */
Value *poll_faults(Lowering *l, const Op *loop, Value *step);

// ---- loops.c

/* Runs the body of a grid, each or reduce over this thread's indices. `state` is carried through. */
void lower_tiles(Lowering *l, const Op *loop, TileList *state);

/* This thread's place among a layout's threads, an i32. */
Value *thread_place(Lowering *l, Layout layout);

// ---- sources.c

typedef struct SourceStage SourceStage;

/* NULL unless the loop is `staged`, and has sources that fit. */
SourceStage *stage_create(Lowering *l, const Op *loop);
/* How a warp's lanes load a stage. */
Layout stage_layout(const Lowering *l, const SourceStage *stage);
/* In a tile of that layout: loads the sources. */
void stage_fill(Lowering *l, const SourceStage *stage);
/* In a full tile of the loop's own layout: lowers its body, on the stage's sources from `first` on, an i32. */
void stage_use(Lowering *l, const SourceStage *stage, Value *first);

// ---- panels.c

/* As lower_tiles. False, having done nothing, unless the loop has `panels` and all its threads surely run it alike. */
bool lower_panels(Lowering *l, const Op *reduce, TileList *state);

// ---- access.c

/* Which slots of an op over `axes` really execute. */
Tile live_slots(Lowering *l, LoopSet axes);
/* The slots, over all active axes, in which this thread has an effect: of its replicas only one does. */
Tile owned_slots(Lowering *l);
Value *declare_array(Lowering *l, Type type, Space space, int64_t elements, const char *name);
void lower_scratch(Lowering *l, const Op *op);
void lower_load(Lowering *l, const Op *op);
void lower_prefetch(Lowering *l, const Op *op);
void lower_store(Lowering *l, const Op *op);
void lower_atomic(Lowering *l, const Op *op);

// ---- transfers.c

void lower_semaphore(Lowering *l, const Op *op);
void lower_transfer(Lowering *l, const Op *op);
void lower_wait(Lowering *l, const Op *op);

// ---- reduce.c

void lower_reduce(Lowering *l, const Op *op);
/* Its steps: an accumulator's place in the state; the team's merge; and the binding of its results. */
void reduction_add(Lowering *l, Reduction *reduction, const Op *op);
void reduction_merge(Lowering *l, Reduction *reduction);
void reduction_bind(Lowering *l, const Op *op, const Reduction *reduction);
/* Where an accumulator's result stands in the state. */
int reduction_entry(const Reduction *reduction, const Value *partial);
/* Folds the slots of the present tile under an accumulator's monoid. `keep` has the mask in it. */
Tile fold_terms(Lowering *l, const Op *op, Tile terms, Tile keep);
/* Makes a running sum that was relative to the maximum `from` relative to `to`. */
Tile tile_rescale(Lowering *l, Tile sum, Tile from, Tile to);
void lower_accumulator(Lowering *l, const Op *op);

// ---- guards.c

/* If the op compares an axis's index with its range, makes `holds` true in the slots where it must be. */
Tile settle_guard(const Lowering *l, const Op *op, Tile holds);

// ---- reuse_exp.c

/* False, having done nothing, for an op that is not such an exponential or its quotient. */
bool lower_reused_exp(Lowering *l, const Op *op);

// ---- prefix.c

void lower_prefix_scan(Lowering *l, const Op *scan);
/* How many tiles cover a range of this extent, wherever it starts. */
Value *build_scan_tiles(Builder *b, const Op *scan, Value *extent);

// ---- look_back.c

/* On the host: the blocks that a launch of so many points needs. If it has a `chained` scan, this sets up the chain. */
Value *chain_blocks(Lowering *l, const Op *grid, Value *points);
/* Finds this block's tile, and returns the number of its point. */
Value *take_ticket(Lowering *l);

// ---- exchange.c

/* A team seen as `warps` parts of `lanes` threads each. A block holds `teams` of them. */
typedef struct {
    Layout lanes, warps;
    int teams;
} TeamShape;

TeamShape team_shape(const Lowering *l);
/* Where this team's n-th entry lies in a buffer. */
Value *team_entry(Lowering *l, const TeamShape *shape, Value *n);
/* A shared array for each register of the tiles. */
ValueList declare_buffers(Lowering *l, const TileList *tiles, int64_t entries, const char *name);
void write_buffers(Lowering *l, const ValueList *buffers, Value *predicate, Value *entry, const TileList *tiles);
TileList read_buffers(Lowering *l, const ValueList *buffers, Value *entry, const TileList *shapes);

/* Merges `count` states into one, and that with the states of the lanes that differ in `lane_bits`. */
typedef TileList Merge(Lowering *l, const TileList *states, int count, int lane_bits, const void *context);
/* Merges the state of every thread of the team, and gives them all the same bits. */
TileList team_merge(Lowering *l, TileList state, Merge *merge, const void *context);
/* The or, over the team, of a value's bits. */
Tile team_or(Lowering *l, Tile tile);
Tile tile_shuffle(Lowering *l, OpKind kind, Tile tile, Value *lane);
/* Applies a binary op across the lanes that differ in `lane_bits`. */
Tile butterfly(Lowering *l, OpKind kind, Tile tile, int lane_bits);
void emit_barrier(Lowering *l, Scope scope, Phase phase);
static inline bool team_is_warp(const Lowering *l) {
    return l->team.spread == target_warp(l->target) && l->team.spacing == 1;
}
/* Whether this thread has replicas here: the cursor is in a point that has a team, outside its team loops. */
static inline bool is_replicated(const Lowering *l) { return (layout_thread_bits(l->team) & ~l->bound_bits) != 0; }
