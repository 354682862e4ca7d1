/* A loop whose points each reduce a column cannot be an axis while a reduction stands before it. Where that one is no
 * longer than the columns, each point can afford its own, and the columns can then fill the device.
 *
 *   grid %b {                                           grid %b {
 *     %n = reduce %t { … %mask[%b, %t] }                  each %d {
 *     each %d {                                =>           %n = reduce %t { … %mask[%b, %t] }
 *       %s = reduce %t { … %x[%b, %t, %d] }                 %s = reduce %t { … %x[%b, %t, %d] }
 */
#include "codegen/schedule/reshape/sink_prelude.h"

#include "compiler/ir/memory.h"

enum { MOST_OPS = 48 }; // In the reductions that are repeated.

/* The reduction in which a loop's points read their own columns, or NULL. */
static const Op *column_reduction(const Survey *s, const Op *loop) {
    VEC_FOR(access, &s->accesses) {
        const Op *reduce = op_parent(access->op);
        if (access->along == loop && access->weight >= 1 && reduce->kind == OP_REDUCE && op_parent(reduce) == loop &&
            !loop_is_small(reduce) && loop_is_plain(s, reduce) && survey_host_knows_range(s, reduce))
            return reduce;
    }
    return NULL;
}

static bool can_repeat(const Op *op, const Op *column) {
    if (op->kind != OP_REDUCE)
        return op_has(op, ELEMENTWISE | ACCUMULATES) || (op->kind == OP_LOAD && array_is_read_only(access_array(op)));
    FOR_OPS(inner, loop_body(op))
        if (inner->kind != OP_YIELD && (inner->regions.count || !can_repeat(inner, column)))
            return false;
    return loops_share_range(op, column);
}

bool sink_prelude(const Survey *s) {
    Op *loop = loop_body(survey_last_axis(s))->last->prev;
    if (!loop || loop != s->main || loop->kind == OP_REDUCE || !loop_is_parallel(loop) ||
        !survey_host_knows_range(s, loop) || op_has_attr(loop, ATTR_TILE))
        return false;
    const Op *column = column_reduction(s, loop);
    int ops = 0;
    for (const Op *op = loop->prev; op && column; op = op->prev) {
        ops += op->kind == OP_REDUCE ? loop_num_ops(op) : 0;
        column = can_repeat(op, column) && ops <= MOST_OPS ? column : NULL;
    }
    while (column && loop->prev)
        op_move(loop->prev, loop_body(loop), loop_body(loop)->first);
    return column != NULL;
}
