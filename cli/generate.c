#include "cli/generate.h"

#include "codegen/ptx/ptx.h"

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

static bool generate_ptx(Generated *generated, Backend *backend, Form form) {
    Job *job = generated->job;
    VEC_FOR(kernel, &generated->file.kernels) {
        if (kernel->target->device != DEVICE_CUDA)
            continue;
        Text code = {.arena = job->arena};
        if (!ptx_emit(backend, &kernel->launch, kernel->target, kernel->symbol, form, &code, job->diags))
            return false;
        kernel->ptx = text_string(&code);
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
    bool done =
        generate_ptx(generated, backend, form) && (!generated->has_cpu || generate_object(generated, backend, form));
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
