/* What the runner writes to its standard output, for cases.py. Each step of each case gives
 *
 *   @ NAME STEP            written first, so that a crash or a hang can be laid to it
 *   …                      what the kernel prints
 *   = STATUS N M           then N bytes of message, and M bytes of the arrays that the kernel may write
 *
 * The status is `ok`, `fault`, `refused`, `hazard` or `error`; or `same`, with no arrays, for the interpreter's bytes.
 */
#pragma once

#include "tests/generated/runner/case.h"

/* NULL stands for all the cases at once. A step that takes too long ends the process. */
void record_begin(const Case *c, const char *step);
/* The first one of a case is the interpreter's. */
void record_end(Case *c, const char *status, const char *message, const Call *call);
/* Ends a step with the job's errors, and forgets them. */
void record_errors(Job *job);
