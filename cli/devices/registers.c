#include "cli/devices/registers.h"

#include "codegen/ptx/ptx.h"
#include "support/numbers.h"
#include "system/outputs.h"
#include "system/process.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

// ---- The estimate

/* Ops are numbered in the order of a walk. */
typedef struct {
    int first, last; // Its own number, and that of the last op inside it.
} Extent;

static int number_ops(const Op *op, int next, Map *extents) {
    Extent *extent = ARENA_NEW(extents->arena, Extent);
    map_put(extents, op, extent);
    extent->first = next++;
    VEC_FOR(region, &op->regions)
        FOR_OPS(inner, *region)
            next = number_ops(inner, next, extents);
    extent->last = next - 1;
    return next;
}

/* A value that a loop uses from outside lives until the loop ends. */
static int last_use(const Value *value, const Map *extents, int born) {
    int last = born;
    FOR_USES(use, value) {
        const Op *holder = use->user;
        for (const Op *op = holder; op->parent != value_region(value);) {
            op = op_parent(op);
            holder = op->kind == OP_IF ? holder : op;
        }
        last = (int)max_i64(last, ((const Extent *)map_get(extents, holder))->last);
    }
    return last;
}

/* Bools have registers of their own, and arrays have none. */
static void add_lives(const ValueList *values, int born, const Map *extents, int *changes) {
    VEC_FOR(value, values) {
        int words = (*value)->type == TYPE_BOOL || value_is_array(*value) ? 0 : (type_bytes((*value)->type) + 3) / 4;
        changes[born] += words;
        changes[last_use(*value, extents, born)] -= words;
    }
}

static int estimate(const Op *launch) {
    enum { ADDRESSING_REGISTERS = 8 };
    Arena scratch = {0};
    Map extents = {.arena = &scratch};
    int count = number_ops(launch, 0, &extents), live = 0, most = 0;
    int *changes = ARENA_ARRAY(&scratch, int, count);
    FOR_NESTED_OPS(op, op_region(launch, 0)) {
        const Extent *extent = map_get(&extents, op);
        add_lives(&op->results, extent->last, &extents, changes);
        VEC_FOR(region, &op->regions)
            add_lives(&(*region)->args, extent->first, &extents, changes);
    }
    for (int i = 0; i < count; i++) {
        live += changes[i];
        most = (int)max_i64(most, live);
    }
    arena_release(&scratch);
    return most + ADDRESSING_REGISTERS;
}

// ---- The assembler's count

/* As 32 in `Used 32 registers`; 0 if the words are missing. */
static long number_before(const char *report, const char *words) {
    const char *at = strstr(report, words);
    while (at && at > report && isdigit((unsigned char)at[-1]))
        at--;
    return at ? strtol(at, NULL, 10) : 0;
}

/* Empty if `ptxas` is not there. */
static const char *assemble(Job *job, Backend *backend, const Launch *launch, const Target *target) {
    Text ptx = {.arena = job->arena}, report = ptx;
    if (!ptx_emit(backend, launch, target, "kernel", FORM_CODE, &ptx, job->diags))
        return "";
    Outputs files = outputs_begin_temporary(job->diags);
    outputs_write(&files, "kernel.ptx", ptx.chars, ptx.length);
    const char *words[] = {"ptxas",
                           "-v",
                           "-arch",
                           target->name,
                           outputs_stage(&files, "kernel.ptx"),
                           "-o",
                           outputs_stage(&files, "kernel.cubin")};
    bool assembled = !files.failed && process_run(&(StringList){words, COUNT_OF(words), 0}, &report) == 0;
    outputs_discard(&files);
    return assembled ? text_string(&report) : "";
}

const char *registers_text(Job *job, Backend *backend, const Launch *launch, const Target *target) {
    const char *report = assemble(job, backend, launch, target);
    long registers = number_before(report, " registers"), spilled = number_before(report, " bytes spill stores");
    if (registers == 0)
        return arena_printf(job->arena, "about %d a thread (an estimate; with ptxas on PATH it is exact)",
                            estimate(launch->op));
    return arena_printf(job->arena, "%ld a thread%s (from ptxas)", registers,
                        spilled ? arena_printf(job->arena, ", and %ld bytes spilled", spilled) : "");
}
