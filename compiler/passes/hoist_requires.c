/* Test every `require` before the first grid, so that a refused call has launched nothing.
 *
 *                                   scan 0, %T (%t) { require (lt %t, %N) }
 *   scan 0, %T (%t) {               scan 0, %T (%t) {
 *     require (lt %t, %N)     =>      grid …
 *     grid …                        }
 *   }
 *
 * The host reads no arrays, so a copy of its code without the grids takes the same path as the original. */
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/passes.h"

/* Erases the ops of one kind, be that `op` itself or ops in it. Returns whether `op` is left. */
static bool strip(Op *op, OpKind kind) {
    if (op->kind == kind) {
        op_erase(op);
        return false;
    }
    VEC_FOR(region, &op->regions)
        FOR_OPS_SAFE(inner, *region)
            strip(inner, kind);
    return true;
}

bool pass_hoist_requires(Function *fn) {
    Op *first = fn->body->first, *last = NULL;
    while (first && !op_holds_kind(first, OP_GRID))
        first = first->next;
    for (Op *op = first; op; op = op->next)
        if (op_holds_kind(op, OP_REQUIRE))
            last = op;
    if (!last)
        return false;

    Arena scratch = {0};
    Map copies = {.arena = &scratch};
    Builder b = builder_before(first);
    for (Op *op = first, *end = last->next, *next; op != end; op = next) {
        next = op->next;
        Op *copy = clone_op(&b, op, &copies);
        if (strip(copy, OP_GRID) && strip(copy, OP_PRINT))
            strip(copy, OP_SCRATCH);
        strip(op, OP_REQUIRE);
    }
    arena_release(&scratch);
    return true;
}
