#include "cli/commands/commands.h"
#include "cli/devices/compare.h"
#include "cli/devices/device.h"
#include "cli/devices/execute.h"

#include <stdio.h>

static void print_verdict(const char *label, const char *verdict) { printf("  %-13s%s\n", label, verdict); }

static void note_ordered_atomic(Job *job, const Function *fn) {
    FOR_NESTED_OPS(op, fn->body)
        if (op->kind == OP_ATOMIC && op_result(op, 0)->uses) {
            diag_note(job->diags, op->span, "this atomic's result depends on the order of points, which may differ");
            return;
        }
}

static bool verify_target(const Pipeline *optimised, Reference *reference, Engine engine, const Target *target) {
    Job *job = optimised->job;
    const char *label = target->device == DEVICE_CUDA
                            ? arena_printf(job->arena, "%s %s", engine_name(engine), target->name)
                            : target->name;
    const char *where = engine == ENGINE_METAL && METAL_IS_STAND_IN ? " (on the stand-in)" : "";
    Call call = call_copy(reference->initial, job->arena);
    if (!execute_compiled(optimised, engine, target, &call, &(SimStats){0})) {
        print_verdict(label, "FAILED");
        return false;
    }
    double worst;
    const char *difference = compare_outputs(reference, &call, &worst);
    if (difference) {
        print_verdict(label, "DIFFERS");
        job_fail(job, "on %s, %s", label, difference);
        note_ordered_atomic(job, call.fn);
    } else if (worst > 0) {
        print_verdict(label, arena_printf(job->arena, "ok, using %.2g%% of the tolerance%s", 100 * worst, where));
    } else {
        print_verdict(label, arena_printf(job->arena, "ok, identical%s", where));
    }
    return !difference;
}

static bool is_wanted(const Options *options, Engine engine, const Target *target) {
    return (!options->engines || options_name_engine(options, engine)) &&
           (engine == ENGINE_CPU || !options->arch || options->arch == target);
}

/* The first error in lowering for Metal, or NULL. It reports nothing. */
static const char *metal_refusal(const Pipeline *optimised) {
    Diagnostics *diags = optimised->job->diags, before = *diags;
    Pipeline lowered;
    pipeline_lower(optimised, &target_metal, &lowered);
    const char *refusal = NULL;
    for (int i = before.list.count; i < diags->list.count && !refusal; i++)
        refusal = diags->list.items[i].severity == SEVERITY_ERROR ? diags->list.items[i].message : NULL;
    *diags = before;
    return refusal;
}

/* Unless Metal was asked for, a kernel that needs what it lacks is not at fault. */
static bool verify_metal(const Pipeline *optimised, Reference *reference) {
    Job *job = optimised->job;
    if (job->options.engines)
        return !options_name_engine(&job->options, ENGINE_METAL) ||
               verify_target(optimised, reference, ENGINE_METAL, &target_metal);
    if (job->options.arch)
        return true;
    const char *lack = device_has_metal() ? metal_refusal(optimised) : "there is no Metal here";
    if (lack)
        print_verdict("metal", arena_printf(job->arena, "skipped: %s", lack));
    return lack || verify_target(optimised, reference, ENGINE_METAL, &target_metal);
}

static bool verify_targets(const Pipeline *optimised, Reference *reference) {
    const struct {
        Engine engine;
        const Target *target;
    } runs[] = {{ENGINE_CPU, cpu_target(optimised->job->options.cpu)},
                {ENGINE_SIM, &target_sm_90a},
                {ENGINE_SIM, &target_sm_80},
                {ENGINE_CUDA, &target_sm_90a},
                {ENGINE_CUDA, &target_sm_80}};
    const Options *options = &optimised->job->options;
    const Target *gpu = device_gpu(optimised->job);
    bool agree = true;
    for (int i = 0; i < COUNT_OF(runs); i++) {
        bool is_here =
            runs[i].engine != ENGINE_CUDA || runs[i].target == gpu || (gpu && runs[i].target == &target_sm_80);
        if (is_here && is_wanted(options, runs[i].engine, runs[i].target))
            agree &= verify_target(optimised, reference, runs[i].engine, runs[i].target);
    }
    agree &= verify_metal(optimised, reference);
    if (!gpu && !options->engines)
        print_verdict("cuda", "skipped: there is no GPU here");
    return agree;
}

static bool verify_kernel(Job *job, const char *kernel) {
    Call initial;
    if (!call_bind(job, kernel, MISSING_ALL_MADE, &initial))
        return false;
    puts(call_text(&initial, job->arena));
    Call expected = call_copy(&initial, job->arena);
    bool sound = execute_interpreted(job, &expected, true);
    print_verdict("interp", sound ? "ok" : "FAILED");
    if (!sound && job->options.values.count == 0)
        diag_note(job->diags, (Span){0}, "the arguments were made up; give any that must follow a rule as NAME=VALUE");
    Reference reference = {.job = job, .initial = &initial, .expected = &expected};
    Pipeline pipeline = pipeline_start_call(job, &initial);
    return sound && pipeline_optimise(&pipeline) && verify_targets(&pipeline, &reference);
}

static bool verify(Job *job) {
    if (!job_load(job) || (options_name_engine(&job->options, ENGINE_CUDA) && !device_require_gpu(job)))
        return false;
    StringList kernels = job_kernels(job);
    bool all = true;
    VEC_FOR(kernel, &kernels) {
        all &= verify_kernel(job, *kernel);
        job_report(job); // Under its own kernel's lines, not the next one's.
    }
    return all;
}

const Command command_verify = {
    .name = "verify",
    .bit = COMMAND_VERIFY,
    .run = verify,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "look for races and faults, and compare every target with the interpreter",
    .description = "Runs a kernel in the interpreter, which looks for races, reads of unwritten memory and faults.\n"
                   "Then it runs it on each target that this machine has, and compares the results.\n\n"
                   "NAME=VALUE is as for 'kiln run', but what you leave out is made up: random arrays, small odd\n"
                   "sizes, and each generic's default.",
    .example = "kiln verify softmax.tile M=3 N=5000",
};
