#include "cli/commands/commands.h"
#include "cli/compile/generate.h"
#include "cli/compile/interface.h"
#include "cli/devices/device.h"

static bool emit_ast(Job *job, Text *out) {
    if (ends_with(job->options.file, ".kir"))
        return job_fail(job, "'--as ast' needs Kiln source, and '%s' is IR text", job->options.file);
    const Source *source = job_read(job);
    return source && front_print_ast(out, source, job->diags);
}

static bool emit_code(Job *job, const Pipeline *lowered, Text *out) {
    Generated generated = generated_start(job, job_file_stem(job));
    generated_add(&generated, lowered);
    if (!generate_device_code(&generated, job->options.emit == EMIT_LLVM ? FORM_LLVM : FORM_CODE))
        return false;
    if (lowered->target->device == DEVICE_CPU)
        *out = generated.object;
    else
        VEC_FOR(kernel, &generated.file.kernels)
            text_printf(out, "%s%s", out->length ? "\n" : "", kernel->text);
    return true;
}

static bool emit_compiled(Job *job, Text *out) {
    if (!job_load(job))
        return false;
    if (job->options.emit == EMIT_INTERFACE) {
        interface_print(out, job);
        return true;
    }
    Pipeline pipeline;
    if (!pipeline_start_file(job, &pipeline))
        return false;
    pipeline.dump = out;
    if (!pipeline_complete(&pipeline, device_chosen_target(job)))
        return false;
    if (job->options.emit != EMIT_IR)
        return emit_code(job, &pipeline, out);
    if (out->length == 0)
        pipeline_print(out, &pipeline);
    return true;
}

static bool emit(Job *job) {
    Text out = {.arena = job->arena};
    bool done = job->options.emit == EMIT_AST ? emit_ast(job, &out) : emit_compiled(job, &out);
    // The dumps that lead up to a failing pass are how one finds its bug.
    if (done || job->options.after)
        print_text(&out);
    return done;
}

const Command command_emit = {
    .name = "emit",
    .bit = COMMAND_EMIT,
    .run = emit,
    .operands = "FILE",
    .summary = "print the syntax tree, the IR, LLVM IR, PTX or Metal",
    .description = "Prints one form of every kernel, for every alternative of its generics. '--as ir' shows the final\n"
                   "IR unless '--after' names an earlier point. A GPU's code has one module a launch.",
    .example = "kiln emit softmax.tile --as ir --after fuse-passes -D T=f32",
};
