/* Makes a call on any engine. The results replace the call's outputs, and a kernel's `print` goes to standard output.
 * Each function returns false after an error, which a refusal, a fault and a hazard all are. */
#pragma once

#include "cli/compile/pipeline.h"
#include "codegen/sim/sim.h"

/* Interprets the function as the file has it. With `checking`, it looks for hazards too. */
bool execute_interpreted(Job *job, const Call *call, bool checking);
/* Reports a use of a transfer's memory before its wait, which a plain copy would hide. Leaves the arrays alone. */
bool execute_check_transfers(Job *job, const Call *call);
/* On any engine but the interpreter. The simulator fills in `stats`. */
bool execute_compiled(const Pipeline *optimised, Engine engine, const Target *target, const Call *call,
                      SimStats *stats);
/* What the interpreter and the simulator take. */
Argument *execute_arguments(const Call *call, Arena *arena);
