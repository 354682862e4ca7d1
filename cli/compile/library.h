/* Shared libraries of generated code, made with the system's C compiler: $CC, else `cc`. */
#pragma once

#include "cli/compile/generate.h"
#include "runtime/kiln.h"

/* Stages a library that stands alone: the generated code, and the whole runtime. A failure is reported and fails
 * `outputs`. */
void library_link(Generated generated, Outputs *outputs, const char *name);
/* Compiles the pipeline's one function, or finds it in the cache, and loads it for the life of the process.
 * It calls this program's own runtime. NULL after an error. */
const kiln_function *library_load(const Pipeline *lowered);
