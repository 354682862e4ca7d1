/* An array during a run: where its elements are, and who has touched them. */
#pragma once

#include "compiler/interp/run.h"
#include "compiler/interp/shadow.h"

#include <string.h>

struct Array {
    const Value *value;
    Type type;
    Space space;
    int element_bytes, rank;
    bool strided;
    int64_t sizes[MAX_RANK], strides[MAX_RANK];
    /* Its elements have offsets from `lowest` to below `lowest + extent`. Scratch may have several copies, for the
     * blocks or the threads that run together: offset n of copy k is then offset `k * extent + n`. */
    int64_t lowest, extent;
    char *data;       // Offset 0.
    int64_t capacity; // The elements that it owns; 0 for a parameter.
    Shadow shadow;
};

/* Executes an `array`, a `scratch` or a `semaphore`, whose operands have these values. NULL if that refuses the run. */
Array *array_declare(Run *run, const Op *op, const Bits *operands, int64_t copies);
void array_release(Array *array);

/* As in `y`, or `y[2, 3]`. */
const char *array_name(const Array *array);
const char *array_element_name(const Array *array, int64_t offset, Arena *arena);

static inline char *array_address(const Array *array, int64_t offset) {
    return array->data + offset * array->element_bytes;
}

static inline bool array_holds(const Array *array, int64_t offset, int64_t count) {
    return count <= array->extent && (Bits)offset - (Bits)array->lowest <= (Bits)(array->extent - count);
}

static inline Bits array_read(Run *run, Array *array, int64_t offset, const Step *step) {
    if (run->options.checking && array->shadow.watched)
        shadow_touch(run, array, offset, TOUCH_READ, step);
    if (array->type != TYPE_F32)
        return bits_load(array->type, array_address(array, offset));
    uint32_t bits;
    memcpy(&bits, array_address(array, offset), sizeof bits);
    return bits;
}

void array_write(Run *run, Array *array, int64_t offset, const Step *step, Bits bits);
/* Applies the step's monoid, and returns the old value. */
Bits array_update(Run *run, Array *array, int64_t offset, const Step *step, Bits bits);
