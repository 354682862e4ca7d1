/* Judges a target's results by the interpreter's. Integers, bools, NaNs and infinities must match exactly. */
#pragma once

#include "cli/call/call.h"
#include "cli/job/job.h"

typedef struct {
    Job *job;
    const Call *initial;  // With the outputs as they were before any run.
    const Call *expected; // After the interpreter's run.
    Call magnitudes;      // Computed when first needed.
} Reference;

/* Returns NULL, or the first difference that is too large. `worst` is the largest of the others, as a share of its
 * tolerance. */
const char *compare_outputs(Reference *reference, const Call *actual, double *worst);
