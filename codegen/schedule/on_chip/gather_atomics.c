/* Many points that update a small array contend for the same few cache lines. So each run of points gathers its updates
 * in scratch of its own, which stays on chip, and hands on the totals once.
 *
 *   grid %i in 0..%N {                     grid %run in 0..cdiv(%N, RUN) {
 *     atomic %count[%x[%i]] += 1     =>      %own = scratch, all 0
 *   }                                        each %i in the run { atomic %own[%x[%i]] += 1 }
 *                                            each %b { atomic %count[%b] += %own[%b] }
 *                                          }
 *
 * Likewise for each row of an array whose rows belong to the points of the first axis. Legal where nothing in the grid
 * reads the array or an update's old value: atomics are unordered anyway. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/survey/rewrite_grids.h"
#include "codegen/schedule/variants/variants.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

enum {
    OWN_BYTES = 16 << 10,
    RUN_POINTS = 32768, // At least eight for each element handed on.
    LEAST_RUNS = 4,
    LEAST_ROW_POINTS = 1024,
    TEAM_TILE = 4096, // Gives a run to a block, not to a warp.
};

/* The one monoid with which the grid updates an array that it touches in no other way, or -1. */
static int64_t sole_monoid(const Survey *s, const Value *array) {
    int64_t monoid = -1;
    FOR_USES(use, array) {
        const Op *op = use->user;
        if (!op_is_within(op, s->grid))
            continue;
        if (op->kind != OP_ATOMIC || op_result(op, 0)->uses || (monoid >= 0 && op_attr(op, ATTR_MONOID, 0) != monoid))
            return -1;
        monoid = op_attr(op, ATTR_MONOID, 0);
    }
    return monoid;
}

/* Whether every update of an array of rank 2 is to the row of the grid's first index. */
static bool has_row_for_each(const Survey *s, const Value *array) {
    FOR_USES(use, array)
        if (op_is_within(use->user, s->grid) && access_index(use->user, 0) != loop_index(s->grid))
            return false;
    return array_rank(array) == 2 && s->axes.count > 1;
}

/* An update that lies along a loop meets no contention. */
static Value *find_contended(const Survey *s) {
    VEC_FOR(access, &s->accesses) {
        Value *array = access_array(access->op);
        if (access->op->kind == OP_ATOMIC && !access->along && array_space(array) == SPACE_DEVICE &&
            sole_monoid(s, array) >= 0 && (array_rank(array) == 1 || has_row_for_each(s, array)))
            return array;
    }
    return NULL;
}

static Value *enter_each(Builder *b, Value *count) {
    Op *each = build_loop(b, OP_EACH, const_i64(b->fn, 0), count, "element");
    *b = builder_at_end(loop_body(each), b->span);
    b->before = build_yield(b, NULL, 0);
    return loop_index(each);
}

static void redirect_updates(Op *points, const Value *array, Value *own) {
    FOR_NESTED_OPS(op, loop_body(points))
        if (op->kind == OP_ATOMIC && access_array(op) == array) {
            op_set_operand(op, 0, own);
            if (array_rank(array) == 2)
                op_remove_operand(op, 2);
        }
}

/* Cuts an axis of a copy of the grid into runs of `run_length` indices. */
static void build_runs(const Survey *s, Op *copy, Value *array, Value *run_length) {
    int last = array_rank(array) - 1;
    Op *points = grid_axes(copy, s->arena).items[last];
    Builder host = builder_before(copy), b = builder_before(points);
    Monoid monoid = (Monoid)sole_monoid(s, array);
    Value *identity = const_identity(b.fn, monoid, array->type), *always = const_bool(b.fn, true);
    Value *runs = build_cdiv(&host, build_extent(&host, points), run_length);
    Op *grid = build_loop(&b, OP_GRID, const_i64(b.fn, 0), runs, "run");
    b = builder_at_end(loop_body(grid), b.span);
    Value *size = array_size(array, last);
    Value *capacity = value_is_const(size) ? size : const_i64(b.fn, OWN_BYTES / type_bytes(array->type));
    Value *own = build_scratch(&b, array->type, SPACE_POINT, &capacity, 1);
    own->name = array->name;

    Builder inner = b;
    Value *element = enter_each(&inner, size);
    build_store(&inner, own, always, &element, identity);

    Value *lo = build_binary(&b, OP_ADD, loop_lo(points), build_binary(&b, OP_MUL, loop_index(grid), run_length));
    Value *hi = build_binary(&b, OP_MIN, build_binary(&b, OP_ADD, lo, run_length), loop_hi(points));
    op_move(points, loop_body(grid), NULL);
    op_set_operand(points, 0, lo);
    op_set_operand(points, 1, hi);
    redirect_updates(points, array, own);
    if (s->axes.count == last + 1)
        loop_suggest_tile(points, TEAM_TILE);

    inner = b;
    element = enter_each(&inner, size);
    Value *total = build_load(&inner, own, always, &element);
    Op *update = build_op(&inner, OP_ATOMIC, (Value *[]){array, build_binary(&inner, OP_NE, total, identity)}, 2);
    if (last)
        op_add_operand(update, loop_index(copy));
    op_add_operand(update, element);
    op_add_operand(update, total);
    op_add_result(update, array->type);
    op_set_attr(update, ATTR_MONOID, monoid);
    build_yield(&b, NULL, 0);
}

static bool gather_in(Builder *b, const Survey *s) {
    Value *array = s->has_loops || s->team_scratch_bytes || op_holds_kind(s->grid, OP_DMA) ? NULL : find_contended(s);
    int last = array ? array_rank(array) - 1 : 0;
    if (!array || op_has_attr(s->axes.items[last], ATTR_TILE))
        return false;
    Value *inner_points = const_i64(b->fn, 1), *extent = build_extent(b, s->axes.items[last]);
    for (int i = last + 1; i < s->axes.count; i++)
        inner_points = build_binary(b, OP_MUL, inner_points, build_extent(b, s->axes.items[i]));
    Value *run_length = build_cdiv(b, const_i64(b->fn, RUN_POINTS), build_binary_int(b, OP_MAX, inner_points, 1));
    Value *pays = last ? build_binary(b, OP_LE, build_binary_int(b, OP_MAX, array_size(array, last), LEAST_ROW_POINTS),
                                      build_binary(b, OP_MUL, extent, inner_points))
                       : build_binary(b, OP_LE, build_binary_int(b, OP_MUL, run_length, LEAST_RUNS), extent);
    pays = build_binary(b, OP_AND, pays, build_binary_int(b, OP_LE, inner_points, (int64_t)RUN_POINTS * LEAST_RUNS));
    pays = build_binary(b, OP_AND, pays,
                        build_binary_int(b, OP_LE, array_size(array, last), OWN_BYTES / type_bytes(array->type)));
    if (value_is_int(pays, 0))
        return false;
    function_remark(b->fn, s->grid->span,
                    "where '%s' is small and the points are many, its updates are gathered on chip",
                    array->name ? array->name : "the array");
    Builder alternative = add_alternative(s->grid, pays);
    build_runs(s, clone_op(&alternative, s->grid, &(Map){.arena = s->arena}), array, run_length);
    return true;
}

bool pass_gather_atomics(Function *fn, const Target *target) { return rewrite_grids(fn, target, gather_in); }
