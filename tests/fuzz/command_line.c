/* The words of `kiln run`, one to a line. Whatever file they name, their values are given to values.tile. */
#include "cli/call/call.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_MADE_ELEMENTS = 10000 };

static bool is_small(const Call *call) {
    for (int i = 0; i < call->params.count; i++) {
        bool is_array = call->params.items[i]->kind == OP_ARRAY;
        if (is_array ? array_elements(&call->arrays[i]) > MAX_MADE_ELEMENTS
                     : !call->known[i] && param_role(call->params.items[i]) == ROLE_DIMENSION)
            return false;
    }
    return true;
}

static bool bind(Job *job) {
    job->options.file = "values.tile";
    const char *kernel = job_load(job) ? job_kernel(job) : NULL;
    Call call;
    return kernel && call_bind(job, kernel, MISSING_LEFT_ALONE, &call) &&
           (!is_small(&call) || call_bind(job, kernel, MISSING_IS_ERROR, &call));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (memchr(bytes, '/', length)) // No file outside the working folder is opened.
        return -1;
    Arena arena = {0};
    Job *job = fuzz_begin(&arena);
    StringList words = strings_split(&arena, arena_strndup(&arena, (const char *)bytes, length), "\n");
    VEC_PUSH(&arena, &words, NULL);
    return fuzz_end(job,
                    options_parse(&job->options, &command_run, (char *const *)words.items, job->diags) && bind(job));
}
