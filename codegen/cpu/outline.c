/* AVX2 and NEON lack scatters, vector division, saturating casts, masked moves of narrow elements, and gathers that
 * pay. LLVM writes each out lane by lane, as hundreds of instructions in dozens of blocks, and takes quadratic time or
 * worse over many. So a function keeps its first few, and the rest become calls of one copy of their kind:
 *
 *   call @llvm.masked.scatter(%x, %addresses, %mask)     =>     call @lanes.1(%x, %addresses, %mask)
 *
 * This follows the optimiser, which removes many of them, and to which a call would be opaque. */
#include "codegen/cpu/outline.h"

#include "codegen/llvm/emitter.h"

#include <string.h>

enum { KEPT_IN_LINE = 32, MAX_INPUTS = 3 };

typedef struct {
    LLVMOpcode opcode;
    LLVMValueRef intrinsic; // Of a call.
    LLVMTypeRef type;
    LLVMValueRef function;
} Copy;

typedef VEC(Copy) CopyList;

static bool calls(LLVMValueRef call, const char *intrinsic) {
    return LLVMGetIntrinsicID(LLVMGetCalledValue(call)) == LLVMLookupIntrinsicID(intrinsic, strlen(intrinsic));
}

static bool is_vector(LLVMValueRef x) { return LLVMGetTypeKind(LLVMTypeOf(x)) == LLVMVectorTypeKind; }

static bool is_narrow(LLVMValueRef vector) {
    LLVMTypeRef element = LLVMGetElementType(LLVMTypeOf(vector));
    return LLVMGetTypeKind(element) == LLVMIntegerTypeKind && LLVMGetIntTypeWidth(element) < 32;
}

static bool goes_lane_by_lane(LLVMValueRef instruction) {
    if (LLVMIsAIntrinsicInst(instruction))
        return calls(instruction, "llvm.masked.gather") || calls(instruction, "llvm.masked.scatter") ||
               ((calls(instruction, "llvm.fptosi.sat") || calls(instruction, "llvm.fptoui.sat")) &&
                is_vector(instruction)) ||
               (calls(instruction, "llvm.masked.load") && is_narrow(instruction)) ||
               (calls(instruction, "llvm.masked.store") && is_narrow(LLVMGetOperand(instruction, 0)));
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    return (opcode == LLVMSDiv || opcode == LLVMUDiv || opcode == LLVMSRem || opcode == LLVMURem) &&
           is_vector(instruction) && !LLVMIsConstant(LLVMGetOperand(instruction, 1));
}

/* It is built afresh, since what the optimiser has proved of one instruction need not hold for the next. */
static LLVMValueRef define_copy(Unit *unit, const Copy *copy) {
    LLVMValueRef function = LLVMAddFunction(unit->module, "lanes", copy->type), inputs[MAX_INPUTS] = {0};
    LLVMSetLinkage(function, LLVMInternalLinkage);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, ll_attribute(unit, "nounwind", 0));
    LLVMGetParams(function, inputs);
    LLVMPositionBuilderAtEnd(unit->builder, LLVMAppendBasicBlockInContext(unit->context, function, "entry"));
    LLVMValueRef result = copy->intrinsic ? LLVMBuildCall2(unit->builder, copy->type, copy->intrinsic, inputs,
                                                           LLVMCountParams(function), "")
                                          : LLVMBuildBinOp(unit->builder, copy->opcode, inputs[0], inputs[1], "");
    if (LLVMGetTypeKind(LLVMTypeOf(result)) == LLVMVoidTypeKind)
        LLVMBuildRetVoid(unit->builder);
    else
        LLVMBuildRet(unit->builder, result);
    return function;
}

static LLVMValueRef find_copy(Unit *unit, CopyList *copies, Copy wanted) {
    VEC_FOR(copy, copies)
        if (copy->opcode == wanted.opcode && copy->intrinsic == wanted.intrinsic && copy->type == wanted.type)
            return copy->function;
    wanted.function = define_copy(unit, &wanted);
    VEC_PUSH(&unit->arena, copies, wanted);
    return wanted.function;
}

static void replace_with_call(Unit *unit, CopyList *copies, LLVMValueRef instruction) {
    LLVMValueRef intrinsic = LLVMIsACallInst(instruction) ? LLVMGetCalledValue(instruction) : NULL, inputs[MAX_INPUTS];
    LLVMTypeRef types[MAX_INPUTS];
    unsigned count = intrinsic ? LLVMGetNumArgOperands(instruction) : 2;
    for (unsigned i = 0; i < count; i++) {
        inputs[i] = LLVMGetOperand(instruction, i);
        types[i] = LLVMTypeOf(inputs[i]);
    }
    LLVMTypeRef type = LLVMFunctionType(LLVMTypeOf(instruction), types, count, false);
    LLVMValueRef function =
        find_copy(unit, copies, (Copy){LLVMGetInstructionOpcode(instruction), intrinsic, type, NULL});
    LLVMPositionBuilderBefore(unit->builder, instruction);
    LLVMReplaceAllUsesWith(instruction, LLVMBuildCall2(unit->builder, type, function, inputs, count, ""));
    LLVMInstructionEraseFromParent(instruction);
}

void outline_lane_by_lane(Unit *unit) {
    CopyList copies = {0};
    for (LLVMValueRef fn = LLVMGetFirstFunction(unit->module); fn; fn = LLVMGetNextFunction(fn)) {
        int count = 0;
        for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(fn); block; block = LLVMGetNextBasicBlock(block))
            for (LLVMValueRef instruction = LLVMGetFirstInstruction(block), next; instruction; instruction = next) {
                next = LLVMGetNextInstruction(instruction);
                if (goes_lane_by_lane(instruction) && ++count > KEPT_IN_LINE)
                    replace_with_call(unit, &copies, instruction);
            }
    }
}
