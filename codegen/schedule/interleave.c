/* Where each point stores a record of three elements, each store of a warp fills a third of its sectors, and no cache
 * joins them. With `interleaved=3` the lanes first exchange their values, so that each store is of 32 neighbours:
 *
 *   lane           0   1   2   3   4 …              0   1   2   3   4 …
 *   first store    0   3   6   9  12        =>      0   1   2   3   4
 *   second store   1   4   7  10  13               32  33  34  35  36
 *
 * A record's size must be odd, for then one shuffle moves a field of every lane. Even sizes have vectors instead. The
 * fields are the indices of the small loop at depth `along`, or else a run of `adjacent` stores.
 *
 * Another thread now writes an element than the one that computed it, so the grid may not touch the array otherwise. */
#include "codegen/schedule/interleave.h"

#include "codegen/schedule/adjacent.h"
#include "codegen/schedule/contiguity.h"
#include "compiler/ir/memory.h"

enum { MOST_FIELDS = 9 };

/* The axis whose neighbouring points a whole warp holds. With one point, a thread past the end would leave early. */
static bool has_whole_warps(const Survey *s, const Op *axis) {
    Layout layout = loop_layout(axis);
    return axis->kind == OP_GRID && layout.spacing == 1 && layout.spread >= s->target->lanes && layout.vector == 1 &&
           layout.repeat > 1 && team_layout(s->grid).spread == 1;
}

static int count_accesses(const Survey *s, const Value *array) {
    int count = 0;
    VEC_FOR(access, &s->accesses)
        count += access_array(access->op) == array;
    return count;
}

static bool walks_fields(const Survey *s, const Op *store, const Op *loop, int fields) {
    Layout layout = loop_layout(loop);
    return loop->kind == OP_EACH && loop_constant_extent(loop) == fields && layout_slots(layout) == fields &&
           layout.steps == 1 && step_along(&s->deps, store, loop) == 1 &&
           !depends_on(&s->deps, access_predicate(store), loop);
}

/* 0 unless the access is a store, and each index of the axis has a record whose fields could be exchanged. */
static int record_size(const Survey *s, const Op *store, const Op *axis) {
    const Value *array = access_array(store);
    if (store->kind != OP_STORE || array_space(array) != SPACE_DEVICE || array_is_strided(array))
        return 0;
    int64_t step = step_along(&s->deps, store, axis);
    return step > 1 && step <= MOST_FIELDS && step % 2 ? (int)step : 0;
}

bool stores_odd_records(const Survey *s, const Op *axis) {
    VEC_FOR(access, &s->accesses)
        if (op_is_within(access->op, axis) && record_size(s, access->op, axis))
            return true;
    return false;
}

static bool interleave(const Survey *s, Op *store) {
    const Value *array = access_array(store);
    const Op *loop = op_parent(store), *axis = loop->kind == OP_EACH ? op_parent(loop) : loop;
    int fields = has_whole_warps(s, axis) && !op_has_attr(store, ATTR_ADJACENT) ? record_size(s, store, axis) : 0;
    if (!fields)
        return false;
    if (loop == axis ? count_accesses(s, array) != fields || !join_run(store, fields)
                     : count_accesses(s, array) != 1 || !walks_fields(s, store, loop, fields))
        return false;
    op_set_attr(store, ATTR_INTERLEAVED, fields);
    if (loop != axis)
        op_set_attr(store, ATTR_ALONG, loop_depth(&s->deps, loop));
    return true;
}

bool interleave_stores(const Survey *s) {
    bool changed = false;
    VEC_FOR(access, &s->accesses)
        changed |= interleave(s, access->op);
    return changed;
}
