#include "cli/devices/device_call.h"

#include "cli/compile/library.h"

#include <string.h>

/* The `check` or `require` that a message of the runtime comes from, or NULL. */
static const Op *find_site(const DeviceCall *loaded, const char *message) {
    FOR_NESTED_OPS(op, loaded->fn->body) {
        if ((op->kind != OP_CHECK && op->kind != OP_REQUIRE) || !op->span.source)
            continue;
        const char *own = arena_printf(loaded->job->arena, "%s:%d:%d: %s", op->span.source->path, op->span.line,
                                       op->span.column, op_text(op));
        if (strcmp(message, own) == 0)
            return op;
    }
    return NULL;
}

bool device_check(const DeviceCall *loaded, kiln_status status) {
    if (status == KILN_OK)
        return true;
    const char *message = kiln_error(loaded->stream);
    const Op *site = find_site(loaded, message);
    if (!site)
        return job_fail(loaded->job, "%s", message);
    OutcomeKind kind = site->kind == OP_CHECK ? OUTCOME_FAULT : OUTCOME_REFUSED;
    return job_check_outcome(loaded->job, (Outcome){.kind = kind, .span = site->span, .message = op_text(site)});
}

static bool is_on_gpu(const DeviceCall *loaded) {
    return loaded->stream && kiln_stream_device(loaded->stream) != KILN_CPU;
}

static void *array_address(const DeviceCall *loaded, int position) {
    void *address;
    memcpy((void *)&address, &loaded->arguments[position], sizeof address);
    return address;
}

/* The CPU works on the call's own arrays. */
static bool place_array(DeviceCall *loaded, int position) {
    const Array *array = &loaded->call->arrays[position];
    size_t bytes = (size_t)array_bytes(array);
    void *memory = array->data;
    if (is_on_gpu(loaded) && !device_check(loaded, kiln_alloc(loaded->stream, bytes, &memory)))
        return false;
    loaded->arguments[position] = (uintptr_t)memory;
    return !is_on_gpu(loaded) || device_check(loaded, kiln_upload(loaded->stream, memory, array->data, bytes));
}

static bool open_metal(DeviceCall *loaded) {
    Job *job = loaded->job;
    if (kiln_open(KILN_METAL, 0, &loaded->stream) != KILN_OK)
        return job_fail(job, "%s%s", kiln_error(NULL),
                        METAL_IS_STAND_IN ? "; its stand-in needs clang-22 on PATH, or a clang in KILN_CLANG" : "");
    if (METAL_IS_STAND_IN && job->options.command->bit == COMMAND_RUN)
        diag_note(job->diags, (Span){0}, "running on %s", kiln_device_name(loaded->stream));
    return true;
}

static bool open_stream(DeviceCall *loaded, const Target *target) {
    if (target->device == DEVICE_METAL)
        return open_metal(loaded);
    if (target->device == DEVICE_CPU)
        return device_check(loaded, kiln_open(KILN_CPU, 0, &loaded->stream));
    loaded->stream = device_require_gpu(loaded->job);
    return loaded->stream != NULL;
}

bool device_call_create(const Pipeline *lowered, const Call *call, DeviceCall *loaded) {
    Job *job = lowered->job;
    *loaded = (DeviceCall){.job = job,
                           .call = call,
                           .fn = lowered->functions.items[0],
                           .arguments = ARENA_ARRAY(job->arena, uint64_t, call->params.count)};
    if (!open_stream(loaded, lowered->target))
        return false;
    loaded->function = library_load(lowered);
    if (!loaded->function)
        return false;
    for (int i = 0; i < call->params.count; i++)
        if (call->params.items[i]->kind == OP_PARAM)
            loaded->arguments[i] = call->scalars[i];
        else if (!place_array(loaded, i))
            return false;
    job_report(job);
    return true;
}

void device_call_destroy(DeviceCall *loaded) {
    for (int i = 0; i < loaded->call->params.count && is_on_gpu(loaded); i++)
        if (loaded->call->params.items[i]->kind == OP_ARRAY)
            kiln_free(loaded->stream, array_address(loaded, i));
    if (kiln_stream_device(loaded->stream) != KILN_CUDA) // That one is the job's.
        kiln_close(loaded->stream);
}

static kiln_status call_and_fetch(const DeviceCall *loaded) {
    const Call *call = loaded->call;
    kiln_status status = loaded->function->call(loaded->stream, loaded->arguments);
    status = status ? status : kiln_sync(loaded->stream);
    for (int i = 0; i < call->params.count && !status && is_on_gpu(loaded); i++)
        if (param_is_output(call->params.items[i]))
            status = kiln_download(loaded->stream, call->arrays[i].data, array_address(loaded, i),
                                   (size_t)array_bytes(&call->arrays[i]));
    return status;
}

kiln_status device_call_afresh(const DeviceCall *loaded, const Call *initial) {
    kiln_status status = KILN_OK;
    for (int i = 0; i < initial->params.count && !status; i++)
        if (param_is_output(initial->params.items[i]))
            status = kiln_upload(loaded->stream, array_address(loaded, i), initial->arrays[i].data,
                                 (size_t)array_bytes(&initial->arrays[i]));
    return status ? status : call_and_fetch(loaded);
}

bool device_run(const Pipeline *lowered, const Call *call) {
    DeviceCall loaded;
    bool done = device_call_create(lowered, call, &loaded) && device_check(&loaded, call_and_fetch(&loaded));
    device_call_destroy(&loaded);
    return done;
}
