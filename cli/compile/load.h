/* Reads a job's program, and finds the kernels that its command is meant for. */
#pragma once

#include "cli/call/bind.h"

/* NULL after an error. */
const Source *job_read(Job *job);
/* Fills in `functions` from the file: IR text if it is named *.kir or the command is `opt`, else Kiln source. */
bool job_load(Job *job);
/* The name of the file, without its folder and extension. */
const char *job_file_stem(Job *job);
/* The kernel that a call is meant for: the only one, or the one named like the file. NULL after an error. */
const char *job_kernel(Job *job);
/* The same, but where neither that rule nor any NAME=VALUE points to one, each of the file's own. */
StringList job_kernels(Job *job);
/* Loads the job, and binds a call of its one kernel. False after an error. */
bool job_load_call(Job *job, Missing missing, Call *call);
