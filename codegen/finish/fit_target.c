/* Report what a launch needs and the target lacks, at the user's line. A `print` is only dropped, with a warning.
 *
 * The host's code is plain C, so a kernel's body may still use f64 outside its grids. */
#include "codegen/finish/passes.h"
#include "codegen/target/launch.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/passes.h"

#include <inttypes.h>

static bool drop_print(Builder *b, Op *op, void *context) {
    if (op->kind != OP_PRINT)
        return false;
    const Target *target = context;
    diag_warning(b->fn->module->diags, op->span, "'print' is dropped: %s cannot print", target->name);
    op_erase(op);
    return true;
}

static bool touches_f64(const Op *op) {
    VEC_FOR(result, &op->results)
        if ((*result)->type == TYPE_F64)
            return true;
    VEC_FOR(use, &op->operands)
        if ((*use)->value->type == TYPE_F64)
            return true;
    return false;
}

/* A thread's own scratch needs no atomic instruction. */
static bool is_wide_atomic(const Op *op) {
    return op->kind == OP_UPDATE && type_bytes(access_array(op)->type) == 8 &&
           array_space(access_array(op)) != SPACE_LOCAL;
}

static bool check_ops(const Op *launch, const Target *target, Diagnostics *diags) {
    const Function *fn = op_function(launch);
    FOR_NESTED_OPS(op, op_region(launch, 0)) {
        // What a loop or a branch passes on, an op inside it has made.
        if (target->lacks_f64 && !op->regions.count && touches_f64(op)) {
            diag_error(diags, op->span, "%s has no f64; use f32", target->name);
            VEC_FOR(generic, &fn->type_args)
                if (generic->type == TYPE_F64)
                    diag_note(diags, fn->span, "'-D %s=f32' keeps one alternative of '%s'", generic->name,
                              generic->name);
            return false;
        }
        if (target->lacks_wide_atomics && is_wide_atomic(op)) {
            diag_error(diags, op->span, "%s has no 64-bit atomics; use a 32-bit type", target->name);
            return false;
        }
    }
    return true;
}

static bool check_limit(const Launch *launch, const Target *target, const char *what, int64_t used, int most) {
    if (most == 0 || used <= most)
        return true;
    diag_error(op_function(launch->op)->module->diags, launch->op->span,
               "this grid uses %" PRId64 " %s, and %s allows %d; split it", used, what, target->name, most);
    return false;
}

static bool check_launch(const Launch *launch, const Target *target, Diagnostics *diags) {
    int arrays = 0;
    VEC_FOR(capture, &launch->captures)
        arrays += value_is_array(*capture);
    return check_ops(launch->op, target, diags) && check_limit(launch, target, "arrays", arrays, target->max_arrays) &&
           check_limit(launch, target, "arguments", launch_slots(launch), target->max_slots) &&
           check_limit(launch, target, "bytes of shared memory", launch->shared_bytes, target->max_shared_bytes);
}

bool pass_fit_target(Function *fn, const Target *target) {
    bool changed = target->lacks_print && rewrite_region(fn->body, drop_print, (void *)target);
    if (changed)
        pass_dce(fn);
    Arena arena = {0};
    LaunchList launches = function_launches(fn, &arena);
    VEC_FOR(launch, &launches)
        if (!check_launch(launch, target, fn->module->diags))
            break;
    arena_release(&arena);
    return changed;
}
