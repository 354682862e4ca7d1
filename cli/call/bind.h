/* Makes a call from the command line's NAME=VALUE words. */
#pragma once

#include "cli/call/call.h"
#include "cli/job/job.h"

/* What becomes of the parameters that have no value, given or inferred. */
typedef enum {
    MISSING_IS_ERROR,   // Except for `out` arrays, which are zeros.
    MISSING_DATA_MADE,  // Arrays are random, and float scalars are invented.
    MISSING_ALL_MADE,   // Sizes, generics and other scalars are invented too.
    MISSING_LEFT_ALONE, // They stay unknown, and no array has elements.
} Missing;

/* The job must be loaded, and have this kernel. False after an error. */
bool call_bind(Job *job, const char *kernel, Missing missing, Call *call);
