/* The lowering writes each op out for a whole tile, so an epilogue would hold every step's values for all the sums at
 * once, beside the sums themselves. Taken in the order of its stores it needs few registers, and they start sooner. */
#include "codegen/lower/matrix/block.h"

static bool can_sink(const Op *op) { return op_has(op, ELEMENTWISE) || op->kind == OP_PACK; }

/* `unplaced` holds the ops that may still move. */
static void pull_operands(Map *unplaced, const Op *user, Op *before) {
    VEC_FOR(use, &user->operands) {
        Op *op = (*use)->value->op;
        if (!op || !map_get(unplaced, op))
            continue;
        map_put(unplaced, op, NULL);
        op_move(op, before->parent, before);
        pull_operands(unplaced, op, op);
    }
}

void sink_epilogue(Block *k) {
    Op *first = NULL, *end = k->b->before;
    for (Op *op = end ? end->prev : k->b->region->last; op && !op->regions.count && op->kind != OP_WGMMA_WAIT;
         op = op->prev)
        first = op;
    Map unplaced = {.arena = k->l->arena};
    OpList ops = {0};
    for (Op *op = first; op && op != end; op = op->next)
        VEC_PUSH(k->l->arena, &ops, op);
    VEC_FOR(op, &ops)
        if (can_sink(*op))
            map_put(&unplaced, *op, *op);
        else
            pull_operands(&unplaced, *op, *op);
    VEC_FOR(op, &ops)
        if (map_get(&unplaced, *op))
            op_move(*op, k->b->region, end);
}
