/* Many points that update a small array contend for the same few cache lines. So each run of points gathers its updates
 * in scratch of its own, which stays on chip, and hands on the totals once.
 *
 *   grid %i in 0..%N {                     grid %run in 0..cdiv(%N, RUN) {
 *     atomic %count[%x[%i]] += 1     =>      %own = scratch, all 0
 *   }                                        each %i in the run { atomic %own[%x[%i]] += 1 }
 *                                            each %b { atomic %count[%b] += %own[%b] }
 *                                          }
 *
 * Legal where nothing in the grid reads the array or an update's old value: atomics are unordered anyway. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/rewrite_grids.h"
#include "codegen/schedule/variants.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

enum {
    OWN_BYTES = 16 << 10,
    RUN_POINTS = 32768, // At least eight for each element handed on.
    LEAST_RUNS = 4,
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

/* An update that lies along a loop meets no contention. */
static Value *find_contended(const Survey *s) {
    VEC_FOR(access, &s->accesses) {
        Value *array = access_array(access->op);
        if (access->op->kind == OP_ATOMIC && !access->along && array_space(array) == SPACE_DEVICE &&
            array_rank(array) == 1 && sole_monoid(s, array) >= 0)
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

/* `run_length` counts indices of the grid's first axis. */
static void build_runs(const Survey *s, Builder b, Value *array, Value *run_length) {
    Monoid monoid = (Monoid)sole_monoid(s, array);
    Value *identity = const_identity(b.fn, monoid, array->type), *always = const_bool(b.fn, true);
    Value *runs = build_cdiv(&b, build_extent(&b, s->grid), run_length);
    Op *grid = build_loop(&b, OP_GRID, const_i64(b.fn, 0), runs, "run");
    b = builder_at_end(loop_body(grid), b.span);
    Value *size = array_size(array, 0);
    Value *capacity = value_is_const(size) ? size : const_i64(b.fn, OWN_BYTES / type_bytes(array->type));
    Value *own = build_scratch(&b, array->type, SPACE_POINT, &capacity, 1);
    own->name = array->name;

    Builder inner = b;
    Value *element = enter_each(&inner, size);
    build_store(&inner, own, always, &element, identity);

    Value *lo = build_binary(&b, OP_ADD, loop_lo(s->grid), build_binary(&b, OP_MUL, loop_index(grid), run_length));
    Value *hi = build_binary(&b, OP_MIN, build_binary(&b, OP_ADD, lo, run_length), loop_hi(s->grid));
    Map values = {.arena = s->arena};
    map_put(&values, array, own);
    Op *points = clone_op(&b, s->grid, &values);
    op_set_operand(points, 0, lo);
    op_set_operand(points, 1, hi);
    if (s->axes.count == 1)
        op_set_attr(points, ATTR_TILE, TEAM_TILE);

    inner = b;
    element = enter_each(&inner, size);
    Value *total = build_load(&inner, own, always, &element);
    Value *operands[] = {array, build_binary(&inner, OP_NE, total, identity), element, total};
    op_set_attr(build_value(&inner, OP_ATOMIC, array->type, operands, COUNT_OF(operands))->op, ATTR_MONOID, monoid);
    build_yield(&b, NULL, 0);
}

static bool gather_in(Builder *b, const Survey *s) {
    Value *array = s->has_loops || s->team_scratch_bytes || op_holds_kind(s->grid, OP_DMA) ? NULL : find_contended(s);
    if (!array || op_has_attr(s->grid, ATTR_TILE))
        return false;
    Value *inner_points = const_i64(b->fn, 1);
    for (int i = 1; i < s->axes.count; i++)
        inner_points = build_binary(b, OP_MUL, inner_points, build_extent(b, s->axes.items[i]));
    Value *run_length = build_cdiv(b, const_i64(b->fn, RUN_POINTS), build_binary_int(b, OP_MAX, inner_points, 1));
    Value *least = build_binary_int(b, OP_MUL, run_length, LEAST_RUNS);
    Value *pays = build_binary(b, OP_LE, least, build_extent(b, s->grid));
    pays = build_binary(b, OP_AND, pays, build_binary_int(b, OP_LE, inner_points, (int64_t)RUN_POINTS * LEAST_RUNS));
    pays = build_binary(b, OP_AND, pays,
                        build_binary_int(b, OP_LE, array_size(array, 0), OWN_BYTES / type_bytes(array->type)));
    if (value_is_int(pays, 0))
        return false;
    function_remark(b->fn, s->grid->span,
                    "where '%s' is small and the points are many, its updates are gathered on chip",
                    array->name ? array->name : "the array");
    build_runs(s, add_alternative(s->grid, pays), array, run_length);
    return true;
}

bool pass_gather_atomics(Function *fn, const Target *target) { return rewrite_grids(fn, target, gather_in); }
