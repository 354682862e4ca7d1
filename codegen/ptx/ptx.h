/* Thread IR to PTX. */
#pragma once

#include "codegen/llvm/backend.h"
#include "codegen/target/launch.h"
#include "codegen/target/target.h"

/* Appends a module that stands alone, and whose one entry is `symbol`, an ASCII C identifier. The entry follows
 * launch.h; with clusters it knows their size, and the hardware's grid counts blocks. The launch has been through
 * the pass fit-target. False after an error. */
bool ptx_emit(Backend *backend, const Launch *launch, const Target *target, const char *symbol, Form form, Text *out,
              Diagnostics *diags);
