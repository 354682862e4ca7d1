#include "tests/generated/runner/devices.h"

#include "cli/compile/generate.h"
#include "runtime/kiln.h"
#include "stand_in/shader.h"
#include "system/embed.h"
#include "system/process.h"
#include "tests/generated/runner/record.h"

#include <dlfcn.h>
#include <string.h>

enum { POOL_BYTES = 16 << 20 };

EMBED(public_header, RUNTIME_HEADER_PATH);

/* The launchers are not optimised, which would take longer than all else. NULL after an error. */
static void *build_library(const Generated *generated) {
    Job *job = generated->job;
    Outputs files = outputs_begin_temporary(job->diags);
    outputs_write(&files, "kiln.h", public_header, public_header_bytes);
    const char *path = outputs_stage(&files, "cases.so");
    StringList command = strings_split(job->arena, "cc -fPIC -shared", " "),
               inputs = generated_write(generated, &files);
    VEC_FOR(input, &inputs)
        VEC_PUSH(job->arena, &command, *input);
    const char *more[] = {"-I", files.staging, "-o", path, "-lm"};
    for (int i = 0; i < COUNT_OF(more); i++)
        VEC_PUSH(job->arena, &command, more[i]);
    Text output = {.arena = job->arena};
    void *library = process_run(&command, &output) == 0 ? dlopen(path, RTLD_NOW) : NULL;
    if (!library)
        job_fail(job, "cannot build the launchers: %s", output.length ? text_string(&output) : dlerror());
    outputs_discard(&files);
    return library;
}

typedef struct {
    kiln_stream *stream;
    void *pool; // NULL if each array gets an allocation.
} Machine;

/* Some of a call's arrays, side by side. */
typedef struct {
    Text bytes;
    void *memory;
} Allocation;

static kiln_status call_on(Machine machine, const kiln_function *function, const Call *call, Arena *arena) {
    int count = call->params.count;
    Allocation *allocations = ARENA_ARRAY(arena, Allocation, count);
    size_t *starts = ARENA_ARRAY(arena, size_t, count);
    for (int i = 0; i < count; i++) {
        Text *bytes = &allocations[machine.pool ? 0 : i].bytes;
        bytes->arena = arena;
        while (bytes->length % KILN_ALIGNMENT)
            text_append(bytes, "\xff", 1);
        starts[i] = bytes->length;
        if (call->params.items[i]->kind == OP_ARRAY)
            text_append(bytes, call->arrays[i].data, (size_t)array_bytes(&call->arrays[i]));
    }
    kiln_status status = KILN_OK;
    for (Allocation *a = allocations; a < allocations + count && !status; a++) {
        a->memory = a->bytes.length <= POOL_BYTES ? machine.pool : NULL;
        if (a->bytes.length && !a->memory)
            status = kiln_alloc(machine.stream, a->bytes.length, &a->memory);
        if (a->bytes.length && !status)
            status = kiln_upload(machine.stream, a->memory, a->bytes.chars, a->bytes.length);
    }
    uint64_t *arguments = ARENA_ARRAY(arena, uint64_t, count);
    for (int i = 0; i < count; i++) {
        uintptr_t start = (uintptr_t)allocations[machine.pool ? 0 : i].memory + starts[i];
        arguments[i] = call->scalars[i] + (call->params.items[i]->kind == OP_ARRAY ? start : 0);
    }
    status = status ? status : function->call(machine.stream, arguments);
    kiln_status later = kiln_sync(machine.stream);
    for (Allocation *a = allocations; a < allocations + count; a++) {
        if (a->bytes.length && a->memory)
            kiln_download(machine.stream, a->bytes.chars, a->memory, a->bytes.length);
        if (a->memory != machine.pool)
            kiln_free(machine.stream, a->memory);
    }
    for (int i = 0; i < count; i++)
        if (param_is_output(call->params.items[i]))
            memcpy(call->arrays[i].data, allocations[machine.pool ? 0 : i].bytes.chars + starts[i],
                   (size_t)array_bytes(&call->arrays[i]));
    return status ? status : later;
}

static void run_case(Case *c, const char *step, Machine machine, const kiln_function *function) {
    Arena arena = {0};
    Call call = call_copy(&c->initial, &arena);
    record_begin(c, step);
    kiln_status status = call_on(machine, function, &call, &arena);
    const char *word = status == KILN_OK        ? "ok"
                       : status == KILN_FAULT   ? "fault"
                       : status == KILN_REFUSED ? "refused"
                                                : "error";
    record_end(c, word, status ? kiln_error(machine.stream) : NULL, &call);
    arena_release(&arena);
}

static bool build_and_run(const Batch *batch, Job *job) {
    Generated generated = generated_start(job, "cases");
    VEC_FOR(each, &batch->cases)
        generated_add(&generated, &each->lowered);
    if (batch->only_compiles)
        return generate_all(&generated);
    void *library = generate_all(&generated) ? build_library(&generated) : NULL;
    if (!library)
        return false;
    Device device = batch->target->device;
    StringList sources = {0};
    VEC_FOR(kernel, &generated.file.kernels)
        VEC_PUSH(job->arena, &sources, kernel->text);
    if (device == DEVICE_METAL)
        shader_compile_ahead(sources.items, sources.count);
    kiln_stream *stream;
    if (kiln_open(device == DEVICE_CUDA ? KILN_CUDA : device == DEVICE_METAL ? KILN_METAL : KILN_CPU, 0, &stream))
        return job_fail(job, "%s", kiln_error(NULL));
    Machine machine = {.stream = stream};
    if (batch->is_pooled)
        kiln_alloc(stream, POOL_BYTES, &machine.pool);
    VEC_FOR(each, &batch->cases)
        run_case(each->c, batch->name, machine,
                 dlsym(library, host_descriptor_symbol(&generated.file, each->lowered.functions.items[0])));
    kiln_free(stream, machine.pool);
    kiln_close(stream);
    return true;
}

void batch_run(const Batch *batch) {
    static Arena arena; // The stand-in keeps the sources.
    Diagnostics diags = {.arena = &arena};
    Job job = {.arena = &arena, .diags = &diags, .options = {.cpu = batch->cpu, .prefix = "launch_"}};
    record_begin(NULL, batch->name);
    if (!build_and_run(batch, &job))
        record_errors(&job);
}
