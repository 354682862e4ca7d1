/* Cut ranges that only the device knows into chunks of about one length, with no wait on the host.
 *
 *   plan     One point finds the length, max(C, Σ extents / P), and the number of each row's first chunk.
 *   assign   Each of P + rows work items finds its row by binary search, and notes its range. Spare ones get none.
 *   work     Each item runs the loop over its range.
 *   merge    The original grid merges each row's chunks. A ragged grid needs no such launch.
 *
 * Rows of 1, 0 and 9 at a length of 4 have the first chunks 0, 1 and 1, and 4 in all. */
#include "codegen/schedule/split/splits.h"

#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"

enum { PLAN_THREADS = 256 };

typedef struct {
    const Site *site;
    const Cut *cut;
    Value *num_rows, *num_items;
    Value *longest;          // An extent counts as no more, so that their sum fits. A row's last chunk takes the rest.
    Value *length, *firsts;  // The plan's arrays: of one element, and of one more than there are rows.
    Value *rows, *los, *his; // Of each item.
} Plan;

static Value *get(Builder *b, Value *table, Value *at) { return build_load(b, table, const_bool(b->fn, true), &at); }

static void put(Builder *b, Value *table, Value *at, Value *value) {
    build_store(b, table, const_bool(b->fn, true), &at, value);
}

static Value *build_row_extent(const Plan *plan, Builder *b, Value *row) {
    Bounds bounds = site_build_bounds(plan->site, b, row);
    Value *extent = build_binary(b, OP_SUB, bounds.hi, bounds.lo);
    return build_select(b, build_binary(b, OP_IN_RANGE, extent, plan->longest), extent, plan->longest);
}

static Value *build_total_extent(const Plan *plan, Builder *b, Value *num_rows) {
    Op *rows = build_loop(b, OP_REDUCE, const_i64(b->fn, 0), num_rows, "row");
    Builder inner = builder_at_end(loop_body(rows), b->span);
    Value *extent = build_row_extent(plan, &inner, loop_index(rows));
    Value *sum = build_accumulate(&inner, MONOID_ADD, const_bool(b->fn, true), extent);
    build_yield(&inner, &sum, 1);
    return op_add_result(rows, TYPE_I64);
}

static void add_plan(const Plan *plan, Builder *host) {
    Builder b = build_grid(host, "plan", build_binary_int(host, OP_MIN, plan->num_rows, 1));
    op_set_attr(b.region->owner, ATTR_THREADS, PLAN_THREADS);
    op_set_attr(b.region->owner, ATTR_RESIDENT, 1);
    Value *zero = const_i64(b.fn, 0), *num_rows = plan->num_rows;
    Value *length = build_cdiv(&b, build_total_extent(plan, &b, num_rows), plan->cut->most_chunks);
    length = build_binary(&b, OP_MAX, length, build_binary(&b, OP_MIN, plan->cut->least_length, plan->longest));
    put(&b, plan->length, zero, length);
    put(&b, plan->firsts, zero, zero);

    Op *rows = build_loop(&b, OP_SCAN, zero, num_rows, "row");
    Value *before = loop_add_carry(rows, zero);
    b = builder_at_end(loop_body(rows), b.span);
    Value *extent = build_row_extent(plan, &b, loop_index(rows));
    Value *chunks = build_cdiv(&b, extent, cut_row_length(plan->cut, &b, extent, length));
    // An empty row of a ragged grid still makes its checks.
    if (plan->site->loop->kind != OP_REDUCE)
        chunks = build_binary_int(&b, OP_MAX, chunks, 1);
    Value *after = build_binary(&b, OP_ADD, before, chunks);
    put(&b, plan->firsts, build_binary_int(&b, OP_ADD, loop_index(rows), 1), after);
    build_yield(&b, (Value *[]){const_bool(b.fn, true), after}, 2);
}

/* The last row whose first chunk is not past the item, a bit at a time. */
static Value *build_search(const Plan *plan, Builder *b, Value *item, Value *num_bits) {
    Op *bits = build_loop(b, OP_SCAN, const_i64(b->fn, 0), num_bits, "bit");
    op_set_attr(bits, ATTR_IN_ORDER, 1);
    Value *row = loop_add_carry(bits, const_i64(b->fn, 0));
    Builder inner = builder_at_end(loop_body(bits), b->span);
    Value *place = build_binary(&inner, OP_SUB, build_binary_int(&inner, OP_SUB, num_bits, 1), loop_index(bits));
    Value *probe = build_binary(&inner, OP_OR, row, build_binary(&inner, OP_SHL, const_i64(b->fn, 1), place));
    probe = build_binary(&inner, OP_MIN, probe, build_binary_int(&inner, OP_SUB, plan->num_rows, 1));
    Value *fits = build_binary(&inner, OP_LE, get(&inner, plan->firsts, probe), item);
    build_yield(&inner, (Value *[]){const_bool(b->fn, true), build_select(&inner, fits, probe, row)}, 2);
    return op_result(bits, 0);
}

static void add_assignment(const Plan *plan, Builder *host) {
    Value *num_bits = build_unary(host, OP_BIT_WIDTH, plan->num_rows);
    Builder b = build_grid(host, "item", plan->num_items);
    Value *item = loop_index(b.region->owner), *row = build_search(plan, &b, item, num_bits);
    Bounds whole = site_build_bounds(plan->site, &b, row);
    Value *length = get(&b, plan->length, const_i64(b.fn, 0));
    length = cut_row_length(plan->cut, &b, build_row_extent(plan, &b, row), length);
    Value *nth = build_binary(&b, OP_SUB, item, get(&b, plan->firsts, row));
    Value *left = build_binary(&b, OP_SUB, get(&b, plan->firsts, build_binary_int(&b, OP_ADD, row, 1)), item);
    Value *lo = build_binary(&b, OP_ADD, whole.lo, build_binary(&b, OP_MUL, nth, length));
    lo = build_select(&b, build_binary_int(&b, OP_LE, left, 0), whole.hi, lo);
    Value *is_last = build_binary_int(&b, OP_LE, left, 1);
    put(&b, plan->rows, item, row);
    put(&b, plan->los, item, lo);
    put(&b, plan->his, item, build_select(&b, is_last, whole.hi, build_binary(&b, OP_ADD, lo, length)));
}

/* `partials` is NULL for a ragged grid. */
static void add_work(const Plan *plan, Builder *host, const Partials *partials) {
    Builder b = build_grid(host, "item", plan->num_items);
    Value *item = loop_index(b.region->owner), *lo = get(&b, plan->los, item), *hi = get(&b, plan->his, item);
    Value *has_work = build_binary(&b, OP_LT, lo, hi);
    Map copies = {.arena = plan->site->arena};
    site_choose_row(plan->site, &b, get(&b, plan->rows, item), &copies);
    site_enter(plan->site, &b, &copies);
    Op *copy = site_copy_loop(plan->site, &b, &copies, (Bounds){lo, hi});
    if (partials)
        partials_store(partials, &b, &copies, copy, item, has_work);
}

static Plan plan_create(const Site *site, const Cut *cut, Builder *host) {
    Plan plan = {site, cut, .num_rows = site_build_num_rows(site, host)};
    Value *has_rows = build_binary(host, OP_LT, const_i64(host->fn, 0), plan.num_rows);
    Value *num_items = build_binary(host, OP_ADD, cut->most_chunks, plan.num_rows);
    Value *num_firsts = build_binary_int(host, OP_ADD, plan.num_rows, 1);
    plan.num_items = build_select(host, has_rows, num_items, plan.num_rows);
    plan.longest = build_binary(host, OP_DIV, const_i64(host->fn, INT64_MAX / 2), num_firsts);
    plan.length = build_table(host, TYPE_I64, "chunk_length", const_i64(host->fn, 1));
    plan.firsts = build_table(host, TYPE_I64, "first_chunk", num_firsts);
    plan.rows = build_table(host, TYPE_I64, "item_row", plan.num_items);
    plan.los = build_table(host, TYPE_I64, "item_start", plan.num_items);
    plan.his = build_table(host, TYPE_I64, "item_end", plan.num_items);
    return plan;
}

Op *split_loaded(const Site *site, const Cut *cut) {
    Builder b = builder_before(site->grid);
    b.span = site->loop->span;
    Plan plan = plan_create(site, cut, &b);
    add_plan(&plan, &b);
    add_assignment(&plan, &b);
    if (site->loop->kind != OP_REDUCE) {
        add_work(&plan, &b, NULL);
        op_erase(site->grid);
        return NULL;
    }
    Partials partials = partials_create(&b, site, site->row_axes, CHUNKS_FIRST, plan.num_items);
    add_work(&plan, &b, &partials);

    b = builder_before(site_row_start(site));
    Value *row = site_build_row(site, &b, &(Map){.arena = site->arena}), *first = get(&b, plan.firsts, row);
    return partials_merge(&partials, (Bounds){first, get(&b, plan.firsts, build_binary_int(&b, OP_ADD, row, 1))});
}
