/* Mbarriers and asynchronous copies. */
#include "codegen/ptx/instructions.h"
#include "compiler/ir/memory.h"

#include <inttypes.h>

const char *ptx_element_operand(Asm *a, const Op *op, int array, int offset) {
    return ptx_address_operand(a, ptx_address(a->e, op_operand(op, array), op_operand(op, offset)));
}

/* The predicate and the shared address with which each of these ops starts. */
typedef struct {
    Asm a;
    const char *when, *shared;
} Instruction;

static Instruction begin_if(Emitter *e, const Op *op, LLVMValueRef condition) {
    Instruction in = {.a = asm_begin(e)};
    in.when = asm_predicate(&in.a, condition);
    in.shared = ptx_element_operand(&in.a, op, 0, OFFSET_OPERAND);
    return in;
}

static Instruction begin(Emitter *e, const Op *op) { return begin_if(e, op, emit_value(e, access_predicate(op))); }

static void spell_wait(Instruction *in, const char *parity, const Target *target) {
    asm_line(&in->a, "{ .reg .pred done;");
    if (*in->when)
        asm_line(&in->a, "@!%sbra over;", in->when + 1);
    asm_line(&in->a, "again: mbarrier.%s.parity.shared.b64 done, %s, %s;",
             target->has_copy_engine ? "try_wait" : "test_wait", in->shared, parity);
    asm_line(&in->a, "@!done bra again;");
    asm_line(&in->a, "over: }");
}

static void emit_arrivals(Emitter *e, const Op *op) {
    Address own = ptx_address(e, access_array(op), access_index(op, 0));
    for (int rank = 0; rank < e->launch->cluster; rank++) {
        Asm a = asm_begin(e);
        const char *when = asm_predicate(&a, emit_value(e, access_predicate(op)));
        asm_line(&a, "%smbarrier.arrive.shared::cluster.b64 _, %s;", when,
                 ptx_address_operand(&a, ptx_remote_address(e, own, ll_i32(e, rank))));
        asm_end(&a, ASM_ORDERED);
    }
}

static void emit_mbarrier(Emitter *e, const Op *op) {
    if (op_has_attr(op, ATTR_MULTICAST)) {
        emit_arrivals(e, op);
        return;
    }
    Instruction in = begin(e, op);
    Asm *a = &in.a;
    const char *amount = op->kind == OP_MBARRIER_TRACK ? NULL : asm_input(a, emit_operand(e, op, MBARRIER_AMOUNT));
    if (op->kind == OP_MBARRIER_INIT) {
        asm_line(a, "%smbarrier.init.shared.b64 %s, %s;", in.when, in.shared, amount);
        if (e->launch->cluster > 1)
            asm_line(a, "%sfence.mbarrier_init.release.cluster;", in.when);
        if (e->target->has_copy_engine)
            asm_line(a, "%sfence.proxy.async.shared::cta;", in.when);
    } else if (op->kind == OP_MBARRIER_TRACK) {
        asm_line(a, "%scp.async.mbarrier.arrive.shared.b64 %s;", in.when, in.shared);
    } else if (op->kind == OP_MBARRIER_WAIT) {
        spell_wait(&in, amount, e->target);
    } else if (op->kind == OP_MBARRIER_EXPECT) {
        asm_line(a, "%smbarrier.expect_tx.shared.b64 %s, %s;", in.when, in.shared, amount);
    } else if (value_is_int(op_operand(op, MBARRIER_AMOUNT), 0)) {
        asm_line(a, "%smbarrier.arrive.shared.b64 _, %s;", in.when, in.shared);
    } else {
        asm_line(a, "%smbarrier.arrive.expect_tx.shared.b64 _, %s, %s;", in.when, in.shared, amount);
    }
    asm_end(a, ASM_ORDERED);
}

/* The manual does not say what a copy of no bytes does, so none is made. */
static void emit_bulk_copy(Emitter *e, const Op *op) {
    LLVMValueRef size = emit_operand(e, op, COPY_BYTES), has_bytes = ll_compare_int(e, LLVMIntNE, size, 0);
    Instruction in = begin_if(e, op, ll_binary(e, LLVMAnd, emit_value(e, access_predicate(op)), has_bytes));
    Asm *a = &in.a;
    const char *device = ptx_element_operand(a, op, COPY_DEVICE_ARRAY, COPY_DEVICE_OFFSET), *bytes = asm_input(a, size);
    if (op->kind == OP_BULK_STORE)
        asm_line(a, "%scp.async.bulk.global.shared::cta.bulk_group %s, %s, %s;", in.when, device, in.shared, bytes);
    else
        asm_line(a, "%scp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes %s, %s, %s, %s;", in.when,
                 in.shared, device, bytes,
                 ptx_element_operand(a, op, signalled_operand(op), signalled_operand(op) + 1));
    asm_end(a, ASM_ORDERED);
}

/* Only a copy of 16 bytes can go past the L1 cache. */
static void emit_copy(Emitter *e, const Op *op) {
    Instruction in = begin(e, op);
    Asm *a = &in.a;
    int64_t bytes = (int64_t)op_operand(op, COPY_BYTES)->bits;
    const char *device = ptx_element_operand(a, op, COPY_DEVICE_ARRAY, COPY_DEVICE_OFFSET);
    bool whole = value_is_int(op_operand(op, COPY_READ_BYTES), bytes);
    asm_line(a, "%scp.async.%s.shared.global %s, %s, %" PRId64 "%s%s;", in.when, bytes == 16 ? "cg" : "ca", in.shared,
             device, bytes, whole ? "" : ", ", whole ? "" : asm_input(a, emit_operand(e, op, COPY_READ_BYTES)));
    asm_end(a, ASM_ORDERED);
}

static const char *remote_operand(Asm *a, const Op *op, int array, int offset) {
    Address own = ptx_address(a->e, op_operand(op, array), op_operand(op, offset));
    return ptx_address_operand(a, ptx_remote_address(a->e, own, emit_operand(a->e, op, SEND_RANK)));
}

static void emit_send(Emitter *e, const Op *op) {
    Type type = access_array(op)->type;
    Asm a = asm_begin(e);
    const char *when = asm_predicate(&a, emit_value(e, access_predicate(op))),
               *to = remote_operand(&a, op, 0, OFFSET_OPERAND);
    const char *value = asm_input(&a, emit_to_bits(e, type, emit_operand(e, op, FIRST_WRITTEN_OPERAND)));
    asm_line(&a, "%sst.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b%d %s, %s, %s;", when,
             8 * type_bytes(type), to, value, remote_operand(&a, op, signalled_operand(op), signalled_operand(op) + 1));
    asm_end(&a, ASM_ORDERED);
}

static void emit_group(Emitter *e, const Op *op) {
    const char *queue = op_attr(op, ATTR_QUEUE, 0) == QUEUE_BULK ? "cp.async.bulk" : "cp.async";
    Asm a = asm_begin(e);
    if (op->kind == OP_COMMIT)
        asm_line(&a, "%s.commit_group;", queue);
    else
        asm_line(&a, "%s.wait_group%s %" PRId64 ";", queue, op_has_attr(op, ATTR_SOURCES) ? ".read" : "",
                 (int64_t)op_operand(op, 0)->bits);
    asm_end(&a, ASM_ORDERED);
}

bool ptx_async(Emitter *e, const Op *op) {
    bool of_device = op_attr(op, ATTR_SPACE, SPACE_SHARED) == SPACE_DEVICE;
    switch (op->kind) {
    case OP_MBARRIER_INIT:
    case OP_MBARRIER_EXPECT:
    case OP_MBARRIER_ARRIVE:
    case OP_MBARRIER_TRACK:
    case OP_MBARRIER_WAIT: emit_mbarrier(e, op); break;
    case OP_BULK_LOAD:
    case OP_BULK_STORE: emit_bulk_copy(e, op); break;
    case OP_COPY_ASYNC: emit_copy(e, op); break;
    case OP_SEND_ASYNC: emit_send(e, op); break;
    case OP_COMMIT:
    case OP_WAIT_GROUP: emit_group(e, op); break;
    case OP_ASYNC_FENCE:
        asm_statement(e, of_device ? "fence.proxy.async;" : "fence.proxy.async.shared::cta;", ASM_ORDERED);
        break;
    default: return false;
    }
    return true;
}
