#include "cli/commands.h"
#include "cli/device.h"

#include <inttypes.h>
#include <stdio.h>

enum { MIN_SAMPLES = 5, MAX_SAMPLES = 101, MAX_CALLS_A_SAMPLE = 1024 };
/* A sample is long enough for the timer's own cost to vanish in it. */
static const double sample_seconds = 1e-3, budget_seconds = 0.5;

static bool time_calls(const DeviceCall *loaded, int calls, double *seconds) {
    kiln_status status = kiln_timer_start(loaded->stream);
    for (int i = 0; i < calls && !status; i++)
        status = loaded->function->call(loaded->stream, loaded->arguments);
    return device_check(loaded, status ? status : kiln_timer_stop(loaded->stream, seconds));
}

typedef struct {
    double seconds[MAX_SAMPLES]; // A call, in rising order.
    int count, calls_each;
} Samples;

static void add_sample(Samples *samples, double seconds) {
    int place = samples->count++;
    for (; place > 0 && samples->seconds[place - 1] > seconds; place--)
        samples->seconds[place] = samples->seconds[place - 1];
    samples->seconds[place] = seconds;
}

static bool measure(const DeviceCall *loaded, Samples *samples) {
    double seconds = 0;
    if (!time_calls(loaded, 1, &seconds)) // The first call loads code and allocates workspace.
        return false;
    for (samples->calls_each = 1; samples->calls_each < MAX_CALLS_A_SAMPLE; samples->calls_each *= 2) {
        if (!time_calls(loaded, samples->calls_each, &seconds))
            return false;
        if (seconds >= sample_seconds)
            break;
    }
    double spent = 0;
    while (samples->count < MIN_SAMPLES || (samples->count < MAX_SAMPLES && spent < budget_seconds)) {
        if (!time_calls(loaded, samples->calls_each, &seconds))
            return false;
        add_sample(samples, seconds / samples->calls_each);
        spent += seconds;
    }
    return true;
}

/* An `inout` array is both read and written. */
static int64_t bytes_moved(const Call *call) {
    int64_t bytes = 0;
    for (int i = 0; i < call->params.count; i++)
        if (call->params.items[i]->kind == OP_ARRAY)
            bytes += array_bytes(&call->arrays[i]) * (param_access(call->params.items[i]) == ACCESS_INOUT ? 2 : 1);
    return bytes;
}

static void print_figures(const DeviceCall *loaded, const Samples *samples) {
    double median = samples->seconds[samples->count / 2];
    int64_t bytes = bytes_moved(loaded->call);
    printf("%s, on %s\n", call_text(loaded->call, loaded->job->arena), kiln_device_name(loaded->stream));
    printf("  time       %.2f us (median of %d samples of %d %s; least %.2f, most %.2f)\n", median * 1e6,
           samples->count, samples->calls_each, samples->calls_each == 1 ? "call" : "calls", samples->seconds[0] * 1e6,
           samples->seconds[samples->count - 1] * 1e6);
    printf("  bandwidth  %.2f GB/s (%" PRId64 " bytes of arrays)\n", bytes ? (double)bytes / median * 1e-9 : 0, bytes);
}

static bool bench(Job *job) {
    const char *kernel = job_load(job) ? job_kernel(job) : NULL;
    Call call;
    if (!kernel || !call_bind(job, kernel, MISSING_DATA_MADE, &call))
        return false;
    Pipeline pipeline = pipeline_start_call(job, &call);
    if (!pipeline_complete(&pipeline, device_target(job, device_chosen_engine(job))))
        return false;
    DeviceCall loaded;
    Samples samples = {0};
    bool done = device_call_create(&pipeline, &call, &loaded) && measure(&loaded, &samples);
    if (done)
        print_figures(&loaded, &samples);
    device_call_destroy(&loaded);
    return done;
}

const Command command_bench = {
    .name = "bench",
    .bit = COMMAND_BENCH,
    .run = bench,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "time a kernel",
    .description =
        "Calls a kernel again and again on the same arrays, and prints the median time by the device's\n"
        "clock. The bandwidth is the arrays' bytes over that time; arrays that fit in a cache stay there.\n\n"
        "NAME=VALUE is as for 'kiln run'. Arrays that you leave out are random.",
    .example = "kiln bench softmax.tile M=16384 N=4096 T=bf16",
};
