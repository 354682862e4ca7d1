/* Copies of boxes by the copy engine. The maps are the kernel's second parameter. */
#include "codegen/ptx/instructions.h"
#include "compiler/ir/matrix.h"

void ptx_define_maps(Emitter *e, LLVMValueRef thread_id) {
    for (int i = 0; i < e->launch->maps.count; i++) {
        LLVMValueRef offset = ll_i32(e, (int64_t)i * TENSOR_MAP_BYTES);
        LLVMValueRef map = LLVMBuildGEP2(e->builder, ll_int_type(e, 8), LLVMGetParam(e->function, 1), &offset, 1, "");
        define(e, op_result(e->launch->maps.items[i], 0), map);
        Asm a = asm_begin(e);
        const char *when = asm_predicate(&a, ll_compare_int(e, LLVMIntEQ, thread_id, 0));
        asm_line(&a, "%sprefetch.tensormap [%s];", when, asm_input(&a, map));
        asm_end(&a, ASM_ORDERED);
    }
}

/* PTX lists the coordinates from the last axis to the first. */
static const char *box_operand(Asm *a, const Op *op, int rank) {
    Text box = {.arena = a->text.arena};
    text_printf(&box, "[%s, {", asm_input(a, emit_operand(a->e, op, TENSOR_MAP_OPERAND)));
    for (int axis = rank - 1; axis >= 0; axis--)
        text_printf(&box, "%s%s", asm_input(a, emit_operand(a->e, op, TENSOR_COORDINATES + axis)), axis ? ", " : "}]");
    return text_string(&box);
}

void ptx_tensor_copy(Emitter *e, const Op *op) {
    int rank = tensor_map_rank(tensor_copy_map(op)), barrier = signalled_operand(op);
    Asm a = asm_begin(e);
    const char *when = asm_predicate(&a, emit_value(e, access_predicate(op)));
    const char *shared = ptx_element_operand(&a, op, 0, OFFSET_OPERAND), *box = box_operand(&a, op, rank);
    const char *blocks =
        op_has_attr(op, ATTR_MULTICAST) ? arena_printf(a.text.arena, ", %d", (1 << e->launch->cluster) - 1) : "";
    if (op->kind == OP_TENSOR_STORE)
        asm_line(&a, "%scp.async.bulk.tensor.%dd.global.shared::cta.bulk_group %s, %s;", when, rank, box, shared);
    else
        asm_line(&a, "%scp.async.bulk.tensor.%dd.shared::cluster.global.mbarrier::complete_tx::bytes%s %s, %s, %s%s;",
                 when, rank, *blocks ? ".multicast::cluster" : "", shared, box,
                 ptx_element_operand(&a, op, barrier, barrier + 1), blocks);
    asm_end(&a, ASM_ORDERED);
}
