/* What a generated launcher calls: the checks before a call starts, and each launch. */
#include "runtime/function.h"

#include <inttypes.h>

static kiln_status check_array(kiln_stream *stream, const char *kernel, Array *array) {
    kiln_status status = kiln_measure_array(stream, kernel, array);
    if (status || array->bytes == 0)
        return status;
    if (array->address == 0)
        return kiln_fail(stream, KILN_REFUSED, "%s: '%s' is null, but has elements", kernel, array->name);
    if (array->address & (uint64_t)(array->element_bytes - 1))
        return kiln_fail(stream, KILN_REFUSED, "%s: '%s' is misaligned: 0x%" PRIx64 " is not a multiple of %d bytes",
                         kernel, array->name, array->address, array->element_bytes);
    if (array->written && kiln_array_overlaps_itself(array))
        return kiln_fail(stream, KILN_REFUSED, "%s: '%s' is written, but its strides make its elements overlap", kernel,
                         array->name);
    return KILN_OK;
}

static kiln_status check_apart(kiln_stream *stream, const char *kernel, const Array *a, const Array *b) {
    if (!(a->written || b->written) || !a->bytes || !b->bytes || !kiln_arrays_overlap(a, b))
        return KILN_OK;
    return kiln_fail(stream, KILN_REFUSED, "%s: '%s' is written, but overlaps '%s'", kernel, (a->written ? a : b)->name,
                     (a->written ? b : a)->name);
}

static kiln_status check_arrays(kiln_stream *stream, const kiln_function *function, const kiln_alternative *alternative,
                                const uint64_t *arguments) {
    int64_t sizes[kiln_count_axes(function) + 1];
    Array arrays[function->num_parameters + 1];
    alternative->sizes(arguments, sizes);
    kiln_status status = KILN_OK;
    for (int i = 0, count = 0, axis = 0; i < function->num_parameters && !status; i++) {
        const kiln_parameter *parameter = &function->parameters[i];
        if (parameter->role != KILN_ARRAY)
            continue;
        Array *array = &arrays[count++];
        *array = (Array){.name = parameter->name,
                         .address = arguments[i],
                         .element_bytes = kiln_types[parameter->type].bytes,
                         .rank = parameter->rank,
                         .sizes = &sizes[axis],
                         .strides = parameter->strided ? (const int64_t *)&arguments[i + 1] : NULL,
                         .written = parameter->access != KILN_IN};
        axis += parameter->rank;
        status = check_array(stream, function->kernel_name, array);
        for (const Array *earlier = arrays; earlier < array && !status; earlier++)
            status = check_apart(stream, function->kernel_name, array, earlier);
    }
    return status;
}

static kiln_status refuse_device(kiln_stream *stream, const char *name, unsigned codes) {
    const char *cure = stream->device == KILN_CPU     ? "--target cpu"
                       : stream->device == KILN_METAL ? "--target metal"
                       : codes & KILN_CODE_SM_90A     ? "--arch sm_80"
                                                      : "--target cuda";
    return kiln_fail(stream, KILN_UNAVAILABLE, "%s has no code for this device (%s): build it with %s", name,
                     stream->name, cure);
}

kiln_status kiln_validate(kiln_stream *stream, const kiln_function *function, const uint64_t *arguments,
                          kiln_code *code) {
    if (!stream)
        return kiln_refuse_null_stream();
    kiln_status status = kiln_check_function(stream, function);
    if (status)
        return status;
    unsigned usable = function->codes & stream->codes;
    if (!usable)
        return refuse_device(stream, function->kernel_name, function->codes);
    *code = (kiln_code)(1U << (31 - __builtin_clz(usable)));
    status = kiln_check_dimensions(stream, function, arguments);
    if (status)
        return status;
    for (int i = 0; i < function->num_alternatives; i++)
        if (kiln_alternative_matches(function, &function->alternatives[i], arguments, NULL))
            return check_arrays(stream, function, &function->alternatives[i], arguments);
    return kiln_refuse_alternatives(stream, function, arguments, NULL);
}

kiln_status kiln_refuse(kiln_stream *stream, const char *message) {
    return kiln_fail(stream, KILN_REFUSED, "%s", message);
}

void kiln_record_fault(kiln_stream *stream, const char *message) {
    const char *none = NULL;
    __atomic_compare_exchange_n(&stream->host_fault, &none, message, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

/* A kernel reports its check n as SITES + n. With SITES the address of its messages counted in pointers, that sum is
 * the address of the right message, so no table of launches is kept and a replayed graph reports faults too. */
kiln_status kiln_launch_with_maps(kiln_stream *stream, const kiln_tensor_map *maps, int num_maps, kiln_kernel *kernel,
                                  int64_t blocks, uint64_t *slots) {
    if (blocks <= 0)
        return KILN_OK;
    slots[KILN_SLOT_FAULT] = (uintptr_t)stream->fault_word;
    slots[KILN_SLOT_SITES] = kernel->faults ? (uintptr_t)kernel->faults / sizeof *kernel->faults : 1;
    slots[KILN_SLOT_FIRST_BLOCK] = 0;
    return stream->ops->launch(stream, kernel, blocks, &(Parameters){slots, maps, num_maps});
}

kiln_status kiln_launch(kiln_stream *stream, kiln_kernel *kernel, int64_t blocks, uint64_t *slots) {
    return kiln_launch_with_maps(stream, NULL, 0, kernel, blocks, slots);
}

kiln_status kiln_kernel_resources(kiln_stream *stream, kiln_kernel *kernel, int *registers, int *local_bytes) {
    if (!stream)
        return kiln_refuse_null_stream();
    if (!kernel || !registers || !local_bytes)
        return kiln_fail(stream, KILN_REFUSED, "kiln_kernel_resources: an argument is null");
    if (!(kernel->code & stream->codes))
        return refuse_device(stream, kernel->symbol, kernel->code);
    return stream->ops->resources(stream, kernel, registers, local_bytes);
}
