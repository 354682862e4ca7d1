/* Source text. What the front end accepts must be valid IR, and stay so through the target-free passes. */
#include "cli/compile/pipeline.h"
#include "compiler/ir/verify.h"
#include "tests/fuzz/fuzz.h"

static bool compile(Job *job, const Source *source) {
    if (!front_compile(job->module, source, &job->options.front))
        return false;
    assert(ir_verify_module(job->module));
    if (job->module->functions.count)
        VEC_PUSH(job->arena, &job->functions, job->module->functions.items[0]);
    Pipeline pipeline = pipeline_start(job, job->functions);
    bool optimised = pipeline_optimise(&pipeline);
    assert(optimised || pipeline.functions.items[0]->num_values >= pipeline.functions.items[0]->max_values);
    return optimised;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    if (fuzz_leaves_folder(bytes, length))
        return -1;
    Arena arena = {0};
    Job *job = fuzz_begin(&arena);
    return fuzz_end(job, compile(job, source_from_text(&arena, "fuzz.tile", (const char *)bytes, length)));
}
