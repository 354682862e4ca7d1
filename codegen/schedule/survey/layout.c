#include "codegen/schedule/survey/layout.h"

Layout loop_layout(const Op *loop) {
    return (Layout){.vector = (int)op_attr(loop, ATTR_VECTOR, 1),
                    .spread = (int)op_attr(loop, ATTR_SPREAD, 1),
                    .spacing = (int)op_attr(loop, ATTR_SPACING, 1),
                    .repeat = (int)op_attr(loop, ATTR_REPEAT, 1),
                    .steps = (int)op_attr(loop, ATTR_STEPS, loop->kind == OP_GRID),
                    .whole_vectors = op_has_attr(loop, ATTR_WHOLE_VECTORS),
                    .margins = op_has_attr(loop, ATTR_MARGINS)};
}

static void set_unless(Op *op, AttrKey key, int number, int usual) {
    if (number == usual)
        op_remove_attr(op, key);
    else
        op_set_attr(op, key, number);
}

void loop_set_layout(Op *loop, Layout layout) {
    set_unless(loop, ATTR_VECTOR, layout.vector, 1);
    set_unless(loop, ATTR_SPREAD, layout.spread, 1);
    set_unless(loop, ATTR_SPACING, layout.spread > 1 ? layout.spacing : 1, 1);
    set_unless(loop, ATTR_REPEAT, layout.repeat, 1);
    set_unless(loop, ATTR_STEPS, layout.steps > 0 ? layout.steps : loop->kind == OP_GRID, loop->kind == OP_GRID);
    set_unless(loop, ATTR_WHOLE_VECTORS, layout.whole_vectors, false);
    set_unless(loop, ATTR_MARGINS, layout.margins, false);
}

void loop_suggest_tile(Op *loop, int64_t tile) {
    op_set_attr(loop, ATTR_TILE, tile);
    op_set_attr(loop, ATTR_UNASKED, 1);
}

Layout team_layout(const Op *op) {
    if (loop_is_team(op))
        return loop_layout(op);
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            if (loop_is_team(inner))
                return loop_layout(inner);
    return SERIAL_LAYOUT;
}

Scope team_scope(Layout team, int lanes, int threads) {
    int reach = team.spread * team.spacing;
    return reach <= lanes ? SCOPE_WARP : reach <= threads ? SCOPE_BLOCK : SCOPE_CLUSTER;
}
