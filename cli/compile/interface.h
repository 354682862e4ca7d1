/* What other programs need to know about a file: the C functions that it makes, and the files that it reads. */
#pragma once

#include "cli/job/job.h"

/* Appends the JSON of `kiln emit --as interface`, for a job that is loaded. */
void interface_print(Text *out, const Job *job);
