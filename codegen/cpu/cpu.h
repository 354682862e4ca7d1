/* Thread IR to an object file for this machine's architecture. */
#pragma once

#include "codegen/llvm/backend.h"
#include "codegen/target/launch.h"
#include "codegen/target/target.h"

typedef enum {
    CPU_NATIVE,   // All that this processor has.
    CPU_PORTABLE, // x86-64-v3, or ARMv8.
} CpuModel;

/* What to schedule for. */
const Target *cpu_target(CpuModel model);

typedef struct {
    const Launch *launch;
    const char *symbol;
} CpuKernel;

/* Appends one position-independent object, which needs only libc and libm. Each kernel is a hidden symbol that follows
 * launch.h. The object holds NULs, so take out->length bytes. False after an error. */
bool cpu_emit(Backend *backend, const CpuKernel *kernels, int count, CpuModel model, Form form, Text *out,
              Diagnostics *diags);
