/* Make one launch of neighbouring grids, and of the steps of a scan around grids, where each point touches only what
 * no other point writes.
 *
 *   grid %q in 0..%Q { A }                          grid %q in 0..%Q {
 *   scan %t in 0..%T { grid %q in 0..%Q { B } }  =>   A
 *   grid %q in 0..%Q { C }                            scan %t in 0..%T { B }
 *                                                     C
 *                                                   }
 *
 * overlap.h has the test. Scratch that only one launch then uses moves into its points. A scan whose steps are
 * independent is left to `batch-scans`, which runs them side by side rather than one after another. */
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/overlap.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/privatise.h"
#include "compiler/passes/regions.h"

enum { MAX_OPS = 2000, MAX_GRIDS = 32 }; // In a fused launch, and in a scan that is to become one.

static bool holds_loops(const Op *axis) {
    FOR_NESTED_OPS(op, loop_body(axis))
        if (op_repeats(op))
            return true;
    return false;
}

static bool holds_range(const Op *axis, const Op *loop) {
    FOR_NESTED_OPS(op, loop_body(axis))
        if (op_has(op, LOOP) && op->kind != OP_SCAN && loops_share_range(op, loop))
            return true;
    return false;
}

/* Whether it may be a matrix product, whose schedule needs the launch for itself. */
static bool holds_product(const OpList *axes) {
    FOR_NESTED_OPS(op, loop_body(axes->items[0]))
        if (axes->count > 1 && op_is_narrow_product(op) && op_enclosing(op, OP_REDUCE))
            return true;
    return false;
}

static bool holds_chunk_word(const Op *outer) {
    FOR_NESTED_OPS(op, loop_body(outer))
        if (op_attr(op, ATTR_CHUNK, 0) > 0)
            return true;
    return false;
}

static Op *innermost(const OpList *axes) { return axes->items[axes->count - 1]; }

/* Cuts both lists to the axes that fuse. A further axis becomes an inner loop, which costs it no parallelism worth
 * having if the other grid's points walk that same range. */
static const char *match_axes(OpList *a, OpList *b) {
    int depth = 0;
    for (; depth < a->count && depth < b->count && loops_share_range(a->items[depth], b->items[depth]); depth++) {
        const Op *x = a->items[depth], *y = b->items[depth];
        if (op_has_attr(x, ATTR_TILE) && op_attr(y, ATTR_TILE, op_attr(x, ATTR_TILE, 0)) != op_attr(x, ATTR_TILE, 0))
            return "their 'tile' words differ";
    }
    if (depth == 0 || (depth < a->count && !holds_range(b->items[depth - 1], a->items[depth])) ||
        (depth < b->count && !holds_range(a->items[depth - 1], b->items[depth])))
        return "their ranges differ";
    a->count = b->count = depth;
    return NULL;
}

static const char *conflict_between(Arena *arena, const Op *scope, const OpList *a, const OpList *b) {
    Conflict conflict = find_conflict(arena, scope, (Party){a->items[0], *a}, (Party){b->items[0], *b});
    return conflict.write ? conflict_describe(arena, conflict, "point") : NULL;
}

/* Adds the fused launch before `place`, and returns a cursor in it. */
static Builder enter_fused(Op *place, const OpList *axes, Value **indices) {
    Builder b = builder_before(place);
    for (int i = 0; i < axes->count; i++)
        indices[i] = build_axis(&b, axes->items[i], loop_lo(axes->items[i]), loop_hi(axes->items[i]));
    return b;
}

static void dissolve(const OpList *axes, Value *const *indices) {
    for (int i = 0; i < axes->count; i++)
        if (op_has_attr(axes->items[i], ATTR_TILE))
            op_set_attr(value_loop(indices[i]), ATTR_TILE, op_attr(axes->items[i], ATTR_TILE, 1));
    nest_dissolve(axes, indices);
}

// ---- Neighbours

static const char *neighbours_obstacle(Arena *arena, OpList *a, OpList *b) {
    Op *first = a->items[0], *second = b->items[0];
    bool first_multiplies = holds_product(a), second_multiplies = holds_product(b);
    bool may_split = holds_chunk_word(second) || (a->count > b->count && op_holds_kind(second, OP_REDUCE));
    const char *obstacle = match_axes(a, b);
    if (!obstacle)
        obstacle = conflict_between(arena, NULL, a, b);
    if (obstacle)
        return obstacle;
    if (op_holds_kind(first, OP_PRINT) && op_holds_kind(second, OP_PRINT))
        return "both print, and must do so in order";
    if (op_holds_kind(first, OP_DMA) || op_holds_kind(second, OP_DMA))
        return "transfers need a launch of their own";
    if (second_multiplies || (first_multiplies && holds_loops(innermost(b))))
        return "a matrix product needs a launch of its own";
    if (may_split)
        return "its reduction could then not be split";
    return op_size(first) + op_size(second) > MAX_OPS ? "together they are too large" : NULL;
}

/* The grid before this one, if only arithmetic, checks and scratch stand between them. */
static Op *previous_grid(const Op *grid) {
    Op *op = grid->prev;
    while (op && (op->kind == OP_SCRATCH || op_only_computes(op)))
        op = op->prev;
    return op && op->kind == OP_GRID ? op : NULL;
}

static bool join_previous(Arena *arena, Op *second) {
    Op *first = previous_grid(second);
    if (!first)
        return false;
    Function *fn = op_function(second);
    OpList a = nest_axes(first, arena), b = nest_axes(second, arena);
    const char *obstacle = neighbours_obstacle(arena, &a, &b);
    if (obstacle) {
        function_remark(fn, second->span, "this grid does not join the launch before it: %s", obstacle);
        return false;
    }
    function_remark(fn, second->span, "this grid joins the launch before it");
    Value *indices[MAX_RANK];
    Builder inside = enter_fused(second, &a, indices);
    op_move(first, inside.region, inside.before);
    op_move(second, inside.region, inside.before);
    dissolve(&a, indices);
    dissolve(&b, indices);
    return true;
}

// ---- Steps

static bool changes_with_steps(const Op *op, const Op *scan) {
    VEC_FOR(use, &op->operands)
        if (value_is_inside((*use)->value, scan))
            return true;
    return false;
}

static const char *grids_obstacle(Arena *arena, const Op *scan, OpList *nests, int count) {
    // Each match may shorten the first list, and the second round cuts the others to it.
    for (int i = 1; i < 2 * count; i++) {
        const char *obstacle = match_axes(&nests[0], &nests[i % count]);
        if (obstacle)
            return obstacle;
    }
    VEC_FOR(axis, &nests[0])
        if (changes_with_steps(*axis, scan))
            return arena_printf(arena, "the range of '%s' changes from step to step", loop_name(*axis));
    for (int i = 0; i < count; i++)
        for (int j = i; j < count; j++) {
            const char *obstacle = conflict_between(arena, scan, &nests[i], &nests[j]);
            if (obstacle)
                return obstacle;
        }
    return NULL;
}

static const char *steps_obstacle(Arena *arena, const Op *scan, OpList *nests, int count) {
    bool multiplies = false;
    for (int i = 0; i < count; i++)
        multiplies |= holds_product(&nests[i]);
    if (count > MAX_GRIDS || op_size(scan) > MAX_OPS)
        return "a step is too large";
    const char *obstacle = host_scan_obstacle(scan);
    if (!obstacle)
        obstacle = grids_obstacle(arena, scan, nests, count);
    if (obstacle)
        return obstacle;
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op_is_workspace(op) && changes_with_steps(op, scan))
            return "the size of its scratch changes from step to step";
    if (op_holds_kind(scan, OP_DMA))
        return "transfers need a launch of their own";
    if (holds_chunk_word(scan))
        return "their reductions could then not be split";
    return multiplies ? "a matrix product needs a launch of its own" : NULL;
}

/* Each point now takes all the steps, so one copy of a step's scratch serves them all. */
static void lift_scratch(Arena *arena, Op *scan) {
    OpList scratches = {0};
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op_is_workspace(op))
            VEC_PUSH(arena, &scratches, op);
    VEC_FOR(scratch, &scratches)
        op_move(*scratch, scan->parent, scan);
}

static bool fuse_steps(Arena *arena, Op *scan) {
    OpList grids = launches_in(scan, arena);
    if (grids.count == 0 || op_has_attr(scan, ATTR_BATCH) || !find_conflict_between_steps(arena, scan).write)
        return false;
    Function *fn = op_function(scan);
    OpList *nests = ARENA_ARRAY(arena, OpList, grids.count);
    for (int i = 0; i < grids.count; i++)
        nests[i] = nest_axes(grids.items[i], arena);
    const char *obstacle = steps_obstacle(arena, scan, nests, grids.count);
    if (obstacle) {
        function_remark(fn, scan->span, "the steps of '%s' do not fuse: %s", loop_name(scan), obstacle);
        return false;
    }
    function_remark(fn, scan->span, "the steps of '%s' fuse into one launch", loop_name(scan));
    host_scan_check_first(scan);
    lift_scratch(arena, scan);
    Value *indices[MAX_RANK];
    Builder inside = enter_fused(scan, &nests[0], indices);
    op_move(scan, inside.region, inside.before);
    for (int i = 0; i < grids.count; i++)
        dissolve(&nests[i], indices);
    return true;
}

/* Inner regions come first. What an op fuses into takes its place. */
static bool fuse_in(Region *region) {
    bool changed = false;
    FOR_OPS_SAFE(op, region) {
        for (int i = 0; op->kind != OP_GRID && i < op->regions.count; i++)
            changed |= fuse_in(op_region(op, i));
        Op *next = op->next;
        Arena arena = {0};
        changed |= op->kind == OP_SCAN && fuse_steps(&arena, op);
        changed |= next && next->prev->kind == OP_GRID && join_previous(&arena, next->prev);
        arena_release(&arena);
    }
    return changed;
}

bool pass_fuse_grids(Function *fn) {
    Arena arena = {0};
    bool changed = fuse_in(fn->body);
    OpList scratches = {0};
    FOR_NESTED_OPS(op, fn->body)
        if (op_is_workspace(op))
            VEC_PUSH(&arena, &scratches, op);
    // Equal subscripts of grids that were apart become one value.
    if (changed && scratches.count > 0)
        pass_share(fn);
    VEC_FOR(scratch, &scratches)
        changed |= privatise_scratch(*scratch);
    arena_release(&arena);
    return changed;
}
