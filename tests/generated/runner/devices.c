#include "tests/generated/runner/devices.h"

#include "cli/embed.h"
#include "cli/generate.h"
#include "cli/process.h"
#include "runtime/kiln.h"
#include "stand_in/shader.h"
#include "tests/generated/runner/record.h"

#include <dlfcn.h>

EMBED(public_header, RUNTIME_HEADER_PATH);

/* The launchers are not optimised, which would take longer than all else. NULL after an error. */
static void *build_library(const Generated *generated) {
    Job *job = generated->job;
    Outputs files = outputs_begin_temporary(job->diags);
    outputs_write(&files, "kiln.h", public_header, public_header_bytes);
    const char *path = outputs_stage(&files, "cases.so");
    StringList command = words_split(job->arena, "cc -fPIC -shared", " "), inputs = generated_write(generated, &files);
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

static kiln_status call_on(kiln_stream *stream, const kiln_function *function, const Call *call, Arena *arena) {
    uint64_t *arguments = ARENA_ARRAY(arena, uint64_t, call->params.count);
    void **memory = ARENA_ARRAY(arena, void *, call->params.count);
    kiln_status status = KILN_OK;
    for (int i = 0; i < call->params.count && !status; i++) {
        size_t bytes = (size_t)array_bytes(&call->arrays[i]);
        if (call->params.items[i]->kind == OP_ARRAY && bytes) {
            status = kiln_alloc(stream, bytes, &memory[i]);
            status = status ? status : kiln_upload(stream, memory[i], call->arrays[i].data, bytes);
        }
        arguments[i] = (uintptr_t)memory[i] + call->scalars[i];
    }
    status = status ? status : function->call(stream, arguments);
    kiln_status later = kiln_sync(stream);
    for (int i = 0; i < call->params.count; i++) {
        if (memory[i] && param_is_output(call->params.items[i]))
            kiln_download(stream, call->arrays[i].data, memory[i], (size_t)array_bytes(&call->arrays[i]));
        kiln_free(stream, memory[i]);
    }
    return status ? status : later;
}

static void run_case(Case *c, const char *step, kiln_stream *stream, const kiln_function *function) {
    Arena arena = {0};
    Call call = call_copy(&c->initial, &arena);
    record_begin(c, step);
    kiln_status status = call_on(stream, function, &call, &arena);
    const char *word = status == KILN_OK        ? "ok"
                       : status == KILN_FAULT   ? "fault"
                       : status == KILN_REFUSED ? "refused"
                                                : "error";
    record_end(c, word, status ? kiln_error(stream) : NULL, &call);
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
    VEC_FOR(each, &batch->cases)
        run_case(each->c, batch->name, stream,
                 dlsym(library, host_descriptor_symbol(&generated.file, each->lowered.functions.items[0])));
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
