/* Turn each grid into a launch, and what is left of the host's reductions into plain loops.
 *
 *   grid %i in 0..%M spread=8 spacing=32 threads=256 {        %blocks = (%M + 7) / 8
 *     …                                                 =>    launch %blocks threads=256 {
 *   }                                                           %i = block_id * 8 + thread_id / 32
 *                                                               if %i < %M { … }
 *                                                             }
 *
 * It decides nothing: the layouts say it all. */
#include "codegen/lower/lower.h"
#include "codegen/lower/matrix/launch.h"
#include "codegen/schedule/passes.h"

static void lower_root(Op *op, const Target *target, bool may_fault) {
    Arena arena = {0};
    Lowering l = {.b = builder_before(op),
                  .arena = &arena,
                  .target = target,
                  .deps = dependence_analyse(op, &arena),
                  .tiles = {.arena = &arena},
                  .scratch_offsets = {.arena = &arena},
                  .semaphores = {.arena = &arena},
                  .team = SERIAL_LAYOUT,
                  .polls_faults = may_fault && op->kind == OP_GRID};
    l.guard = tile_scalar(&l, const_bool(l.b.fn, true));
    if (op->kind == OP_GRID && op_has_attr(op, ATTR_UNIT))
        lower_matrix_launch(&l, op);
    else if (op->kind == OP_GRID)
        lower_launch(&l, op);
    else
        lower_op(&l, op);
    VEC_FOR(result, &op->results)
        value_replace(*result, tile_of(&l, *result).slots[0]);
    op_erase(op);
    arena_release(&arena);
}

static void lower_host(Region *region, const Target *target, bool may_fault) {
    FOR_OPS_SAFE(op, region) {
        if (op->kind == OP_GRID || op->kind == OP_REDUCE) {
            lower_root(op, target, may_fault);
            continue;
        }
        VEC_FOR(inner, &op->regions)
            lower_host(*inner, target, may_fault);
    }
}

bool pass_lower_tiles(Function *fn, const Target *target) {
    if (fn->stage != STAGE_TILE)
        return false;
    bool may_fault = false;
    FOR_OPS(op, fn->body)
        may_fault |= op_holds(op, FAULTS);
    lower_host(fn->body, target, may_fault);
    fn->stage = STAGE_THREAD;
    return true;
}
