#include "runtime/array.h"

#include "runtime/dlpack_layout.h"

#include <inttypes.h>

const TypeInfo kiln_types[] = {
    [KILN_BOOL] = {"bool", 1, DLPACK_BOOL},   [KILN_I8] = {"i8", 1, DLPACK_INT},
    [KILN_I16] = {"i16", 2, DLPACK_INT},      [KILN_I32] = {"i32", 4, DLPACK_INT},
    [KILN_I64] = {"i64", 8, DLPACK_INT},      [KILN_U8] = {"u8", 1, DLPACK_UINT},
    [KILN_U16] = {"u16", 2, DLPACK_UINT},     [KILN_U32] = {"u32", 4, DLPACK_UINT},
    [KILN_U64] = {"u64", 8, DLPACK_UINT},     [KILN_F16] = {"f16", 2, DLPACK_FLOAT},
    [KILN_BF16] = {"bf16", 2, DLPACK_BFLOAT}, [KILN_F32] = {"f32", 4, DLPACK_FLOAT},
    [KILN_F64] = {"f64", 8, DLPACK_FLOAT},
};

/* The elements from a strided array's lowest to its highest, and how many of them lie below its first. */
static bool measure_strides(const Array *array, int64_t *span, int64_t *below) {
    *span = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t reach;
        if (__builtin_mul_overflow(array->sizes[axis] - 1, array->strides[axis], &reach) || reach > MAX_ARRAY_BYTES ||
            reach < -MAX_ARRAY_BYTES)
            return false;
        *span += reach < 0 ? -reach : reach;
        *below += reach < 0 ? -reach : 0;
        if (*span > MAX_ARRAY_BYTES)
            return false;
    }
    return true;
}

kiln_status kiln_measure_array(kiln_stream *stream, const char *owner, Array *array) {
    int64_t elements = 1, below = 0;
    bool empty = false, overflows = false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->sizes[axis];
        if (size < 0 && size != INT64_MIN)
            return kiln_fail(stream, KILN_REFUSED, "%s: '%s' has a negative size (%" PRId64 ") on axis %d", owner,
                             array->name, size, axis);
        empty |= size == 0;
        overflows |= size == INT64_MIN || __builtin_mul_overflow(elements, size ? size : 1, &elements);
    }
    if (empty)
        elements = 0;
    else if (array->strides && !overflows)
        overflows = !measure_strides(array, &elements, &below);
    if (overflows || __builtin_mul_overflow(elements, array->element_bytes, &array->bytes) ||
        array->bytes > MAX_ARRAY_BYTES)
        return kiln_fail(stream, KILN_REFUSED, "%s: the size of '%s' overflows", owner, array->name);
    array->lowest = array->address - (uint64_t)(below * array->element_bytes);
    return KILN_OK;
}
