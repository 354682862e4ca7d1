/* Spells a launch as Metal Shading Language 3.1: one source, with one kernel.
 *
 * Buffer 0 has the slots of launch.h, and buffer 1 is where a fault is reported. The buffers of the captured arrays
 * follow in order, and an array's slot has its offset there in bytes. The source's names get the prefix `k_`, since
 * Metal reserves many. */
#pragma once

#include "codegen/target/launch.h"

/* The launch has been through the pass fit-target. False after an error. */
bool metal_emit(const Launch *launch, const char *symbol, Text *out, Diagnostics *diags);
