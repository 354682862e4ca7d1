/* A tuning file. Whatever source its words were for, they are given to the loops of values.tile. */
#include "cli/compile/tuning.h"

#include "tests/fuzz/fuzz.h"

static bool apply(Job *job, const char *path) {
    Tuning tuning = {0};
    job->options.file = "values.tile";
    job->options.tuning = path;
    if (!tuning_read(job, path, &tuning) || !job_load(job))
        return false;
    VEC_FOR(entry, &tuning.entries)
        tuning_apply(&job->options, job->functions.items[0], &entry->words);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena arena = {0};
    Job *job = fuzz_begin(&arena);
    FILE *file = fuzz_file(bytes, length);
    bool applied = apply(job, arena_printf(&arena, "/dev/fd/%d", fileno(file)));
    fclose(file);
    return fuzz_end(job, applied);
}
