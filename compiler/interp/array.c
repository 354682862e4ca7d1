#include "compiler/interp/array.h"

#include "compiler/ir/eval.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <assert.h>
#include <inttypes.h>

const char *array_name(const Array *array) { return array->value->name ? array->value->name : "scratch"; }

const char *array_element_name(const Array *array, int64_t offset, Arena *arena) {
    if (array->strided)
        return arena_printf(arena, "the element of %s at offset %" PRId64, array_name(array), offset);
    Text name = {.arena = arena};
    text_printf(&name, "%s[", array_name(array));
    for (int axis = 0; axis < array->rank; axis++)
        text_printf(&name, "%s%" PRId64, axis ? ", " : "", offset / array->strides[axis] % array->sizes[axis]);
    text_puts(&name, "]");
    return text_string(&name);
}

/* Sets the strides and the range of offsets of an array that has elements. False if a count of bytes overflows. */
static bool lay_out(Array *array, const Bits *strides) {
    assert(array->rank >= 1 && array->rank <= MAX_RANK);
    int64_t elements = 1, highest = 0, bytes;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t stride = array->strided ? (int64_t)strides[axis] : elements, reach;
        int64_t *end = stride < 0 ? &array->lowest : &highest;
        array->strides[axis] = stride;
        if (__builtin_mul_overflow(elements, array->sizes[axis], &elements) ||
            __builtin_mul_overflow(stride, array->sizes[axis] - 1, &reach) || __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return !__builtin_sub_overflow(highest, array->lowest, &array->extent) &&
           !__builtin_add_overflow(array->extent, 1, &array->extent) &&
           !__builtin_mul_overflow(max_i64(elements, array->extent), array->element_bytes, &bytes);
}

static void set_shape(Run *run, Array *array, const Bits *operands) {
    bool empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->sizes[axis] = (int64_t)operands[axis];
        empty |= size == 0;
        if (size < 0)
            run_refuse(run, array->value->op, "%s has a negative size, %" PRId64, array_name(array), size);
    }
    array->lowest = array->extent = 0;
    if (!empty && !run->stopped && !lay_out(array, operands + array->rank))
        run_refuse(run, array->value->op, "the size of %s overflows", array_name(array));
}

static void bind_argument(Run *run, Array *array) {
    const Op *op = array->value->op;
    array->data = run->arguments[op_attr(op, ATTR_POSITION, 0)].data;
    if (array->extent && !array->data)
        run_refuse(run, op, "%s is null", array_name(array));
    else if (array->extent && (uintptr_t)array->data % (uintptr_t)array->element_bytes)
        run_refuse(run, op, "%s is not aligned to its elements", array_name(array));
}

/* Scratch keeps its memory from one declaration to the next, where that is enough. */
static void allocate(Run *run, Array *array, int64_t copies) {
    int64_t elements;
    if (__builtin_mul_overflow(array->extent, copies, &elements))
        elements = INT64_MAX;
    if (elements <= array->capacity)
        return;
    array_release(array);
    array->data = pages_create(elements, (size_t)array->element_bytes);
    array->capacity = array->data ? elements : 0;
    if (!array->data)
        run_refuse(run, array->value->op, "out of memory: %s needs %" PRId64 " bytes", array_name(array),
                   array->extent * array->element_bytes);
}

/* The workspace that is live at `op`: its own, and what is declared before it in the regions around it. */
static int64_t workspace_held(const Run *run, const Op *op) {
    int64_t bytes = 0;
    for (; op; op = op->prev ? op->prev : op_parent(op))
        if (op->kind == OP_SCRATCH) {
            const Array *array = run->arrays[op_result(op, 0)->id];
            bytes += array->extent * array->element_bytes;
        }
    return bytes;
}

static Array *array_create(Run *run, const Value *value) {
    Array *array = ARENA_NEW(&run->arena, Array);
    *array = (Array){.value = value,
                     .type = value->type,
                     .space = array_space(value),
                     .element_bytes = type_bytes(value->type),
                     .rank = array_rank(value),
                     .strided = array_is_strided(value)};
    array->shadow.watched = !array_is_read_only(value);
    // On a device an `out` array holds what the caller left there, and only the source says that this is unspecified.
    bool is_out = op_attr(value->op, ATTR_ACCESS, ACCESS_IN) == ACCESS_OUT;
    array->shadow.starts_unwritten = value->op->kind != OP_ARRAY || (is_out && run->fn->stage != STAGE_THREAD);
    return array;
}

Array *array_declare(Run *run, const Op *op, const Bits *operands, int64_t copies) {
    Array **known = &run->arrays[op_result(op, 0)->id];
    if (!*known)
        *known = array_create(run, op_result(op, 0));
    Array *array = *known;
    set_shape(run, array, operands);
    if (run->stopped)
        return NULL;
    if (op->kind == OP_ARRAY)
        bind_argument(run, array);
    else
        allocate(run, array, copies);
    if (run->stopped)
        return NULL;
    array->shadow.length = op->kind == OP_ARRAY ? array->extent : array->capacity;
    array->shadow.born = ++run->order.now;
    if (op->kind == OP_SCRATCH && array->space == SPACE_DEVICE)
        run->peak_workspace_bytes = max_i64(run->peak_workspace_bytes, workspace_held(run, op));
    return array;
}

void array_release(Array *array) {
    if (array->capacity)
        pages_destroy(array->data, array->capacity, (size_t)array->element_bytes);
    shadow_release(&array->shadow);
}

void array_write(Run *run, Array *array, int64_t offset, const Step *step, Bits bits) {
    if (run->options.checking)
        shadow_touch(run, array, offset, TOUCH_WRITE, step);
    bits_store(array->type, array_address(array, offset), bits);
}

Bits array_update(Run *run, Array *array, int64_t offset, const Step *step, Bits bits) {
    if (run->options.checking)
        shadow_touch(run, array, offset, TOUCH_UPDATE, step);
    Type type = array->type;
    OpKind kind = monoid_op((Monoid)op_attr(step->op, ATTR_MONOID, MONOID_ADD));
    Bits old = bits_load(type, array_address(array, offset));
    bits_store(type, array_address(array, offset), eval_elementwise(kind, type, type, (Bits[]){old, bits}));
    return old;
}
