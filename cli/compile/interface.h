/* What other programs need to know about a file: the C functions that it makes, and the files that it reads. */
#pragma once

#include "cli/job/job.h"

/* Appends the JSON of `kiln emit --as interface`, for a job that is loaded. */
void interface_print(Text *out, const Job *job);
/* Writes a rule in Make's syntax: `target` depends on each file that the job has read. False after an error. */
bool interface_write_depfile(Job *job, const char *path, const char *target);
