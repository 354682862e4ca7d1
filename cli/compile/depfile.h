/* Tells a build system which files a job has read. */
#pragma once

#include "cli/job/job.h"

/* Writes a rule in Make's syntax: `target` depends on each file that the job has read. False after an error. */
bool depfile_write(Job *job, const char *path, const char *target);
