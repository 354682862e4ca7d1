/* Mark the scans in grids whose steps can run side by side: their carries are associative (see recurrence.h), and no
 * step touches an element that another writes.
 *
 *   scan %j in 0..%N, 0.0 |%total| {            scan %j in 0..%N, 0.0 associative |%total| {
 *     %next = add %total, (load %x[%j])    =>     …
 *     store %y[%j] = %next
 *
 * Such a scan means what it did, but takes a layout like a parallel loop. Not exact: floats are regrouped. */
#include "codegen/schedule/scans/parallel_scans.h"

#include "codegen/schedule/passes.h"
#include "codegen/schedule/survey/recurrence.h"
#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/regions.h"

/* Whether the value is a carry that only counts, and does so on every step that makes the access. */
static bool counts_access(const Op *scan, const Value *value, const Op *access) {
    if (value_def(value, OP_CAST) && type_is_integer(op_operand(value->op, 0)->type))
        value = op_operand(value->op, 0);
    if (value->region != loop_body(scan) || value->index == 0)
        return false;
    const Value *next = region_yielded(loop_body(scan), value->index);
    const Op *select = value_def(next, OP_SELECT);
    if (select && op_operand(select, 2) == value &&
        parts_include(access_predicate(access), OP_AND, op_operand(select, 0)))
        next = op_operand(select, 1);
    const Op *sum = value_def(next, OP_ADD);
    if (!sum || op_operand(sum, 0) != value)
        return false;
    const Op *flag = value_def(op_operand(sum, 1), OP_CAST);
    return value_is_int(op_operand(sum, 1), 1) ||
           (flag && parts_include(access_predicate(access), OP_AND, op_operand(flag, 0)));
}

/* Whether no two steps make the access with the same index on this axis. */
static bool tells_steps_apart(const Op *scan, const Op *access, int axis) {
    Affine index = affine_of(access_index(access, axis));
    int moving = 0;
    for (int i = 0; i < index.num_terms; i++) {
        AffineTerm term = index.terms[i];
        if (!value_is_inside(term.value, scan))
            continue;
        bool cannot_wrap = term.factor > INT16_MIN && term.factor < INT16_MAX;
        if (!cannot_wrap || (term.value != loop_index(scan) && !counts_access(scan, term.value, access)))
            return false;
        moving++;
    }
    return moving == 1;
}

/* Whether each element of the array that `write` writes belongs to one step, or only atomics touch it. */
static bool steps_keep_apart(const Op *scan, const Op *write) {
    unsigned axes = (1U << access_num_indices(write)) - 1;
    bool only_atomics = true;
    FOR_NESTED_OPS(op, loop_body(scan)) {
        if (!op_has(op, ACCESS) || access_array(op) != access_array(write))
            continue;
        only_atomics &= op->kind == OP_ATOMIC && !op_result(op, 0)->uses && op_attrs_equal(op, write);
        for (int axis = 0; axis < access_num_indices(op); axis++)
            if (access_index(op, axis) != access_index(write, axis) || !tells_steps_apart(scan, op, axis))
                axes &= ~(1U << axis);
    }
    return axes || only_atomics;
}

/* Steps that share a warp must all take one course. */
static bool takes_own_course(const Op *scan, const Op *op) {
    if (op->kind == OP_IF)
        return op_holds(op, LOOP);
    if (op_has(op, LOOP))
        return op->kind == OP_SCAN || value_is_inside(loop_lo(op), scan) || value_is_inside(loop_hi(op), scan);
    return op->kind == OP_WHILE || op_has(op, DECLARES_ARRAY);
}

const char *scan_obstacle(const Op *scan, Arena *arena) {
    const char *obstacle = recurrence_of(scan, arena).obstacle;
    if (obstacle)
        return obstacle;
    FOR_NESTED_OPS(op, loop_body(scan)) {
        if (op->kind == OP_PRINT)
            return "it prints";
        if (takes_own_course(scan, op))
            return "its steps hold loops or scratch of their own";
        if (op_has(op, WRITES) && !op_has(op, ACCESS))
            return "it makes transfers";
        if (op_has(op, WRITES) && !steps_keep_apart(scan, op))
            return arena_printf(arena, "a step may touch an element of '%s' that another writes",
                                access_array(op)->name ? access_array(op)->name : "scratch");
    }
    return NULL;
}

static bool mark_scan(Builder *b, Op *op) {
    if (op->kind != OP_SCAN || !op_enclosing(op, OP_GRID) || op_enclosing(op, OP_COMBINE) ||
        op_has_attr(op, ATTR_IN_ORDER))
        return false;
    int64_t extent = loop_constant_extent(op);
    if (extent >= 0 && extent <= SMALL_LOOP)
        return false;
    Arena arena = {0};
    const char *obstacle = scan_obstacle(op, &arena);
    if (obstacle) {
        function_remark(b->fn, op->span, "the scan over '%s' runs a step at a time: %s", loop_name(op), obstacle);
    } else {
        function_remark(b->fn, op->span, "the scan over '%s' is associative, so its steps can run side by side",
                        loop_name(op));
        op_set_attr(op, ATTR_ASSOCIATIVE, 1);
    }
    arena_release(&arena);
    return !obstacle;
}

bool pass_parallel_scans(Function *fn) { return fn->stage == STAGE_LOOP && rewrite_ops(fn, mark_scan); }
