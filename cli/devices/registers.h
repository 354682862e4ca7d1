/* How many registers a GPU thread needs. */
#pragma once

#include "cli/job/job.h"
#include "codegen/target/launch.h"

/* A phrase: the count that `ptxas` reports if it is on PATH, and else an estimate, each saying which it is. */
const char *registers_text(Job *job, Backend *backend, const Launch *launch, const Target *target);
