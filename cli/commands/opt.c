#include "cli/commands/commands.h"
#include "cli/compile/pipeline.h"
#include "cli/devices/device.h"

static bool opt(Job *job) {
    if (!job_load(job))
        return false;
    Pipeline pipeline = pipeline_start(job, job->functions);
    pipeline.target = device_chosen_target(job);
    VEC_FOR(name, &job->options.passes)
        if (!pipeline_run_pass(&pipeline, *name))
            return false;
    Text text = {.arena = job->arena};
    pipeline_print(&text, &pipeline);
    print_text(&text);
    return true;
}

const Command command_opt = {
    .name = "opt",
    .bit = COMMAND_OPT,
    .run = opt,
    .operands = "FILE.kir",
    .summary = "run passes on IR text",
    .description = "Reads IR text, runs the passes that you name, and prints the result. With no passes it only\n"
                   "verifies and prints.",
    .example = "kiln opt softmax.kir --passes fold,dce",
};
