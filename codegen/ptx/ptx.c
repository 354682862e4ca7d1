#include "codegen/ptx/ptx.h"

#include "codegen/ptx/asm.h"
#include "codegen/ptx/instructions.h"
#include "compiler/ir/memory.h"

#include <assert.h>
#include <string.h>

enum {
    MAX_VPRINTF_ARGS = 32, // CUDA C++ Programming Guide, "Formatted Output".
    BLOCK_ID_BITS = 62,
};

/* Each has the oldest PTX version with all that is emitted for it, so that old drivers take it. */
static const MachineName machines[] = {
    {"nvptx64-nvidia-cuda", "sm_90a", "+ptx81"},
    {"nvptx64-nvidia-cuda", "sm_80", "+ptx74"},
};

/* Thread IR is already optimised, and ptxas optimises again. These only tidy up after the emitter. */
static const char passes[] = "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

static LLVMValueRef special_register(Emitter *e, const char *name) {
    return ll_intrinsic(e, arena_printf(&e->unit->arena, "llvm.nvvm.read.ptx.sreg.%s", name), NULL, 0);
}

/* Tells LLVM that an i32 from a call or an i64 from a load is below a limit, which spares sign handling. */
static LLVMValueRef bounded(Emitter *e, LLVMValueRef x, int64_t limit) {
    LLVMContextRef context = e->unit->context;
    LLVMMetadataRef range[] = {LLVMValueAsMetadata(ll_int_like(x, 0)), LLVMValueAsMetadata(ll_int_like(x, limit))};
    LLVMSetMetadata(x, LLVMGetMDKindIDInContext(context, "range", strlen("range")),
                    LLVMMetadataAsValue(context, LLVMMDNodeInContext2(context, range, 2)));
    return x;
}

static LLVMValueRef cluster_rank(Emitter *e) {
    int size = e->launch->cluster;
    return size == 1 ? ll_i32(e, 0) : bounded(e, special_register(e, "cluster.ctarank"), size);
}

/* ptxas finds %clusterid by a multiplication in floating point, which is slower than dividing by a constant. */
static LLVMValueRef block_id(Emitter *e) {
    LLVMValueRef index = ll_binary_int(e, LLVMUDiv, special_register(e, "ctaid.x"), e->launch->cluster);
    LLVMValueRef first = bounded(e, emit_slot(e, SLOT_FIRST_BLOCK, ll_int_type(e, 64)), (int64_t)1 << BLOCK_ID_BITS);
    return ll_binary(e, LLVMAdd, first, ll_resize(e, index, 64));
}

static bool emit_approximation(Emitter *e, const Op *op, const char *intrinsic) {
    if (!op_has_attr(op, ATTR_APPROX) || op_result(op, 0)->type != TYPE_F32)
        return false;
    LLVMValueRef args[] = {emit_operand(e, op, 0), emit_operand(e, op, op->operands.count - 1)};
    define(e, op_result(op, 0), ll_intrinsic(e, intrinsic, args, op->operands.count));
    return true;
}

/* One `cvt` rounds, saturates and makes 0 of a NaN: PTX ISA, "cvt". LLVM's own has comparisons, and rounds apart. */
static bool emit_f32_to_integer(Emitter *e, const Op *op) {
    const Value *x = op_operand(op, 0);
    Type type = op_result(op, 0)->type;
    if (x->type != TYPE_F32 || !type_is_integer(type) || type_bytes(type) > 4)
        return false;
    const char *rounding = value_def(x, OP_ROUND)   ? "rni"
                           : value_def(x, OP_FLOOR) ? "rmi"
                           : value_def(x, OP_CEIL)  ? "rpi"
                                                    : NULL;
    Asm a = asm_begin(e);
    const char *to = asm_output(&a, TYPE_U32);
    const char *from = asm_input(&a, emit_value(e, rounding ? op_operand(x->op, 0) : x));
    int bits = 8 * type_bytes(type);
    asm_line(&a, "cvt.%s.%c%d.f32 %s, %s;", rounding ? rounding : "rzi", type_is_signed(type) ? 's' : 'u', bits, to,
             from);
    define(e, op_result(op, 0), ll_resize(e, asm_end(&a, ASM_PURE)[0], bits));
    return true;
}

static bool emit_op(Emitter *e, const Op *op) {
    const Value *array = op->kind == OP_SCRATCH ? op_result(op, 0) : op_has(op, ACCESS) ? access_array(op) : NULL;
    if (array && array_space(array) == SPACE_LOCAL)
        return false;
    switch (op->kind) {
    case OP_CAST: return emit_f32_to_integer(e, op);
    case OP_DIV: return emit_approximation(e, op, "llvm.nvvm.div.full");
    case OP_EXP2: return emit_approximation(e, op, "llvm.nvvm.ex2.approx.ftz");
    case OP_LOG2: return emit_approximation(e, op, "llvm.nvvm.lg2.approx.ftz.f");
    case OP_RSQRT: return emit_approximation(e, op, "llvm.nvvm.rsqrt.approx.ftz.f");
    case OP_THREAD_ID: define(e, op_result(op, 0), bounded(e, special_register(e, "tid.x"), e->launch->threads)); break;
    case OP_CLUSTER_RANK: define(e, op_result(op, 0), cluster_rank(e)); break;
    case OP_SCRATCH: ptx_shared_scratch(e, op); break;
    case OP_READ: ptx_read(e, op); break;
    case OP_WRITE: ptx_write(e, op); break;
    case OP_WARM: ptx_warm(e, op); break;
    case OP_SEND: ptx_send(e, op); break;
    case OP_SHUFFLE:
    case OP_SHUFFLE_XOR: ptx_shuffle(e, op); break;
    case OP_BARRIER: ptx_barrier(e, op); break;
    case OP_NAMED_BARRIER: ptx_named_barrier(e, op); break;
    case OP_ELECT: ptx_elect(e, op); break;
    case OP_RELEASE_REGISTERS:
    case OP_CLAIM_REGISTERS: ptx_set_registers(e, op); break;
    case OP_TENSOR_LOAD:
    case OP_TENSOR_STORE: ptx_tensor_copy(e, op); break;
    default: return ptx_matrix(e, op) || ptx_async(e, op);
    }
    return true;
}

/* vprintf takes its arguments in a buffer. Each of ours has 8 bytes. */
static void call_printf(Emitter *e, const char *format, const LLVMValueRef *args, int count) {
    LLVMTypeRef cell = ll_int_type(e, 64), pointer = ll_pointer_type(e, 0);
    LLVMValueRef buffer = count ? ll_alloca(e, LLVMArrayType2(cell, (uint64_t)count)) : LLVMConstNull(pointer);
    for (int i = 0; i < count; i++)
        LLVMBuildStore(e->builder, args[i],
                       LLVMBuildGEP2(e->builder, cell, buffer, (LLVMValueRef[]){ll_i32(e, i)}, 1, ""));
    LLVMTypeRef type = LLVMFunctionType(ll_int_type(e, 32), (LLVMTypeRef[]){pointer, pointer}, 2, false);
    ll_call_external(e, "vprintf", type, (LLVMValueRef[]){ll_string(e, format), buffer}, 2);
}

static const Dialect dialect = {
    .emit_op = emit_op,
    .call_printf = call_printf,
    .max_printf_args = MAX_VPRINTF_ARGS,
    .device_space = PTX_GLOBAL_SPACE,
    .atomic_scope = "device",
    .has_bfloat = true,
};

static void add_directive(Unit *unit, LLVMValueRef entry, const char *name, int64_t number) {
    const char *text = arena_printf(&unit->arena, "%d", (int)number);
    LLVMAddAttributeAtIndex(
        entry, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(unit->context, name, (unsigned)strlen(name), text, (unsigned)strlen(text)));
}

/* Parameters count from 1. */
static void pass_by_value(Unit *unit, LLVMValueRef entry, unsigned parameter, int64_t bytes, int alignment) {
    LLVMTypeRef type = LLVMArrayType2(ll_type(unit, TYPE_U64), (uint64_t)bytes / SLOT_BYTES);
    unsigned by_value = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
    LLVMAddAttributeAtIndex(entry, parameter, LLVMCreateTypeAttribute(unit->context, by_value, type));
    LLVMAddAttributeAtIndex(entry, parameter, ll_attribute(unit, "align", (uint64_t)alignment));
}

static void add_maps(Unit *unit, LLVMValueRef entry, int64_t count) {
    static const char in_place[] = "nvvm.grid_constant"; // Or LLVM would copy them to where the engine cannot read.
    pass_by_value(unit, entry, 2, count * TENSOR_MAP_BYTES, TENSOR_MAP_ALIGNMENT);
    LLVMAddAttributeAtIndex(entry, 2, LLVMCreateStringAttribute(unit->context, in_place, strlen(in_place), "", 0));
}

static LLVMValueRef add_entry(Unit *unit, const Launch *launch, const char *symbol) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(unit->context, 0);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(unit->context), (LLVMTypeRef[]){pointer, pointer},
                                        launch->maps.count ? 2 : 1, false);
    LLVMValueRef entry = LLVMAddFunction(unit->module, symbol, type);
    LLVMSetFunctionCallConv(entry, LLVMPTXKernelCallConv);
    LLVMAddAttributeAtIndex(entry, LLVMAttributeFunctionIndex, ll_attribute(unit, "convergent", 0));

    pass_by_value(unit, entry, 1, (NUM_HEADER_SLOTS + (int64_t)launch->captures.count) * SLOT_BYTES, SLOT_BYTES);
    if (launch->maps.count)
        add_maps(unit, entry, launch->maps.count);

    add_directive(unit, entry, "nvvm.reqntid", launch->threads);
    if (op_has_attr(launch->op, ATTR_RESIDENT))
        add_directive(unit, entry, "nvvm.minctasm", op_attr(launch->op, ATTR_RESIDENT, 1));
    if (launch->registers)
        add_directive(unit, entry, "nvvm.maxnreg", launch->registers);
    if (launch->cluster > 1)
        add_directive(unit, entry, "nvvm.cluster_dim", launch->cluster);
    return entry;
}

static const MachineName *machine_of(const Target *target) {
    for (int i = 0; i < COUNT_OF(machines); i++)
        if (strcmp(machines[i].cpu, target->name) == 0)
            return &machines[i];
    assert(!"not a GPU");
    return NULL;
}

bool ptx_emit(Backend *backend, const Launch *launch, const Target *target, const char *symbol, Form form, Text *out,
              Diagnostics *diags) {
    Unit unit;
    unit_open(&unit, backend, machine_of(target), diags);
    Emitter e = emitter_begin(&unit, &dialect, launch, add_entry(&unit, launch, symbol));
    e.target = target;
    for (int i = 0; i < launch->captures.count; i++)
        define(&e, launch->captures.items[i], emit_capture(&e, i));
    e.block_id = block_id(&e);
    ptx_define_maps(&e, special_register(&e, "tid.x"));
    emit_region(&e, op_region(launch->op, 0));
    emit_return(&e);
    unit_optimise(&unit, passes);
    return unit_close(&unit, form, LLVMAssemblyFile, out);
}
