/* Errors and warnings for the user, collected until the caller prints them. Start as `{.arena = &arena}`.
 * A message repeated at one place, as when a kernel is compiled for several types, is kept once. */
#pragma once

#include "support/source.h"
#include "support/text.h"
#include "support/vec.h"

#include <stdbool.h>

typedef enum { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR } Severity;

typedef struct {
    Severity severity;
    Span span;
    const char *message;
} Diagnostic;

typedef struct {
    Arena *arena;
    VEC(Diagnostic) list;
    int num_errors;    // Counts repeats too, so a caller can tell whether a step failed.
    bool strict;       // Warnings are errors.
    bool dropped_last; // The notes of a dropped message go with it.
} Diagnostics;

enum { DIAG_MAX_MESSAGES = 100 };

__attribute__((format(printf, 3, 4))) void diag_error(Diagnostics *diags, Span span, const char *format, ...);
__attribute__((format(printf, 3, 4))) void diag_warning(Diagnostics *diags, Span span, const char *format, ...);
/* Adds to the message before it. */
__attribute__((format(printf, 3, 4))) void diag_note(Diagnostics *diags, Span span, const char *format, ...);

/* Appends each message as `file:line:column: error: …` with its source line and a caret, and empties the list. */
void diag_render(Diagnostics *diags, Text *out);
