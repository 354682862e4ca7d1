#include "cli/job/passes.h"

#include "codegen/finish/passes.h"
#include "codegen/schedule/passes.h"
#include "compiler/passes/passes.h"

#include <string.h>

#define PASS(name, function, need) {name, function, NULL, need, PART},
#define TARGET_PASS(name, function, need) {name, NULL, function, need, PART},
// clang-format off
const Pass passes[] = {
#define PART PART_TARGET_FREE
#include "compiler/passes/passes.def"
    PASS("drop-checks", pass_drop_checks, IF_UNCHECKED)
#undef PART
#define PART PART_SCHEDULE
#include "codegen/schedule/passes.def"
#undef PART
#define PART PART_FINISH
#include "codegen/finish/passes.def"
};
// clang-format on
const Pass *const passes_end = passes + COUNT_OF(passes);

const Pass *passes_first(const char *name) {
    const Pass *pass = passes;
    while (strcmp(pass->name, name) != 0)
        pass++;
    return pass;
}

StringList passes_names(Arena *arena) {
    StringList names = {0};
    for (const Pass *pass = passes; pass < passes_end; pass++)
        strings_add(arena, &names, pass->name);
    return names;
}

bool passes_may_skip(const char *name) {
    for (const Pass *pass = passes; pass < passes_end; pass++)
        if (pass->need != REQUIRED && strcmp(pass->name, name) == 0)
            return true;
    return false;
}

bool passes_need_loop_ir(const char *name) {
    for (const Pass *pass = passes; pass < passes_end; pass++)
        if (strcmp(pass->name, name) == 0 && (pass->part != PART_TARGET_FREE || pass->need == IF_UNCHECKED))
            return false;
    return true;
}
