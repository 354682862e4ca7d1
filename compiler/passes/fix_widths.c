/* Give a grid copies for the usual widths of a head, where a dimension is both the depth of a score and the range of
 * the outputs that share it.
 *
 *   grid { each %d in 0..%D {                   if %D == 64 { grid { each %d in 0..64 { reduce %j { reduce %e in 0..64
 *     reduce %j { reduce %e in 0..%D …    =>    } else if %D == 128 { … } else { the grid }
 *
 * Only outputs whose count is known can stay in registers together, and so share one pass: see move_into_each.h. */
#include "compiler/ir/clone.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/passes.h"

static const int USUAL_WIDTHS[] = {64, 128};

static bool spans(const Op *loop, const Value *width) {
    return value_is_int(loop_lo(loop), 0) && loop_hi(loop) == width;
}

/* The dimension, if the op is a product in such a score; else NULL. */
static Value *shared_width(const Op *op) {
    const Op *score = op_parent(op);
    if (!op_is_narrow_product(op) || score->kind != OP_REDUCE || !value_def(loop_hi(score), OP_PARAM) ||
        !spans(score, loop_hi(score)))
        return NULL;
    const Op *keys = op_enclosing(score, OP_REDUCE);
    for (const Op *loop = keys; loop; loop = op_parent(loop))
        if ((loop->kind == OP_EACH || loop->kind == OP_GRID) && spans(loop, loop_hi(score)))
            return loop_hi(score);
    return NULL;
}

static bool fix_width(Op *grid, Arena *arena) {
    Value *width = NULL;
    FOR_NESTED_OPS(op, loop_body(grid))
        width = width ? width : shared_width(op);
    for (int i = 0; width && i < COUNT_OF(USUAL_WIDTHS); i++) {
        Builder b = builder_before(grid);
        Value *usual = const_int(b.fn, width->type, USUAL_WIDTHS[i]);
        Region *otherwise = op_region(build_branch(&b, build_binary(&b, OP_EQ, width, usual)), 1);
        Map values = {.arena = arena};
        map_put(&values, width, usual);
        clone_op(&b, grid, &values);
        op_move(grid, otherwise, otherwise->last);
    }
    if (width)
        function_remark(op_function(grid), grid->span, "this grid has faster copies for '%s' of %d and of %d",
                        width->name, USUAL_WIDTHS[0], USUAL_WIDTHS[1]);
    return width != NULL;
}

bool pass_fix_widths(Function *fn) {
    if (fn->stage != STAGE_LOOP)
        return false;
    Arena arena = {0};
    bool changed = false;
    OpList grids = function_grids(fn, &arena);
    VEC_FOR(grid, &grids)
        changed |= fix_width(*grid, &arena);
    arena_release(&arena);
    return changed;
}
