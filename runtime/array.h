/* Where an array's elements lie, and whether two of them coincide. */
#pragma once

#include "runtime/stream.h"

#pragma GCC visibility push(hidden)

/* Far beyond any memory, and small enough that sums of a few spans cannot overflow. */
#define MAX_ARRAY_BYTES (INT64_C(1) << 60)

typedef struct {
    const char *name;
    int bytes;
    uint8_t dlpack_code;
} TypeInfo;

extern const TypeInfo kiln_types[KILN_F64 + 1];

typedef struct {
    const char *name;
    uint64_t address;
    int element_bytes, rank;
    const int64_t *sizes;
    const int64_t *strides; // In elements. NULL if it is dense.
    bool written;

    uint64_t lowest; // The address of its lowest byte.
    int64_t bytes;   // From there to the end of its highest element; 0 if it is empty.
} Array;

/* Sets `lowest` and `bytes`, or refuses a negative or overflowing size with a message that starts with `owner`. */
kiln_status kiln_measure_array(kiln_stream *stream, const char *owner, Array *array);

/* These take measured arrays that have elements. True is certain; a search that takes too long gives false. */
bool kiln_arrays_overlap(const Array *a, const Array *b);
bool kiln_array_overlaps_itself(const Array *array);

#pragma GCC visibility pop
