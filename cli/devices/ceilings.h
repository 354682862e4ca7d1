/* What a device can do at best, measured now by small built-in kernels. */
#pragma once

#include "cli/job/job.h"

typedef struct {
    double rate;     // A second; 0 if it could not be measured.
    const char *how; // Names the kernel, as `a copy of 256 MiB`.
} Ceiling;

Ceiling ceiling_bandwidth(Job *job, const Target *target);
/* For work of a type that `flops_count` gives. */
Ceiling ceiling_flops(Job *job, const Target *target, Type type);
