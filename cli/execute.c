#include "cli/execute.h"

#include "cli/device.h"

#include <stdio.h>

Argument *execute_arguments(const Call *call, Arena *arena) {
    Argument *arguments = ARENA_ARRAY(arena, Argument, call->params.count);
    for (int i = 0; i < call->params.count; i++)
        arguments[i] = call->params.items[i]->kind == OP_ARRAY ? (Argument){.data = call->arrays[i].data}
                                                               : (Argument){.scalar = call->scalars[i]};
    return arguments;
}

static void print_line(void *context, const char *line) { fprintf(context, "%s\n", line); }

bool execute_interpreted(Job *job, const Call *call, bool checking) {
    if (call->fn->stage == STAGE_THREAD)
        return job_fail(job, "the interpreter does not run thread IR; use 'kiln run --target sim'");
    job_report(job);
    RunOptions options = {.checking = checking, .print = print_line, .print_context = stdout};
    return job_check_outcome(job, interpret(call->fn, execute_arguments(call, job->arena), &options, job->arena));
}

bool execute_compiled(const Pipeline *optimised, Engine engine, const Target *target, const Call *call,
                      SimStats *stats) {
    Job *job = optimised->job;
    Pipeline lowered;
    if (!pipeline_lower(optimised, target, &lowered))
        return false;
    if (engine != ENGINE_SIM)
        return device_run(&lowered, call);
    job_report(job);
    RunOptions options = {.print = print_line, .print_context = stdout};
    return job_check_outcome(job, simulate(lowered.functions.items[0], target, execute_arguments(call, job->arena),
                                           &options, stats, job->arena));
}
