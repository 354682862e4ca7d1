/* Neighbouring points of a stencil load much the same elements, but each under its own guard and at no aligned place.
 * A load with `cover=W` ignores its predicate. It reads the aligned W elements around the one it wants, if those lie in
 * the array, and picks from them. Equal reads then merge, so 8 points with `x[j + k] for k in 3` make two reads,
 * not 24.
 *
 * The array must be read-only, or the elements that nobody asked for could race. */
#include "codegen/schedule/variants/windows.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/multiple.h"
#include "support/numbers.h"

enum { MOST_STEP = 4 }; // Elements from one point's to the next's. Beyond it, most of each vector is wasted.

static bool may_overread(const Op *op) {
    return op->kind == OP_LOAD && array_is_read_only(access_array(op)) && !array_is_strided(access_array(op)) &&
           !op_has_attr(op, ATTR_VECTOR) && !op_has_attr(op, ATTR_ADJACENT) && !op_has_attr(op, ATTR_COVER);
}

static bool is_window_index(const Survey *s, const Value *value) {
    const Op *loop = value_is_inside(value, s->grid) ? value_loop(value) : NULL;
    for (int i = 0; loop && i < s->axes.count; i++)
        loop = s->axes.items[i] == loop ? NULL : loop;
    return loop && loop_is_small(loop);
}

static bool is_written_out(const Op *loop) { return loop_layout(loop).steps == 1 && loop_layout(loop).spread == 1; }

/* 0 if the load cannot be covered. Until the loops are `laid`, every small one is taken to be written out. */
static int cover_width(const Survey *s, const Op *load, const Op *loop, int vector, bool laid, DemandList *demands) {
    int64_t step = may_overread(load) ? step_along(&s->deps, load, loop) : 0;
    if (step == 0 || step < -MOST_STEP || step > MOST_STEP)
        return 0;
    const Value *array = access_array(load);
    int width = (int)min_i64(s->target->vector_bytes / type_bytes(array->type), power_of_two_factor(step * vector));
    int before = demands->count;
    bool aligned = ensure_aligned_term(&s->deps, array, -1, (AffineTerm){NULL, 1}, width, demands);
    for (int axis = 0; axis < array_rank(array); axis++) {
        Affine index = affine_of(access_index(load, axis));
        bool is_near = constant_stride(array, axis) != 0;
        aligned &= is_near || ensure_aligned_term(&s->deps, array, axis, (AffineTerm){NULL, 1}, width, demands);
        for (int i = 0; is_near && i < index.num_terms; i++) {
            const Value *value = index.terms[i].value;
            bool is_known = value == loop_index(loop) ||
                            (is_window_index(s, value) && (!laid || is_written_out(value_loop(value))));
            aligned &= is_known || ensure_aligned_term(&s->deps, array, axis, index.terms[i], width, demands);
        }
    }
    demands->count = aligned ? demands->count : before;
    return aligned ? width : 0;
}

bool can_cover(const Survey *s, const Op *load, const Op *loop, int vector) {
    return cover_width(s, load, loop, vector, false, &(DemandList){0}) > 1;
}

OpList cover_loads(const Survey *s, const Op *loop, DemandList *demands) {
    OpList covered = {0};
    FOR_NESTED_OPS(load, loop_body(loop)) {
        int width = load->kind == OP_LOAD ? cover_width(s, load, loop, loop_layout(loop).vector, true, demands) : 0;
        if (width > 1) {
            op_set_attr(load, ATTR_COVER, width);
            op_set_attr(load, ATTR_ALONG, loop_depth(&s->deps, loop));
            VEC_PUSH(s->arena, &covered, load);
        }
    }
    return covered;
}

static bool is_in_window(const Survey *s, const Op *op) {
    return op_has(op_parent(op), LOOP) && is_window_index(s, loop_index(op_parent(op)));
}

/* Whether an index moves both with `axis` and with a small loop. */
static bool slides_along(const Survey *s, const Op *access, const Op *axis) {
    for (int i = 0; i < access_num_indices(access); i++)
        for (const Op *inner = access; is_in_window(s, inner); inner = op_parent(inner))
            if (depends_on(&s->deps, access_index(access, i), axis) &&
                depends_on(&s->deps, access_index(access, i), op_parent(inner)))
                return true;
    return false;
}

static bool is_shared_along(const Survey *s, const Op *load, const Op *axis) {
    return index_depends_on(s, load, axis) ? slides_along(s, load, axis) && loop_layout(axis).spread == 1
                                           : depends_on(&s->deps, access_predicate(load), axis);
}

void unguard_loads(const Survey *s) {
    VEC_FOR(access, &s->accesses)
        VEC_FOR(axis, &s->axes)
            if (may_overread(access->op) && is_in_window(s, access->op) && layout_slots(loop_layout(*axis)) > 1 &&
                is_shared_along(s, access->op, *axis))
                op_set_attr(access->op, ATTR_COVER, 1);
}

int window_size(const Survey *s) {
    int64_t most = 1;
    VEC_FOR(access, &s->accesses) {
        int64_t size = 1;
        for (const Op *inner = access->op; is_in_window(s, inner); inner = op_parent(inner))
            size *= loop_constant_extent(op_parent(inner));
        most = max_i64(most, size);
    }
    return (int)most;
}

Op *sliding_axis(const Survey *s, const Op *lanes) {
    for (int i = s->axes.count - 1; i >= 0 && !s->has_loops; i--) {
        Op *axis = s->axes.items[i];
        if (axis == lanes || loop_is_small(axis) || loop_is_irregular(s, axis) || op_has_attr(axis, ATTR_TILE))
            continue;
        VEC_FOR(access, &s->accesses)
            if (may_overread(access->op) && slides_along(s, access->op, axis))
                return axis;
    }
    return NULL;
}
