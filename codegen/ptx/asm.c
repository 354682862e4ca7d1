#include "codegen/ptx/asm.h"

#include <assert.h>

Asm asm_begin(Emitter *e) { return (Asm){.e = e, .text.arena = &e->unit->arena, .constraints.arena = &e->unit->arena}; }

static const char *register_class(LLVMTypeRef type) {
    switch (LLVMGetTypeKind(type)) {
    case LLVMFloatTypeKind: return "f";
    case LLVMDoubleTypeKind: return "d";
    case LLVMPointerTypeKind: return "l";
    default: break;
    }
    unsigned bits = LLVMGetIntTypeWidth(type);
    assert(bits != 8 && "PTX has no byte registers");
    return bits == 1 ? "b" : bits == 16 ? "h" : bits == 32 ? "r" : "l";
}

/* Returns the name of the operand that was pushed last. */
static const char *constrain(Asm *a, const char *prefix, const char *constraint) {
    text_printf(&a->constraints, "%s%s%s", a->constraints.length ? "," : "", prefix, constraint);
    return arena_printf(a->text.arena, "$%d", a->outputs.count + a->inputs.count - 1);
}

const char *asm_output(Asm *a, Type type) {
    assert(a->inputs.count == 0);
    VEC_PUSH(a->text.arena, &a->outputs, ll_type(a->e->unit, type));
    return constrain(a, "=", register_class(ll_type(a->e->unit, type)));
}

const char *asm_input(Asm *a, LLVMValueRef value) {
    VEC_PUSH(a->text.arena, &a->inputs, value);
    return constrain(a, "", register_class(LLVMTypeOf(value)));
}

void asm_tie(Asm *a, int output, LLVMValueRef value) {
    VEC_PUSH(a->text.arena, &a->inputs, value);
    constrain(a, "", arena_printf(a->text.arena, "%d", output));
}

const char *asm_predicate(Asm *a, LLVMValueRef condition) {
    return condition == ll_int_like(condition, 1) ? "" : arena_printf(a->text.arena, "@%s ", asm_input(a, condition));
}

const char *asm_vector(Asm *a, const char *const *names, int count) {
    if (count == 1)
        return names[0];
    Text list = {.arena = a->text.arena};
    for (int i = 0; i < count; i++)
        text_printf(&list, "%s%s", i ? ", " : "{", names[i]);
    text_puts(&list, "}");
    return text_string(&list);
}

void asm_line(Asm *a, const char *format, ...) {
    if (a->text.length)
        text_puts(&a->text, "\n\t");
    va_list args;
    va_start(args, format);
    text_vprintf(&a->text, format, args);
    va_end(args);
}

static LLVMTypeRef asm_type(const Asm *a) {
    LLVMContextRef context = a->e->unit->context;
    LLVMTypeRef result = a->outputs.count == 0 ? LLVMVoidTypeInContext(context)
                         : a->outputs.count == 1
                             ? a->outputs.items[0]
                             : LLVMStructTypeInContext(context, a->outputs.items, (unsigned)a->outputs.count, false);
    LLVMTypeRef *params = ARENA_ARRAY(a->text.arena, LLVMTypeRef, a->inputs.count);
    for (int i = 0; i < a->inputs.count; i++)
        params[i] = LLVMTypeOf(a->inputs.items[i]);
    return LLVMFunctionType(result, params, (unsigned)a->inputs.count, false);
}

static void mark(const Asm *a, LLVMValueRef call, const char *attribute) {
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, ll_attribute(a->e->unit, attribute, 0));
}

LLVMValueRef *asm_end(Asm *a, AsmEffect effect) {
    if (effect != ASM_PURE)
        constrain(a, "", "~{memory}");
    LLVMTypeRef type = asm_type(a);
    LLVMValueRef code =
        LLVMGetInlineAsm(type, text_string(&a->text), a->text.length, text_string(&a->constraints),
                         a->constraints.length, effect != ASM_PURE, false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(a->e->builder, type, code, a->inputs.items, (unsigned)a->inputs.count, "");
    mark(a, call, "nounwind");
    if (effect == ASM_COLLECTIVE)
        mark(a, call, "convergent");
    if (effect == ASM_PURE) {
        mark(a, call, "memory"); // Its number 0 is memory(none).
        mark(a, call, "willreturn");
    }
    LLVMValueRef *outputs = ARENA_ARRAY(a->text.arena, LLVMValueRef, a->outputs.count);
    for (int i = 0; i < a->outputs.count; i++)
        outputs[i] = a->outputs.count == 1 ? call : LLVMBuildExtractValue(a->e->builder, call, (unsigned)i, "");
    return outputs;
}

void asm_statement(Emitter *e, const char *text, AsmEffect effect) {
    Asm a = asm_begin(e);
    asm_line(&a, "%s", text);
    asm_end(&a, effect);
}
