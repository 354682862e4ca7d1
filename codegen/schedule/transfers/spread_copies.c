/* A run's length is data, and one run may hold most of a launch's bytes. So a point only lists a long run, in pieces,
 * and a later grid gives each piece to a block:
 *
 *   grid %b { dma x[…] -> y[…] }   =>   grid { listed = 0 }
 *                                       grid %b { if it is long { atomic listed += pieces; list them } else copy it }
 *                                       grid %worker { copy piece %worker, %worker + workers, … below listed }
 *
 * The list's order varies from call to call. No result depends on it, but memory is faster in order. So where the
 * arrays' sizes suggest long runs and a point does nothing else, several blocks repeat the point and each copies a
 * share of its run; only a run far above the average is then listed. */
#include "codegen/schedule/transfers/spread_copies.h"

#include "codegen/schedule/transfers/copies.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/multiple.h"
#include "compiler/ir/range.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum {
    LONG_RUN_BYTES = 8 << 10,
    SMALL_ARRAY_BYTES = 128 << 10, // Two more launches cost more than copying this much in one block.
    PIECE_BYTES = 32 << 10,
    PIECE_THREADS = 512,
    MAX_WORKERS = 1 << 16,
    USUAL_SHARE_BYTES = 32 << 10,
    LONG_SHARE_BYTES = 256 << 10,
    SHARE_UNIT_BYTES = 4 << 10,
    SHARE_THREADS = 256,
    WORKERS_AFTER_SHARES = 2048, // They mostly find the list empty.
};

enum { FROM, TO, LENGTH, NUM_COLUMNS };

typedef struct {
    Value *listed, *columns[NUM_COLUMNS]; // Workspace.
    Value *capacity;                      // 0 if this call lists nothing.
    int64_t piece;                        // Elements.
    int64_t multiples[NUM_COLUMNS];       // That each column's entries are known to be.
} PieceList;

/* A block's part in a point's runs. */
typedef struct {
    PieceList *list;
    Value *long_run;         // Elements.
    Value *part, *log_parts; // Both 0 where a point is not repeated.
} Share;

bool copy_can_be_spread(const Op *dma, const Op *grid) {
    Transfer t = transfer_of(dma);
    if (array_space(t.from.array) != SPACE_DEVICE || array_space(t.to.array) != SPACE_DEVICE)
        return false;
    for (const Op *outer = op_parent(dma); outer != grid; outer = op_parent(outer))
        if (outer->kind == OP_SCAN || outer->kind == OP_WHILE)
            return false;
    FOR_NESTED_OPS(op, loop_body(grid)) {
        bool copies = op->kind == OP_DMA;
        if (op == dma || !(copies || op_has(op, ACCESS)) || op->kind == OP_WAIT)
            continue;
        if (op_may_read(op, t.to.array) || op_may_write(op, t.to.array) || op_may_write(op, t.from.array))
            return false;
    }
    Arena arena = {0};
    Ranges ranges = {.known.arena = &arena};
    Wide bytes = type_bytes(t.from.array->type);
    for (int i = 0; i < t.num_sizes && bytes <= LONG_RUN_BYTES; i++)
        bytes *= range_of(&ranges, t.sizes[i]).most;
    arena_release(&arena);
    return bytes > LONG_RUN_BYTES;
}

static void list_run(Builder *b, PieceList *list, FlatCopy copy) {
    Value *zero = const_i64(b->fn, 0), *piece = const_i64(b->fn, list->piece), *always = const_bool(b->fn, true);
    Value *pieces = build_cdiv(b, copy.length, piece);
    Value *first = build_value(b, OP_ATOMIC, TYPE_I64, (Value *[]){list->listed, always, zero, pieces}, 4);
    op_set_attr(first->op, ATTR_MONOID, MONOID_ADD);
    // Only runs that overlap, which is a race, can fill the list. The point then moves what did not fit.
    pieces = build_binary(b, OP_MIN, pieces, build_binary(b, OP_SUB, list->capacity, first));
    pieces = build_binary(b, OP_MAX, pieces, zero);

    Op *loop = build_loop(b, OP_EACH, zero, pieces, "piece");
    Builder inner = enter_new_loop(loop);
    Value *done = build_binary(&inner, OP_MUL, loop_index(loop), piece), *entries[NUM_COLUMNS];
    entries[FROM] = build_binary(&inner, OP_ADD, copy.from_offset, done);
    entries[TO] = build_binary(&inner, OP_ADD, copy.to_offset, done);
    entries[LENGTH] = build_binary(&inner, OP_MIN, build_binary(&inner, OP_SUB, copy.length, done), piece);
    Value *row = build_binary(&inner, OP_ADD, first, loop_index(loop));
    const Value *measures[] = {copy.from_offset, copy.to_offset, copy.length};
    for (int i = 0; i < NUM_COLUMNS; i++) {
        build_store(&inner, list->columns[i], always, &row, entries[i]);
        list->multiples[i] = min_i64(known_multiple(measures[i]), tile_elements(copy.from));
    }

    done = build_binary(b, OP_MUL, pieces, piece);
    copy.from_offset = build_binary(b, OP_ADD, copy.from_offset, done);
    copy.to_offset = build_binary(b, OP_ADD, copy.to_offset, done);
    copy.length = build_binary(b, OP_MAX, build_binary(b, OP_SUB, copy.length, done), zero);
    build_flat_copy(b, copy);
}

/* Cuts `size` down to this part's share, in whole units, and returns where that starts. */
static Value *take_share(Builder *b, const Share *share, Value **size, int64_t unit) {
    Value *units = build_binary_int(b, OP_DIV, build_binary_int(b, OP_SUB, *size, 1), unit);
    units = build_binary_int(b, OP_ADD, build_binary(b, OP_SHR, units, share->log_parts), 1);
    Value *most = build_binary_int(b, OP_MUL, units, unit), *start = build_binary(b, OP_MUL, share->part, most);
    *size = build_binary(b, OP_MIN, build_binary_int(b, OP_MAX, build_binary(b, OP_SUB, *size, start), 0), most);
    return start;
}

static void list_or_copy(Builder *b, FlatCopy copy, void *context) {
    const Share *share = context;
    Value *zero = const_i64(b->fn, 0), *is_long = build_binary(b, OP_LT, share->long_run, copy.length);
    is_long = build_binary(b, OP_AND, is_long, build_binary(b, OP_LT, zero, share->list->capacity));
    Builder listing = *b;
    build_branch(&listing, build_binary(b, OP_AND, is_long, build_binary(b, OP_EQ, share->part, zero)));
    list_run(&listing, share->list, copy);
    copy.length = build_select(b, is_long, zero, copy.length);
    if (share->part != zero) {
        Value *start = take_share(b, share, &copy.length, SHARE_UNIT_BYTES / type_bytes(copy.from->type));
        copy.from_offset = build_binary(b, OP_ADD, copy.from_offset, start);
        copy.to_offset = build_binary(b, OP_ADD, copy.to_offset, start);
    }
    build_flat_copy(b, copy);
}

static void build_workers(Builder *host, const PieceList *list, const Transfer *t, Value *workers) {
    Value *zero = const_i64(host->fn, 0), *always = const_bool(host->fn, true), *entries[NUM_COLUMNS];
    Op *grid = build_loop(host, OP_GRID, zero, workers, "worker");
    op_set_attr(grid, ATTR_THREADS, PIECE_THREADS);
    Builder b = enter_new_loop(grid);
    Value *listed = build_binary(&b, OP_MIN, build_load(&b, list->listed, always, &zero), list->capacity);
    // Counting the turns would take a slow division, so the scan breaks instead.
    Op *scan = build_loop(&b, OP_SCAN, zero, build_binary(&b, OP_SUB, listed, loop_index(grid)), "turn");
    b = enter_new_loop(scan);
    Value *row = build_binary(&b, OP_ADD, build_binary(&b, OP_MUL, loop_index(scan), workers), loop_index(grid));
    for (int i = 0; i < NUM_COLUMNS; i++)
        entries[i] = build_binary_int(&b, OP_AND, build_load(&b, list->columns[i], always, &row), -list->multiples[i]);
    build_flat_copy(&b, (FlatCopy){t->from.array, t->to.array, entries[FROM], entries[TO], entries[LENGTH]});
    op_set_operand(b.before, 0, build_binary(&b, OP_LT, build_binary(&b, OP_ADD, row, workers), listed));
}

static void replace_transfer(Op *dma, Share share) {
    Transfer t = transfer_of(dma);
    Builder b = builder_before(dma);
    // The parts share a window of several runs by its first axis, and each then has whole runs.
    if (!value_is_const(share.part) && build_runs(&b, &t).num_outer > 0) {
        Value *start = take_share(&b, &share, &t.sizes[0], 1);
        Window *windows[] = {&t.from, &t.to};
        for (int i = 0; i < COUNT_OF(windows); i++) {
            Value **first = &windows[i]->starts[__builtin_ctz(windows[i]->sliced_axes)];
            *first = build_binary(&b, OP_ADD, *first, start);
        }
        share.part = const_i64(b.fn, 0);
        share.long_run = const_i64(b.fn, LONG_SHARE_BYTES / type_bytes(t.from.array->type));
    }
    build_for_runs(&b, &t, list_or_copy, &share);
    op_erase(dma);
}

bool grid_only_copies(const Op *grid, const Op *dma) {
    FOR_NESTED_OPS(op, loop_body(grid)) {
        bool has_effect = op->kind != OP_YIELD && op->kind != OP_WAIT && op != dma && op_has(op, WRITES | PINNED);
        bool has_loop = op->kind == OP_GRID ? !op_is_within(dma, op) : op_has(op, LOOP) || op->kind == OP_WHILE;
        if (has_effect || has_loop || op->kind == OP_SCRATCH)
            return false;
    }
    for (const Op *axis = op_enclosing(dma, OP_GRID); axis; axis = op_enclosing(axis, OP_GRID))
        if (value_is_inside(loop_lo(axis), grid) || value_is_inside(loop_hi(axis), grid))
            return false;
    return true;
}

/* Puts a copy of the grid at the cursor, with a further axis over the parts of each point. */
static void build_shared_grid(Builder *host, const Op *grid, Share share) {
    Arena arena = {0};
    Op *copy = clone_op(host, grid, &(Map){.arena = &arena}), *dma = copy;
    arena_release(&arena);
    while (dma->kind != OP_DMA)
        dma = op_walk_next(dma, host->region);
    Builder before = builder_before(copy);
    Value *count = build_binary(&before, OP_SHL, const_i64(host->fn, 1), share.log_parts);
    Region *point = loop_body(op_enclosing(dma, OP_GRID));
    Builder b = builder_before(point->last);
    Op *parts = build_loop(&b, OP_GRID, const_i64(b.fn, 0), count, "part"), *end = enter_new_loop(parts).before;
    while (point->first != parts)
        op_move(point->first, loop_body(parts), end);
    op_set_attr(copy, ATTR_THREADS, SHARE_THREADS);
    share.part = loop_index(parts);
    replace_transfer(dma, share);
}

/* Chooses on the host between the grid and one whose points are shared, if `elements` are enough for that. Returns
 * whether it chooses the latter. */
static Value *offer_shares(Builder *host, Op *dma, Op *grid, PieceList *list, Value *elements) {
    if (!grid_only_copies(grid, dma))
        return const_bool(host->fn, false);
    Value *points = const_i64(host->fn, 1);
    for (const Op *axis = op_enclosing(dma, OP_GRID); axis; axis = op_enclosing(axis, OP_GRID))
        points = build_binary(host, OP_MUL, points, build_extent(host, axis));
    int bytes = type_bytes(op_operand(dma, 0)->type);
    Value *shares = build_binary_int(host, OP_DIV, elements, USUAL_SHARE_BYTES / bytes * 3 / 4);
    shares = build_binary(host, OP_DIV, build_binary_int(host, OP_MIN, shares, MAX_WORKERS), points);
    Share share = {.list = list,
                   .log_parts = build_binary_int(host, OP_SUB, build_unary(host, OP_BIT_WIDTH, shares), 1)};
    share.long_run = build_binary(host, OP_SHL, const_i64(host->fn, LONG_SHARE_BYTES / bytes), share.log_parts);
    Value *is_shared = build_binary(host, OP_LT, const_i64(host->fn, 0), shares);
    Builder b = *host;
    Region *unshared = op_region(build_branch(&b, is_shared), 1);
    b.span = grid->span;
    build_shared_grid(&b, grid, share);
    op_move(grid, unshared, unshared->last);
    return is_shared;
}

void spread_copy(Op *dma, Op *grid) {
    Transfer t = transfer_of(dma);
    Builder host = builder_before(grid), after = builder_after(grid);
    host.span = after.span = dma->span;
    int bytes = type_bytes(t.from.array->type);
    PieceList list = {.piece = PIECE_BYTES / bytes};
    Value *zero = const_i64(host.fn, 0), *one = const_i64(host.fn, 1), *room = build_num_elements(&host, t.to.array);
    Value *smaller = build_binary(&host, OP_MIN, build_num_elements(&host, t.from.array), room);
    Value *lists = build_binary(&host, OP_LT, const_i64(host.fn, SMALL_ARRAY_BYTES / bytes), smaller);
    lists = build_binary(&host, OP_AND, lists, build_binary(&host, OP_LT, loop_lo(grid), loop_hi(grid)));
    // A run that is listed has more than LONG_RUN_BYTES for each of its pieces.
    Value *long_run = const_i64(host.fn, LONG_RUN_BYTES / bytes);
    list.capacity = build_select(&host, lists, build_binary(&host, OP_DIV, room, long_run), zero);
    list.listed = build_scratch(&host, TYPE_I64, SPACE_DEVICE, &one, 1);
    for (int i = 0; i < NUM_COLUMNS; i++)
        list.columns[i] = build_scratch(&host, TYPE_I64, SPACE_DEVICE, &list.capacity, 1);
    Builder clear = enter_new_loop(build_loop(&host, OP_GRID, zero, build_select(&host, lists, one, zero), "list"));
    build_store(&clear, list.listed, const_bool(host.fn, true), &zero, zero);

    Value *is_shared = offer_shares(&host, dma, grid, &list, smaller);
    replace_transfer(dma, (Share){&list, long_run, zero, zero});

    // As many workers as there are pieces if the smaller array is copied whole, with some ragged ends.
    Value *most =
        build_select(&after, is_shared, const_i64(host.fn, WORKERS_AFTER_SHARES), const_i64(host.fn, MAX_WORKERS));
    Value *workers = build_binary(&after, OP_MIN, build_binary_int(&after, OP_DIV, smaller, list.piece * 7 / 8), most);
    build_workers(&after, &list, &t, build_select(&after, lists, workers, zero));
}
