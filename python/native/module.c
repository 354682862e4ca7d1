/* kiln._native: libkiln for the Python package, in Python's stable ABI. _native.pyi describes each function. */
#include "python/native/values.h"

#include "python/native/streams.h"
#include "python/native/xla.h"

#include <dlfcn.h>
#include <string.h>

#define FUNCTION_CAPSULE "kiln_function"

/* The first argument. NULL after an exception. */
static const kiln_function *read_function(PyObject *const *args, Py_ssize_t count, Py_ssize_t wanted) {
    if (count == wanted)
        return PyCapsule_GetPointer(args[0], FUNCTION_CAPSULE);
    PyErr_Format(PyExc_TypeError, "expected %zd arguments", wanted);
    return NULL;
}

/* A library is never unloaded: queued launches, graphs and faults point into it. */
static PyObject *open_function(PyObject *module, PyObject *args) {
    (void)module;
    const char *path, *symbol;
    if (!PyArg_ParseTuple(args, "ys", &path, &symbol))
        return NULL;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *function = library ? dlsym(library, symbol) : NULL;
    return function ? PyCapsule_New(function, FUNCTION_CAPSULE, NULL) : PyErr_Format(PyExc_OSError, "%s", dlerror());
}

static PyObject *architecture(PyObject *module, PyObject *args) {
    (void)module;
    int gpu;
    if (!PyArg_ParseTuple(args, "i", &gpu))
        return NULL;
    kiln_stream *stream;
    kiln_status status = streams_find(gpu, NULL, &stream);
    if (status)
        return raise_status(status, kiln_error(stream));
    return PyUnicode_FromString(kiln_stream_codes(stream) & KILN_CODE_SM_90A ? "sm_90a" : "sm_80");
}

static PyObject *shape_tuple(const int64_t *sizes, int rank) {
    PyObject *shape = PyTuple_New(rank);
    for (int axis = 0; shape && axis < rank; axis++) {
        PyObject *size = PyLong_FromLongLong(sizes[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *missing_shapes(PyObject *module, PyObject *const *args, Py_ssize_t num_args) {
    (void)module;
    const kiln_function *function = read_function(args, num_args, 2);
    if (!function)
        return NULL;
    int count = function->num_parameters;
    kiln_value values[count + 1];
    Storage storage[count + 1];
    int64_t shapes[count + 1][KILN_MAX_RANK];
    if (!values_read(function, args[1], values, storage))
        return NULL;
    kiln_status status = kiln_infer_shapes(NULL, function, values, count, shapes);
    if (status)
        return raise_status(status, kiln_error(NULL));
    PyObject *found = PyDict_New();
    for (int i = 0; found && i < count; i++) {
        if (function->parameters[i].role != KILN_ARRAY || values[i].kind != KILN_ABSENT)
            continue;
        PyObject *position = PyLong_FromLong(i), *shape = shape_tuple(shapes[i], function->parameters[i].rank);
        if (!position || !shape || PyDict_SetItem(found, position, shape) != 0)
            Py_CLEAR(found);
        Py_XDECREF(position);
        Py_XDECREF(shape);
    }
    return found;
}

static bool needs_other_code(kiln_stream *stream, kiln_status status) {
    return status == KILN_REFUSED && strcmp(kiln_error(stream), KILN_BUILT_FOR_OTHER_CALLS) == 0;
}

static PyObject *call(PyObject *module, PyObject *const *args, Py_ssize_t num_args) {
    (void)module;
    Py_ssize_t num_builds = num_args == 4 ? PyTuple_Size(args[0]) : 0;
    if (num_builds < 1)
        return PyErr_Format(PyExc_TypeError, "expected a tuple of functions, and 3 more arguments");
    const kiln_function *builds[num_builds];
    for (Py_ssize_t i = 0; i < num_builds; i++)
        if (!(builds[i] = PyCapsule_GetPointer(PyTuple_GetItem(args[0], i), FUNCTION_CAPSULE)))
            return NULL;
    int count = builds[0]->num_parameters, gpu = (int)PyLong_AsLong(args[2]);
    void *handle = PyLong_AsVoidPtr(args[3]);
    kiln_value values[count + 1];
    Storage storage[count + 1];
    if (PyErr_Occurred() || !values_read(builds[0], args[1], values, storage))
        return NULL;
    kiln_stream *stream;
    PyThreadState *thread = PyEval_SaveThread();
    kiln_status status = streams_find(gpu, handle, &stream);
    bool pending = !status;
    for (Py_ssize_t i = 0; i < num_builds && pending; i++) {
        status = streams_call(stream, builds[i], values, count);
        pending = needs_other_code(stream, status);
    }
    PyEval_RestoreThread(thread);
    return status && !pending ? raise_status(status, kiln_error(stream)) : PyBool_FromLong(!pending);
}

static PyObject *synchronize(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    kiln_stream *failed = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    kiln_status status = streams_synchronize(&failed);
    PyEval_RestoreThread(thread);
    return status ? raise_status(status, kiln_error(failed)) : Py_NewRef(Py_None);
}

static PyObject *register_for_xla(PyObject *module, PyObject *const *args, Py_ssize_t num_args) {
    (void)module;
    const kiln_function *function = read_function(args, num_args, 2);
    int64_t key = function ? PyLong_AsLongLong(args[1]) : 0;
    if (PyErr_Occurred())
        return NULL;
    return xla_register(key, function) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *xla_handlers(PyObject *module, PyObject *args) {
    (void)module, (void)args;
    return Py_BuildValue("{sNsN}", "cpu", PyCapsule_New((void *)xla_call_on_cpu, NULL, NULL), "CUDA",
                         PyCapsule_New((void *)xla_call_on_gpu, NULL, NULL));
}

#define METHOD(name, convention) {#name, (PyCFunction)(void (*)(void))(name), convention, NULL}

static PyMethodDef methods[] = {
    METHOD(open_function, METH_VARARGS),   METHOD(architecture, METH_VARARGS),
    METHOD(missing_shapes, METH_FASTCALL), METHOD(call, METH_FASTCALL),
    METHOD(synchronize, METH_NOARGS),      METHOD(register_for_xla, METH_FASTCALL),
    METHOD(xla_handlers, METH_NOARGS),     {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kiln._native", .m_size = -1, .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
