/* Writes the C that users compile and link: NAME.h, and NAME.c with each kernel's launch plan and descriptor.
 *
 *   HostFile file = {.arena = &arena, .name = "softmax", .prefix = "launch_"};
 *   host_add_function(&file, target, fn);       for each target, and each of its functions in thread IR
 *   VEC_FOR(kernel, &file.kernels) …            set a GPU kernel's `text`; define a CPU kernel's `symbol` in the object
 *   host_emit(&file, diags, &header, &source);
 *
 * NAME.c includes "NAME.h", which includes <kiln.h>. Link it with the CPU object, if any, and libkiln. */
#pragma once

#include "codegen/target/launch.h"
#include "codegen/target/target.h"

/* The device code of one launch. */
typedef struct {
    const Target *target;
    Launch launch;
    const char *symbol; // A C identifier. Files whose public functions can be linked together never share one.
    const char *text;   // For a GPU: its PTX or Metal source.
} HostKernel;

typedef struct {
    const Target *target;
    Function *fn;
    int first_kernel, num_kernels; // Its launches among the file's kernels, in the order of a walk.
} HostInstance;

typedef struct {
    Arena *arena;
    const char *name;   // Of the two files, with no folder and no extension.
    const char *folder; // Where they will be: absolute, with no links. If NULL, they include C headers by whole paths.
    const char *prefix; // Empty, or a C identifier.
    VEC(HostInstance) instances;
    VEC(HostKernel) kernels;
} HostFile;

/* Every target must be given the same kernels, and no two kernels share a function_symbol. */
void host_add_function(HostFile *file, const Target *target, Function *fn);
/* The symbol of the `kiln_function` that describes fn's C function. */
const char *host_descriptor_symbol(const HostFile *file, const Function *fn);
/* False after an error: a C function's name is taken or reserved, or `name` cannot stand in an #include. */
bool host_emit(const HostFile *file, Diagnostics *diags, Text *header, Text *source);
