/* Where loaded ranges are many and mostly short, a plan for them all would cost as much as the work. So only the long
 * ones are cut into chunks, and the grid keeps the others and its schedule.
 *
 *   clear    Empties the list of chunks.
 *   find     Each long row claims a stretch of the list, by an atomic addition.
 *   work     Each item of the list runs the loop over its chunk.
 *   merge    A row's first item merges its chunks, and the grid loads that result. A ragged grid needs neither.
 *
 * A row's place in the list varies from run to run, but its chunks and their order do not. Only ranges that overlap can
 * fill the list. Then, whichever came first, no row is split. */
#include "codegen/schedule/split/splits.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"

enum { LISTED, OVERFLOWED, NUM_COUNTS };
enum { GROUP_ROWS = 8 }; // That one thread looks at, with their loads in flight together.

typedef struct {
    const Site *site;
    const Cut *cut;
    Value *longest_kept;           // The extent of a row that is not split.
    Value *num_rows, *num_items;   // Both 0 if this call splits nothing.
    Value *counts, *firsts, *rows; // Workspace: NUM_COUNTS; each long row's first item; each item's row.
} List;

/* How a long row is cut. */
typedef struct {
    Value *length, *count;
} Chunks;

/* One of the list's items. Those past its end stand for row 0, and have empty ranges. */
typedef struct {
    Value *index, *is_listed, *nth;
    Bounds whole;
    Chunks chunks;
    Map copies;
} Item;

static Value *get(Builder *b, Value *table, Value *predicate, Value *at) {
    return build_cast(b, TYPE_I64, build_load(b, table, predicate, &at));
}

static Value *is_too_long(const List *list, Builder *b, Value *extent) {
    return build_binary(b, OP_LT, list->longest_kept, extent);
}

static Chunks build_chunks(const List *list, Builder *b, Value *extent) {
    Value *length = cut_row_length(list->cut, b, extent, list->longest_kept);
    return (Chunks){length, build_parts_of(b, extent, length)};
}

static void add_clearing(const List *list, Builder *host) {
    Builder b = build_grid(host, "count", build_binary_int(host, OP_MIN, list->num_items, NUM_COUNTS));
    Value *count = loop_index(b.region->owner);
    build_store(&b, list->counts, const_bool(b.fn, true), &count, const_i32(b.fn, 0));
}

static Value *build_count(const List *list, Builder *b, int which, Monoid monoid, Value *predicate, Value *value) {
    Value *operands[] = {list->counts, predicate, const_i64(b->fn, which), build_cast(b, TYPE_I32, value)};
    Value *old = build_value(b, OP_ATOMIC, TYPE_I32, operands, COUNT_OF(operands));
    op_set_attr(old->op, ATTR_MONOID, monoid);
    return old;
}

static Value *build_row_extent(const List *list, Builder *b, Value *row) {
    Bounds bounds = site_build_bounds(list->site, b, row);
    return build_binary(b, OP_SUB, bounds.hi, bounds.lo);
}

/* Adds a launch, and moves the cursor into a loop over the rows of each group that has a long one. Returns the row. */
static Value *enter_groups(const List *list, Builder *b) {
    Value *zero = const_i64(b->fn, 0), *size = const_i64(b->fn, GROUP_ROWS), *always = const_bool(b->fn, true);
    Value *last = build_binary_int(b, OP_SUB, list->num_rows, 1);
    *b = build_grid(b, "group", build_cdiv(b, list->num_rows, size));
    Value *first = build_binary(b, OP_MUL, loop_index(b->region->owner), size), *any = const_bool(b->fn, false);
    for (int k = 0; k < GROUP_ROWS; k++) {
        Value *row = build_binary(b, OP_MIN, build_binary_int(b, OP_ADD, first, k), last);
        any = build_binary(b, OP_OR, any, is_too_long(list, b, build_row_extent(list, b, row)));
    }
    Value *count = build_binary(b, OP_MIN, build_binary(b, OP_SUB, list->num_rows, first), size);
    Op *rows = build_loop(b, OP_SCAN, zero, build_select(b, any, count, zero), "row");
    op_set_attr(rows, ATTR_IN_ORDER, 1); // A loop that so rarely runs must not decide the launch's schedule.
    *b = builder_at_end(loop_body(rows), b->span);
    b->before = build_yield(b, &always, 1);
    return build_binary(b, OP_ADD, first, loop_index(rows));
}

static void add_finding(const List *list, Builder b) {
    Value *row = enter_groups(list, &b), *extent = build_row_extent(list, &b, row), *always = const_bool(b.fn, true);
    build_branch(&b, is_too_long(list, &b, extent));
    Value *count = build_chunks(list, &b, extent).count,
          *claimed = build_count(list, &b, LISTED, MONOID_ADD, always, count);
    build_store(&b, list->firsts, always, &row, claimed);
    // The count may wrap, but only after some row has found the list full.
    Value *first = build_cast(&b, TYPE_I64, claimed), *end = build_binary(&b, OP_ADD, first, count);
    Value *fits = build_binary(&b, OP_LE, end, list->num_items);
    fits = build_binary(&b, OP_AND, fits, build_binary(&b, OP_LE, const_i64(b.fn, 0), first));
    build_count(list, &b, OVERFLOWED, MONOID_MAX, build_unary(&b, OP_NOT, fits), const_i32(b.fn, 1));

    Op *items = build_loop(&b, OP_SCAN, first, end, "item");
    op_set_attr(items, ATTR_IN_ORDER, 1);
    b = builder_at_end(loop_body(items), b.span);
    Value *item = loop_index(items);
    build_store(&b, list->rows, fits, &item, row);
    build_yield(&b, &fits, 1);
}

static Value *build_list_holds(const List *list, Builder *b, Value *predicate) {
    Value *overflowed = get(b, list->counts, predicate, const_i64(b->fn, OVERFLOWED));
    return build_binary(b, OP_AND, predicate, build_binary_int(b, OP_EQ, overflowed, 0));
}

/* Adds a launch over the items, and moves the cursor to where the loop would be. */
static Item enter_items(const List *list, Builder *b) {
    *b = build_grid(b, "item", list->num_items);
    Value *always = const_bool(b->fn, true), *zero = const_i64(b->fn, 0);
    Item item = {.index = loop_index(b->region->owner), .copies.arena = list->site->arena};
    item.is_listed = build_binary(b, OP_LT, item.index, get(b, list->counts, always, const_i64(b->fn, LISTED)));
    item.is_listed = build_binary(b, OP_AND, item.is_listed, build_list_holds(list, b, always));
    Value *row = build_select(b, item.is_listed, get(b, list->rows, item.is_listed, item.index), zero);
    item.nth = build_binary(b, OP_SUB, item.index, get(b, list->firsts, item.is_listed, row));
    item.whole = site_build_bounds(list->site, b, row);
    item.chunks = build_chunks(list, b, build_binary(b, OP_SUB, item.whole.hi, item.whole.lo));
    site_choose_row(list->site, b, row, &item.copies);
    return item;
}

/* `partials` is NULL for a ragged grid. */
static void add_work(const List *list, Builder b, const Partials *partials) {
    Item item = enter_items(list, &b);
    Value *lo = build_binary(&b, OP_ADD, item.whole.lo, build_binary(&b, OP_MUL, item.nth, item.chunks.length));
    Value *length = build_binary(&b, OP_MIN, build_binary(&b, OP_SUB, item.whole.hi, lo), item.chunks.length);
    Value *hi = build_select(&b, item.is_listed, build_binary(&b, OP_ADD, lo, length), lo);
    site_enter(list->site, &b, &item.copies);
    Op *copy = site_copy_loop(list->site, &b, &item.copies, (Bounds){lo, hi});
    if (partials)
        partials_store(partials, &b, &item.copies, copy, item.index, item.is_listed);
}

static void add_merge(const List *list, Builder b, const Partials *partials, const Partials *results) {
    Item item = enter_items(list, &b);
    Value *is_first = build_binary(&b, OP_AND, item.is_listed, build_binary_int(&b, OP_EQ, item.nth, 0));
    Value *end = build_select(&b, is_first, build_binary(&b, OP_ADD, item.index, item.chunks.count), item.index);
    site_enter(list->site, &b, &item.copies);
    Op *merge = partials_build_merge(partials, &b, &item.copies, (Bounds){item.index, end});
    partials_store(results, &b, &item.copies, merge, item.index, is_first);
}

/* Empties the range of a row that was split. Returns whether it was, and puts its first item in `first`. */
static Value *skip_long_rows(const List *list, Value **first) {
    const Site *site = list->site;
    Op *loop = site->loop;
    Builder b = builder_before(site_row_start(site));
    Value *extent = build_binary(&b, OP_SUB, build_binary(&b, OP_MAX, loop_hi(loop), loop_lo(loop)), loop_lo(loop));
    Value *is_long = is_too_long(list, &b, extent), *was_split = build_list_holds(list, &b, is_long);
    *first = get(&b, list->firsts, is_long, site_build_row(site, &b, &(Map){.arena = site->arena}));
    op_set_operand(loop, 1, build_select(&b, was_split, loop_lo(loop), loop_hi(loop)));
    return was_split;
}

static List list_create(const Site *site, const Cut *cut, Builder *host) {
    Value *zero = const_i64(host->fn, 0);
    List list = {.site = site, .cut = cut};
    list.longest_kept = build_select(host, cut->pays, cut->least_length, const_i64(host->fn, INT64_MAX));
    list.num_rows = build_select(host, cut->pays, site_build_num_rows(site, host), zero);
    list.num_items = build_select(host, cut->pays, cut->most_chunks, zero);
    list.counts = build_table(host, TYPE_I32, "listed", build_binary_int(host, OP_MIN, list.num_items, NUM_COUNTS));
    list.firsts = build_table(host, TYPE_I32, "first_chunk", list.num_rows);
    list.rows = build_table(host, TYPE_I64, "item_row", list.num_items);
    return list;
}

void split_outliers(const Site *site, const Cut *cut) {
    Builder host = builder_before(site->grid);
    host.span = site->loop->span;
    List list = list_create(site, cut, &host);
    bool reduces = site->loop->kind == OP_REDUCE;
    Partials partials = {0}, results = {0};
    if (reduces) {
        partials = partials_create(&host, site, site->row_axes, CHUNKS_FIRST, list.num_items);
        results = partials_create(&host, site, site->row_axes, CHUNKS_FIRST, list.num_items);
    }
    build_branch(&host, cut->pays);
    add_clearing(&list, &host);
    add_finding(&list, host);
    add_work(&list, host, reduces ? &partials : NULL);
    if (reduces)
        add_merge(&list, host, &partials, &results);
    Value *first, *was_split = skip_long_rows(&list, &first);
    if (reduces)
        partials_override(&results, first, was_split);
}
