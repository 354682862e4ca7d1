/* Run the independent steps of a scan around grids together, as a further axis of each grid.
 *
 *   scan %t in 0..%T batch=32 {            scan %n in 0..(cdiv %T, 32) {
 *     %tmp = scratch %N                      %tmp = scratch 32, %N
 *     grid %i in 0..%N { … }        =>       grid %t in %first..%end { grid %i in 0..%N { … } }
 *   }                                      }
 *
 * Without the word all steps run at once, or as many as have room for their scratch. The host's arithmetic and branches
 * that depend on the step move into the grids. A range that does is widened to the longest, and its points are guarded,
 * so that the host still knows every axis. */
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/overlap.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

enum { SCRATCH_BYTES = 256 << 20 }; // For the steps in flight, unless `batch` or a single step asks for more.

typedef struct {
    Arena arena;
    Op *scan;
    Map varying;        // The ops and values of the host's that depend on the step.
    Value *first, *end; // Of the steps in flight.
} Batch;

static bool varies(const Batch *batch, const void *op_or_value) { return map_get(&batch->varying, op_or_value); }

static bool mark_varying(Batch *batch, Op *op) {
    bool found = false;
    VEC_FOR(use, &op->operands)
        found |= varies(batch, (*use)->value);
    for (int i = 0; op->kind != OP_GRID && i < op->regions.count; i++)
        FOR_OPS(inner, op_region(op, i))
            found |= mark_varying(batch, inner);
    if (found) {
        map_put(&batch->varying, op, op);
        VEC_FOR(result, &op->results)
            map_put(&batch->varying, *result, op);
    }
    return found;
}

static const char *scratch_obstacle(Batch *batch, const Op *scratch) {
    if (array_rank(op_result(scratch, 0)) == MAX_RANK)
        return "its scratch has no axis to spare";
    VEC_FOR(size, &scratch->operands)
        if (value_is_inside((*size)->value, batch->scan))
            return "the size of its scratch changes from step to step";
    return NULL;
}

static const char *find_obstacle(Batch *batch) {
    const char *obstacle = host_scan_obstacle(batch->scan);
    for (Op *op = loop_body(batch->scan)->first; op && !obstacle; op = op_walk_next(op, loop_body(batch->scan))) {
        if (op_is_workspace(op))
            obstacle = scratch_obstacle(batch, op);
        else if (op->kind == OP_SCAN && op_is_on_host(op) && op_holds_kind(op, OP_GRID) &&
                 (varies(batch, loop_lo(op)) || varies(batch, loop_hi(op)) || varies(batch, loop_body(op)->last)))
            obstacle = arena_printf(&batch->arena, "the range of '%s' changes from step to step", loop_name(op));
    }
    if (obstacle)
        return obstacle;
    Conflict conflict = find_conflict_between_steps(&batch->arena, batch->scan);
    if (!conflict.write)
        return NULL;
    return arena_printf(&batch->arena, "it carries memory: %s", conflict_describe(&batch->arena, conflict, "step"));
}

// ---- Grids

/* Computes, for the step in `copies`, all that varies on the host before `op`. Returns whether that step reaches it. */
static Value *build_way_to(Batch *batch, Builder *b, const Op *op, Map *copies) {
    const Op *outer = op_parent(op);
    Value *reached = outer == batch->scan ? const_bool(b->fn, true) : build_way_to(batch, b, outer, copies);
    if (outer->kind == OP_IF && varies(batch, op_operand(outer, 0))) {
        Value *condition = clone_lookup(b->fn, copies, op_operand(outer, 0));
        condition = op->parent == op_region(outer, 0) ? condition : build_unary(b, OP_NOT, condition);
        reached = build_binary(b, OP_AND, reached, condition);
    }
    for (const Op *earlier = op->parent->first; earlier != op; earlier = earlier->next)
        if (varies(batch, earlier) && earlier->results.count > 0)
            clone_op(b, earlier, copies);
    return reached;
}

/* The host finds it, by a loop over the steps in flight. */
static Value *build_longest_extent(Batch *batch, Builder *b, const Op *grid, const Op *axis) {
    Op *steps = build_loop(b, OP_SCAN, batch->first, batch->end, loop_index(batch->scan)->name);
    Value *longest = loop_add_carry(steps, const_i64(b->fn, 0));
    Builder inner = builder_at_end(loop_body(steps), b->span);
    Map copies = {.arena = &batch->arena};
    map_put(&copies, loop_index(batch->scan), loop_index(steps));
    Value *reached = build_way_to(batch, &inner, grid, &copies);
    Value *lo = clone_lookup(b->fn, &copies, loop_lo(axis)), *hi = clone_lookup(b->fn, &copies, loop_hi(axis));
    Value *extent = build_binary(&inner, OP_SUB, build_binary(&inner, OP_MAX, hi, lo), lo);
    longest = build_select(&inner, reached, build_binary(&inner, OP_MAX, longest, extent), longest);
    build_yield(&inner, (Value *[]){const_bool(b->fn, true), longest}, 2);
    return op_result(steps, 0);
}

static void prepend_index(Op *access, Value *array, Value *slot) {
    op_add_operand(access, slot);
    for (int i = access->operands.count - 1; i > 2; i--)
        op_set_operand(access, i, op_operand(access, i - 1));
    op_set_operand(access, 2, slot);
    op_set_operand(access, 0, array);
}

static void prepend_start(Window *window, Value *array, Value *slot) {
    if (!array)
        return;
    for (int axis = array_rank(window->array); axis > 0; axis--)
        window->starts[axis] = window->starts[axis - 1];
    window->starts[0] = slot;
    window->array = array;
    window->sliced_axes <<= 1;
}

typedef struct {
    const Map *held; // From a step's scratch to that of all the steps in flight.
    Value *slot;
} Holding;

static bool use_held_scratch(Builder *b, Op *op, void *context) {
    const Holding *h = context;
    if (op_has(op, ACCESS) && map_get(h->held, access_array(op)))
        prepend_index(op, map_get(h->held, access_array(op)), h->slot);
    if (op->kind != OP_DMA)
        return false;
    Transfer transfer = transfer_of(op);
    prepend_start(&transfer.from, map_get(h->held, transfer.from.array), h->slot);
    prepend_start(&transfer.to, map_get(h->held, transfer.to.array), h->slot);
    build_transfer(b, &transfer);
    op_erase(op);
    return true;
}

/* Puts the new launch before `grid`. */
static void add_step_axis(Batch *batch, Op *grid, const Map *held) {
    Builder b = builder_before(grid);
    OpList axes = nest_axes(grid, &batch->arena);
    Value *longest[MAX_RANK] = {0}, *indices[MAX_RANK];
    bool is_ragged = false;
    for (int i = 0; i < axes.count; i++)
        if (varies(batch, loop_lo(axes.items[i])) || varies(batch, loop_hi(axes.items[i]))) {
            longest[i] = build_longest_extent(batch, &b, grid, axes.items[i]);
            is_ragged = true;
        }
    Map copies = {.arena = &batch->arena};
    Value *step = build_axis(&b, batch->scan, batch->first, batch->end);
    map_put(&copies, loop_index(batch->scan), step);
    Value *runs = build_way_to(batch, &b, grid, &copies);
    Holding holding = {held, build_binary(&b, OP_SUB, step, batch->first)};
    Op *copy = clone_op(&b, grid, &copies);
    rewrite_region(loop_body(copy), use_held_scratch, &holding);
    if (!is_ragged && value_is_int(runs, true))
        return;

    b = builder_before(copy);
    for (int i = 0; i < axes.count; i++) {
        Op *axis = axes.items[i] = value_loop(clone_lookup(b.fn, &copies, loop_index(axes.items[i])));
        if (!longest[i]) {
            indices[i] = build_axis(&b, axis, loop_lo(axis), loop_hi(axis));
            continue;
        }
        Value *nth = build_axis(&b, axis, const_i64(b.fn, 0), longest[i]);
        indices[i] = build_binary(&b, OP_ADD, loop_lo(axis), nth);
        runs = build_binary(&b, OP_AND, runs, build_binary(&b, OP_LT, nth, build_extent(&b, axis)));
    }
    build_branch(&b, runs);
    op_move(copy, b.region, b.before);
    nest_dissolve(&axes, indices);
}

// ---- The host

/* Removes what has moved into the grids. The launches under a branch that varies now all run. */
static void remove_varying(Batch *batch, Region *region) {
    FOR_OPS_SAFE(op, region) {
        if (op->kind == OP_GRID || op->kind == OP_YIELD)
            continue;
        if (op->results.count > 0) {
            if (varies(batch, op))
                op_erase(op);
            continue;
        }
        bool dissolves = op->kind == OP_IF && varies(batch, op_operand(op, 0));
        bool is_dead = varies(batch, op) && !op_holds_kind(op, OP_GRID);
        for (int i = 0; !is_dead && i < op->regions.count; i++) {
            remove_varying(batch, op_region(op, i));
            if (dissolves)
                region_move_ops(op_region(op, i), op);
        }
        if (dissolves || is_dead)
            op_erase(op);
    }
}

/* NULL for all of them. */
static Value *build_steps_in_flight(Builder *b, const Op *scan, const OpList *scratches) {
    if (op_has_attr(scan, ATTR_BATCH))
        return const_i64(b->fn, op_attr(scan, ATTR_BATCH, 1));
    if (scratches->count == 0)
        return NULL;
    Value *total = const_i64(b->fn, 1);
    VEC_FOR(scratch, scratches) {
        Value *bytes = const_i64(b->fn, type_bytes(op_result(*scratch, 0)->type));
        VEC_FOR(use, &(*scratch)->operands) {
            Value *size = build_binary_int(b, OP_MIN, build_binary_int(b, OP_MAX, (*use)->value, 0), SCRATCH_BYTES);
            bytes = build_binary_int(b, OP_MIN, build_binary(b, OP_MUL, bytes, size), SCRATCH_BYTES);
        }
        total = build_binary(b, OP_ADD, total, bytes);
    }
    return build_binary_int(b, OP_MAX, build_binary(b, OP_DIV, const_i64(b->fn, SCRATCH_BYTES), total), 1);
}

/* Adds the loop over batches, or a branch that runs if there is any step, and moves the cursor into it. */
static void enter_batches(Batch *batch, Builder *b, Value *in_flight) {
    Op *scan = batch->scan;
    batch->first = loop_lo(scan);
    batch->end = loop_hi(scan);
    if (!in_flight) {
        bool only_grids = true;
        FOR_NESTED_OPS(op, loop_body(scan))
            only_grids &= op->kind != OP_SCAN || !op_is_on_host(op);
        if (!only_grids)
            build_branch(b, build_binary(b, OP_LT, batch->first, batch->end));
        return;
    }
    Value *last = build_binary_int(b, OP_SUB, build_extent(b, scan), 1);
    Value *count = build_binary_int(b, OP_ADD, build_binary(b, OP_DIV, last, in_flight), 1);
    Op *batches = build_loop(b, OP_SCAN, const_i64(b->fn, 0), count, "batch");
    op_set_attr(batches, ATTR_BATCH, 1);
    *b = builder_at_end(loop_body(batches), b->span);
    batch->first = build_binary(b, OP_ADD, loop_lo(scan), build_binary(b, OP_MUL, loop_index(batches), in_flight));
    Value *steps = build_binary(b, OP_MIN, build_binary(b, OP_SUB, loop_hi(scan), batch->first), in_flight);
    // The second `min` changes nothing, but shows the prover that no step lies past the end.
    batch->end = build_binary(b, OP_MIN, build_binary(b, OP_ADD, batch->first, steps), loop_hi(scan));
    batch->first = build_binary(b, OP_MAX, batch->first, loop_lo(scan));
    b->before = build_yield(b, (Value *[]){const_bool(b->fn, true)}, 1);
}

static Map hold_scratch(Batch *batch, Builder *b, const OpList *scratches) {
    Map held = {.arena = &batch->arena};
    VEC_FOR(scratch, scratches) {
        Value *old = op_result(*scratch, 0), *sizes[MAX_RANK] = {build_binary(b, OP_SUB, batch->end, batch->first)};
        for (int axis = 0; axis < array_rank(old); axis++)
            sizes[axis + 1] = array_size(old, axis);
        Value *all = build_scratch(b, old->type, SPACE_DEVICE, sizes, array_rank(old) + 1);
        all->name = old->name;
        map_put(&held, old, all);
    }
    return held;
}

static void batch_scan(Batch *batch) {
    Op *scan = batch->scan;
    host_scan_check_first(scan);
    OpList scratches = {0}, grids = launches_in(scan, &batch->arena);
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op_is_workspace(op))
            VEC_PUSH(&batch->arena, &scratches, op);
    Builder b = builder_before(scan);
    enter_batches(batch, &b, build_steps_in_flight(&b, scan, &scratches));
    Map held = hold_scratch(batch, &b, &scratches);
    VEC_FOR(grid, &grids) {
        add_step_axis(batch, *grid, &held);
        op_erase(*grid);
    }
    VEC_FOR(scratch, &scratches)
        op_erase(*scratch);
    remove_varying(batch, loop_body(scan));
    region_move_ops(loop_body(scan), b.before);
    op_erase(scan);
}

static void remark_on_batch(const Op *scan) {
    Function *fn = op_function(scan);
    if (op_has_attr(scan, ATTR_BATCH))
        function_remark(fn, scan->span, "the steps of '%s' are independent, and run %lld at a time", loop_name(scan),
                        (long long)op_attr(scan, ATTR_BATCH, 1));
    else
        function_remark(fn, scan->span, "the steps of '%s' are independent, and run all at once%s", loop_name(scan),
                        op_holds_kind(scan, OP_SCRATCH) ? ", or as many as have room for their scratch" : "");
}

static bool try_batch(Op *scan) {
    Function *fn = op_function(scan);
    Batch batch = {.scan = scan, .varying.arena = &batch.arena};
    map_put(&batch.varying, loop_index(scan), scan);
    FOR_OPS(op, loop_body(scan))
        mark_varying(&batch, op);
    const char *obstacle = find_obstacle(&batch);
    if (obstacle) {
        function_remark(fn, scan->span, "the steps of '%s' stay in order: %s", loop_name(scan), obstacle);
        if (op_has_attr(scan, ATTR_BATCH))
            diag_warning(fn->module->diags, scan->span, "'batch %lld' on '%s' cannot be honoured: %s",
                         (long long)op_attr(scan, ATTR_BATCH, 1), loop_name(scan), obstacle);
    } else {
        remark_on_batch(scan);
        batch_scan(&batch);
    }
    arena_release(&batch.arena);
    return !obstacle;
}

bool pass_batch_scans(Function *fn) {
    Arena arena = {0};
    OpList scans = {0};
    FOR_NESTED_OPS(op, fn->body)
        if (op->kind == OP_SCAN && op_is_on_host(op) && op_holds_kind(op, OP_GRID) && op_attr(op, ATTR_BATCH, 0) != 1)
            VEC_PUSH(&arena, &scans, op);
    bool changed = false;
    // Innermost first: a scan whose range varies with an outer one is then an axis, which may vary.
    for (int i = scans.count - 1; i >= 0; i--)
        changed |= try_batch(scans.items[i]);
    arena_release(&arena);
    return changed;
}
