#include "python/native/values.h"

#define VERSIONED_CAPSULE "dltensor_versioned"
#define UNVERSIONED_CAPSULE "dltensor"

/* DLPackExchangeAPI, which describes a tensor with no Python call and no allocation. */
typedef struct {
    uint32_t major_version, minor_version;
    const void *earlier_version;
    void *unused[3];
    int (*describe)(void *object, Tensor *tensor);
} Exchange;

typedef struct {
    const kiln_function *function;
    const kiln_parameter *parameter;
    PyObject *object;
} Argument;

PyObject *raise_status(kiln_status status, const char *message) {
    PyObject *errors = PyImport_ImportModule("kiln._errors");
    PyObject *error = errors ? PyObject_CallMethod(errors, "from_status", "iy", (int)status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    return NULL;
}

/* Replaces any exception that has been raised. Returns false. */
static bool refuse(const Argument *argument, const char *problem) {
    PyErr_Clear();
    kiln_fail(NULL, KILN_REFUSED, "%s: '%s' %s", argument->function->kernel_name, argument->parameter->name, problem);
    raise_status(KILN_REFUSED, kiln_error(NULL));
    return false;
}

// ---- Scalars

static bool read_real(const Argument *argument, kiln_value *value) {
    *value = (kiln_value){KILN_REAL, {.real = PyFloat_AsDouble(argument->object)}};
    return !PyErr_Occurred() || refuse(argument, "is a scalar, but was not given a number that it can hold");
}

static bool read_scalar(const Argument *argument, kiln_value *value) {
    kiln_type type = argument->parameter->type;
    if (type == KILN_F32 || type == KILN_F64 || !PyLong_Check(argument->object))
        return read_real(argument, value);
    value->kind = KILN_INTEGER;
    value->as.integer =
        type == KILN_U64 ? (int64_t)PyLong_AsUnsignedLongLong(argument->object) : PyLong_AsLongLong(argument->object);
    return !PyErr_Occurred() || refuse(argument, "was given a number out of its type's range");
}

// ---- Arrays

/* NULL if the type has none. The last type's answer is remembered, and the type kept alive. */
static const Exchange *find_exchange(PyObject *type) {
    static PyObject *known_type;
    static const Exchange *known;
    if (type == known_type)
        return known;
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const Exchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (!exchange || exchange->major_version != DLPACK_MAJOR_VERSION || !exchange->describe)
        return NULL;
    PyObject *forgotten = known_type;
    known_type = Py_NewRef(type);
    known = exchange;
    Py_XDECREF(forgotten);
    return exchange;
}

/* CuPy divides a negative stride in bytes as an unsigned number, which loses the sign bits. The capsule has its own
 * copy of the strides, so they are mended in place. */
static void mend_strides(const Tensor *tensor) {
    int64_t bytes = tensor->type_bits / 8, *strides = (int64_t *)tensor->strides;
    for (int axis = 0; tensor->device_type != DLPACK_CPU && strides && bytes && axis < tensor->rank; axis++)
        strides[axis] = (int64_t)((uint64_t)strides[axis] * (uint64_t)bytes) / bytes;
}

/* The capsule stays unconsumed, so it frees the tensor itself. An unversioned one starts with its DLTensor. */
static bool read_capsule(PyObject *object, kiln_value *value, Tensor **tensor) {
    if (PyCapsule_IsValid(object, VERSIONED_CAPSULE)) {
        ManagedTensor *managed = PyCapsule_GetPointer(object, VERSIONED_CAPSULE);
        *value = (kiln_value){KILN_MANAGED_TENSOR, {.tensor = managed}};
        *tensor = &managed->tensor;
    } else if (PyCapsule_IsValid(object, UNVERSIONED_CAPSULE)) {
        *tensor = PyCapsule_GetPointer(object, UNVERSIONED_CAPSULE);
        *value = (kiln_value){KILN_TENSOR, {.tensor = *tensor}};
    } else {
        return false;
    }
    mend_strides(*tensor);
    return true;
}

static bool read_tuple(const Argument *argument, kiln_value *value, Storage *storage) {
    Py_ssize_t count = PyTuple_Size(argument->object);
    Tensor *tensor = &storage->tensor;
    if (count != 1 || !read_capsule(PyTuple_GetItem(argument->object, 0), value, &tensor)) {
        *tensor = (Tensor){.rank = (int32_t)count, .shape = storage->shape};
        for (Py_ssize_t axis = 0; axis < count && axis < KILN_MAX_RANK; axis++)
            storage->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(argument->object, axis));
    }
    kiln_set_tensor_type(tensor, argument->parameter->type);
    return !PyErr_Occurred();
}

static bool read_array(const Argument *argument, kiln_value *value, Storage *storage) {
    Tensor *tensor = &storage->tensor;
    *value = (kiln_value){KILN_TENSOR, {.tensor = tensor}};
    if (PyTuple_Check(argument->object))
        return read_tuple(argument, value, storage);
    if (read_capsule(argument->object, value, &tensor))
        return true;
    const Exchange *exchange = find_exchange((PyObject *)Py_TYPE(argument->object));
    if (!exchange)
        return refuse(argument, "lacks DLPack's exchange interface, which PyTorch has from version 2.10");
    return exchange->describe(argument->object, tensor) == 0 ||
           refuse(argument, "has no plain memory that DLPack can describe");
}

bool values_read(const kiln_function *function, PyObject *list, kiln_value *values, Storage *storage) {
    bool good = true;
    for (int i = 0; i < function->num_parameters && good; i++) {
        Argument argument = {function, &function->parameters[i], PyList_GetItem(list, i)};
        values[i] = (kiln_value){0};
        if (!argument.object)
            good = false;
        else if (argument.object != Py_None && argument.parameter->role == KILN_ARRAY)
            good = read_array(&argument, &values[i], &storage[i]);
        else if (argument.object != Py_None)
            good = read_scalar(&argument, &values[i]);
    }
    return good;
}
