#include "cli/devices/device.h"

struct Gpu {
    kiln_stream *stream;
    const Target *target;
    const char *problem; // Why there is no target.
};

static void probe(Gpu *gpu, Arena *arena) {
    if (kiln_open(KILN_CUDA, 0, &gpu->stream) != KILN_OK)
        gpu->problem = arena_printf(arena, "%s", kiln_error(NULL));
    else
        gpu->target = kiln_stream_codes(gpu->stream) & KILN_CODE_SM_90A ? &target_sm_90a : &target_sm_80;
}

const Target *device_gpu(Job *job) {
    if (!job->gpu) {
        job->gpu = ARENA_NEW(job->arena, Gpu);
        probe(job->gpu, job->arena);
    }
    return job->gpu->target;
}

kiln_stream *device_require_gpu(Job *job) {
    if (!device_gpu(job))
        job_fail(job, "%s; '--target cpu' and '--target sim' need no GPU", job->gpu->problem);
    return job->gpu->stream;
}

bool device_has_metal(void) {
    kiln_stream *stream;
    bool opened = kiln_open(KILN_METAL, 0, &stream) == KILN_OK;
    kiln_close(stream);
    return opened;
}

void device_close(Job *job) {
    if (job->gpu)
        kiln_close(job->gpu->stream);
}

Engine device_chosen_engine(Job *job) {
    if (job->options.engines)
        return (Engine)__builtin_ctz(job->options.engines);
    return device_gpu(job) ? ENGINE_CUDA : !METAL_IS_STAND_IN && device_has_metal() ? ENGINE_METAL : ENGINE_CPU;
}

const Target *device_target(Job *job, Engine engine) {
    if (engine == ENGINE_METAL)
        return &target_metal;
    if (engine == ENGINE_INTERP || engine == ENGINE_CPU)
        return engine == ENGINE_CPU ? cpu_target(job->options.cpu) : NULL;
    const Target *target = job->options.arch ? job->options.arch : device_gpu(job);
    return target ? target : &target_sm_90a;
}

const Target *device_chosen_target(Job *job) {
    return device_target(job, job->options.engines ? device_chosen_engine(job) : ENGINE_CUDA);
}
