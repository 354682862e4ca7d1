/* run_cases STEP,STEP… NAME…
 *
 * Runs each case of the current folder in the interpreter, and then takes the steps: `passes` interprets it after each
 * pass that changes it, `pooled` is described in devices.h, and the others are targets. It judges nothing: see
 * record.h. */
#include "codegen/sim/sim.h"
#include "tests/generated/runner/devices.h"
#include "tests/generated/runner/record.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_line(void *file, const char *line) { fprintf(file, "%s\n", line); }

/* In the simulator for thread IR, else in the interpreter. */
static OutcomeKind run_here(Case *c, const char *step, const Function *fn, const Target *target) {
    static const char *const words[] = {
        [OUTCOME_OK] = "ok", [OUTCOME_REFUSED] = "refused", [OUTCOME_FAULT] = "fault", [OUTCOME_HAZARD] = "hazard"};
    Arena arena = {0};
    Call call = call_copy(&c->initial, &arena);
    Argument *arguments = ARENA_ARRAY(&arena, Argument, call.params.count);
    for (int i = 0; i < call.params.count; i++)
        arguments[i] = call.params.items[i]->kind == OP_ARRAY
                           ? (Argument){.data = call.arrays[i].data + call.scalars[i]}
                           : (Argument){.scalar = call.scalars[i]};
    RunOptions options = {!target, print_line, stdout, target ? target->processors : 0};
    record_begin(c, step);
    Outcome outcome = fn->stage == STAGE_THREAD ? simulate(fn, target, arguments, &options, &(SimStats){0}, &arena)
                                                : interpret(fn, arguments, &options, &arena);
    record_end(c, words[outcome.kind], outcome.message, &call);
    arena_release(&arena);
    return outcome.kind;
}

typedef struct {
    Case *c;
    const char *part; // Of the pipeline: the target's name, or `passes`.
    const Target *target;
} Observer;

static void interpret_after(void *context, const char *pass, const Function *fn) {
    const Observer *observer = context;
    if (fn->stage == STAGE_THREAD)
        return;
    run_here(observer->c, arena_printf(observer->c->job.arena, "%s/%s", observer->part, pass), fn, observer->target);
    record_begin(observer->c, observer->part);
}

static bool lower(Case *c, Pipeline optimised, const char *step, const Target *target, Pipeline *lowered) {
    optimised.observer = &(Observer){c, step, target};
    // The stand-in would compile every variant ahead.
    optimised.call = c->keeps_variants && target->device != DEVICE_METAL ? NULL : &c->initial;
    record_begin(c, step);
    bool done = pipeline_lower(&optimised, target, lowered);
    if (!done)
        record_errors(&c->job);
    return done;
}

static void simulate_case(Case *c, Pipeline optimised, const char *step, Target target) {
    target.processors = c->processors ? c->processors : target.processors;
    Pipeline lowered;
    if (lower(c, optimised, step, &target, &lowered))
        run_here(c, step, lowered.functions.items[0], &target);
}

static bool is_too_large(Case *c) {
    Pipeline pipeline = pipeline_start_call(&c->job, &c->initial);
    Diagnostics before = *c->job.diags;
    int count = 0;
    if (pipeline_complete(&pipeline, cpu_target(CPU_PORTABLE)))
        FOR_NESTED_OPS(op, pipeline.functions.items[0]->body)
            count++;
    *c->job.diags = before;
    return count > c->most_ops;
}

/* False if the program cannot be compiled, is too large, or has no meaning to compare with. */
static bool prepare(Case *c, const char *name, bool each_pass, Pipeline *optimised) {
    record_begin(&(Case){.name = name}, "front");
    if (!case_load(c, name)) {
        record_errors(&c->job);
        return false;
    }
    OutcomeKind outcome = run_here(c, "interp", c->initial.fn, NULL);
    if (outcome == OUTCOME_HAZARD || (outcome == OUTCOME_FAULT && c->job.options.unchecked))
        return false;
    record_begin(c, "cpu-portable");
    if (c->most_ops && is_too_large(c))
        return false;
    *optimised = pipeline_start_call(&c->job, &c->initial);
    optimised->observe = each_pass && !c->is_heavy ? interpret_after : NULL;
    optimised->observer = &(Observer){c, "passes", NULL};
    record_begin(c, "passes");
    bool done = pipeline_optimise(optimised);
    optimised->observer = NULL;
    if (!done)
        record_errors(&c->job);
    return done;
}

int main(int argc, char **argv) {
    if (argc < 2)
        return 2;
    Arena arena = {0};
    StringList steps = strings_split(&arena, argv[1], ",");
    Batch batches[] = {{.name = "cpu", .target = cpu_target(CPU_NATIVE), .cpu = CPU_NATIVE},
                       {.name = "cpu-portable", .target = cpu_target(CPU_PORTABLE), .cpu = CPU_PORTABLE},
                       {.name = "metal", .target = &target_metal},
                       {.name = "cuda-sm_90a", .target = &target_sm_90a},
                       {.name = "cuda-sm_80", .target = &target_sm_80},
                       {.name = "ptx-sm_90a", .target = &target_sm_90a, .only_compiles = true},
                       {.name = "ptx-sm_80", .target = &target_sm_80, .only_compiles = true}};
    Case *cases = ARENA_ARRAY(&arena, Case, argc - 2);
    for (int i = 0; i < argc - 2; i++) {
        Case *c = &cases[i];
        Pipeline optimised, lowered;
        if (!prepare(c, argv[2 + i], strings_find(&steps, "passes") >= 0, &optimised))
            continue;
        if (strings_find(&steps, "sim-sm_90a") >= 0)
            simulate_case(c, optimised, "sim-sm_90a", target_sm_90a);
        if (strings_find(&steps, "sim-sm_80") >= 0)
            simulate_case(c, optimised, "sim-sm_80", target_sm_80);
        for (Batch *batch = batches; batch < batches + COUNT_OF(batches); batch++)
            if (strings_find(&steps, batch->name) >= 0 && lower(c, optimised, batch->name, batch->target, &lowered))
                VEC_PUSH(&arena, &batch->cases, (Lowered){c, lowered});
    }
    for (Batch *batch = batches; batch < batches + COUNT_OF(batches); batch++) {
        batch->is_pooled = strings_find(&steps, "pooled") >= 0;
        if (batch->cases.count)
            batch_run(batch);
    }
    for (int i = 0; i < argc - 2; i++)
        case_destroy(&cases[i]);
    arena_release(&arena);
    return 0;
}
