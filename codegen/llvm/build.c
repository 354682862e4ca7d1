#include "codegen/llvm/emitter.h"

#include <assert.h>
#include <string.h>

enum { WIDEST_ACCESS_BYTES = 16 };

LLVMTypeRef ll_type(const Unit *unit, Type type) {
    if (type == TYPE_F32)
        return LLVMFloatTypeInContext(unit->context);
    if (type == TYPE_F64)
        return LLVMDoubleTypeInContext(unit->context);
    return LLVMIntTypeInContext(unit->context, type == TYPE_BOOL ? 1 : 8 * (unsigned)type_bytes(type));
}

LLVMTypeRef ll_int_type(Emitter *e, int bits) { return LLVMIntTypeInContext(e->unit->context, (unsigned)bits); }

LLVMTypeRef ll_stored_type(Emitter *e, Type type) { return ll_type(e->unit, type == TYPE_BOOL ? TYPE_U8 : type); }

static bool is_vector(LLVMTypeRef type) { return LLVMGetTypeKind(type) == LLVMVectorTypeKind; }

static unsigned element_bits(LLVMTypeRef type) {
    return LLVMGetIntTypeWidth(is_vector(type) ? LLVMGetElementType(type) : type);
}

LLVMTypeRef ll_shaped_like(LLVMValueRef x, LLVMTypeRef element) {
    return is_vector(LLVMTypeOf(x)) ? LLVMVectorType(element, LLVMGetVectorSize(LLVMTypeOf(x))) : element;
}

int ll_int_width(LLVMValueRef x) { return (int)element_bits(LLVMTypeOf(x)); }

LLVMTypeRef ll_pointer_type(Emitter *e, unsigned space) { return LLVMPointerTypeInContext(e->unit->context, space); }

/* LLVM wants no bits set past the type's width. */
static LLVMValueRef wrapped_int(LLVMTypeRef type, int64_t number) {
    if (!is_vector(type))
        return LLVMConstInt(type, (uint64_t)number & UINT64_MAX >> (64 - element_bits(type)), false);
    LLVMValueRef one = LLVMConstInsertElement(LLVMGetPoison(type), wrapped_int(LLVMGetElementType(type), number),
                                              LLVMConstNull(LLVMInt32TypeInContext(LLVMGetTypeContext(type))));
    LLVMTypeRef lanes = LLVMVectorType(LLVMInt32TypeInContext(LLVMGetTypeContext(type)), LLVMGetVectorSize(type));
    return LLVMConstShuffleVector(one, one, LLVMConstNull(lanes));
}

LLVMValueRef ll_i32(Emitter *e, int64_t number) { return wrapped_int(ll_int_type(e, 32), number); }

LLVMValueRef ll_int_like(LLVMValueRef x, int64_t number) { return wrapped_int(LLVMTypeOf(x), number); }

LLVMValueRef ll_float_like(LLVMValueRef x, double number) { return LLVMConstReal(LLVMTypeOf(x), number); }

LLVMValueRef ll_string(Emitter *e, const char *string) {
    LLVMValueRef chars = LLVMConstStringInContext2(e->unit->context, string, strlen(string), false);
    LLVMValueRef global =
        LLVMAddGlobalInAddressSpace(e->unit->module, LLVMTypeOf(chars), "kiln$text", e->dialect->device_space);
    LLVMSetInitializer(global, chars);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return LLVMConstPointerCast(global, ll_pointer_type(e, 0));
}

LLVMValueRef ll_binary(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef y) {
    return LLVMBuildBinOp(e->builder, opcode, x, y, "");
}

LLVMValueRef ll_binary_int(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, int64_t y) {
    return ll_binary(e, opcode, x, ll_int_like(x, y));
}

LLVMValueRef ll_compare_int(Emitter *e, LLVMIntPredicate predicate, LLVMValueRef x, int64_t y) {
    return LLVMBuildICmp(e->builder, predicate, x, ll_int_like(x, y), "");
}

LLVMValueRef ll_select(Emitter *e, LLVMValueRef condition, LLVMValueRef yes, LLVMValueRef no) {
    return LLVMBuildSelect(e->builder, condition, yes, no, "");
}

LLVMValueRef ll_resize(Emitter *e, LLVMValueRef x, int bits) {
    return LLVMBuildIntCast2(e->builder, x, ll_shaped_like(x, ll_int_type(e, bits)), false, "");
}

LLVMValueRef ll_alloca(Emitter *e, LLVMTypeRef type) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(e->builder), entry = LLVMGetEntryBasicBlock(e->function);
    LLVMPositionBuilder(e->builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef address = LLVMBuildAlloca(e->builder, type, "");
    LLVMSetAlignment(address, WIDEST_ACCESS_BYTES);
    LLVMPositionBuilderAtEnd(e->builder, current);
    return address;
}

LLVMValueRef ll_intrinsic_of_types(Emitter *e, const char *name, LLVMTypeRef *types, int num_types, LLVMValueRef *args,
                                   int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id && "LLVM has this intrinsic");
    size_t overloads = LLVMIntrinsicIsOverloaded(id) ? (size_t)num_types : 0;
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(e->unit->module, id, types, overloads);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, args, (unsigned)count, "");
}

LLVMValueRef ll_intrinsic(Emitter *e, const char *name, LLVMValueRef *args, int count) {
    LLVMTypeRef first = count ? LLVMTypeOf(args[0]) : NULL;
    return ll_intrinsic_of_types(e, name, &first, 1, args, count);
}

LLVMValueRef ll_call_external(Emitter *e, const char *name, LLVMTypeRef type, LLVMValueRef *args, int count) {
    LLVMValueRef callee = LLVMGetNamedFunction(e->unit->module, name);
    if (!callee)
        callee = LLVMAddFunction(e->unit->module, name, type);
    return LLVMBuildCall2(e->builder, type, callee, args, (unsigned)count, "");
}

LLVMAttributeRef ll_attribute(const Unit *unit, const char *name, uint64_t number) {
    return LLVMCreateEnumAttribute(unit->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), number);
}
