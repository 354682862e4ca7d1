/* Say whether each transfer is proved tile-aligned. On a target with no asynchronous copies it then becomes plain loops
 * where it is issued, so there is nothing left to wait for. For the other targets see transfers/transfers.h.
 *
 *   dma %x[%s +: %n] -> %buf[0 +: %n]      =>    each %k in 0..%n { store %buf[%k] = load %x[%s + %k] }
 *   wait %ready[0]
 */
#include "codegen/schedule/passes.h"

#include "codegen/schedule/transfers/copies.h"
#include "codegen/schedule/transfers/transfers.h"

static bool expand_transfer(Builder *b, Op *op, void *target) {
    if (op->kind != OP_DMA)
        return false;
    Transfer transfer = transfer_of(op);
    // The analysis builds offsets, which nothing else needs.
    Op *aside = build_if(b, const_bool(b->fn, true));
    remark_alignment(&(Builder){b->fn, op_region(aside, 0), NULL, b->span}, &transfer);
    op_erase(aside);
    if (((const Target *)target)->copies_async)
        return false;
    build_element_copy(b, &transfer);
    op_erase(op);
    return true;
}

bool pass_expand_dma(Function *fn, const Target *target) {
    bool changed = rewrite_region(fn->body, expand_transfer, (void *)target);
    return drop_idle_semaphores(fn->body) || changed;
}
