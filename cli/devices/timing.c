#include "cli/devices/timing.h"

enum { MIN_SAMPLES = 5, MAX_CALLS_A_SAMPLE = 1024 };
/* A sample is long enough for the timer's own cost to vanish in it. */
static const double sample_seconds = 1e-3;

bool timing_calls(const DeviceCall *loaded, int calls, double *seconds) {
    kiln_status status = kiln_timer_start(loaded->stream);
    for (int i = 0; i < calls && !status; i++)
        status = loaded->function->call(loaded->stream, loaded->arguments);
    return device_check(loaded, status ? status : kiln_timer_stop(loaded->stream, seconds));
}

void samples_add(Samples *samples, double seconds) {
    int place = samples->count++;
    for (; place > 0 && samples->seconds[place - 1] > seconds; place--)
        samples->seconds[place] = samples->seconds[place - 1];
    samples->seconds[place] = seconds;
}

bool timing_measure(const DeviceCall *loaded, double budget_seconds, Samples *samples) {
    *samples = (Samples){0};
    double seconds = 0;
    if (!timing_calls(loaded, 1, &seconds)) // The first call loads code and allocates workspace.
        return false;
    for (samples->calls_each = 1; samples->calls_each < MAX_CALLS_A_SAMPLE; samples->calls_each *= 2) {
        if (!timing_calls(loaded, samples->calls_each, &seconds))
            return false;
        if (seconds >= sample_seconds)
            break;
    }
    double spent = 0;
    while (samples->count < MIN_SAMPLES || (samples->count < MAX_SAMPLES && spent < budget_seconds)) {
        if (!timing_calls(loaded, samples->calls_each, &seconds))
            return false;
        samples_add(samples, seconds / samples->calls_each);
        spent += seconds;
    }
    return true;
}
