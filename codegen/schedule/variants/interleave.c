/* Where each point stores a record of three elements, each store of a warp fills a third of its sectors, and no cache
 * joins them. With `interleaved=3` the lanes first exchange their values, so that each store is of 32 neighbours:
 *
 *   lane           0   1   2   3   4 …              0   1   2   3   4 …
 *   first store    0   3   6   9  12        =>      0   1   2   3   4
 *   second store   1   4   7  10  13               32  33  34  35  36
 *
 * A record's size must be odd, for then one shuffle moves a field of every lane. Even sizes have vectors instead. The
 * fields are the indices of the small loops around the store, or else a run of `adjacent` stores.
 *
 * Another thread now writes an element than the one that computed it. So the grid may only load from the array before
 * that, and the warp then meets at a barrier. */
#include "codegen/schedule/variants/interleave.h"

#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/variants/adjacent.h"
#include "compiler/ir/memory.h"

enum { MOST_FIELDS = 9 };

/* The axis whose neighbouring points a whole warp holds. With one point, a thread past the end would leave early. */
static bool has_whole_warps(const Survey *s, const Op *axis) {
    Layout layout = loop_layout(axis);
    return axis->kind == OP_GRID && layout.spacing == 1 && layout.spread >= s->target->lanes && layout.vector == 1 &&
           layout.repeat > 1 && team_layout(s->grid).spread == 1;
}

/* Whether, of the array's accesses, the last so many are stores and no others are. */
static bool ends_with_stores(const Survey *s, const Value *array, int count) {
    int stores = 0;
    VEC_FOR(access, &s->accesses) {
        if (access_array(access->op) != array)
            continue;
        if (access->op->kind != OP_STORE && (stores || access->op->kind != OP_LOAD))
            return false;
        stores += access->op->kind == OP_STORE;
    }
    return stores == count;
}

/* Whether the loops between a store and its axis are written out, and go through a record in order. */
static bool walks_fields(const Survey *s, const Op *store, int fields) {
    int64_t walked = 1;
    for (const Op *loop = op_parent(store); loop->kind == OP_EACH; loop = op_parent(loop)) {
        Layout layout = loop_layout(loop);
        if (loop_constant_extent(loop) != layout_slots(layout) || layout.steps != 1 ||
            step_along(&s->deps, store, loop) != walked || depends_on(&s->deps, access_predicate(store), loop))
            return false;
        walked *= layout_slots(layout);
    }
    return walked == fields;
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
    const Op *axis = op_parent(store);
    while (axis->kind == OP_EACH)
        axis = op_parent(axis);
    int fields = has_whole_warps(s, axis) && !op_has_attr(store, ATTR_ADJACENT) ? record_size(s, store, axis) : 0;
    if (!fields)
        return false;
    if (axis == op_parent(store) ? !ends_with_stores(s, array, fields) || !join_run(store, fields)
                                 : !ends_with_stores(s, array, 1) || !walks_fields(s, store, fields))
        return false;
    op_set_attr(store, ATTR_INTERLEAVED, fields);
    return true;
}

bool interleave_stores(const Survey *s) {
    bool changed = false;
    VEC_FOR(access, &s->accesses)
        changed |= interleave(s, access->op);
    return changed;
}
