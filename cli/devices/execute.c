#include "cli/devices/execute.h"

#include "cli/devices/device_call.h"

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

bool execute_check_transfers(Job *job, const Call *call) {
    bool has_transfers = false;
    FOR_NESTED_OPS(op, call->fn->body)
        has_transfers |= op->kind == OP_DMA;
    if (!has_transfers || call->fn->stage != STAGE_LOOP)
        return true;
    Call copy = call_copy(call, job->arena);
    Outcome outcome =
        interpret(call->fn, execute_arguments(&copy, job->arena), &(RunOptions){.checking = true}, job->arena);
    return outcome.kind != OUTCOME_HAZARD || outcome.hazard != HAZARD_TRANSFER || job_check_outcome(job, outcome);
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
