#include "cli/devices/ceilings.h"

#include "cli/call/bind.h"
#include "cli/devices/flops.h"
#include "cli/devices/timing.h"

#include <string.h>

static const char copy_source[] = "kernel copy(x: f32[N], out y: f32[N]) { grid i in N { y[i] = x[i]; } }";

/* Six chains hide the latency of one, and fit in AVX2's registers.
 * Squares keep the steps from being run side by side. */
static const char chains_source[] = "kernel chains<T: f32 | f64>(x: T[N], out y: T[N]) { grid i in N {"
                                    "  let z = x[i];"
                                    "  var a = z + 2; var b = z + 3; var c = z + 4; var d = z + 5;"
                                    "  var e = z + 6; var f = z + 7;"
                                    "  scan t in 1024 unroll 8 {"
                                    "    a = a * a + z; b = b * b + z; c = c * c + z; d = d * d + z;"
                                    "    e = e * e + z; f = f * f + z;"
                                    "  }"
                                    "  y[i] = a + b + c + d + e + f;"
                                    "} }";

static const char product_source[] = "kernel product<T: bf16 | f16>(a: T[N, N], b: T[N, N], out c: T[N, N]) {"
                                     "  grid i in N, j in N { c[i, j] = sum(a[i, k] * b[k, j] for k in N); }"
                                     "}";

/* The pages are touched, since the system may back all untouched ones with a single page of zeros. */
static bool allocate_arrays(Call *call, Arena *arena) {
    VEC_FOR(param, &call->params) {
        Array *array = &call->arrays[param_position(*param)];
        if ((*param)->kind != OP_ARRAY)
            continue;
        if (!array_allocate(array, arena))
            return false;
        memset(array->data, 0, (size_t)array_bytes(array));
    }
    return true;
}

/* In its fastest sample, on arrays of zeros. 0 after an error. */
static double calls_a_second(Job *job, const Target *target, const char *source, Call *call) {
    if (!front_compile(job->module, source_from_text(job->arena, "ceiling.tile", source, strlen(source)),
                       &job->options.front))
        return 0;
    VEC_FOR(fn, &job->module->functions)
        VEC_PUSH(job->arena, &job->functions, *fn);
    if (!call_bind(job, job->functions.items[0]->name, MISSING_LEFT_ALONE, call) || !allocate_arrays(call, job->arena))
        return 0;
    Pipeline pipeline = pipeline_start_call(job, call);
    if (!pipeline_complete(&pipeline, target))
        return 0;
    DeviceCall loaded;
    Samples samples;
    bool done = device_call_create(&pipeline, call, &loaded) && timing_measure(&loaded, 0.05, &samples);
    device_call_destroy(&loaded);
    return done ? 1 / samples.seconds[0] : 0;
}

/* A call does `work` units, or with 0 its own count of operations. */
static double measure_rate(Job *parent, const Target *target, const char *source, const char *values, double work) {
    Job *job = job_create_child(parent);
    job->options = (Options){.command = parent->options.command,
                             .prefix = parent->options.prefix,
                             .cpu = parent->options.cpu,
                             .values = strings_split(job->arena, values, " ")};
    Call call;
    double rate = calls_a_second(job, target, source, &call);
    if (rate > 0)
        rate *= work > 0 ? work : flops_count(&call, job->arena).count;
    job_destroy_child(job);
    return rate;
}

static bool is_real_gpu(const Target *target) {
    return target->device == DEVICE_CUDA || (target->device == DEVICE_METAL && !METAL_IS_STAND_IN);
}

Ceiling ceiling_bandwidth(Job *job, const Target *target) {
    int mebibytes = is_real_gpu(target) ? 512 : 128;
    const char *values = arena_printf(job->arena, "N=%d", mebibytes << 18);
    return (Ceiling){measure_rate(job, target, copy_source, values, mebibytes * 0x2p20),
                     arena_printf(job->arena, "a copy of %d MiB", mebibytes)};
}

Ceiling ceiling_flops(Job *job, const Target *target, Type type) {
    if (type_bytes(type) == 2 && target->device == DEVICE_CUDA) {
        const char *values = arena_printf(job->arena, "T=%s N=4096", type_name(type));
        return (Ceiling){measure_rate(job, target, product_source, values, 0),
                         arena_printf(job->arena, "a product of 4096 x 4096 %s zeros", type_name(type))};
    }
    const char *name = type_name(type == TYPE_F64 ? TYPE_F64 : TYPE_F32);
    const char *values = arena_printf(job->arena, "T=%s N=%d", name, is_real_gpu(target) ? 1 << 22 : 1 << 15);
    return (Ceiling){measure_rate(job, target, chains_source, values, 0),
                     arena_printf(job->arena, "%s multiply-adds in registers", name)};
}
