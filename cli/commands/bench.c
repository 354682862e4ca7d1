#include "cli/commands/commands.h"
#include "cli/devices/ceilings.h"
#include "cli/devices/flops.h"
#include "cli/devices/timing.h"

#include <inttypes.h>
#include <stdio.h>

static const double budget_seconds = 0.5;

/* An `inout` array is both read and written. */
static int64_t bytes_moved(const Call *call) {
    int64_t bytes = 0;
    for (int i = 0; i < call->params.count; i++)
        if (call->params.items[i]->kind == OP_ARRAY)
            bytes += array_bytes(&call->arrays[i]) * (param_access(call->params.items[i]) == ACCESS_INOUT ? 2 : 1);
    return bytes;
}

static void print_ceiling(double rate, Ceiling ceiling, const char *unit) {
    if (ceiling.rate > 0)
        printf("             %.0f%% of the ceiling, %.2f %s (measured by %s)\n", 100 * rate / ceiling.rate,
               ceiling.rate * 1e-9, unit, ceiling.how);
    else
        printf("             the ceiling is unknown: %s could not run\n", ceiling.how);
}

static void print_arithmetic(Job *job, const Call *call, const Target *target, double seconds) {
    Flops flops = flops_count(call, job->arena);
    if (!flops.known) {
        puts("  FLOP/s     unknown: the data decide how long the loops run");
        return;
    }
    double rate = flops.count > 0 ? flops.count / seconds : 0;
    printf("  FLOP/s     %.2f GFLOP/s (%.0f operations)\n", rate * 1e-9, flops.count);
    if (rate > 0)
        print_ceiling(rate, ceiling_flops(job, target, flops.type), "GFLOP/s");
}

static void print_figures(const DeviceCall *loaded, const Target *target, const Samples *samples) {
    double median = samples_median(samples);
    int64_t bytes = bytes_moved(loaded->call);
    printf("%s, on %s\n", call_text(loaded->call, loaded->job->arena), kiln_device_name(loaded->stream));
    printf("  time       %.2f us (median of %d samples of %d %s; least %.2f, most %.2f)\n", median * 1e6,
           samples->count, samples->calls_each, samples->calls_each == 1 ? "call" : "calls", samples->seconds[0] * 1e6,
           samples->seconds[samples->count - 1] * 1e6);
    double rate = bytes ? (double)bytes / median : 0;
    printf("  bandwidth  %.2f GB/s (%" PRId64 " bytes of arrays)\n", rate * 1e-9, bytes);
    if (rate > 0)
        print_ceiling(rate, ceiling_bandwidth(loaded->job, target), "GB/s");
    print_arithmetic(loaded->job, loaded->call, target, median);
}

static bool bench(Job *job) {
    Call call;
    if (!job_load_call(job, MISSING_DATA_MADE, &call))
        return false;
    Pipeline pipeline = pipeline_start_call(job, &call);
    if (!pipeline_complete(&pipeline, device_target(job, device_chosen_engine(job))))
        return false;
    DeviceCall loaded;
    Samples samples = {0};
    bool done = device_call_create(&pipeline, &call, &loaded) && timing_measure(&loaded, budget_seconds, &samples);
    if (done)
        print_figures(&loaded, pipeline.target, &samples);
    device_call_destroy(&loaded);
    return done;
}

const Command command_bench = {
    .name = "bench",
    .bit = COMMAND_BENCH,
    .run = bench,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "time a kernel",
    .description = "Calls a kernel again and again on the same arrays, and prints the median time by the device's\n"
                   "clock. The bandwidth is the arrays' bytes over that time; arrays that fit in a cache stay there.\n"
                   "Bandwidth and FLOP/s stand beside the ceilings that small built-in kernels reach on the device.\n\n"
                   "NAME=VALUE is as for 'kiln run'. Arrays that you leave out are random.",
    .example = "kiln bench softmax.tile M=16384 N=4096 T=bf16",
};
