/* A block takes its points from the last axis, and where that is short, most of its threads get none. One axis over the
 * last two fills them all, for a division that the block would otherwise make to find its place.
 *
 *   grid %s in 0..%S {               grid %s_h in 0..%S * %H {
 *     grid %h in 0..%H {       =>      %s = %s_h / %H
 *                                      %h = %s_h - %s * %H
 */
#include "codegen/schedule/reshape/flatten_axes.h"

#include "codegen/schedule/reshape/merge_axes.h"

/* A check between the axes must run even where the inner one is empty. */
static bool can_flatten(const Survey *s, const Op *outer, const Op *inner) {
    return !op_follows_check(inner) && !survey_has_irregular_axis(s) && !op_has_attr(outer, ATTR_TILE) &&
           !op_has_attr(inner, ATTR_TILE) && loop_constant_extent(inner) < 0 && layout_tile(loop_layout(outer)) == 1;
}

/* Every access now seems to vary with the whole axis, but the schedule was chosen for the weights that they had. */
static Survey survey_again(const Survey *s, Op *grid) {
    Survey again = survey_grid(grid, s->target, s->arena);
    again.teams = s->teams;
    again.team_set = s->team_set;
    again.main = s->main;
    for (int i = 0; i < again.accesses.count; i++)
        again.accesses.items[i].weight = s->accesses.items[i].weight;
    return again;
}

Survey flatten_axes(const Survey *s) {
    Op *inner = survey_last_axis(s), *outer = s->axes.count > 1 ? op_parent(inner) : NULL;
    if (!outer || !can_flatten(s, outer, inner))
        return *s;
    for (Region *body = loop_body(inner); inner->prev;)
        op_move(inner->prev, body, body->first);
    Builder host = builder_before(s->grid), b = builder_before(loop_body(inner)->first);
    Value *width = build_extent(&host, inner), *height = build_extent(&host, outer);
    Value *flat = build_stand_in(&b);
    Value *divisor = build_cast(&host, TYPE_U64, build_binary_int(&host, OP_MAX, width, 1));
    Value *row = build_cast(&b, TYPE_I64, build_binary(&b, OP_DIV, build_cast(&b, TYPE_U64, flat), divisor));
    Value *column = build_binary(&b, OP_SUB, flat, build_binary(&b, OP_MUL, row, width));
    value_replace(loop_index(outer), build_binary(&b, OP_ADD, row, loop_lo(outer)));
    value_replace(loop_index(inner), build_binary(&b, OP_ADD, column, loop_lo(inner)));
    op_replace(flat->op, loop_index(inner));
    op_set_operand(inner, 0, const_i64(b.fn, 0));
    op_set_operand(inner, 1, build_binary(&host, OP_MUL, height, width));
    Op *grid = outer == s->grid ? inner : s->grid;
    absorb_outer_loop(outer, inner, s->arena);
    return survey_again(s, grid);
}
