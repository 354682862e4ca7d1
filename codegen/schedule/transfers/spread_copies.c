/* A run's length is data, and one run may hold most of a launch's bytes. So a point only lists a long run, in pieces,
 * and a later grid gives each piece to a block:
 *
 *   grid %b { dma x[…] -> y[…] }   =>   grid { listed = 0 }
 *                                       grid %b { if it is long { atomic listed += pieces; list them } else copy it }
 *                                       grid %worker { copy piece %worker, %worker + workers, … below listed }
 *
 * The list's order varies from call to call, but no result depends on it. */
#include "codegen/schedule/transfers/copies.h"

#include "compiler/ir/multiple.h"
#include "compiler/ir/range.h"
#include "support/numbers.h"

enum {
    LONG_RUN_BYTES = 8 << 10,
    SMALL_ARRAY_BYTES = 128 << 10, // Two more launches cost more than copying this much in one block.
    PIECE_BYTES = 32 << 10,
    PIECE_THREADS = 512,
    MAX_WORKERS = 1 << 16,
};

enum { FROM, TO, LENGTH, NUM_COLUMNS };

typedef struct {
    Value *listed, *columns[NUM_COLUMNS]; // Workspace.
    Value *capacity;                      // 0 if this call lists nothing.
    int64_t piece, long_run;              // Elements.
    int64_t multiples[NUM_COLUMNS];       // That each column's entries are known to be.
} PieceList;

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

static Value *build_elements(Builder *b, const Value *array) {
    Value *elements = const_i64(b->fn, 1);
    for (int axis = 0; axis < array_rank(array); axis++)
        elements = build_binary(b, OP_MUL, elements, array_size(array, axis));
    return elements;
}

static Builder enter(Op *loop) {
    Builder inner = builder_at_end(loop_body(loop), loop->span);
    inner.before = build_yield(&inner, (Value *[]){const_bool(inner.fn, true)}, loop->kind == OP_SCAN);
    return inner;
}

static void list_run(Builder *b, FlatCopy copy, void *context) {
    PieceList *list = context;
    Value *zero = const_i64(b->fn, 0), *piece = const_i64(b->fn, list->piece);
    Value *is_long = build_binary(b, OP_LT, const_i64(b->fn, list->long_run), copy.length);
    is_long = build_binary(b, OP_AND, is_long, build_binary(b, OP_LT, zero, list->capacity));
    Value *pieces = build_select(b, is_long, build_cdiv(b, copy.length, piece), zero);
    Value *first = build_value(b, OP_ATOMIC, TYPE_I64, (Value *[]){list->listed, is_long, zero, pieces}, 4);
    op_set_attr(first->op, ATTR_MONOID, MONOID_ADD);
    // Only runs that overlap, which is a race, can fill the list. The point then moves what did not fit.
    pieces = build_binary(b, OP_MIN, pieces, build_binary(b, OP_SUB, list->capacity, first));
    pieces = build_binary(b, OP_MAX, pieces, zero);

    Op *loop = build_loop(b, OP_EACH, zero, pieces, "piece");
    Builder inner = enter(loop);
    Value *done = build_binary(&inner, OP_MUL, loop_index(loop), piece), *entries[NUM_COLUMNS];
    entries[FROM] = build_binary(&inner, OP_ADD, copy.from_offset, done);
    entries[TO] = build_binary(&inner, OP_ADD, copy.to_offset, done);
    entries[LENGTH] = build_binary(&inner, OP_MIN, build_binary(&inner, OP_SUB, copy.length, done), piece);
    Value *row = build_binary(&inner, OP_ADD, first, loop_index(loop));
    const Value *measures[] = {copy.from_offset, copy.to_offset, copy.length};
    for (int i = 0; i < NUM_COLUMNS; i++) {
        build_store(&inner, list->columns[i], const_bool(b->fn, true), &row, entries[i]);
        list->multiples[i] = min_i64(known_multiple(measures[i]), tile_elements(copy.from));
    }

    done = build_binary(b, OP_MUL, pieces, piece);
    copy.from_offset = build_binary(b, OP_ADD, copy.from_offset, done);
    copy.to_offset = build_binary(b, OP_ADD, copy.to_offset, done);
    copy.length = build_binary(b, OP_MAX, build_binary(b, OP_SUB, copy.length, done), zero);
    build_flat_copy(b, copy);
}

static void build_workers(Builder *host, const PieceList *list, const Transfer *t, Value *workers) {
    Value *zero = const_i64(host->fn, 0), *always = const_bool(host->fn, true), *entries[NUM_COLUMNS];
    Op *grid = build_loop(host, OP_GRID, zero, workers, "worker");
    op_set_attr(grid, ATTR_THREADS, PIECE_THREADS);
    Builder b = enter(grid);
    Value *listed = build_binary(&b, OP_MIN, build_load(&b, list->listed, always, &zero), list->capacity);
    // Counting the turns would take a slow division, so the scan breaks instead.
    Op *scan = build_loop(&b, OP_SCAN, zero, build_binary(&b, OP_SUB, listed, loop_index(grid)), "turn");
    b = enter(scan);
    Value *row = build_binary(&b, OP_ADD, build_binary(&b, OP_MUL, loop_index(scan), workers), loop_index(grid));
    for (int i = 0; i < NUM_COLUMNS; i++)
        entries[i] = build_binary_int(&b, OP_AND, build_load(&b, list->columns[i], always, &row), -list->multiples[i]);
    build_flat_copy(&b, (FlatCopy){t->from.array, t->to.array, entries[FROM], entries[TO], entries[LENGTH]});
    op_set_operand(b.before, 0, build_binary(&b, OP_LT, build_binary(&b, OP_ADD, row, workers), listed));
}

void build_spread_copy(Builder *b, const Transfer *t, Op *grid) {
    Builder host = builder_before(grid);
    host.span = b->span;
    int bytes = type_bytes(t->from.array->type);
    PieceList list = {.piece = PIECE_BYTES / bytes, .long_run = LONG_RUN_BYTES / bytes};
    Value *zero = const_i64(b->fn, 0), *one = const_i64(b->fn, 1), *room = build_elements(&host, t->to.array);
    Value *smaller = build_binary(&host, OP_MIN, build_elements(&host, t->from.array), room);
    Value *lists = build_binary(&host, OP_LT, const_i64(b->fn, SMALL_ARRAY_BYTES / bytes), smaller);
    lists = build_binary(&host, OP_AND, lists, build_binary(&host, OP_LT, loop_lo(grid), loop_hi(grid)));
    // A run that is listed has more elements than `long_run` times its pieces.
    list.capacity = build_select(&host, lists, build_binary_int(&host, OP_DIV, room, list.long_run), zero);
    list.listed = build_scratch(&host, TYPE_I64, SPACE_DEVICE, &one, 1);
    for (int i = 0; i < NUM_COLUMNS; i++)
        list.columns[i] = build_scratch(&host, TYPE_I64, SPACE_DEVICE, &list.capacity, 1);
    Builder clear = enter(build_loop(&host, OP_GRID, zero, build_select(&host, lists, one, zero), "list"));
    build_store(&clear, list.listed, const_bool(b->fn, true), &zero, zero);

    build_for_runs(b, t, list_run, &list);

    // As many workers as there are pieces if the smaller array is copied whole, with some ragged ends.
    Value *workers = build_binary_int(&host, OP_DIV, smaller, list.piece * 7 / 8);
    workers = build_select(&host, lists, build_binary_int(&host, OP_MIN, workers, MAX_WORKERS), zero);
    host = builder_after(grid);
    host.span = b->span;
    build_workers(&host, &list, t, workers);
}
