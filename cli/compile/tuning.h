/* Tuning files: the schedule words that `kiln tune` chose for each function and target.
 * docs/tuning.md has the format. */
#pragma once

#include "cli/job/job.h"

/* Schedule words are written as for `--set`: `j.tile=256`. */
typedef struct {
    const char *kernel; // With its generics, as `attention T=bf16 D=64`.
    const char *target;
    const char *source; // A hash of the files that were read.
    const char *timed;  // For people: the call, the device and the times.
    StringList words;
} TuningEntry;

struct Tuning {
    VEC(TuningEntry) entries;
};

/* False after an error. */
bool tuning_read(Job *job, const char *path, Tuning *tuning);
/* Reads the file of `--tuning` into a job that is loaded. It warns of stale entries, and drops them. */
bool tuning_load(Job *job);
/* Puts the words in the file, in place of any that it has for this function and target. False after an error. */
bool tuning_save(Job *job, const char *path, const Function *fn, const Target *target, const char *timed,
                 StringList words);

/* What the job's tuning has for a function as the front end made it. NULL if it has no words. */
const StringList *tuning_words(Job *job, const Function *fn, const Target *target);
/* Whether `--set` gives this word, whose count does not matter. */
bool tuning_is_pinned(const Options *options, const char *word);
/* Gives the words to the binders that take them, unless they are pinned. */
void tuning_apply(const Options *options, Function *fn, const StringList *words);
/* Whether the op is a loop of the source whose binder takes the word. */
bool tuning_takes(const Op *op, const char *word);
