#include "cli/call/host_values.h"
#include "cli/commands/commands.h"
#include "cli/compile/pipeline.h"
#include "cli/devices/device.h"
#include "cli/devices/registers.h"
#include "cli/job/passes.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    Job *job;
    const Target *target;
    const Function *fn; // In thread IR.
    HostValues values;
    Backend *backend;
} Explanation;

static const char *place_text(Job *job, Span span) {
    return span.source ? arena_printf(job->arena, "%s:%d: ", span.source->path, span.line) : "";
}

static void print_remarks(Job *job, const Function *fn) {
    StringList passes = {0};
    VEC_FOR(remark, &fn->remarks)
        strings_add(job->arena, &passes, remark->pass ? remark->pass : AFTER_FRONT);
    VEC_FOR(pass, &passes) {
        printf("\n%s\n", *pass);
        VEC_FOR(remark, &fn->remarks)
            if (strcmp(remark->pass ? remark->pass : AFTER_FRONT, *pass) == 0)
                printf("  %s%s\n", place_text(job, remark->span), remark->message);
    }
}

/* Whether the known values leave a way to reach the op. */
static bool may_run(const HostValues *values, const Op *op) {
    for (; op_parent(op); op = op_parent(op)) {
        const Op *outer = op_parent(op);
        int64_t condition;
        if (outer->kind == OP_IF && host_value(values, op_operand(outer, 0), &condition) &&
            op->parent != op_region(outer, !condition))
            return false;
    }
    return true;
}

static void print_launch(const Explanation *explanation, const Launch *launch) {
    const Op *op = launch->op;
    printf("\n%s%s\n", place_text(explanation->job, op->span), *op_text(op) ? op_text(op) : "a launch");
    int64_t count;
    if (host_value(&explanation->values, op_operand(op, 0), &count))
        printf("  blocks         %.0f\n", (double)max_i64(count, 0) * launch->cluster);
    if (explanation->target->device == DEVICE_CPU)
        return;
    printf("  threads        %d a block\n", launch->threads);
    if (launch->cluster > 1)
        printf("  cluster        %d blocks\n", launch->cluster);
    printf("  shared memory  %" PRId64 " bytes a block\n", launch->shared_bytes);
    if (explanation->target->device == DEVICE_CUDA)
        printf("  registers      %s\n",
               registers_text(explanation->job, explanation->backend, launch, explanation->target));
}

/* What a call costs: the fewest and the most that the known values allow. Infinite where they set no bound. */
typedef struct {
    double least, most;
} Bounds;

static const Bounds unbounded = {0, __builtin_inf()};

static Bounds exactly(double number) { return (Bounds){number, number}; }

static Bounds count_launches(const HostValues *values, const Region *region);

static Bounds count_branch_launches(const HostValues *values, const Op *op) {
    int64_t condition;
    if (host_value(values, op_operand(op, 0), &condition))
        return count_launches(values, op_region(op, !condition));
    Bounds a = count_launches(values, op_region(op, 0)), b = count_launches(values, op_region(op, 1));
    return (Bounds){a.least < b.least ? a.least : b.least, a.most > b.most ? a.most : b.most};
}

static Bounds count_loop_launches(const HostValues *values, const Op *op) {
    Bounds step = count_launches(values, op_region(op, 0));
    int64_t lo, hi;
    if (step.most == 0)
        return step;
    if (op->kind == OP_WHILE || !host_value(values, loop_lo(op), &lo) || !host_value(values, loop_hi(op), &hi))
        return unbounded;
    if (hi <= lo)
        return exactly(0);
    double steps = (double)hi - (double)lo;
    bool may_break = !value_is_int(op_operand(loop_body(op)->last, 0), true);
    return (Bounds){step.least * (may_break ? 1 : steps), step.most * steps};
}

static Bounds count_launches(const HostValues *values, const Region *region) {
    Bounds total = {0};
    FOR_OPS(op, region) {
        Bounds own = {0};
        int64_t blocks;
        if (op->kind == OP_LAUNCH)
            own = exactly(!host_value(values, op_operand(op, 0), &blocks) || blocks > 0);
        else if (op->kind == OP_IF)
            own = count_branch_launches(values, op);
        else if (op->regions.count)
            own = count_loop_launches(values, op);
        total = (Bounds){total.least + own.least, total.most + own.most};
    }
    return total;
}

static double array_bytes_bound(const HostValues *values, const Value *array) {
    double bytes = type_bytes(array->type);
    for (int axis = 0; axis < array_rank(array); axis++) {
        int64_t size;
        if (!host_value(values, array_size(array, axis), &size))
            return unbounded.most;
        bytes *= (double)size;
    }
    return bytes;
}

/* The most that is held at once. */
static double workspace_bytes(const HostValues *values, const Region *region) {
    double held = 0, most = 0;
    FOR_OPS(op, region) {
        if (op->kind == OP_LAUNCH || !may_run(values, op))
            continue;
        held += op->kind == OP_SCRATCH ? array_bytes_bound(values, op_result(op, 0)) : 0;
        most = held > most ? held : most;
        VEC_FOR(inner, &op->regions) {
            double nested = held + workspace_bytes(values, *inner);
            most = nested > most ? nested : most;
        }
    }
    return most;
}

static void print_totals(const Explanation *explanation) {
    Bounds launches = count_launches(&explanation->values, explanation->fn->body);
    double workspace = workspace_bytes(&explanation->values, explanation->fn->body);
    printf("\nlaunches   ");
    if (launches.most == unbounded.most)
        puts("depend on the sizes");
    else if (launches.least == launches.most)
        printf("%.0f\n", launches.most);
    else
        printf("%.0f to %.0f\n", launches.least, launches.most);
    if (workspace == unbounded.most)
        puts("workspace  depends on the sizes");
    else
        printf("workspace  %.0f bytes\n", workspace);
}

static void print_launches(Explanation *explanation) {
    LaunchList all = function_launches(explanation->fn, explanation->job->arena);
    explanation->backend = backend_create();
    VEC_FOR(launch, &all)
        if (may_run(&explanation->values, launch->op))
            print_launch(explanation, launch);
    backend_destroy(explanation->backend);
}

static bool explain_kernel(Job *job, const char *kernel) {
    Call call;
    if (!call_bind(job, kernel, MISSING_LEFT_ALONE, &call))
        return false;
    // With no value given, the variants for unaligned arrays are shown too.
    if (job->options.values.count == 0)
        for (int i = 0; i < call.params.count; i++)
            call.known[i] &= call.params.items[i]->kind != OP_ARRAY;
    const Target *target = device_chosen_target(job);
    Pipeline pipeline = pipeline_start_call(job, &call);
    if (!pipeline_complete(&pipeline, target))
        return false;
    const Function *fn = pipeline.functions.items[0];
    printf("%s, for %s\n", call_text(&call, job->arena), target ? target->name : "any target");
    print_remarks(job, fn);
    if (target) {
        Explanation explanation = {job, target, fn, host_values(fn, &call, target, job->arena), NULL};
        print_launches(&explanation);
        print_totals(&explanation);
    }
    return true;
}

static bool explain(Job *job) {
    if (!job_load(job))
        return false;
    StringList kernels = job_kernels(job);
    for (int i = 0; i < kernels.count; i++) {
        fputs(i ? "\n" : "", stdout);
        if (!explain_kernel(job, kernels.items[i]))
            return false;
    }
    return true;
}

const Command command_explain = {
    .name = "explain",
    .bit = COMMAND_EXPLAIN,
    .run = explain,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "show what the passes did, and each launch's resources",
    .description = "Says what each pass did to a kernel or why it could not, then describes each variant: its blocks,\n"
                   "threads, shared memory and registers. Give sizes, and it shows only the variant that they get.\n"
                   "Nothing runs, so no array need be given.",
    .example = "kiln explain softmax.tile M=4096 N=1024 T=bf16",
};
