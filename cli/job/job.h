/* One use of the command: its options, its messages, and the program that it works on. */
#pragma once

#include "cli/job/options.h"
#include "compiler/interp/interp.h"

typedef VEC(Function *) FunctionList;
typedef struct Gpu Gpu;
typedef struct Tuning Tuning;

struct Job {
    Options options;
    Arena *arena; // Lasts as long as the job.
    Diagnostics *diags;
    Module *module;
    FunctionList functions; // As the file has them. Passes work on copies.
    SourceList files_read;  // The file, and what it imports.
    Gpu *gpu;               // NULL until one is looked for.
    Tuning *tuning;         // What `--tuning` has for this program, or NULL.
};

/* A job with the parent's options and GPU, and with memory, messages and a module of its own. */
Job *job_create_child(const Job *parent);
void job_destroy_child(Job *child);

/* Reports an error that has no place in the source, and returns false. */
__attribute__((format(printf, 2, 3))) bool job_fail(Job *job, const char *format, ...);
/* Reports a run that did not end well, and returns whether it did. */
bool job_check_outcome(Job *job, Outcome outcome);
/* Prints the messages so far. */
void job_report(Job *job);
/* To the standard output. */
void print_text(const Text *text);
