/* The front end's steps in order, and the choice of the kernels to build. */
#include "compiler/front/front.h"

#include "compiler/front/lower.h"
#include "grammar/parse.h"
#include "support/spelling.h"

#include <string.h>

/* A kernel is built if the first file can name it. A shadowed or ambiguous one has no C name of its own. */
static bool is_exported(const Program *program, const Symbol *kernel) {
    Symbol *rival, *named = file_find(program->files.items[0], kernel->name, &rival);
    if (named)
        return named == kernel && !rival;
    int count = 0;
    VEC_FOR(file, &program->files) {
        const Symbol *other = map_get(&(*file)->names, kernel->name);
        count += other && other->kind == SYMBOL_KERNEL;
    }
    return count == 1;
}

static void report_missing_kernel(Program *program, const char *name) {
    Spelling spelling = {.word = name};
    Text names = {.arena = program->arena};
    VEC_FOR(file, &program->files)
        VEC_FOR(item, &(*file)->items)
            if ((*item)->kind == SYMBOL_KERNEL && is_exported(program, *item)) {
                spelling_consider(&spelling, (*item)->name);
                text_printf(&names, "%s%s", names.length ? ", " : "; its kernels are ", (*item)->name);
            }
    diag_error(program->diags, (Span){0}, "'%s' has no kernel named '%s'%s", program->files.items[0]->source->path,
               name, spelling.best ? did_you_mean(program->arena, spelling.best) : text_string(&names));
}

/* `scale<T>` for f32 and a kernel named `scale_f32` would be one C function. */
static void check_symbols(Program *program, const Module *module, int first) {
    Map owners = {.arena = program->arena};
    for (int i = first; i < module->functions.count; i++) {
        Function *fn = module->functions.items[i];
        const char *symbol = function_symbol(fn);
        const Function *owner = map_get(&owners, symbol);
        if (owner && owner->name != fn->name)
            diag_error(program->diags, fn->span, "the kernels '%s' and '%s' would both be named '%s' in C", owner->name,
                       fn->name, symbol);
        map_put(&owners, symbol, fn);
    }
}

/* Consts, and functions whose types are all written, are checked even if no kernel uses them. */
static void lower_items(Program *program, Module *module, Module *spare) {
    const char *only = program->options->kernel;
    Lowering consts = lowering_start(program, function_create(spare, "consts", (Span){0}));
    VEC_FOR(file, &program->files)
        VEC_FOR(slot, &(*file)->items) {
            Symbol *item = *slot;
            if (program->gave_up)
                return;
            if (item->kind == SYMBOL_CONST) {
                lower_const(&consts, item);
            } else if (item->kind == SYMBOL_FN) {
                lower_scalar_function(program, program->is_library ? module : spare, item);
            } else if (item->kind == SYMBOL_KERNEL) {
                bool kept = is_exported(program, item) && (!only || strcmp(only, item->name) == 0);
                lower_kernel(program, kept ? module : spare, spare, item);
            }
        }
}

static void compile_program(Program *program, Module *module, const Source *source) {
    int old_errors = program->diags->num_errors, first = module->functions.count;
    if (!program_read_options(program) || !program_load(program, source))
        return;
    program_declare(program);
    program_resolve(program);
    program_report_unused_options(program);

    Module *spare = module_create(program->diags);
    lower_items(program, module, spare);
    module_destroy(spare);
    check_symbols(program, module, first);
    if (program->options->kernel && module->functions.count == first && program->diags->num_errors == old_errors)
        report_missing_kernel(program, program->options->kernel);
}

static bool compile(Module *module, const Source *source, Program program) {
    Arena arena = {0};
    int old_errors = module->diags->num_errors;
    program.arena = &arena;
    program.ast = (Ast){.arena = &arena, .names.arena = &arena};
    program.diags = module->diags;
    compile_program(&program, module, source);
    arena_release(&arena);
    return module->diags->num_errors == old_errors;
}

bool front_compile(Module *module, const Source *source, const FrontOptions *options) {
    return compile(module, source, (Program){.options = options});
}

bool front_compile_library(Module *module, const Source *source) {
    return compile(module, source, (Program){.options = &(FrontOptions){.kernel = NULL}, .is_library = true});
}

bool front_print_ast(Text *out, const Source *source, Diagnostics *diags) {
    Arena arena = {0};
    const Node *tree = parse_source(&(Ast){.arena = &arena, .names.arena = &arena}, source, diags);
    bool parsed = tree != NULL;
    if (parsed)
        ast_print(out, tree);
    arena_release(&arena);
    return parsed;
}
