#include "codegen/cpu/cpu.h"

#include "codegen/cpu/outline.h"
#include "codegen/cpu/simd.h"
#include "compiler/ir/memory.h"

#include <limits.h>

enum { PARAM_SLOTS, PARAM_FIRST_BLOCK, PARAM_END_BLOCK, NUM_KERNEL_PARAMS };

static const MachineName machines[] = {
    [CPU_NATIVE] = {0},
#ifdef __aarch64__
    [CPU_PORTABLE] = {.cpu = "generic", .features = "+neon"},
#else
    [CPU_PORTABLE] = {.cpu = "x86-64-v3", .features = ""},
#endif
};

static bool emit_op(Emitter *e, const Op *op) {
    if (op->kind == OP_BARRIER)
        return true;
    if (op->kind == OP_CLUSTER_RANK || (op->kind == OP_THREAD_ID && e->launch->threads == 1)) {
        define(e, op_result(op, 0), ll_i32(e, 0));
        return true;
    }
    return e->launch->threads > 1 && simd_emit_op((Simd *)e, op);
}

/* An int function of the C library whose first parameter is a pointer. */
static LLVMTypeRef stdio_type(Emitter *e, bool is_variadic) {
    return LLVMFunctionType(ll_int_type(e, 32), (LLVMTypeRef[]){ll_pointer_type(e, 0)}, 1, is_variadic);
}

static void call_printf(Emitter *e, const char *format, const LLVMValueRef *args, int count) {
    LLVMValueRef *all = ARENA_ARRAY(&e->unit->arena, LLVMValueRef, 1 + count);
    all[0] = ll_string(e, format);
    for (int i = 0; i < count; i++)
        all[1 + i] = args[i];
    ll_call_external(e, "printf", stdio_type(e, true), all, 1 + count);
}

static const Dialect dialect = {
    .emit_op = emit_op,
    .call_printf = call_printf,
    .max_printf_args = INT_MAX,
    .atomic_scope = "",
};

/* With the kernel's parameters, and then one for each of the captures. */
static LLVMValueRef add_function(Unit *unit, const char *name, const ValueList *captures) {
    int count = NUM_KERNEL_PARAMS + captures->count;
    LLVMTypeRef *params = ARENA_ARRAY(&unit->arena, LLVMTypeRef, count);
    params[PARAM_SLOTS] = LLVMPointerTypeInContext(unit->context, 0);
    params[PARAM_FIRST_BLOCK] = params[PARAM_END_BLOCK] = ll_type(unit, TYPE_I64);
    for (int i = 0; i < captures->count; i++)
        params[NUM_KERNEL_PARAMS + i] = capture_type(unit, &dialect, captures->items[i]);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(unit->context), params, (unsigned)count, false);
    return LLVMAddFunction(unit->module, name, type);
}

static void emit_block_loop(Emitter *e) {
    LLVMValueRef first = LLVMGetParam(e->function, PARAM_FIRST_BLOCK), end = LLVMGetParam(e->function, PARAM_END_BLOCK);
    LLVMValueRef is_natural = ll_compare_int(e, LLVMIntSGE, first, 0); // Makes rounding a quotient down cheaper.
    ll_intrinsic(e, "llvm.assume", &is_natural, 1);
    Guard any = guard_begin(e, LLVMBuildICmp(e->builder, LLVMIntSLT, first, end, ""));
    Repeat blocks = repeat_begin(e, first);
    e->block_id = blocks.carry;
    emit_region(e, op_region(e->launch->op, 0));
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, e->block_id, ll_int_like(first, 1), "");
    repeat_end(e, blocks, next, LLVMBuildICmp(e->builder, LLVMIntSLT, next, end, ""));
    guard_end(e, any, NULL, 0);
}

/* The work is in a function of its own, because only a parameter can say that it aliases nothing. */
static LLVMValueRef emit_blocks(Unit *unit, const CpuKernel *kernel) {
    const Launch *launch = kernel->launch;
    LLVMValueRef function =
        add_function(unit, arena_printf(&unit->arena, "%s.blocks", kernel->symbol), &launch->captures);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    Simd simd = simd_begin(emitter_begin(unit, &dialect, launch, function));
    Emitter *e = &simd.e;
    for (int i = 0; i < launch->captures.count; i++) {
        unsigned param = NUM_KERNEL_PARAMS + (unsigned)i;
        define(e, launch->captures.items[i], LLVMGetParam(function, param));
        if (value_is_array(launch->captures.items[i]))
            LLVMAddAttributeAtIndex(function, 1 + param, ll_attribute(unit, "noalias", 0));
    }
    emit_block_loop(e);
    if (op_holds_kind(launch->op, OP_PRINT))
        ll_call_external(e, "fflush", stdio_type(e, false), (LLVMValueRef[]){LLVMConstNull(LLVMTypeOf(e->slots))}, 1);
    emit_return(e);
    return function;
}

static void emit_kernel(Unit *unit, const CpuKernel *kernel) {
    LLVMValueRef blocks = emit_blocks(unit, kernel), function = add_function(unit, kernel->symbol, &(ValueList){0});
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    // Inlining it would only have LLVM optimise the same code twice.
    LLVMAddAttributeAtIndex(blocks, LLVMAttributeFunctionIndex, ll_attribute(unit, "noinline", 0));
    Emitter e = emitter_begin(unit, &dialect, kernel->launch, function);
    LLVMValueRef *args = ARENA_ARRAY(&unit->arena, LLVMValueRef, LLVMCountParams(blocks));
    LLVMGetParams(function, args);
    for (int i = 0; i < kernel->launch->captures.count; i++)
        args[NUM_KERNEL_PARAMS + i] = emit_capture(&e, i);
    LLVMBuildCall2(e.builder, LLVMGlobalGetValueType(blocks), blocks, args, LLVMCountParams(blocks), "");
    emit_return(&e);
}

const Target *cpu_target(CpuModel model) {
#ifdef __x86_64__
    if (model == CPU_NATIVE && __builtin_cpu_supports("avx512f"))
        return &target_cpu_wide;
#endif
    (void)model;
    return &target_cpu;
}

bool cpu_emit(Backend *backend, const CpuKernel *kernels, int count, CpuModel model, Form form, Text *out,
              Diagnostics *diags) {
    Unit unit;
    unit_open(&unit, backend, &machines[model], diags);
    for (int i = 0; i < count; i++)
        emit_kernel(&unit, &kernels[i]);
    if (unit_optimise(&unit, "default<O2>"))
        outline_lane_by_lane(&unit);
    return unit_close(&unit, form, LLVMObjectFile, out);
}
