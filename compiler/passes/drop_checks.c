/* For `--unchecked`: take the author's word that no check fails. Each check goes, and so does its subject in the
 * predicates of the accesses that it covers. The author's own conditions stay, and so does every `require`. */
#include "compiler/passes/guards.h"
#include "compiler/passes/passes.h"

static bool drop_check(Builder *b, Op *op, void *prover) {
    if (op->kind != OP_CHECK)
        return false;
    replace_in_predicates(prover, op->parent, op_operand(op, 0), &(Parts){0}, const_bool(b->fn, true));
    Parts parts = parts_of(op_operand(op, 0), OP_OR);
    for (int i = 0; i < parts.count; i++) {
        Parts excuses = parts;
        parts_remove(&excuses, i);
        replace_in_predicates(prover, op->parent, parts.items[i], &excuses, const_bool(b->fn, true));
    }
    op_erase(op);
    return true;
}

bool pass_drop_checks(Function *fn) { return rewrite_with_prover(fn, drop_check); }
