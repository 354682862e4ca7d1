/* Other programs, started without a shell, so that every argument stays text. */
#pragma once

#include "cli/words.h"
#include "support/text.h"

/* Finds the first word on PATH, runs it, and appends all that it prints to `output`.
 * Returns its exit status, or -1 with errno set if it could not be started. */
int process_run(const StringList *command, Text *output);
