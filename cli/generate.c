#include "cli/generate.h"

#include "codegen/metal/metal.h"
#include "codegen/ptx/ptx.h"
#include "support/numbers.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

Generated generated_start(Job *job, const char *name) {
    Text empty = {.arena = job->arena};
    HostFile file = {.arena = job->arena, .name = name, .prefix = job->options.prefix};
    return (Generated){.job = job, .file = file, .object = empty, .header = empty, .source = empty};
}

void generated_add(Generated *generated, const Pipeline *lowered) {
    generated->has_cpu |= lowered->target->device == DEVICE_CPU;
    VEC_FOR(fn, &lowered->functions)
        host_add_function(&generated->file, lowered->target, *fn);
}

// ---- PTX. Each launch is a module of its own, so several are compiled at once.

enum { MAX_WORKERS = 8, KERNELS_A_WORKER = 4 };

typedef struct {
    HostFile *file;
    Form form;
    int first, step; // Its share of the kernels.
    Arena arena;
    pthread_t thread;
} Worker;

static bool compile_kernel(HostKernel *kernel, Backend *backend, Form form, Diagnostics *diags) {
    Text code = {.arena = diags->arena};
    if (!ptx_emit(backend, &kernel->launch, kernel->target, kernel->symbol, form, &code, diags))
        return false;
    kernel->text = text_string(&code);
    return true;
}

static bool lacks_ptx(const HostKernel *kernel) { return kernel->target->device == DEVICE_CUDA && !kernel->text; }

/* A kernel that fails is left for the main thread, which reports errors in a fixed order. */
static void *work(void *context) {
    Worker *worker = context;
    Diagnostics ignored = {.arena = &worker->arena};
    Backend *backend = backend_create();
    for (int i = worker->first; i < worker->file->kernels.count; i += worker->step)
        if (lacks_ptx(&worker->file->kernels.items[i]))
            compile_kernel(&worker->file->kernels.items[i], backend, worker->form, &ignored);
    backend_destroy(backend);
    return NULL;
}

static void compile_in_parallel(HostFile *file, Form form) {
    Worker workers[MAX_WORKERS];
    int64_t useful = min_i64(sysconf(_SC_NPROCESSORS_ONLN), file->kernels.count / KERNELS_A_WORKER);
    int count = useful > 1 ? (int)min_i64(useful, MAX_WORKERS) : 0, started = 0;
    for (; started < count; started++) {
        workers[started] = (Worker){.file = file, .form = form, .first = started, .step = count};
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    for (int i = 0; i < started; i++)
        pthread_join(workers[i].thread, NULL);
    VEC_FOR(kernel, &file->kernels)
        kernel->text = kernel->text ? arena_strndup(file->arena, kernel->text, strlen(kernel->text)) : NULL;
    for (int i = 0; i < started; i++)
        arena_release(&workers[i].arena);
}

static bool generate_ptx(Generated *generated, Backend *backend, Form form) {
    bool first = true;
    VEC_FOR(kernel, &generated->file.kernels) {
        if (!lacks_ptx(kernel))
            continue;
        if (!compile_kernel(kernel, backend, form, generated->job->diags))
            return false;
        if (first) // LLVM has now registered its targets, which two threads may not do at once.
            compile_in_parallel(&generated->file, form);
        first = false;
    }
    return true;
}

// ---- The files

static bool generate_metal(Generated *generated) {
    VEC_FOR(kernel, &generated->file.kernels) {
        if (kernel->target->device != DEVICE_METAL)
            continue;
        Text source = {.arena = generated->job->arena};
        if (!metal_emit(&kernel->launch, kernel->symbol, &source, generated->job->diags))
            return false;
        kernel->text = text_string(&source);
    }
    return true;
}

static bool generate_object(Generated *generated, Backend *backend, Form form) {
    Job *job = generated->job;
    VEC(CpuKernel) kernels = {0};
    VEC_FOR(kernel, &generated->file.kernels)
        if (kernel->target->device == DEVICE_CPU)
            VEC_PUSH(job->arena, &kernels, (CpuKernel){&kernel->launch, kernel->symbol});
    return cpu_emit(backend, kernels.items, kernels.count, job->options.cpu, form, &generated->object, job->diags);
}

bool generate_device_code(Generated *generated, Form form) {
    Backend *backend = backend_create();
    bool done = generate_ptx(generated, backend, form) && generate_metal(generated) &&
                (!generated->has_cpu || generate_object(generated, backend, form));
    backend_destroy(backend);
    return done;
}

bool generate_all(Generated *generated) {
    return generate_device_code(generated, FORM_CODE) &&
           host_emit(&generated->file, generated->job->diags, &generated->header, &generated->source);
}

static const char *write_file(const Generated *generated, Outputs *outputs, const char *extension, const Text *text) {
    const char *name = arena_printf(generated->job->arena, "%s%s", generated->file.name, extension);
    outputs_write(outputs, name, text->chars, text->length);
    return outputs_stage(outputs, name);
}

StringList generated_write(const Generated *generated, Outputs *outputs) {
    StringList inputs = {0};
    write_file(generated, outputs, ".h", &generated->header);
    VEC_PUSH(generated->job->arena, &inputs, write_file(generated, outputs, ".c", &generated->source));
    if (generated->has_cpu)
        VEC_PUSH(generated->job->arena, &inputs, write_file(generated, outputs, ".cpu.o", &generated->object));
    return inputs;
}
