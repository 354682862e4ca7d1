/* One generated program with its arguments: NAME.tile, and NAME.args as cases.py writes it. */
#pragma once

#include "cli/compile/pipeline.h"

typedef struct {
    const char *name; // The kernel's too.
    Job job;
    /* Each array is its whole allocation, as bytes. Its scalar is the offset of its first element. */
    Call initial;
    Text expected;       // What the interpreter leaves in the arrays that the kernel may write.
    int processors;      // That the simulator takes a GPU to have; 0 for the target's own.
    bool keeps_variants; // The launcher chooses among them all, as in a user's build.
    bool is_heavy;       // Too slow to interpret after every pass.
    int most_ops; // If the CPU's code has more, LLVM would take too long, and the case is dropped. 0 is no limit.
} Case;

/* False after an error, which is in the job's messages. Pair it with case_destroy either way. */
bool case_load(Case *c, const char *name);
void case_destroy(Case *c);
