/* Every pass, in the order in which they run. A pass that runs several times has an entry for each. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"
#include "support/strings.h"

/* What `--after` takes besides the name of a pass. */
#define AFTER_FRONT "front"
#define AFTER_ALL "all"

typedef enum { PART_TARGET_FREE, PART_SCHEDULE, PART_FINISH } Part;
typedef enum { REQUIRED, OPTIONAL, IF_UNCHECKED } Need;

typedef struct {
    const char *name;
    bool (*run)(Function *fn);
    bool (*run_for_target)(Function *fn, const Target *target); // One of the two is NULL.
    Need need;
    Part part;
} Pass;

extern const Pass passes[], *const passes_end;

/* Each once, in order of first use. */
StringList passes_names(Arena *arena);

/* These take one of those names. */
const Pass *passes_first(const char *name);
bool passes_may_skip(const char *name);
bool passes_need_loop_ir(const char *name);
