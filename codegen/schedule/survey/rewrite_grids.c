#include "codegen/schedule/survey/rewrite_grids.h"

typedef struct {
    const Target *target;
    bool (*rewrite)(Builder *b, const Survey *s);
} GridRewrite;

/* A grid that already has its threads was planned by an earlier pass. */
static bool rewrite_if_grid(Builder *b, Op *op, void *context) {
    const GridRewrite *how = context;
    if (op->kind != OP_GRID || op_enclosing(op, OP_GRID) || op_has_attr(op, ATTR_THREADS))
        return false;
    Arena arena = {0};
    Survey s = survey_grid(op, how->target, &arena);
    bool changed = how->rewrite(b, &s);
    arena_release(&arena);
    return changed;
}

bool rewrite_grids(Function *fn, const Target *target, bool (*rewrite)(Builder *b, const Survey *s)) {
    return fn->stage == STAGE_LOOP && rewrite_region(fn->body, rewrite_if_grid, &(GridRewrite){target, rewrite});
}
