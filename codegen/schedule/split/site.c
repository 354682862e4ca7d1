#include "codegen/schedule/split/site.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/regions.h"

static const char *add_path(Site *site, Op *op) {
    const char *obstacle = op == site->grid ? NULL : add_path(site, op_parent(op));
    if (obstacle)
        return obstacle;
    VEC_PUSH(site->arena, &site->path, op);
    if (op->kind == OP_IF)
        return NULL;
    if (op_carries(op) || !op_has(op, LOOP))
        return "it runs once for each step of a loop around it";
    if (value_is_inside(loop_lo(op), site->grid) || value_is_inside(loop_hi(op), site->grid))
        return arena_printf(site->arena, "the range of '%s' around it is not known at launch", loop_name(op));
    VEC_PUSH(site->arena, &site->axes, op);
    return site->axes.count < MAX_RANK ? NULL : "there are too many loops around it";
}

static const Op *next_on_path(const Site *site, int depth) {
    return depth + 1 < site->path.count ? site->path.items[depth + 1] : site->loop;
}

/* Other points, of the grid or of a loop on the path, may not write what this one reads. */
static bool is_written_before(const Site *site, const Value *array) {
    for (int depth = 0; depth < site->path.count; depth++)
        for (const Op *op = next_on_path(site, depth)->prev; op; op = op->prev)
            if (op_may_write(op, array))
                return true;
    return false;
}

static const char *check_reads(const Site *site, const Op *op) {
    const Value *array = op_has(op, READS) ? op_operand(op, 0) : NULL;
    if (array && value_is_inside(array, site->grid))
        return "it reads its point's scratch";
    if (array && is_written_before(site, array))
        return arena_printf(site->arena, "it reads '%s', which its point writes first",
                            array->name ? array->name : "scratch");
    return NULL;
}

/* Marks the definitions of what `op`, which is `whole` or lies in it, takes from the rest of the grid. */
static const char *add_inputs(Site *site, const Op *op, const Op *whole) {
    const char *obstacle = check_reads(site, op);
    VEC_FOR(use, &op->operands) {
        Value *value = (*use)->value;
        if (value->op && value_is_inside(value, site->grid) && !value_is_inside(value, whole))
            map_put(&site->needed, value->op, value->op);
    }
    VEC_FOR(region, &op->regions)
        for (const Op *inner = (*region)->first; inner && !obstacle; inner = inner->next)
            obstacle = add_inputs(site, inner, whole);
    return obstacle;
}

/* A ragged loop replaces its whole grid, and so takes everything along. */
static const char *find_needs(Site *site) {
    bool is_reduce = site->loop->kind == OP_REDUCE;
    const char *obstacle = is_reduce ? add_inputs(site, site->loop, site->loop) : NULL;
    for (int depth = site->path.count - 1; depth >= 0 && !obstacle; depth--) {
        for (Op *op = next_on_path(site, depth)->prev; op && !obstacle; op = op->prev) {
            if (is_reduce && !map_get(&site->needed, op))
                continue;
            if (!op_only_computes(op) || op_has(op, ACCUMULATES) || op_holds_kind(op, OP_WHILE))
                return "it needs a statement before it that cannot be repeated";
            map_put(&site->needed, op, op);
            site->needs_loops |= op_holds(op, LOOP);
            obstacle = add_inputs(site, op, op);
        }
        const Op *outer = site->path.items[depth];
        if (outer->kind == OP_IF && op_operand(outer, 0)->op)
            map_put(&site->needed, op_operand(outer, 0)->op, op_operand(outer, 0)->op);
    }
    return obstacle;
}

static const char *check_reduce(const Op *reduce) {
    if (!op_only_computes(reduce))
        return "it does more than compute";
    FOR_OPS(op, loop_body(reduce)) {
        if (op->kind != OP_COMBINE)
            continue;
        FOR_NESTED_OPS(inner, op_region(op, 0))
            VEC_FOR(use, &inner->operands)
                if (value_region((*use)->value) == loop_body(reduce))
                    return "its merge needs a value of one term's";
    }
    return NULL;
}

static void find_rows(Site *site) {
    for (int depth = 0, axes = 0; depth < site->path.count; depth++) {
        const Op *outer = site->path.items[depth];
        axes += outer->kind != OP_IF;
        if (value_is_inside(loop_lo(site->loop), outer) || value_is_inside(loop_hi(site->loop), outer)) {
            site->row_depth = depth + 1;
            site->row_axes = axes;
        }
    }
}

const char *site_find(Site *site, Arena *arena, Op *grid, Op *loop) {
    *site = (Site){.arena = arena, .grid = grid, .loop = loop, .needed.arena = arena};
    const char *obstacle = add_path(site, op_parent(loop));
    if (!obstacle && loop->kind == OP_REDUCE)
        obstacle = check_reduce(loop);
    if (obstacle)
        return obstacle;
    find_rows(site);
    return find_needs(site);
}

// ---- Copies

/* Whether the branch at this depth leads to the loop. */
static Value *build_taken(const Site *site, Builder *b, int depth, const Map *copies) {
    const Op *branch = site->path.items[depth];
    Value *condition = clone_lookup(b->fn, copies, op_operand(branch, 0));
    return next_on_path(site, depth)->parent == op_region(branch, 0) ? condition : build_unary(b, OP_NOT, condition);
}

void site_enter(const Site *site, Builder *b, Map *copies) {
    for (int depth = 0; depth < site->path.count; depth++) {
        const Op *outer = site->path.items[depth], *next = next_on_path(site, depth);
        if (outer->kind == OP_IF) {
            build_branch(b, build_taken(site, b, depth, copies));
        } else if (!map_get(copies, loop_index(outer))) {
            Value *index = build_axis(b, outer, loop_lo(outer), loop_hi(outer));
            value_loop(index)->kind = outer->kind == OP_GRID ? OP_GRID : OP_EACH;
            map_put(copies, loop_index(outer), index);
        }
        for (const Op *op = next->parent->first; op != next; op = op->next)
            if (map_get(&site->needed, op))
                clone_op(b, op, copies);
    }
}

void site_choose_row(const Site *site, Builder *b, Value *row, Map *copies) {
    for (int i = site->row_axes - 1; i >= 0; i--) {
        const Op *axis = site->axes.items[i];
        Value *extent = build_extent(b, axis), *nth = i ? build_binary(b, OP_MOD, row, extent) : row;
        map_put(copies, loop_index(axis), build_binary(b, OP_ADD, loop_lo(axis), nth));
        row = i ? build_binary(b, OP_DIV, row, extent) : row;
    }
}

Value *site_build_row(const Site *site, Builder *b, const Map *copies) {
    Value *row = const_i64(b->fn, 0);
    for (int i = 0; i < site->row_axes; i++) {
        const Op *axis = site->axes.items[i];
        Value *nth = build_binary(b, OP_SUB, clone_lookup(b->fn, copies, loop_index(axis)), loop_lo(axis));
        row = build_binary(b, OP_ADD, build_binary(b, OP_MUL, row, build_extent(b, axis)), nth);
    }
    return row;
}

Value *site_build_num_rows(const Site *site, Builder *b) {
    Value *rows = const_i64(b->fn, 1);
    for (int i = 0; i < site->row_axes; i++)
        rows = build_binary(b, OP_MUL, rows, build_extent(b, site->axes.items[i]));
    return rows;
}

Bounds site_build_bounds(const Site *site, Builder *b, Value *row) {
    Map copies = {.arena = site->arena};
    site_choose_row(site, b, row, &copies);
    Value *reached = const_bool(b->fn, true);
    for (int depth = 0; depth < site->row_depth; depth++) {
        const Op *next = next_on_path(site, depth);
        if (site->path.items[depth]->kind == OP_IF)
            reached = build_binary(b, OP_AND, reached, build_taken(site, b, depth, &copies));
        for (const Op *op = next->parent->first; op != next; op = op->next)
            if (map_get(&site->needed, op) && op->results.count > 0)
                guard_op(clone_op(b, op, &copies), reached, NULL);
    }
    Value *lo = clone_lookup(b->fn, &copies, loop_lo(site->loop));
    Value *hi = build_binary(b, OP_MAX, clone_lookup(b->fn, &copies, loop_hi(site->loop)), lo);
    return (Bounds){lo, build_select(b, reached, hi, lo)};
}

Op *site_copy_loop(const Site *site, Builder *b, Map *copies, Bounds bounds) {
    Op *copy = clone_op(b, site->loop, copies);
    op_set_operand(copy, 0, bounds.lo);
    op_set_operand(copy, 1, bounds.hi);
    op_remove_attr(copy, ATTR_CHUNK);
    return copy;
}

// ---- The parts of further launches

Builder build_grid(Builder *host, const char *name, Value *points) {
    Op *grid = build_loop(host, OP_GRID, const_i64(host->fn, 0), points, name);
    Builder b = builder_at_end(loop_body(grid), host->span);
    b.before = build_yield(&b, NULL, 0);
    return b;
}

Value *build_table(Builder *host, Type type, const char *name, Value *size) {
    Value *table = build_scratch(host, type, SPACE_DEVICE, &size, 1);
    table->name = module_intern(host->fn->module, name);
    return table;
}

Value *build_parts_of(Builder *b, Value *x, Value *y) {
    Value *last = build_binary_int(b, OP_SUB, build_binary_int(b, OP_MAX, x, 1), 1);
    return build_binary_int(b, OP_ADD, build_binary(b, OP_DIV, last, y), 1);
}
