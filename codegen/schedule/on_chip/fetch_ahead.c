/* Some launches have too few loads in flight to keep the memory busy: kept rows leave room for few warps, which load
 * only as they start, and the points of a recurrence are few. A prefetch needs no register and is not waited for. So a
 * team fetches the row of a team that starts later, and a scan's step what a later step loads.
 *
 *   grid %i {                             grid %i {
 *     reduce %j steps=1 {         =>        each %line { prefetch %x[%i + %lead, %line * 32] }
 *       load %x[%i, %j]                     reduce %j steps=1 { load %x[%i, %j] }
 *
 * What is fetched must stay in the cache until it is loaded, which limits the lead. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/variants/variants.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum {
    LEAST_KEPT_BYTES = 32 << 10, // Of a point. Shorter rows leave room for enough warps.
    MOST_STEPS_AHEAD = 2,
};

static bool can_prefetch(const Op *op) {
    return op->kind == OP_LOAD && array_space(access_array(op)) == SPACE_DEVICE && !array_is_strided(access_array(op));
}

static bool is_one_tile(const Op *loop) { return loop_is_parallel(loop) && loop_layout(loop).steps == 1; }

/* How many rows or steps of this many bytes may be fetched at once. */
static Value *build_lead(Builder *host, const Survey *s, Value *bytes) {
    return build_binary(host, OP_DIV, const_i64(host->fn, s->target->prefetch_bytes),
                        build_binary_int(host, OP_MAX, bytes, 1));
}

static void describe(Op *grid, Arena *arena) {
    op_set_text(grid, arena_printf(arena, "%s; fetches ahead", op_text(grid)));
}

// ---- Rows

/* Whether its subscripts before the last are the axes, each whole: then every row is loaded, in the order in which the
 * points start. */
static bool follows_axes(const Survey *s, const Op *load) {
    int last = access_num_indices(load) - 2;
    for (int i = s->axes.count - 1; i >= 0; i--) {
        int walked = last < 0 ? 0 : axes_walked(load, last, s->axes.items[i]);
        if (!walked || !value_is_int(loop_lo(s->axes.items[i]), 0))
            return false;
        last -= walked;
    }
    return last < 0;
}

static bool loads_own_row(const Survey *s, const Op *load) {
    if (!can_prefetch(load) || !value_is_int(access_predicate(load), true) || !follows_axes(s, load))
        return false;
    Affine column = affine_of(access_index(load, access_num_indices(load) - 1));
    const Op *row = op_parent(load);
    for (int i = 0; i < column.num_terms; i++)
        if (column.terms[i].value != loop_index(row) && value_is_inside(column.terms[i].value, row))
            return false;
    return affine_factor(&column, loop_index(row)) == 1;
}

/* The first load of each such array, if one tile covers several passes. */
static OpList row_loads(const Survey *s) {
    OpList loads = {0};
    Map seen = {.arena = s->arena};
    int passes = 0;
    FOR_OPS(row, loop_body(survey_last_axis(s))) {
        if (!loop_is_team(row) || !is_one_tile(row))
            continue;
        passes++;
        FOR_OPS(op, loop_body(row))
            if (loads_own_row(s, op) && !map_get(&seen, access_array(op))) {
                map_put(&seen, access_array(op), op);
                VEC_PUSH(s->arena, &loads, op);
            }
    }
    return passes >= 2 ? loads : (OpList){0};
}

static void fetch_row(const Op *load, Value *lead) {
    Op *row = op_parent(load);
    Builder b = builder_before(row);
    int last = access_num_indices(load) - 1, line = LINE_BYTES / type_bytes(access_array(load)->type);
    Value *count = build_cdiv(&b, build_extent(&b, row), const_i64(b.fn, line));
    Op *lines = build_loop(&b, OP_EACH, const_i64(b.fn, 0), count, "line");
    Layout layout = loop_layout(row);
    int repeat = (int)cdiv_i64((int64_t)layout.vector * layout.repeat, line);
    loop_set_layout(lines, (Layout){1, layout.spread, layout.spacing, repeat, .steps = 1});

    b = builder_at_end(loop_body(lines), b.span);
    Value *indices[MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        indices[axis] =
            axis == last - 1 ? build_binary(&b, OP_ADD, access_index(load, axis), lead) : access_index(load, axis);
    Affine column = affine_of(access_index(load, last));
    Value *start = build_binary(&b, OP_ADD, loop_lo(row), build_binary_int(&b, OP_MUL, loop_index(lines), line));
    for (int i = 0; i < column.num_terms; i++)
        column.terms[i].value = column.terms[i].value == loop_index(row) ? start : column.terms[i].value;
    indices[last] = build_affine(&b, &column);
    build_prefetch(&b, access_array(load), const_bool(b.fn, true), indices);
    build_yield(&b, NULL, 0);
}

static bool fetch_rows(const Survey *s) {
    OpList loads = row_loads(s);
    int64_t kept = 0;
    VEC_FOR(load, &loads)
        kept += layout_tile(loop_layout(op_parent(*load))) * type_bytes(access_array(*load)->type);
    if (kept < LEAST_KEPT_BYTES)
        return false;
    Builder host = builder_before(s->grid);
    Value *bytes = const_i64(host.fn, 0);
    VEC_FOR(load, &loads) {
        const Value *array = access_array(*load);
        Value *length = build_binary_int(&host, OP_MIN, array_size(array, array_rank(array) - 1),
                                         layout_tile(loop_layout(op_parent(*load))));
        bytes = build_binary(&host, OP_ADD, bytes, build_binary_int(&host, OP_MUL, length, type_bytes(array->type)));
    }
    Value *lead = build_lead(&host, s, bytes);
    VEC_FOR(load, &loads)
        fetch_row(*load, lead);
    describe(s->grid, s->arena);
    return true;
}

// ---- Scans

/* The scan whose steps take a load from row to row of a read-only array, or NULL. */
static const Op *stepping_scan(const Op *load) {
    const Op *scan = op_parent(load);
    while (is_one_tile(scan) && scan->kind != OP_GRID)
        scan = op_parent(scan);
    if (scan->kind != OP_SCAN || !array_is_read_only(access_array(load)))
        return NULL;
    bool moves = false;
    for (int axis = 0; axis < access_num_indices(load); axis++) {
        Affine index = affine_of(access_index(load, axis));
        for (int i = 0; i < index.num_terms; i++)
            if (value_is_inside(index.terms[i].value, scan) && !value_loop(index.terms[i].value))
                return NULL;
        if (affine_factor(&index, loop_index(scan)))
            moves = axis < access_num_indices(load) - 1;
    }
    return moves ? scan : NULL;
}

/* Whether it is a schedule for few points: a thread to each, or several that share its steps. */
static bool has_few_points(const Survey *s, const Op *scan) {
    if (layout_tile(loop_layout(scan)) > 1)
        return loop_layout(scan).spacing > 1;
    for (const Op *outer = op_parent(scan); outer != op_parent(s->grid); outer = op_parent(outer))
        if (op_has(outer, LOOP) && layout_slots(loop_layout(outer)) > 1)
            return false;
    return true;
}

/* What one step of its scan loads, over the whole launch. */
static Value *build_step_bytes(Builder *host, const Survey *s, const Op *load) {
    Value *bytes = const_i64(host->fn, type_bytes(access_array(load)->type));
    for (const Op *loop = op_parent(load); loop != op_parent(s->grid); loop = op_parent(loop))
        if (op_has(loop, LOOP) && index_depends_on(s, load, loop))
            bytes = loop->kind == OP_GRID ? build_binary(host, OP_MUL, bytes, build_extent(host, loop))
                                          : build_binary_int(host, OP_MUL, bytes, layout_tile(loop_layout(loop)));
    return bytes;
}

/* The lead goes into the last subscript, as a flat distance that all of the unrolled steps share. */
static void fetch_step(Builder *host, Op *load, Value *steps) {
    const Op *scan = stepping_scan(load);
    Value *indices[MAX_RANK], *lead = const_i64(host->fn, 0);
    int last = access_num_indices(load) - 1;
    for (int axis = 0; axis <= last; axis++) {
        indices[axis] = access_index(load, axis);
        Affine index = affine_of(indices[axis]);
        lead = build_binary(host, OP_MUL, lead, array_size(access_array(load), axis));
        lead = build_binary_int(host, OP_ADD, lead, affine_factor(&index, loop_index(scan)));
    }
    lead = build_binary(host, OP_MUL, lead, build_binary_int(host, OP_MUL, steps, layout_tile(loop_layout(scan))));
    Builder b = builder_before(load);
    indices[last] = build_binary(&b, OP_ADD, lead, indices[last]);
    Op *fetch = build_prefetch(&b, access_array(load), access_predicate(load), indices);
    if (op_has_attr(load, ATTR_VECTOR)) {
        op_set_attr(fetch, ATTR_VECTOR, op_attr(load, ATTR_VECTOR, 1));
        op_set_attr(fetch, ATTR_ALONG, op_attr(load, ATTR_ALONG, 0));
    }
}

/* A copy of the variant fetches, in the launches whose steps are small enough. */
static bool fetch_steps(const Survey *s) {
    Builder host = builder_before(s->grid);
    OpList loads = {0};
    Value *bytes = const_i64(host.fn, 0);
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        const Op *scan = can_prefetch(op) ? stepping_scan(op) : NULL;
        if (scan && has_few_points(s, scan)) {
            VEC_PUSH(s->arena, &loads, op);
            bytes = build_binary(&host, OP_ADD, bytes, build_step_bytes(&host, s, op));
        }
    }
    Value *steps = build_binary_int(&host, OP_MIN, build_lead(&host, s, bytes), MOST_STEPS_AHEAD);
    Value *fits = build_binary(&host, OP_LT, const_i64(host.fn, 0), steps);
    if (!loads.count || value_is_int(fits, false))
        return false;
    Map copies = {.arena = s->arena};
    Builder branch = add_alternative(s->grid, fits);
    Op *grid = clone_op(&branch, s->grid, &copies);
    host = builder_before(grid);
    VEC_FOR(load, &loads)
        if (op_attr(*load, ATTR_ADJACENT, 1)) // One serves a run, which nothing may interrupt.
            fetch_step(&host, clone_lookup(host.fn, &copies, op_result(*load, 0))->op, steps);
    describe(grid, s->arena);
    return true;
}

static bool fetch_in_grid(Op *grid, const Target *target, Arena *arena) {
    Survey s = {grid, target, arena};
    VEC_PUSH(arena, &s.axes, grid);
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op->kind == OP_GRID)
            VEC_PUSH(arena, &s.axes, op);
    if (fetch_rows(&s))
        return true;
    if (!op_holds_kind(grid, OP_SCAN))
        return false;
    s.deps = dependence_analyse(grid, arena);
    return fetch_steps(&s);
}

bool pass_fetch_ahead(Function *fn, const Target *target) {
    if (fn->stage != STAGE_TILE || !target->prefetch_bytes)
        return false;
    Arena arena = {0};
    OpList grids = function_grids(fn, &arena);
    bool changed = false;
    VEC_FOR(grid, &grids)
        changed |= !op_has_attr(*grid, ATTR_UNIT) && fetch_in_grid(*grid, target, &arena);
    arena_release(&arena);
    return changed;
}
