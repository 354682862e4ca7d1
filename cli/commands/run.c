#include "cli/call/npy.h"
#include "cli/commands/commands.h"
#include "cli/devices/device.h"
#include "cli/devices/execute.h"
#include "system/outputs.h"

static void print_outputs(Job *job, const Call *call) {
    VEC_FOR(param, &call->params) {
        if (!param_is_output(*param))
            continue;
        Text line = {.arena = job->arena};
        const Array *array = &call->arrays[param_position(*param)];
        text_printf(&line, "%s = ", param_name(*param));
        if (!array_print(&line, array))
            diag_note(job->diags, (Span){0}, "'%s' has shape %s and is shown in part; '--save DIR' writes all of it",
                      param_name(*param), shape_text(job->arena, &array->shape));
        text_puts(&line, "\n");
        print_text(&line);
    }
}

static bool save_outputs(Job *job, const Call *call) {
    Outputs outputs = outputs_begin(job->options.save, job->diags);
    VEC_FOR(param, &call->params) {
        if (!param_is_output(*param))
            continue;
        Array array = call->arrays[param_position(*param)];
        if (array.type == TYPE_BF16)
            array = array_converted(&array, TYPE_F32, job->arena);
        const char *name = arena_printf(job->arena, "%s.npy", param_name(*param));
        Text header = npy_header(&array, job->arena);
        outputs_write(&outputs, name, header.chars, header.length);
        outputs_write(&outputs, name, array.data, (size_t)array_bytes(&array));
    }
    return outputs_commit(&outputs);
}

static bool execute(Job *job, const Call *call, SimStats *stats) {
    Engine engine = device_chosen_engine(job);
    if (engine == ENGINE_INTERP)
        return execute_interpreted(job, call, false);
    if (engine == ENGINE_SIM && !execute_check_transfers(job, call))
        return false;
    Pipeline pipeline = pipeline_start_call(job, call);
    return pipeline_optimise(&pipeline) && execute_compiled(&pipeline, engine, device_target(job, engine), call, stats);
}

static bool run(Job *job) {
    Call call;
    SimStats stats = {0};
    if (!job_load_call(job, MISSING_IS_ERROR, &call) || !execute(job, &call, &stats))
        return false;
    if (!job->options.save)
        print_outputs(job, &call);
    else if (!save_outputs(job, &call))
        return false;
    if (job->options.stats) {
        Text line = {.arena = job->arena};
        sim_stats_print(&line, &stats);
        text_puts(&line, "\n");
        job_report(job);
        print_text(&line);
    }
    return true;
}

const Command command_run = {
    .name = "run",
    .bit = COMMAND_RUN,
    .run = run,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "run a kernel, and print or save its outputs",
    .description =
        "Compiles one kernel and calls it. NAME=VALUE gives an array (x=in.npy, x=[[1,2],[3,4]] or x=random),\n"
        "a scalar, a dimension or a generic. Dimensions and generics follow from the arrays where they can.\n"
        "'out' arrays start as zeros unless they are given.\n\n"
        "The target 'interp' runs the program's plain meaning. 'sim' runs the GPU's code on this machine, and\n"
        "checks it for races.",
    .example = "kiln run softmax.tile x=random M=4 N=1000 T=bf16 --save out",
};
