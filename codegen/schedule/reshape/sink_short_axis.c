/* The fields of a record belong in one thread, wherever the author put their axis.
 *
 *   grid %c in 0..3 {                     grid %p in 0..%P {
 *     grid %p in 0..%P {          =>        grid %c in 0..3 {
 *       store %y[%p, %c]                      store %y[%p, %c]
 */
#include "codegen/schedule/reshape/sink_short_axis.h"

#include "compiler/ir/memory.h"

static bool is_short_and_dense(const Survey *s, const Op *axis) {
    int64_t extent = loop_constant_extent(axis);
    if (extent < 2 || extent > SMALL_LOOP || op_has_attr(axis, ATTR_TILE))
        return false;
    VEC_FOR(access, &s->accesses)
        if (access->along == axis && access->weight >= 1)
            return true;
    return false;
}

/* A check between the axes must run even where a later one is empty, so it cannot move. */
static bool checks_between(const Survey *s, int first) {
    for (int i = first + 1; i < s->axes.count; i++)
        if (op_follows_check(s->axes.items[i]))
            return true;
    return false;
}

static void sink(const Survey *s, int first) {
    Op *axis = s->axes.items[first];
    Region *body = loop_body(survey_last_axis(s));
    for (int i = s->axes.count - 1; i > first; i--)
        for (Op *op; (op = s->axes.items[i]->prev);)
            op_move(op, body, body->first);
    op_move(s->axes.items[first + 1], axis->parent, axis);
    region_move_ops(body, loop_body(axis)->last);
    op_move(axis, body, body->last);
    s->axes.items[first + 1]->kind = axis->kind;
}

Op *sink_short_axis(const Survey *s) {
    if (s->has_loops || survey_has_irregular_axis(s) || loop_is_small(survey_last_axis(s)))
        return s->grid;
    for (int i = s->axes.count - 2; i >= 0; i--)
        if (is_short_and_dense(s, s->axes.items[i]) && !checks_between(s, i)) {
            sink(s, i);
            return s->axes.items[i == 0];
        }
    return s->grid;
}
