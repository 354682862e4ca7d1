/* Runs cases through the generated C and libkiln. Starting a compiler costs more than a small kernel does, so all the
 * cases of a target go into one library. */
#pragma once

#include "tests/generated/runner/case.h"

typedef struct {
    Case *c;
    Pipeline lowered;
} Lowered;

typedef struct {
    const char *name;
    const Target *target;
    CpuModel cpu;
    bool only_compiles;
    bool is_pooled; // A call's arrays share an allocation: far fewer waits for a GPU, but no tool sees their bounds.
    VEC(Lowered) cases;
} Batch;

void batch_run(const Batch *batch);
