/* What the interpreter and the simulator share during one call of a function: its arrays, and what went wrong. */
#pragma once

#include "compiler/interp/interp.h"
#include "compiler/interp/program.h"

typedef struct Array Array;

/* Who does something, and when, in MOMENT_BITS bits. A moment that is ordered after another is never smaller. */
typedef uint64_t Moment;
enum { MOMENT_BITS = 44 };

/* Which accesses are ordered: the interpreter answers for points, and the simulator for threads. */
typedef struct {
    Moment now;
    /* 0 if what happened `then` is ordered before now. Else more, the wider the barrier that would have ordered it. */
    int (*separation)(const void *context, Moment then);
    /* A noun phrase for whoever acted at that moment, which may be now. */
    const char *(*describe)(const void *context, Moment moment);
    const void *context;
} Order;

typedef struct {
    const Function *fn;
    const Argument *arguments;
    RunOptions options; // `checking` ends once nothing that it finds could become the outcome.
    Arena arena;        // Lives as long as the run.
    Arena *caller_arena;
    Array **arrays;         // By value id, once declared.
    const Program *program; // The one being executed.
    Order order;
    Outcome outcome;
    bool faulted, stopped;
    int64_t peak_workspace_bytes;
    Text line;
} Run;

void run_start(Run *run, const Function *fn, const Argument *arguments, const RunOptions *options, Arena *caller_arena);
Outcome run_finish(Run *run);

/* Executes a `launch`, whose operand and captures are in the host's slots. */
typedef void LaunchHook(void *context, const Step *step, const Bits *host_slots);
/* Runs the function's body. Only thread IR needs a hook. */
void run_function(Run *run, LaunchHook *launch, void *context);

__attribute__((format(printf, 3, 4))) void run_refuse(Run *run, const Op *op, const char *format, ...);
/* Returns whether it became the outcome, and so may take a note. */
__attribute__((format(printf, 4, 5))) bool run_hazard(Run *run, Hazard hazard, const Op *op, const char *format, ...);
__attribute__((format(printf, 3, 4))) void run_note(Run *run, const Op *op, const char *format, ...);
/* Records the failure of a `check`. */
void run_fault(Run *run, const Op *check);
void run_print(Run *run, const Step *print, const Bits *slots);

/* Zeroed, page-aligned, and costing nothing until touched. NULL if the system has no room. */
void *pages_create(int64_t count, size_t item_bytes);
void pages_destroy(void *pages, int64_t count, size_t item_bytes);
