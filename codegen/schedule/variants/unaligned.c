/* An `unaligned` load reads the two aligned vectors around its own, and shifts them. That serves an array that is out
 * of step with its loop: the gain beside a row of odd length, or an input that starts elsewhere than its output.
 *
 * Those vectors must lie in the array. So the loop has `margins`, whose indices go an element at a time, and the array
 * is read-only, so that the elements which nobody asked for cannot race. */
#include "codegen/schedule/variants/unaligned.h"

#include "compiler/ir/memory.h"

enum {
    SHORT_ROW = 512, // Up to here, a row would leave too much of a warp's tile idle.
    MOST_SLOTS = 40, // A longer tile has no registers to spare.
};

/* With a warp or more to a row, the margins take one slot. */
bool takes_unaligned(const Variant *variant, const Op *loop) {
    const Target *target = variant->survey.target;
    return variant->flavour == FLAVOUR_RAGGED && target->reads_unaligned && loop_is_parallel(loop) &&
           loop_is_team(loop) && loop_layout(loop).spread >= target->lanes;
}

/* It must run at every index, for only then are the margins' elements sure to be in its array. */
bool can_be_unaligned(const Variant *variant, const Traffic *access, int width) {
    const Value *array = access_array(access->op);
    return takes_unaligned(variant, access->along) && array_is_read_only(array) &&
           op_parent(access->op) == access->along &&
           !depends_on(&variant->survey.deps, access_predicate(access->op), access->along) &&
           width * type_bytes(array->type) == variant->survey.target->vector_bytes;
}

/* Where nothing is stored, loads of elements do nearly as well. A cluster's streamed passes would each pay. */
bool frees_inputs(const Variant *variant, const Op *loop) {
    Layout layout = loop_layout(loop);
    return heaviest_store(&variant->survey, NULL) && layout_slots(layout) <= MOST_SLOTS &&
           (layout.steps == 1 || variant->cluster == 1);
}

Value *build_unaligned_pays(const Survey *s, Builder *host, const Op *loop) {
    if (!survey_host_knows_range(s, loop))
        return const_bool(host->fn, true);
    return build_binary(host, OP_LT, const_i64(host->fn, SHORT_ROW), build_extent(host, loop));
}

/* All of the team's loops get them, so that its passes still make the same reads. */
void add_margins(const Variant *variant) {
    FOR_NESTED_OPS(loop, loop_body(variant->survey.grid)) {
        if (!takes_unaligned(variant, loop) || loop_layout(loop).vector == 1)
            continue;
        Layout layout = loop_layout(loop);
        layout.margins = true;
        layout.whole_vectors = false;
        loop_set_layout(loop, layout);
        if (loop->kind == OP_EACH && layout.steps == 1) // The loads of a whole tile would not fit beside a kept row.
            op_set_attr(loop, ATTR_BY_VECTORS, 1);
    }
}

const Traffic *heaviest_store(const Survey *s, const Op *loop) {
    const Traffic *heaviest = NULL;
    VEC_FOR(access, &s->accesses) {
        bool is_along = access->along && (loop ? access->along == loop : loop_is_team(access->along));
        if (is_along && access->op->kind == OP_STORE && array_space(access_array(access->op)) == SPACE_DEVICE &&
            (!heaviest || access->weight > heaviest->weight))
            heaviest = access;
    }
    return heaviest;
}
