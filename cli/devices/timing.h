/* Times a loaded call by its device's clock. Each function returns false after an error. */
#pragma once

#include "cli/devices/device_call.h"

enum { MAX_SAMPLES = 101 };

typedef struct {
    double seconds[MAX_SAMPLES]; // A call, in rising order.
    int count, calls_each;
} Samples;

/* The seconds that so many calls take together. */
bool timing_calls(const DeviceCall *loaded, int calls, double *seconds);
/* Takes a few samples, and more while the budget lasts. */
bool timing_measure(const DeviceCall *loaded, double budget_seconds, Samples *samples);
void samples_add(Samples *samples, double seconds);
static inline double samples_median(const Samples *samples) { return samples->seconds[samples->count / 2]; }
