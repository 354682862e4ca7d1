#include "codegen/llvm/unit.h"

#include <assert.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

typedef struct {
    const MachineName *name;
    LLVMTargetMachineRef machine;
} NamedMachine;

struct Backend {
    Arena arena;
    VEC(NamedMachine) machines;
};

Backend *backend_create(void) {
    Arena arena = {0};
    Backend *backend = ARENA_NEW(&arena, Backend);
    backend->arena = arena;
    return backend;
}

void backend_destroy(Backend *backend) {
    if (!backend)
        return;
    VEC_FOR(named, &backend->machines)
        LLVMDisposeTargetMachine(named->machine);
    Arena arena = backend->arena;
    arena_release(&arena);
}

static void register_targets(void) {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

/* Copies a string that LLVM allocated, and frees it. */
static const char *take_message(Arena *arena, char *message) {
    const char *copy = arena_printf(arena, "%s", message ? message : "");
    LLVMDisposeMessage(message);
    return copy;
}

static LLVMTargetMachineRef create_machine(Arena *arena, const MachineName *name) {
    register_targets();
    const char *triple = name->triple ? name->triple : take_message(arena, LLVMGetDefaultTargetTriple());
    const char *cpu = name->cpu ? name->cpu : take_message(arena, LLVMGetHostCPUName());
    const char *features = name->cpu ? name->features : take_message(arena, LLVMGetHostCPUFeatures());
    LLVMTargetRef target = NULL;
    LLVMGetTargetFromTriple(triple, &target, NULL);
    assert(target && "both targets are linked in");
    return LLVMCreateTargetMachine(target, triple, cpu, features, LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                   LLVMCodeModelDefault);
}

static LLVMTargetMachineRef find_machine(Backend *backend, const MachineName *name) {
    VEC_FOR(named, &backend->machines)
        if (named->name == name)
            return named->machine;
    LLVMTargetMachineRef machine = create_machine(&backend->arena, name);
    VEC_PUSH(&backend->arena, &backend->machines, (NamedMachine){name, machine});
    return machine;
}

static void report(Unit *unit, char *message) {
    diag_error(unit->diags, (Span){0}, "LLVM could not compile a kernel: %s", take_message(&unit->arena, message));
}

/* Without a handler, LLVM prints its errors and exits. */
static void handle_diagnostic(LLVMDiagnosticInfoRef info, void *unit) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        report(unit, LLVMGetDiagInfoDescription(info));
}

void unit_open(Unit *unit, Backend *backend, const MachineName *name, Diagnostics *diags) {
    *unit = (Unit){.context = LLVMContextCreate(),
                   .machine = find_machine(backend, name),
                   .diags = diags,
                   .errors_before = diags->num_errors};
    LLVMContextSetDiagnosticHandler(unit->context, handle_diagnostic, unit);
    unit->module = LLVMModuleCreateWithNameInContext("kiln", unit->context);
    unit->builder = LLVMCreateBuilderInContext(unit->context);
    LLVMSetTarget(unit->module, take_message(&unit->arena, LLVMGetTargetMachineTriple(unit->machine)));
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
}

static bool is_sound(const Unit *unit) { return unit->diags->num_errors == unit->errors_before; }

static void verify(Unit *unit) {
    char *message = NULL;
    if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message))
        report(unit, message);
    else
        LLVMDisposeMessage(message);
}

bool unit_optimise(Unit *unit, const char *passes) {
    if (is_sound(unit))
        verify(unit);
    if (!is_sound(unit))
        return false;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMPassBuilderOptionsSetLoopVectorization(options, true);
    LLVMPassBuilderOptionsSetSLPVectorization(options, true);
    LLVMErrorRef error = LLVMRunPasses(unit->module, passes, unit->machine, options);
    assert(!error && "the list of passes is well formed");
    LLVMDisposePassBuilderOptions(options);
    return true;
}

static void generate_code(Unit *unit, LLVMCodeGenFileType file_type, Text *out) {
    char *message = NULL;
    LLVMMemoryBufferRef code = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, file_type, &message, &code)) {
        report(unit, message);
        return;
    }
    if (is_sound(unit))
        text_append(out, LLVMGetBufferStart(code), LLVMGetBufferSize(code));
    LLVMDisposeMemoryBuffer(code);
}

bool unit_close(Unit *unit, Form form, LLVMCodeGenFileType file_type, Text *out) {
    if (is_sound(unit)) {
        if (form == FORM_LLVM)
            text_puts(out, take_message(&unit->arena, LLVMPrintModuleToString(unit->module)));
        else
            generate_code(unit, file_type, out);
    }
    LLVMDisposeBuilder(unit->builder);
    LLVMDisposeModule(unit->module);
    LLVMContextDispose(unit->context);
    arena_release(&unit->arena);
    return is_sound(unit);
}
