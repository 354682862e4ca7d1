#include "cli/compile/pipeline.h"

#include "cli/compile/load.h"
#include "cli/compile/tuning.h"
#include "cli/job/passes.h"
#include "codegen/finish/passes.h"
#include "codegen/schedule/variants/select_variants.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "runtime/kiln.h"

#include <string.h>

/* That the passes may have made for one function, by the end of each stage. A real kernel grows threefold in its
 * variants, and tenfold or more in the lowering. The early limits keep a refusal from waiting on many passes. */
enum { MAX_LOOP_VALUES = 120000, MAX_TILE_VALUES = 250000, MAX_LOWERED_VALUES = 1200000, MAX_VALUES = 2000000 };
enum { MAX_TOTAL_LOOP_VALUES = 1000000 }; // For all functions.

/* It turns loop IR into tile IR. */
static const char choose_variants[] = "choose-variants";

static bool is_wanted(const Pass *pass, const Options *options) {
    if (pass->need == REQUIRED)
        return true;
    bool by_default = pass->need == OPTIONAL ? !options->no_optional_passes : options->unchecked;
    return by_default && strings_find(&options->disabled, pass->name) < 0;
}

/* IR text may enter at any stage, and skips the passes that lead up to it. */
static bool lies_ahead(const Pass *pass, Stage entry) {
    switch (entry) {
    case STAGE_LOOP: break;
    case STAGE_TILE: return pass > passes_first(choose_variants) || pass->need == IF_UNCHECKED;
    case STAGE_THREAD: return pass->part == PART_FINISH;
    }
    return true;
}

static bool refuse_growth(const Pipeline *pipeline, const Pass *pass, const Function *fn) {
    diag_error(pipeline->job->diags, fn->span,
               "'%s' grows too large in the pass '%s': the limit is %d values; use loops in place of repeated "
               "code, unroll less, or split the kernel",
               fn->name, pass->name, fn->max_values);
    return false;
}

static int most_values(const Pass *pass, Stage stage) {
    switch (stage) {
    case STAGE_LOOP: return strcmp(pass->name, choose_variants) == 0 ? MAX_TILE_VALUES : MAX_LOOP_VALUES;
    case STAGE_TILE: return MAX_LOWERED_VALUES;
    case STAGE_THREAD: break;
    }
    return MAX_VALUES;
}

/* Unrolling, variants and registers multiply a kernel's size. A pass that takes it past the limit is abandoned at once,
 * with its side tables, and the job fails. The passes on thread IR take most of the time, so the verdict comes before
 * them, with the math functions counted ahead. They then have room to spare, which only IR text can use up. */
static bool run_within_limit(const Pipeline *pipeline, const Pass *pass, Function *fn) {
    jmp_buf too_large;
    if (setjmp(too_large)) {
        fn->too_large = NULL;
        return refuse_growth(pipeline, pass, fn);
    }
    bool was_lowered = fn->stage == STAGE_THREAD;
    fn->max_values = most_values(pass, fn->stage);
    fn->too_large = &too_large;
    bool changed = pass->run_for_target ? pass->run_for_target(fn, pipeline->target) : pass->run(fn);
    fn->too_large = NULL;
    int64_t to_come = !was_lowered && fn->stage == STAGE_THREAD ? math_expansion_values(fn, pipeline->target) : 0;
    return fn->num_values + to_come > fn->max_values ? refuse_growth(pipeline, pass, fn) : changed;
}

static bool apply(Pipeline *pipeline, const Pass *pass, Function *fn) {
    Job *job = pipeline->job;
    int old_errors = job->diags->num_errors;
    fn->running_pass = pass->name;
    bool changed = run_within_limit(pipeline, pass, fn);
    if (job->diags->num_errors > old_errors)
        return false;
    if (pipeline->call && strcmp(pass->name, choose_variants) == 0) {
        bool meets_others = job->options.command->bit & COMMANDS_WITH_FOR;
        select_variants(fn, pipeline->call->scalars, pipeline->call->known,
                        meets_others ? KILN_BUILT_FOR_OTHER_CALLS : NULL);
        changed = true;
    }
    if (changed && !ir_verify_function(fn))
        return job_fail(job, "the pass '%s' broke the IR of '%s', which is a bug in Kiln and not in your program",
                        pass->name, function_symbol(fn));
    if (changed && pipeline->observe)
        pipeline->observe(pipeline->observer, pass->name, fn);
    return true;
}

void pipeline_print(Text *out, const Pipeline *pipeline) {
    for (int i = 0; i < pipeline->functions.count; i++) {
        text_puts(out, i ? "\n" : "");
        ir_print_function(out, pipeline->functions.items[i]);
    }
}

static void dump_after(Pipeline *pipeline, const char *name, bool ran) {
    const char *after = pipeline->job->options.after;
    if (!after || pipeline->stopped)
        return;
    if (ran && strcmp(after, AFTER_ALL) == 0) {
        text_printf(pipeline->dump, "%s// after %s\n", pipeline->dump->length ? "\n" : "", name);
        pipeline_print(pipeline->dump, pipeline);
    }
    pipeline->stopped = strcmp(after, name) == 0;
}

/* Generics multiply what unrolling makes. */
static bool add_to_total(const Pipeline *pipeline, const Function *fn, int *loop_values) {
    *loop_values += fn->stage == STAGE_LOOP ? fn->num_values : 0;
    if (*loop_values > MAX_TOTAL_LOOP_VALUES)
        diag_error(pipeline->job->diags, fn->span,
                   "the program grows too large over its kernels and generics: the limit is %d values; unroll less, "
                   "or choose with --kernel or -D",
                   MAX_TOTAL_LOOP_VALUES);
    return *loop_values <= MAX_TOTAL_LOOP_VALUES;
}

/* Lowering takes most of the memory. The largest function goes through each pass on tile IR first, so that its refusal
 * does not wait for the others. Messages about loop IR keep the source's order. */
static int first_to_run(const FunctionList *functions) {
    int largest = 0;
    for (int i = 1; i < functions->count; i++)
        if (functions->items[i]->stage == STAGE_TILE &&
            functions->items[i]->num_values > functions->items[largest]->num_values)
            largest = i;
    return largest;
}

static bool run_parts(Pipeline *pipeline, Part first, Part last) {
    FunctionList *functions = &pipeline->functions;
    Stage *entries = ARENA_ARRAY(pipeline->job->arena, Stage, functions->count);
    for (int i = 0; i < functions->count; i++)
        entries[i] = functions->items[i]->stage;
    for (const Pass *pass = passes; pass < passes_end && !pipeline->stopped; pass++) {
        if (pass->part < first || pass->part > last)
            continue;
        bool ran = false;
        int loop_values = 0;
        int start = first_to_run(functions);
        for (int turn = 0; turn < functions->count; turn++) {
            int i = (start + turn) % functions->count;
            if (!is_wanted(pass, &pipeline->job->options) || !lies_ahead(pass, entries[i]))
                continue;
            if (!apply(pipeline, pass, functions->items[i]) ||
                !add_to_total(pipeline, functions->items[i], &loop_values))
                return false;
            ran = true;
        }
        dump_after(pipeline, pass->name, ran);
    }
    return true;
}

static FunctionList clone_functions(Job *job, FunctionList functions) {
    FunctionList copies = {0};
    VEC_FOR(fn, &functions)
        VEC_PUSH(job->arena, &copies, clone_function(job->module, *fn));
    return copies;
}

Pipeline pipeline_start(Job *job, FunctionList functions) {
    return (Pipeline){.job = job, .functions = clone_functions(job, functions), .originals = functions};
}

Pipeline pipeline_start_call(Job *job, const Call *call) {
    FunctionList functions = {0};
    VEC_PUSH(job->arena, &functions, call->fn);
    Pipeline pipeline = pipeline_start(job, functions);
    pipeline.call = call;
    return pipeline;
}

bool pipeline_start_file(Job *job, Pipeline *pipeline) {
    if (job->options.values.count == 0) {
        *pipeline = pipeline_start(job, job->functions);
        return true;
    }
    Call *call = ARENA_NEW(job->arena, Call);
    const char *kernel = job_kernel(job);
    if (!kernel || !call_bind(job, kernel, MISSING_LEFT_ALONE, call))
        return false;
    FunctionList alternatives = {0};
    VEC_FOR(fn, &job->functions) {
        if (strcmp(function_symbol(*fn), function_symbol(call->fn)) != 0)
            continue;
        if (*fn != call->fn)
            select_no_variant(*fn, KILN_BUILT_FOR_OTHER_CALLS);
        VEC_PUSH(job->arena, &alternatives, *fn);
    }
    *pipeline = pipeline_start(job, alternatives);
    pipeline->call = call;
    return true;
}

bool pipeline_optimise(Pipeline *pipeline) {
    dump_after(pipeline, AFTER_FRONT, true);
    return run_parts(pipeline, PART_TARGET_FREE, PART_TARGET_FREE);
}

/* IR text may have been scheduled for another machine. */
static bool check_fit(Job *job, const Function *fn, const Target *target) {
    FOR_NESTED_OPS(op, fn->body)
        if (op_attr(op, ATTR_THREADS, 1) > target->max_threads || op_attr(op, ATTR_CLUSTER, 1) > target->max_cluster) {
            diag_error(job->diags, op->span, "this IR is scheduled for more threads or blocks than %s has; use '%s'",
                       target->name, "--target sim --arch sm_90a");
            return false;
        }
    return true;
}

static bool lower(Pipeline *pipeline, const Target *target) {
    pipeline->target = target;
    VEC_FOR(fn, &pipeline->functions)
        if (!check_fit(pipeline->job, *fn, target))
            return false;
    return run_parts(pipeline, PART_SCHEDULE, PART_FINISH);
}

/* Tuned words belong to one target, yet the target-free passes read some of them. So a tuned function starts afresh. */
static bool restart_tuned(Pipeline *pipeline, const Target *target) {
    for (int i = 0; i < pipeline->functions.count; i++) {
        const StringList *words = tuning_words(pipeline->job, pipeline->originals.items[i], target);
        if (!words)
            continue;
        Pipeline tuned = pipeline_start(pipeline->job, (FunctionList){&pipeline->originals.items[i], 1, 1});
        tuned.dump = pipeline->dump;
        tuning_apply(&pipeline->job->options, tuned.functions.items[0], words);
        if (!pipeline_optimise(&tuned))
            return false;
        pipeline->functions.items[i] = tuned.functions.items[0];
    }
    return true;
}

bool pipeline_lower(const Pipeline *optimised, const Target *target, Pipeline *lowered) {
    *lowered = *optimised;
    lowered->functions = clone_functions(optimised->job, optimised->functions);
    return restart_tuned(lowered, target) && lower(lowered, target);
}

bool pipeline_complete(Pipeline *pipeline, const Target *target) {
    VEC_FOR(fn, &pipeline->functions) {
        const StringList *words = tuning_words(pipeline->job, *fn, target);
        if (words)
            tuning_apply(&pipeline->job->options, *fn, words);
    }
    return pipeline_optimise(pipeline) && (!target || lower(pipeline, target));
}

bool pipeline_run_pass(Pipeline *pipeline, const char *name) {
    const Pass *pass = passes_first(name);
    if (pass->run_for_target && !pipeline->target)
        return job_fail(pipeline->job, "the pass '%s' needs a machine: choose '--target cuda' or '--target cpu'", name);
    VEC_FOR(fn, &pipeline->functions) {
        if ((*fn)->stage != STAGE_LOOP && passes_need_loop_ir(name))
            return job_fail(pipeline->job, "the pass '%s' works on loop IR, and '%s' is past that", name, (*fn)->name);
        if (!apply(pipeline, pass, *fn))
            return false;
    }
    return true;
}
