#include "cli/commands/commands.h"
#include "cli/compile/pipeline.h"
#include "cli/devices/device.h"

/* Passes have their own warnings, such as a schedule word that cannot be honoured, so all of them run. */
static bool check(Job *job) {
    if (!job_load(job))
        return false;
    Pipeline pipeline = pipeline_start(job, job->functions);
    return pipeline_complete(&pipeline, device_chosen_target(job));
}

const Command command_check = {
    .name = "check",
    .bit = COMMAND_CHECK,
    .run = check,
    .operands = "FILE",
    .summary = "report errors and warnings",
    .description = "Checks and schedules every kernel, for every alternative of its generics. It writes nothing, and\n"
                   "prints only errors and warnings.",
    .example = "kiln check softmax.tile --strict",
};
