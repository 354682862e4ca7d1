/* Arrays in the host's memory: the arguments and results of a call. Their elements live in an arena. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    int rank;
    int64_t sizes[MAX_RANK];
} Shape;

typedef struct {
    Type type;
    Shape shape;
    bool column_major;
    const StructType *record; // Of an array of structs. Its type and its last axis are then those of the units.
    char *data;               // Aligned to ARRAY_ALIGNMENT, as a device's allocations are. NULL until allocated.
} Array;

enum { ARRAY_ALIGNMENT = 256, ARRAY_MAX_PRINTED = 10000 };

/* As `[2, 3]`. */
const char *shape_text(Arena *arena, const Shape *shape);
/* False if a size is negative, or if the sizes other than 0 multiply to more bytes than an i64 counts. */
bool shape_fits(const Shape *shape, Type type);

/* These need a shape that fits. */
int64_t array_elements(const Array *array);
int64_t array_bytes(const Array *array);
int64_t array_dense_stride(const Array *array, int axis); // In elements.

static inline Bits array_get(const Array *array, int64_t offset) {
    return bits_load(array->type, array->data + offset * type_bytes(array->type));
}
static inline void array_set(Array *array, int64_t offset, Bits bits) {
    bits_store(array->type, array->data + offset * type_bytes(array->type), bits);
}

/* Gives it zeroed elements. False if the shape does not fit, or needs more memory than the machine has. */
bool array_allocate(Array *array, Arena *arena);
Array array_copy(const Array *array, Arena *arena);
/* Each element by the language's cast. The result may share the original's elements. */
Array array_converted(const Array *array, Type type, Arena *arena);
Array array_row_major(const Array *array, Arena *arena);
/* One field of each struct, as a plain row-major array. */
Array array_field(const Array *structs, const Field *field, Arena *arena);
void array_set_field(Array *structs, const Field *field, const Array *values);
/* Standard normal floats, integers from 0 to 3, or fair bools: the same ones whenever the seed is the same. */
void array_fill_random(Array *array, uint64_t seed);

/* The indices of an element, as `[1, 2]`. */
const char *array_place_text(Arena *arena, const Array *array, int64_t offset);
/* A row-major array as a nested literal on one line. Past ARRAY_MAX_PRINTED elements, only each axis's ends are shown.
 * Returns whether all was. */
bool array_print(Text *out, const Array *array);
