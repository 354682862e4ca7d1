/* Files that appear together and whole, or not at all. They are written in a hidden folder inside their own, and moved
 * into place at the end, so readers, rival writers and interruptions never meet half a file. */
#pragma once

#include "support/diag.h"
#include "support/strings.h"

typedef struct {
    Diagnostics *diags;
    const char *folder, *staging;
    StringList names;
    bool failed; // An error has been reported. Later steps do nothing.
} Outputs;

/* Creates the folder and its parents where they are missing. Pair it with `outputs_commit` or `outputs_discard`. */
Outputs outputs_begin(const char *folder, Diagnostics *diags);
/* For files that are never committed. */
Outputs outputs_begin_temporary(Diagnostics *diags);
/* Where the file of this name is kept until the commit, for another program to write or read. */
const char *outputs_stage(Outputs *outputs, const char *name);
/* Adds to the end of a file. */
void outputs_write(Outputs *outputs, const char *name, const void *bytes, size_t length);
void outputs_copy(Outputs *outputs, const char *name, const char *from_path);
/* Moves the files into place, unless a step has failed. Returns whether they are there. */
bool outputs_commit(Outputs *outputs);
void outputs_discard(Outputs *outputs);
