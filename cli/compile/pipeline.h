/* Runs the passes, and verifies the IR after each. Functions return false after an error. */
#pragma once

#include "cli/call/call.h"
#include "cli/job/job.h"

/* Copies of functions, on their way down the list. */
typedef struct {
    Job *job;
    FunctionList functions;
    FunctionList originals; // What they are copies of.
    const Target *target;   // NULL in the target-free part.
    const Call *call;       // If not NULL, the variants that this call cannot reach are dropped.
    Text *dump;             // Takes what `--after` asks for.
    bool stopped;           // `--after` has had its pass, and no more will run.
    /* If not NULL, it is shown each function that a pass has changed. */
    void (*observe)(void *observer, const char *pass, const Function *fn);
    void *observer;
} Pipeline;

Pipeline pipeline_start(Job *job, FunctionList functions);
/* All the job's functions; or with `--for`, the one C function that serves that call. False after an error. */
bool pipeline_start_file(Job *job, Pipeline *pipeline);
Pipeline pipeline_start_call(Job *job, const Call *call);
/* Runs the target-free part, on the functions that are in loop IR. */
bool pipeline_optimise(Pipeline *pipeline);
/* Runs the rest on copies, each from its own stage. The original can then serve another target. */
bool pipeline_lower(const Pipeline *optimised, const Target *target, Pipeline *lowered);
/* Both, for one target. A NULL target gets only the first part. */
bool pipeline_complete(Pipeline *pipeline, const Target *target);
bool pipeline_run_pass(Pipeline *pipeline, const char *name);
void pipeline_print(Text *out, const Pipeline *pipeline);
