/* Ops that several threads execute together. */
#include "codegen/ptx/instructions.h"

enum { ALL_LANES = -1, LAST_LANE = 31 };

void ptx_shuffle(Emitter *e, const Op *op) {
    const char *name = op->kind == OP_SHUFFLE ? "llvm.nvvm.shfl.sync.idx.i32" : "llvm.nvvm.shfl.sync.bfly.i32";
    Words words = ptx_pack(e, op, 0, 1);
    for (int i = 0; i < words.count; i++) {
        LLVMValueRef args[] = {ll_i32(e, ALL_LANES), words.items[i], emit_operand(e, op, 1), ll_i32(e, LAST_LANE)};
        words.items[i] = ll_intrinsic(e, name, args, COUNT_OF(args));
    }
    ptx_unpack(e, op, words.items);
}

static void cluster_barrier(Emitter *e, Phase phase) {
    if (phase == PHASE_BOTH)
        asm_statement(e, "barrier.cluster.arrive.release.aligned;", ASM_COLLECTIVE);
    if (phase == PHASE_ARRIVE)
        asm_statement(e, "barrier.cluster.arrive.relaxed.aligned;", ASM_COLLECTIVE);
    else
        asm_statement(e, "barrier.cluster.wait.aligned;", ASM_COLLECTIVE);
}

void ptx_barrier(Emitter *e, const Op *op) {
    switch ((Scope)op_attr(op, ATTR_SCOPE, SCOPE_BLOCK)) {
    case SCOPE_WARP: asm_statement(e, "bar.warp.sync 0xffffffff;", ASM_COLLECTIVE); break;
    case SCOPE_BLOCK: asm_statement(e, "bar.sync 0;", ASM_COLLECTIVE); break;
    case SCOPE_CLUSTER: cluster_barrier(e, (Phase)op_attr(op, ATTR_PHASE, PHASE_BOTH)); break;
    }
}

/* An id in a register makes ptxas reserve all the barriers. */
void ptx_named_barrier(Emitter *e, const Op *op) {
    const Value *id = op_operand(op, 0);
    Asm a = asm_begin(e);
    asm_line(&a, "bar.%s %s, %d;", op_attr(op, ATTR_PHASE, PHASE_BOTH) == PHASE_ARRIVE ? "arrive" : "sync",
             value_is_const(id) ? arena_printf(a.text.arena, "%d", (int)id->bits) : asm_input(&a, emit_value(e, id)),
             (int)op_operand(op, 1)->bits);
    asm_end(&a, ASM_COLLECTIVE);
}

void ptx_elect(Emitter *e, const Op *op) {
    Asm a = asm_begin(e);
    asm_line(&a,
             e->target->has_copy_engine ? "elect.sync _|%s, 0xffffffff;"
                                        : "{ .reg .u32 lane; mov.u32 lane, %%laneid; setp.eq.u32 %s, lane, 0; }",
             asm_output(&a, TYPE_BOOL));
    define(e, op_result(op, 0), asm_end(&a, ASM_COLLECTIVE)[0]);
}

void ptx_set_registers(Emitter *e, const Op *op) {
    Asm a = asm_begin(e);
    asm_line(&a, "setmaxnreg.%s.sync.aligned.u32 %d;", op->kind == OP_CLAIM_REGISTERS ? "inc" : "dec",
             (int)op_operand(op, 0)->bits);
    asm_end(&a, ASM_COLLECTIVE);
}
