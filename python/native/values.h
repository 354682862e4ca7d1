/* Python's objects as the values of a call. */
#pragma once

#include <Python.h>

#include "runtime/tensor.h"

/* What a value points to. */
typedef struct {
    Tensor tensor;
    int64_t shape[KILN_MAX_RANK];
} Storage;

/* Raises the package's exception for a status, and returns NULL. */
PyObject *raise_status(kiln_status status, const char *message);

/* Reads the first items of a list, one for each parameter; the values borrow from them. False after an exception.
 *
 * None is absent. An array is a DLPack capsule, an object with DLPack's exchange interface, or a tuple. A tuple of
 * sizes is an array with no memory, and (capsule,) is an array whose bits are to be read as the parameter's type. */
bool values_read(const kiln_function *function, PyObject *list, kiln_value *values, Storage *storage);
