/* The interpreter: runs loop IR and tile IR one scalar at a time. It is the oracle for every pass and back end. */
#pragma once

#include "compiler/ir/ir.h"

/* One for each of function_params, by position. */
typedef union {
    Bits scalar; // Of a `param`.
    void *data;  // Of an `array`: its first element, which negative strides reach below.
} Argument;

typedef struct {
    bool checking; // Look for hazards. The simulator always does.
    /* Takes each printed line, which has no newline and lives until the call returns. NULL drops them. */
    void (*print)(void *context, const char *line);
    void *print_context;
    int processors; // What tile IR takes the device to have; 0 means 1. The simulator asks its target.
} RunOptions;

typedef enum {
    OUTCOME_OK,
    OUTCOME_REFUSED, // A bad size or array, a failed `require`, a value other than the `fixed` one, or no memory.
    OUTCOME_FAULT,   // A failed `check`.
    OUTCOME_HAZARD,
} OutcomeKind;

typedef enum {
    HAZARD_NONE,
    // The program's values are unspecified, but the run goes on to its end.
    HAZARD_RACE,
    HAZARD_UNWRITTEN, // A read of an `out` element or of scratch that nothing has written.
    HAZARD_TRANSFER,  // A transfer's destination touched, or its source written, before the wait.
    // The run stops. These mean a bug in the compiler, or a fault that `--unchecked` let through.
    HAZARD_OUT_OF_BOUNDS, // Also a `send` to a block that may not be running.
    HAZARD_MISALIGNED,
    HAZARD_DIVERGENCE, // A barrier or a shuffle that some of its threads do not reach.
    HAZARD_LIMIT,      // A launch that the target cannot make.
} Hazard;

static inline bool hazard_stops(Hazard hazard) { return hazard >= HAZARD_OUT_OF_BOUNDS; }

/* The first thing that went wrong, among the gravest. Least grave is an unwritten read, which a race may cause; then a
 * race or an early use, which a fault may cause; then a fault; then a hazard that stops the run, which nothing excuses.
 */
typedef struct {
    OutcomeKind kind;
    Hazard hazard;
    Span span;
    const char *message; // A whole sentence for the user. Of a `check` or a `require`: just its text.
    Span other_span;     // The second party to a hazard.
    const char *note;    // What happened at `other_span`, or NULL where there is no second party.
} Outcome;

/* The outcome's strings live in `arena`. */
Outcome interpret(const Function *fn, const Argument *arguments, const RunOptions *options, Arena *arena);
