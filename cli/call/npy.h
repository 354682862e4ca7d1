/* NumPy's .npy files: format versions 1 to 3, holding bools, integers or floats in either byte order, or
 * records of those. */
#pragma once

#include "cli/call/array.h"

#include <stdio.h>

/* Reads the array as the file has it, in the host's byte order. Returns NULL, or what is wrong with the file. */
const char *npy_read(FILE *file, Arena *arena, Array *array);
/* The file's bytes before the elements. NumPy has no bf16, so the type must be another. */
Text npy_header(const Array *array, Arena *arena);
/* The name of the NumPy type that holds its values: `float32` for f32 and for bf16. */
const char *npy_type_name(Type type);
