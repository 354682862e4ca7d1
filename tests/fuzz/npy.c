/* A .npy file. It is given to each kernel of arrays.tile, and what that accepts is printed. */
#include "cli/call/npy.h"

#include "cli/call/call.h"
#include "tests/fuzz/fuzz.h"

/* Once, since reading a C header is slow. */
static FunctionList load_kernels(void) {
    static Arena arena;
    static Job *job;
    if (!job) {
        job = fuzz_begin(&arena);
        job->options.file = "arrays.tile";
        bool loaded = job_load(job);
        assert(loaded);
    }
    return job->functions;
}

static void give(FILE *file, const char *kernel) {
    Arena arena = {0};
    Job *job = fuzz_begin(&arena);
    job->functions = load_kernels();
    VEC_PUSH(&arena, &job->options.values, arena_printf(&arena, "x=/dev/fd/%d", fileno(file)));
    Call call;
    bool bound = call_bind(job, kernel, MISSING_IS_ERROR, &call);
    if (bound) {
        array_print(&(Text){.arena = &arena}, &call.arrays[0]);
        if (call.arrays[0].type != TYPE_BF16)
            npy_header(&call.arrays[0], &arena);
    }
    fuzz_end(job, bound);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    FILE *file = fuzz_file(bytes, length);
    FunctionList kernels = load_kernels();
    for (int i = 0; i < kernels.count; i++)
        if (i == 0 || kernels.items[i]->name != kernels.items[i - 1]->name)
            give(file, kernels.items[i]->name);
    fclose(file);
    return 0;
}
