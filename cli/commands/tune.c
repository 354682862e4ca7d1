/* A best-first search. The fastest schedule whose neighbours are untried has each of its words changed in turn, until
 * several such rounds bring nothing, or time is up. */
#include "cli/commands/commands.h"
#include "cli/compile/tuning.h"
#include "cli/devices/candidates.h"
#include "cli/devices/compare.h"
#include "cli/devices/timing.h"
#include "support/numbers.h"
#include "system/outputs.h"
#include "system/parallel.h"
#include "system/paths.h"

#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_ROUNDS = 3, FINALISTS = 3, FINAL_SAMPLES = 15 };
/* A smaller gain may be noise. One call tells enough about a schedule that is hopelessly slow. */
static const double least_gain = 1.02, hopeless_loss = 4, hopeless_seconds = 1e-3, seconds_a_candidate = 0.02;

typedef VEC(Candidate *) CandidateList;

typedef struct {
    Job *job;
    Compiler compiler;
    KnobList knobs;
    Call initial, expected, working;
    DeviceCall loaded; // On the arrays of `working`, with the function that is being tried.
    Map listed;        // By the hash of the words.
    Candidate *plain;  // The default.
    CandidateList ranking;
    int verdicts[CANDIDATE_WRONG + 1];
    double start;
} Search;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool has_time(const Search *s) { return now() - s->start < s->job->options.seconds; }

static const char *describe(const Search *s, const Candidate *candidate) {
    return candidate == s->plain ? "the default" : strings_spaced(s->job->arena, &candidate->words);
}

// ---- One candidate

static void rank(Search *s, Candidate *candidate) {
    VEC_PUSH(s->job->arena, &s->ranking, candidate);
    int place = s->ranking.count - 1;
    for (; place > 0 && s->ranking.items[place - 1]->seconds > candidate->seconds; place--)
        s->ranking.items[place] = s->ranking.items[place - 1];
    s->ranking.items[place] = candidate;
    printf("  %4d %5.1f s %12.2f us  %s%s\n", s->ranking.count, now() - s->start, candidate->seconds * 1e6,
           describe(s, candidate), place == 0 && candidate != s->plain ? "  (best so far)" : "");
    fflush(stdout);
}

/* The interpreter would take too long over these sizes, so it is not asked how far sums cancel. */
static bool agrees(Search *s) {
    Reference reference = {s->job, &s->initial, &s->expected, s->expected};
    double worst;
    return compare_outputs(&reference, &s->working, &worst) == NULL;
}

/* False after an error of the device's. */
static bool try_candidate(Search *s, Candidate *candidate) {
    s->loaded.function = candidate->function;
    kiln_status status = device_call_afresh(&s->loaded, &s->initial);
    if (candidate == s->plain && status == KILN_OK)
        s->expected = call_copy(&s->working, s->job->arena);
    else if (candidate == s->plain || status == KILN_DEVICE_ERROR)
        return device_check(&s->loaded, status);
    if (status != KILN_OK || !agrees(s)) {
        candidate->verdict = CANDIDATE_WRONG;
        printf("       rejected %s: %s\n", describe(s, candidate),
               status ? kiln_error(s->loaded.stream) : "its results differ from the default's");
        return true;
    }
    if (!timing_calls(&s->loaded, 1, &candidate->seconds))
        return false;
    if (candidate == s->plain || candidate->seconds < hopeless_loss * s->ranking.items[0]->seconds + hopeless_seconds) {
        Samples samples;
        if (!timing_measure(&s->loaded, seconds_a_candidate, &samples))
            return false;
        candidate->seconds = samples_median(&samples);
    }
    rank(s, candidate);
    return true;
}

/* Nothing is compiled while anything is timed. */
static bool try_batch(Search *s, Candidate *const *batch, int count) {
    candidates_compile(&s->compiler, batch, count);
    bool sound = true;
    for (int i = 0; i < count; i++) {
        if (sound && batch[i]->verdict == CANDIDATE_FIT && (batch[i] == s->plain || has_time(s))) {
            sound = try_candidate(s, batch[i]);
            if (!sound)
                diag_note(s->job->diags, (Span){0}, "while trying %s", describe(s, batch[i]));
        }
        s->verdicts[batch[i]->verdict]++;
        job_destroy_child(batch[i]->job);
    }
    return sound;
}

// ---- The search

/* NULL if these words have been listed before. */
static Candidate *new_candidate(Search *s, StringList words) {
    const char *text = strings_spaced(s->job->arena, &words);
    void **slot = map_slot(&s->listed, hash_bytes(text, strlen(text)));
    if (*slot)
        return NULL;
    Candidate *candidate = *slot = ARENA_NEW(s->job->arena, Candidate);
    candidate->words = words;
    return candidate;
}

/* Every knob's likeliest choice comes before any knob's second. */
static CandidateList neighbours(Search *s, const Candidate *centre) {
    CandidateList list = {0};
    int most = 0;
    VEC_FOR(knob, &s->knobs)
        most = (int)max_i64(most, knob->choices.count);
    for (int i = -1; i < most; i++)
        VEC_FOR(knob, &s->knobs) {
            const char *choice = i >= 0 && i < knob->choices.count ? knob->choices.items[i] : NULL;
            Candidate *next = new_candidate(s, candidates_turn(s->job->arena, &s->knobs, &centre->words, knob, choice));
            if (next)
                VEC_PUSH(s->job->arena, &list, next);
        }
    return list;
}

static Candidate *next_centre(const Search *s) {
    VEC_FOR(candidate, &s->ranking)
        if (!(*candidate)->expanded)
            return *candidate;
    return NULL;
}

static bool explore(Search *s) {
    int batch_size = 2 * parallel_workers();
    for (int idle = 0; idle < PATIENCE_ROUNDS && next_centre(s) && has_time(s);) {
        double best = s->ranking.items[0]->seconds;
        Candidate *centre = next_centre(s);
        centre->expanded = true;
        CandidateList list = neighbours(s, centre);
        for (int i = 0; i < list.count && has_time(s); i += batch_size)
            if (!try_batch(s, list.items + i, (int)min_i64(batch_size, list.count - i)))
                return false;
        idle = s->ranking.items[0]->seconds * least_gain < best ? 0 : idle + 1;
    }
    return true;
}

/* The fastest of many noisy times flatters its schedule, and clocks drift. So the leaders and the default are timed
 * again, in turns, and a leader must also beat the default in most of those. NULL after an error. */
static Candidate *race(Search *s) {
    Candidate *runners[1 + FINALISTS] = {s->plain}, *winner = s->plain;
    Samples samples[1 + FINALISTS] = {0};
    int count = 1, wins[1 + FINALISTS] = {0};
    for (; count <= FINALISTS && s->ranking.items[count - 1] != s->plain; count++)
        runners[count] = s->ranking.items[count - 1];
    int calls = (int)clamp_i64((int64_t)(5e-3 / (s->plain->seconds + 1e-9)), 1, 1024);
    for (int turn = 0; turn < FINAL_SAMPLES && count > 1; turn++) {
        double seconds[1 + FINALISTS] = {0};
        for (int i = 0; i < count; i++) {
            int runner = (i + turn) % count;
            s->loaded.function = runners[runner]->function;
            if (!timing_calls(&s->loaded, calls, &seconds[runner]))
                return NULL;
        }
        for (int i = 0; i < count; i++) {
            samples_add(&samples[i], seconds[i] / calls);
            runners[i]->seconds = samples_median(&samples[i]);
            wins[i] += seconds[i] < seconds[0];
        }
    }
    for (int i = 1; i < count; i++)
        if (5 * wins[i] >= 4 * FINAL_SAMPLES && runners[i]->seconds * least_gain < s->plain->seconds &&
            runners[i]->seconds < winner->seconds)
            winner = runners[i];
    return winner;
}

static bool save(Search *s, const char *path, const Candidate *winner) {
    Job *job = s->job;
    printf("timed %d schedules in %.1f s; skipped %d that cannot be honoured, %d with the same code, %d that failed\n",
           s->ranking.count, now() - s->start, s->verdicts[CANDIDATE_WARNS], s->verdicts[CANDIDATE_REPEAT],
           s->verdicts[CANDIDATE_WRONG]);
    const char *times = arena_printf(job->arena, "%.2f us, against the default's %.2f us", winner->seconds * 1e6,
                                     s->plain->seconds * 1e6);
    printf("chose %s: %s\n", describe(s, winner), times);
    StringList words = winner->words;
    VEC_FOR(set, &job->options.front.sets)
        VEC_PUSH(job->arena, &words, *set);
    const char *timed = arena_printf(job->arena, "%s on %s: %s", call_text(&s->initial, job->arena),
                                     kiln_device_name(s->loaded.stream), times);
    if (!tuning_save(job, path, s->initial.fn, s->compiler.target, timed, words))
        return false;
    printf("saved; apply it with --tuning %s\n", path);
    return true;
}

static bool search(Search *s, const char *path) {
    printf("%s, on %s\n", call_text(&s->initial, s->job->arena), kiln_device_name(s->loaded.stream));
    s->plain = new_candidate(s, (StringList){0});
    if (!try_batch(s, &s->plain, 1))
        return false;
    if (s->ranking.count == 0)
        return job_fail(s->job, "cannot compile the default schedule");
    const Candidate *winner = explore(s) ? race(s) : NULL;
    return winner && save(s, path, winner);
}

/* What would stop the result from being saved is found before the search. */
static const char *output_path(Job *job) {
    const char *path = job->options.output ? job->options.output : "";
    if (!*path_name(path))
        path = arena_printf(job->arena, "%s%s.tuning", path, job_file_stem(job));
    Outputs trial = outputs_begin(path_folder(job->arena, path), job->diags);
    outputs_discard(&trial);
    return !trial.failed && (access(path, F_OK) != 0 || tuning_read(job, path, &(Tuning){0})) ? path : NULL;
}

static bool tune(Job *job) {
    Search s = {.job = job, .listed.arena = job->arena};
    const char *path = output_path(job);
    if (!path || !job_load_call(job, MISSING_DATA_MADE, &s.initial))
        return false;
    if (s.initial.fn->stage != STAGE_LOOP)
        return job_fail(job, "'%s' is scheduled already, so there is nothing to tune", s.initial.fn->name);
    const Target *target = device_target(job, device_chosen_engine(job));
    s.compiler = (Compiler){.job = job, .call = &s.initial, .target = target, .codes.arena = job->arena};
    s.knobs = candidates_knobs(job, &s.initial);
    s.working = call_copy(&s.initial, job->arena);
    s.start = now();
    Pipeline pipeline = pipeline_start_call(job, &s.initial);
    if (!pipeline_complete(&pipeline, target))
        return false;
    bool done = device_call_create(&pipeline, &s.working, &s.loaded) && search(&s, path);
    device_call_destroy(&s.loaded);
    return done;
}

const Command command_tune = {
    .name = "tune",
    .bit = COMMAND_TUNE,
    .run = tune,
    .operands = "FILE [NAME=VALUE...]",
    .summary = "search for the fastest schedule words, and save them",
    .description = "Tries schedule words on one call of a kernel, checks each result against the default schedule's,\n"
                   "and saves the fastest words for '--tuning'. A word that '--set' gives is kept as it is.\n\n"
                   "NAME=VALUE is as for 'kiln run'. Arrays that you leave out are random.",
    .example = "kiln tune matmul.tile M=512 N=512 K=8192 T=bf16",
};
