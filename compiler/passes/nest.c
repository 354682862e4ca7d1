#include "compiler/passes/nest.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

static bool reads_only_constants(const Op *op, const Op *grid) {
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            if (!reads_only_constants(inner, grid))
                return false;
    return !op_has(op, READS) || !op_may_write(grid, access_array(op));
}

bool nest_can_repeat_before(const Op *op, const Op *grid) {
    for (op = op->prev; op; op = op->prev)
        if (!op_only_computes(op) || !reads_only_constants(op, grid))
            return false;
    return true;
}

Op *nest_next_loop(const Op *loop, const Op *grid) {
    Op *last = loop_body(loop)->last->prev;
    if (!last || (last->kind != OP_GRID && last->kind != OP_EACH) || !nest_can_repeat_before(last, grid))
        return NULL;
    // Between two binders of a grid there is only what `hoist` put there, and will put there again.
    for (const Op *op = last->prev; op; op = op->prev)
        if (last->kind == OP_EACH && op_holds(op, LOOP))
            return NULL;
    return last;
}

/* A check before a loop is made even if the loop is empty. */
static bool follows_check(const Op *loop) {
    for (const Op *op = loop->prev; op && loop->kind == OP_EACH; op = op->prev)
        if (op_holds(op, FAULTS))
            return true;
    return false;
}

OpList nest_axes(Op *grid, Arena *arena) {
    OpList axes = {0};
    for (Op *axis = grid; axis && axes.count < MAX_RANK; axis = nest_next_loop(axis, grid)) {
        if (value_is_inside(loop_lo(axis), grid) || value_is_inside(loop_hi(axis), grid) || follows_check(axis))
            break;
        VEC_PUSH(arena, &axes, axis);
    }
    return axes;
}

void nest_dissolve(const OpList *axes, Value *const *indices) {
    for (int i = axes->count - 1; i >= 0; i--) {
        Op *axis = axes->items[i];
        value_replace(loop_index(axis), indices[i]);
        region_move_ops(loop_body(axis), axis);
        op_erase(axis);
    }
}

static void enter_empty(Builder *b, Region *region) {
    *b = builder_at_end(region, b->span);
    b->before = build_yield(b, NULL, 0);
}

Value *build_axis(Builder *b, const Op *like, Value *lo, Value *hi) {
    Op *axis = build_loop(b, OP_GRID, lo, hi, loop_index(like)->name);
    axis->span = like->span;
    if (op_has_attr(like, ATTR_TILE))
        op_set_attr(axis, ATTR_TILE, op_attr(like, ATTR_TILE, 1));
    enter_empty(b, loop_body(axis));
    return loop_index(axis);
}

Op *build_branch(Builder *b, Value *condition) {
    Op *branch = build_if(b, condition);
    enter_empty(b, op_region(branch, 1));
    enter_empty(b, op_region(branch, 0));
    return branch;
}

static void add_launches(Op *op, Arena *arena, OpList *grids) {
    if (op->kind == OP_GRID) {
        VEC_PUSH(arena, grids, op);
        return;
    }
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            add_launches(inner, arena, grids);
}

OpList launches_in(Op *op, Arena *arena) {
    OpList grids = {0};
    add_launches(op, arena, &grids);
    return grids;
}

OpList function_grids(const Function *fn, Arena *arena) {
    OpList grids = {0};
    FOR_OPS(op, fn->body)
        add_launches(op, arena, &grids);
    return grids;
}

bool op_is_workspace(const Op *op) { return op->kind == OP_SCRATCH && op_is_on_host(op); }

int op_size(const Op *op) {
    int size = 1;
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            size++;
    return size;
}

static bool is_narrow(const Value *value) {
    Type type = value_def(value, OP_CAST) ? op_operand(value->op, 0)->type : value->type;
    return type == TYPE_F16 || type == TYPE_BF16 || type == TYPE_I8;
}

bool op_is_narrow_product(const Op *op) {
    return op->kind == OP_MUL && is_narrow(op_operand(op, 0)) && is_narrow(op_operand(op, 1));
}

bool op_holds_narrow_product(const Op *loop) {
    FOR_NESTED_OPS(op, loop_body(loop))
        if (op_is_narrow_product(op))
            return true;
    return false;
}

const char *host_scan_obstacle(const Op *scan) {
    if (op_holds_kind(scan, OP_PRINT))
        return "its steps print, and must do so in order";
    if (!value_is_int(region_yielded(loop_body(scan), 0), true))
        return "it may end early";
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op->results.count > 0 && op_holds_kind(op, OP_GRID))
            return "the host carries a value past a grid";
    return scan->results.count > 0 ? "the host carries a value from step to step" : NULL;
}

/* Erases the host's ops that are, or are not, of this kind; those with regions or results other than arrays stay. */
static void strip_host(Region *region, OpKind kind, bool keep_kind) {
    FOR_OPS_SAFE(op, region) {
        bool is_effect = op->kind == OP_GRID || op->kind == OP_SCRATCH || op->kind == OP_CHECK;
        if (is_effect && (op->kind == kind) != keep_kind)
            op_erase(op);
        else if (!is_effect)
            VEC_FOR(inner, &op->regions)
                strip_host(*inner, kind, keep_kind);
    }
}

void host_scan_check_first(Op *scan) {
    bool checks = false;
    FOR_NESTED_OPS(op, loop_body(scan))
        checks |= op->kind == OP_CHECK && op_is_on_host(op);
    if (!checks)
        return;
    Arena arena = {0};
    Builder b = builder_before(scan);
    Op *copy = clone_op(&b, scan, &(Map){.arena = &arena});
    op_remove_attr(copy, ATTR_UNROLL);
    strip_host(loop_body(copy), OP_CHECK, true);
    strip_host(loop_body(scan), OP_CHECK, false);
    arena_release(&arena);
}
