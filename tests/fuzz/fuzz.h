/* What the libFuzzer targets share. Each gives its bytes to one reader, and run.py builds, seeds and runs them. */
#pragma once

#include "cli/commands/commands.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

/* libFuzzer's entry. A result of -1 keeps the input out of the corpus. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* It lives in the arena, until fuzz_end. */
static inline Job *fuzz_begin(Arena *arena) {
    Diagnostics *diags = ARENA_NEW(arena, Diagnostics);
    Job *job = ARENA_NEW(arena, Job);
    diags->arena = arena;
    *job = (Job){.options.command = &command_check, .arena = arena, .diags = diags, .module = module_create(diags)};
    return job;
}

/* A reader fails exactly when it gives an error. */
static inline int fuzz_end(Job *job, bool succeeded) {
    assert(succeeded == (job->diags->num_errors == 0));
    diag_render(job->diags, &(Text){.arena = job->arena});
    module_destroy(job->module);
    arena_release(job->arena);
    return 0;
}

/* A temporary file that holds the input, ready to be read. */
static inline FILE *fuzz_file(const uint8_t *bytes, size_t length) {
    FILE *file = tmpfile();
    assert(file);
    size_t written = fwrite(bytes, 1, length, file);
    int moved = fseek(file, 0, SEEK_SET);
    assert(written == length && moved == 0);
    return file;
}

/* Whether the input could name a file outside the working folder. */
static inline bool fuzz_leaves_folder(const uint8_t *bytes, size_t length) {
    return memmem(bytes, length, "\"/", 2) || memmem(bytes, length, "../", 3);
}
