/* IR text. What is accepted must print as text that is accepted too, and then prints the same. */
#include "compiler/ir/print.h"
#include "compiler/ir/read.h"
#include "tests/fuzz/fuzz.h"

static bool reprint(Job *job, const char *chars, size_t length, Text *out) {
    Module *module = module_create(job->diags);
    bool valid = ir_read_module(module, source_from_text(job->arena, "fuzz.kir", chars, length));
    if (valid)
        ir_print_module(out, module);
    diag_render(job->diags, &(Text){.arena = job->arena});
    module_destroy(module);
    return valid;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Arena arena = {0};
    Job *job = fuzz_begin(&arena);
    Text first = {.arena = &arena}, second = {.arena = &arena};
    bool valid = reprint(job, (const char *)bytes, length, &first);
    if (valid) {
        assert(reprint(job, text_string(&first), first.length, &second));
        assert(strcmp(text_string(&first), text_string(&second)) == 0);
    }
    return fuzz_end(job, valid);
}
