/* A thread that holds its part of a row has already taken each exp(x − r) for a running sum, r being its own maximum.
 * A repeat of it (repeated_exp.h) is then one product: `share` finds the first factor, and all slots share the second.
 */
#include "codegen/lower/lower.h"

#include "codegen/schedule/survey/repeated_exp.h"

/* Whether each thread meets the same elements in both loops, all in one tile. */
static bool hold_same_elements(const Op *reduce, const Op *loop) {
    Layout a = loop_layout(reduce), b = loop_layout(loop);
    return loop_is_team(reduce) && loop_is_team(loop) && a.steps == 1 && b.steps == 1 && a.vector == b.vector &&
           a.repeat == b.repeat && a.whole_vectors == b.whole_vectors && a.margins == b.margins;
}

bool lower_reused_exp(Lowering *l, const Op *op) {
    RepeatedExp found;
    if (!find_repeated_exp(op, l->arena, &found) || !hold_same_elements(op_parent(found.maximum), op_parent(op)))
        return false;
    Tile partial = tile_of(l, op_result(found.maximum, 0)), own = tile_new(l, partial.axes);
    for (int s = 0; s < tile_size(l, own.axes); s++)
        own.slots[s] = build_finite_clamp(&l->b, partial.slots[s]);
    Type type = op_result(op, 0)->type;
    Tile x = operand_tile(l, found.difference, 0), top = operand_tile(l, found.difference, 1);
    Tile known = tile_apply(l, OP_EXP, type, (Tile[3]){tile_binary(l, OP_SUB, x, own)});
    Tile factor = tile_apply(l, OP_EXP, type, (Tile[3]){tile_binary(l, OP_SUB, own, top)});
    if (found.divisor)
        factor = tile_binary(l, OP_DIV, factor, tile_of(l, found.divisor));
    tile_bind(l, op_result(op, 0), tile_binary(l, OP_MUL, known, factor));
    return true;
}
