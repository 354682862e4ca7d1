/* One LLVM module, from its creation to its code. */
#pragma once

#include "codegen/llvm/backend.h"
#include "support/diag.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

/* What LLVM calls a machine. The strings must outlive the backend. */
typedef struct {
    const char *triple;   // NULL: this process's.
    const char *cpu;      // NULL: this processor, with its features.
    const char *features; //
} MachineName;

typedef struct {
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTargetMachineRef machine;
    Arena arena;
    Diagnostics *diags;
    int errors_before;
} Unit;

/* Opens an empty unit, which must not move until it is closed. `name` is a constant: its address is its identity. */
void unit_open(Unit *unit, Backend *backend, const MachineName *name, Diagnostics *diags);
/* Runs the passes. False, with nothing done, if there has been an error since unit_open. */
bool unit_optimise(Unit *unit, const char *passes);
/* Appends the output unless there has been an error since unit_open, and frees the unit. */
bool unit_close(Unit *unit, Form form, LLVMCodeGenFileType file_type, Text *out);
