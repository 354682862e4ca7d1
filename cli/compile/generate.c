#include "cli/compile/generate.h"

#include "codegen/metal/metal.h"
#include "codegen/ptx/ptx.h"
#include "support/numbers.h"
#include "system/parallel.h"

#include <string.h>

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
    Backend *backends[MAX_WORKERS];
    Arena arenas[MAX_WORKERS];
} Batch;

static bool compile_kernel(HostKernel *kernel, Backend *backend, Form form, Diagnostics *diags) {
    Text code = {.arena = diags->arena};
    if (!ptx_emit(backend, &kernel->launch, kernel->target, kernel->symbol, form, &code, diags))
        return false;
    kernel->text = text_string(&code);
    return true;
}

static bool lacks_ptx(const HostKernel *kernel) { return kernel->target->device == DEVICE_CUDA && !kernel->text; }

/* A kernel that fails is tried again afterwards, so that errors are reported in a fixed order. */
static void try_kernel(void *context, int worker, int item) {
    Batch *batch = context;
    HostKernel *kernel = &batch->file->kernels.items[item];
    if (lacks_ptx(kernel))
        compile_kernel(kernel, batch->backends[worker], batch->form, &(Diagnostics){.arena = &batch->arenas[worker]});
}

static void compile_in_parallel(HostFile *file, Backend *backend, Form form) {
    int workers = (int)min_i64(min_i64(parallel_workers(), file->kernels.count / KERNELS_A_WORKER), MAX_WORKERS);
    if (workers < 2)
        return;
    Batch batch = {file, form, .backends = {backend}};
    for (int i = 1; i < workers; i++)
        batch.backends[i] = backend_create();
    parallel_for(file->kernels.count, workers, try_kernel, &batch);
    VEC_FOR(kernel, &file->kernels)
        kernel->text = kernel->text ? arena_strndup(file->arena, kernel->text, strlen(kernel->text)) : NULL;
    for (int i = 0; i < workers; i++)
        arena_release(&batch.arenas[i]);
    for (int i = 1; i < workers; i++)
        backend_destroy(batch.backends[i]);
}

static bool generate_ptx(Generated *generated, Backend *backend, Form form) {
    bool first = true;
    VEC_FOR(kernel, &generated->file.kernels) {
        if (!lacks_ptx(kernel))
            continue;
        if (!compile_kernel(kernel, backend, form, generated->job->diags))
            return false;
        if (first) // LLVM has now registered its targets, which two threads may not do at once.
            compile_in_parallel(&generated->file, backend, form);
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
