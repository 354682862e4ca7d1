/* The schedules that `kiln tune` may try, and their compilation on all the machine's processors. */
#pragma once

#include "cli/devices/device_call.h"

/* One word of the binders of one name, with each count that is worth trying. */
typedef struct {
    const char *name;   // As `j.tile`.
    StringList choices; // As `j.tile=256`.
} Knob;

typedef VEC(Knob) KnobList;

typedef enum {
    CANDIDATE_FIT,
    CANDIDATE_WARNS,  // A word cannot be honoured, or it does not compile.
    CANDIDATE_REPEAT, // An earlier one has the same code.
    CANDIDATE_WRONG,
} Verdict;

typedef struct {
    StringList words; // In the order of the knobs.
    Verdict verdict;
    Job *job; // Its own, from `candidates_compile` until `job_destroy_child`.
    Pipeline lowered;
    uint64_t code_hash;
    const kiln_function *function; // Outlives its job.
    double seconds;
    bool expanded; // Its neighbours have been listed.
} Candidate;

typedef struct {
    Job *job;
    const Call *call;
    const Target *target;
    int default_warnings; // What the source's own words earn is not held against a candidate.
    Map codes;            // The hashes so far.
} Compiler;

/* Leaves out those that `--set` pins. */
KnobList candidates_knobs(Job *job, const Call *call);
/* The words, with this knob's replaced by the choice; dropped, if that is NULL. */
StringList candidates_turn(Arena *arena, const KnobList *knobs, const StringList *words, const Knob *knob,
                           const char *choice);

/* The first call must be for the default alone. Each gets a verdict, and a function if it is fit. */
void candidates_compile(Compiler *compiler, Candidate *const *candidates, int count);
