/* This process's environment, and other programs. Those start without a shell, so every argument stays text. */
#pragma once

#include "support/strings.h"
#include "support/text.h"

/* NULL if it is unset or empty. */
const char *environment(const char *name);

/* Finds the first word on PATH, runs it, and appends all that it prints to `output`.
 * Returns its exit status, or -1 with errno set if it could not be started. */
int process_run(const StringList *command, Text *output);
