/* A transfer becomes plain loops where it is issued, so there is nothing left to wait for.
 *
 *   dma %x[%s +: %n] -> %buf[0 +: %n]      =>    each %k in 0..%n { store %buf[%k] = load %x[%s + %k] }
 *   wait %ready[0]
 */
#include "codegen/schedule/passes.h"

#include "compiler/ir/memory.h"

static void window_indices(Builder *b, const Window *window, Value *const *steps, Value **indices) {
    for (int axis = 0; axis < array_rank(window->array); axis++) {
        indices[axis] = window->starts[axis];
        if (window->sliced_axes >> axis & 1)
            indices[axis] = build_binary(b, OP_ADD, indices[axis], *steps++);
    }
}

static void build_copy(Builder *b, const Transfer *transfer, Value **steps, int depth) {
    if (depth == transfer->num_sizes) {
        Value *from[MAX_RANK], *to[MAX_RANK];
        window_indices(b, &transfer->from, steps, from);
        window_indices(b, &transfer->to, steps, to);
        Value *predicate = depth ? const_bool(b->fn, true) : transfer->predicate;
        build_store(b, transfer->to.array, predicate, to, build_load(b, transfer->from.array, predicate, from));
        return;
    }
    // A transfer that faults, or is empty, runs no step of its outermost loop.
    Value *zero = const_i64(b->fn, 0), *size = transfer->sizes[depth], *runs = transfer->predicate;
    for (int i = 1; depth == 0 && i < transfer->num_sizes; i++)
        runs = build_binary(b, OP_AND, runs, build_binary(b, OP_LT, zero, transfer->sizes[i]));
    Op *loop = build_loop(b, OP_EACH, zero, depth ? size : build_select(b, runs, size, zero), "element");
    Builder inner = builder_at_end(loop_body(loop), b->span);
    steps[depth] = loop_index(loop);
    build_copy(&inner, transfer, steps, depth + 1);
    build_yield(&inner, NULL, 0);
}

static bool expand_transfer(Builder *b, Op *op) {
    if (op->kind == OP_DMA) {
        Transfer transfer = transfer_of(op);
        build_copy(b, &transfer, (Value *[MAX_RANK]){0}, 0);
    } else if (op->kind != OP_WAIT) {
        return false;
    }
    op_erase(op);
    return true;
}

static bool erase_semaphore(Builder *b, Op *op) {
    (void)b;
    if (op->kind != OP_SEMAPHORE)
        return false;
    op_erase(op);
    return true;
}

bool pass_expand_dma(Function *fn) {
    bool changed = rewrite_ops(fn, expand_transfer);
    return rewrite_ops(fn, erase_semaphore) || changed;
}
