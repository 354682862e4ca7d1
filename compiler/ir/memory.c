#include "compiler/ir/memory.h"

int64_t array_constant_elements(const Value *array) {
    int64_t elements = 1;
    for (int axis = 0; axis < array_rank(array); axis++)
        if (__builtin_mul_overflow(elements, (int64_t)array_size(array, axis)->bits, &elements))
            elements = INT64_MAX;
    return elements;
}

enum { DMA_FROM, DMA_PREDICATE, DMA_TO, DMA_SEMAPHORE, DMA_SLOT, DMA_STARTS };

static Window window_of(const Op *dma, int array, AttrKey axes, int *next) {
    Window window = {.array = op_operand(dma, array), .sliced_axes = (unsigned)op_attr(dma, axes, 0)};
    for (int axis = 0; axis < array_rank(window.array); axis++)
        window.starts[axis] = op_operand(dma, (*next)++);
    return window;
}

Transfer transfer_of(const Op *dma) {
    Transfer transfer = {.predicate = op_operand(dma, DMA_PREDICATE),
                         .semaphore = op_operand(dma, DMA_SEMAPHORE),
                         .slot = op_operand(dma, DMA_SLOT)};
    int next = DMA_STARTS;
    transfer.from = window_of(dma, DMA_FROM, ATTR_FROM_AXES, &next);
    transfer.to = window_of(dma, DMA_TO, ATTR_TO_AXES, &next);
    while (next < dma->operands.count)
        transfer.sizes[transfer.num_sizes++] = op_operand(dma, next++);
    return transfer;
}

static void add_window(Op *dma, const Window *window, AttrKey axes) {
    for (int axis = 0; axis < array_rank(window->array); axis++)
        op_add_operand(dma, window->starts[axis]);
    op_set_attr(dma, axes, window->sliced_axes);
}

Op *build_transfer(Builder *b, const Transfer *transfer) {
    Value *head[] = {transfer->from.array, transfer->predicate, transfer->to.array, transfer->semaphore,
                     transfer->slot};
    Op *dma = build_op(b, OP_DMA, head, COUNT_OF(head));
    add_window(dma, &transfer->from, ATTR_FROM_AXES);
    add_window(dma, &transfer->to, ATTR_TO_AXES);
    for (int i = 0; i < transfer->num_sizes; i++)
        op_add_operand(dma, transfer->sizes[i]);
    return dma;
}

static bool any_op(const Op *op, bool (*test)(const Op *op, const void *subject), const void *subject) {
    if (test(op, subject))
        return true;
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            if (test(inner, subject))
                return true;
    return false;
}

static bool has_flags(const Op *op, const void *flags) {
    return op->kind != OP_YIELD && op_has(op, *(const unsigned *)flags);
}

static bool has_kind(const Op *op, const void *kind) { return op->kind == *(const OpKind *)kind; }

static bool reads(const Op *op, const void *array) {
    if (op->kind == OP_WAIT || op_has(op, ASYNC))
        return !array_is_read_only(array);
    return op_has(op, READS) && op_operand(op, 0) == array;
}

static bool writes(const Op *op, const void *array) {
    if (op->kind == OP_WAIT || op_has(op, ASYNC))
        return !array_is_read_only(array);
    return op_has(op, WRITES) && op_operand(op, op->kind == OP_DMA ? DMA_TO : 0) == array;
}

bool op_holds(const Op *op, unsigned flags) { return any_op(op, has_flags, &flags); }

bool op_holds_kind(const Op *op, OpKind kind) { return any_op(op, has_kind, &kind); }

bool op_may_read(const Op *op, const Value *array) { return any_op(op, reads, array); }

bool op_may_write(const Op *op, const Value *array) { return !array_is_read_only(array) && any_op(op, writes, array); }
