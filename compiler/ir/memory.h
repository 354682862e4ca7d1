/* Arrays, the ops that touch them, and what an op with regions does as a whole. */
#pragma once

#include "compiler/ir/builder.h"

static inline bool array_is_strided(const Value *array) { return op_has_attr(array->op, ATTR_STRIDED); }
static inline int array_rank(const Value *array) { return array->op->operands.count / (1 + array_is_strided(array)); }
static inline Value *array_size(const Value *array, int axis) { return op_operand(array->op, axis); }
/* Of a strided array, in elements. */
static inline Value *array_stride(const Value *array, int axis) {
    return op_operand(array->op, array_rank(array) + axis);
}
static inline Space array_space(const Value *array) {
    return (Space)op_attr(array->op, ATTR_SPACE, array->op->kind == OP_SEMAPHORE ? SPACE_POINT : SPACE_DEVICE);
}
static inline bool array_is_read_only(const Value *array) {
    return op_attr(array->op, ATTR_ACCESS, ACCESS_INOUT) == ACCESS_IN;
}
/* Of an array whose sizes are all constants; INT64_MAX if that overflows. */
int64_t array_constant_elements(const Value *array);

/* For ops with the ACCESS flag. In thread IR the one index is an offset. */
static inline Value *access_array(const Op *op) { return op_operand(op, 0); }
static inline Value *access_predicate(const Op *op) { return op_operand(op, 1); }
static inline int access_num_indices(const Op *op) {
    return op_has(op, THREAD_ONLY) ? 1 : array_rank(access_array(op));
}
static inline Value *access_index(const Op *op, int axis) { return op_operand(op, 2 + axis); }
/* The first value written. */
static inline Value *access_value(const Op *op) { return op_operand(op, 2 + access_num_indices(op)); }

/* The operands of an access in thread IR, after its array and its predicate. */
enum { OFFSET_OPERAND = 2, FIRST_WRITTEN_OPERAND = 3, MBARRIER_AMOUNT = 3, SEND_RANK = 4 };
/* The operands of `bulk_load`, `bulk_store` and `copy_async`, after those of the shared access. */
enum { COPY_DEVICE_ARRAY = 3, COPY_DEVICE_OFFSET, COPY_BYTES, COPY_READ_BYTES };
/* Where an op that completes on an mbarrier has its array. The offset follows, and is the last operand. */
static inline int signalled_operand(const Op *op) { return op->operands.count - 2; }

/* One side of a transfer. Axes that are not sliced hold one index. */
typedef struct {
    Value *array;
    Value *starts[MAX_RANK];
    unsigned sliced_axes; // Bit n for axis n.
} Window;

/* A `dma` op. The k-th sliced axis of each side has sizes[k] elements. If the predicate is true, the sizes are not
 * negative, and unless one is 0 both windows are in range. A transfer with no `signal` has a semaphore of its own.
 * Operands: from, predicate, to, semaphore, slot, from's starts, to's starts, sizes. */
typedef struct {
    Window from, to;
    Value *predicate, *semaphore, *slot;
    Value *sizes[MAX_RANK];
    int num_sizes;
} Transfer;

Transfer transfer_of(const Op *dma);
Op *build_transfer(Builder *b, const Transfer *transfer);

/* Whether the op, or one inside it, has any of these flags. A yield does not count. */
bool op_holds(const Op *op, unsigned flags);
bool op_holds_kind(const Op *op, OpKind kind);
/* Whether the op, or one inside it, may read or write the array. A `wait` completes transfers, so it counts as
 * reading and writing every array that is not read-only. */
bool op_may_read(const Op *op, const Value *array);
bool op_may_write(const Op *op, const Value *array);
