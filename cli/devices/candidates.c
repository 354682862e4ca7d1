#include "cli/devices/candidates.h"

#include "cli/call/host_values.h"
#include "cli/compile/library.h"
#include "cli/compile/tuning.h"
#include "system/parallel.h"

#include <inttypes.h>
#include <string.h>

// ---- The space

/* The likeliest counts come first, in case time runs out. Each list ends in -1. */
static const struct {
    const char *word;
    int64_t counts[16];
} spaces[] = {
    {"tile", {128, 64, 256, 32, 16, 512, 1024, 8, 2048, 4096, 4, 8192, 2, 16384, 1, -1}},
    {"stages", {2, 3, 4, 5, 6, 8, 1, -1}},
    {"chunk", {0, 256, 512, 1024, 2048, 4096, 16384, 65536, 262144, -1}},
    {"unroll", {2, 4, 8, 16, 1, -1}},
    {"batch", {1, 2, 4, 8, 16, 32, -1}},
};

static Knob *knob_named(Arena *arena, KnobList *knobs, const char *name) {
    VEC_FOR(knob, knobs)
        if (strcmp(knob->name, name) == 0)
            return knob;
    VEC_PUSH(arena, knobs, (Knob){.name = name});
    return &knobs->items[knobs->count - 1];
}

static int64_t extent_or_most(const HostValues *values, const Op *loop) {
    int64_t lo, hi;
    return host_value(values, loop_lo(loop), &lo) && host_value(values, loop_hi(loop), &hi) ? hi - lo : INT32_MAX;
}

KnobList candidates_knobs(Job *job, const Call *call) {
    HostValues values = host_values(call->fn, call, NULL, job->arena);
    KnobList knobs = {0};
    for (int i = 0; i < COUNT_OF(spaces); i++)
        FOR_NESTED_OPS(op, call->fn->body) {
            if (!tuning_takes(op, spaces[i].word))
                continue;
            const char *name = arena_printf(job->arena, "%s.%s", loop_index(op)->name, spaces[i].word);
            if (tuning_is_pinned(&job->options, name))
                continue;
            Knob *knob = knob_named(job->arena, &knobs, name);
            for (const int64_t *count = spaces[i].counts; *count >= 0; count++)
                if (*count / 2 < extent_or_most(&values, op))
                    strings_add(job->arena, &knob->choices, arena_printf(job->arena, "%s=%" PRId64, name, *count));
        }
    return knobs;
}

StringList candidates_turn(Arena *arena, const KnobList *knobs, const StringList *words, const Knob *knob,
                           const char *choice) {
    StringList turned = {0};
    VEC_FOR(other, knobs)
        VEC_FOR(word, &other->choices)
            if (other == knob ? *word == choice : strings_find(words, *word) >= 0)
                VEC_PUSH(arena, &turned, *word);
    return turned;
}

// ---- Compiling. A candidate has a job of its own, so threads share nothing that changes.

/* A word that no pass reads stays on its loop, and must not make the code seem new. */
static uint64_t code_hash(const Pipeline *lowered) {
    static const AttrKey words[] = {ATTR_TILE, ATTR_STAGES, ATTR_CHUNK, ATTR_UNROLL, ATTR_BATCH};
    Pipeline copy = pipeline_start(lowered->job, lowered->functions);
    FOR_NESTED_OPS(op, copy.functions.items[0]->body) {
        for (int i = 0; i < COUNT_OF(words) && op->kind == OP_SCAN; i++)
            op_remove_attr(op, words[i]);
        if (op->kind == OP_LAUNCH)
            op_remove_attr(op, ATTR_TEXT);
    }
    Text text = {.arena = lowered->job->arena};
    pipeline_print(&text, &copy);
    return hash_bytes(text.chars, text.length);
}

typedef struct {
    Compiler *compiler;
    Candidate *const *candidates;
} Batch;

static void lower(void *context, int worker, int item) {
    (void)worker;
    Compiler *compiler = ((Batch *)context)->compiler;
    Candidate *candidate = ((Batch *)context)->candidates[item];
    Job *job = candidate->job = job_create_child(compiler->job);
    candidate->lowered = pipeline_start_call(job, compiler->call);
    tuning_apply(&job->options, candidate->lowered.functions.items[0], &candidate->words);
    bool done = pipeline_complete(&candidate->lowered, compiler->target);
    if (compiler->codes.count == 0)
        compiler->default_warnings = job->diags->list.count;
    if (done && job->diags->list.count <= compiler->default_warnings)
        candidate->code_hash = code_hash(&candidate->lowered);
    else
        candidate->verdict = CANDIDATE_WARNS;
}

static void load(void *context, int worker, int item) {
    (void)worker;
    Candidate *candidate = ((Batch *)context)->candidates[item];
    if (candidate->verdict != CANDIDATE_FIT)
        return;
    candidate->function = library_load(&candidate->lowered);
    if (!candidate->function)
        candidate->verdict = CANDIDATE_WARNS;
}

void candidates_compile(Compiler *compiler, Candidate *const *candidates, int count) {
    Batch batch = {compiler, candidates};
    parallel_for(count, parallel_workers(), lower, &batch);
    for (int i = 0; i < count; i++) {
        if (candidates[i]->verdict != CANDIDATE_FIT)
            continue;
        void **first = map_slot(&compiler->codes, candidates[i]->code_hash);
        if (*first)
            candidates[i]->verdict = CANDIDATE_REPEAT;
        else
            *first = candidates[i];
    }
    parallel_for(count, parallel_workers(), load, &batch);
}
