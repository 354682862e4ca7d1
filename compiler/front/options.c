/* The text of -D and --set. */
#include "compiler/front/program.h"
#include "compiler/front/words.h"
#include "support/spelling.h"

#include <ctype.h>
#include <string.h>

/* The length of the name that the text starts with. */
static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

static const char *take_name(Ast *ast, const char **text) {
    size_t length = name_length(*text);
    *text += length;
    return ast_intern(ast, arena_strndup(ast->arena, *text - length, length));
}

static const char *read_define(Ast *ast, const char *text, Define *define) {
    define->name = take_name(ast, &text);
    if (!*define->name || *text++ != '=')
        return "expected NAME=VALUE";
    define->value.kind = type_from_name(text, &define->value.type) ? ITEM_TYPE : ITEM_LITERAL;
    if (define->value.kind == ITEM_LITERAL && !literal_from_text(text, &define->value.literal))
        return "the value must be a number, true, false or a type";
    return NULL;
}

static const char *read_setting(Ast *ast, const char *text, Setting *setting) {
    static const char form[] = "expected BINDER.WORD=COUNT, as in j.tile=256";
    setting->text = text;
    setting->binder = take_name(ast, &text);
    if (!*setting->binder || *text++ != '.')
        return form;
    setting->word = take_name(ast, &text);
    const Word *word = word_find(setting->word);
    if (!word)
        return "the word must be tile, chunk, batch, stages or unroll";
    if (word->attr == ATTR_UNROLL && (!*text || strcmp(text, "=0") == 0))
        return NULL;
    if (*text++ != '=')
        return form;
    Literal count;
    setting->count = text;
    return literal_from_text(text, &count) ? word_count_problem(word, count) : "the count must be an integer";
}

const char *front_define_problem(const char *define) {
    Arena arena = {0};
    const char *problem = read_define(&(Ast){.arena = &arena, .names.arena = &arena}, define, &(Define){0});
    arena_release(&arena);
    return problem;
}

const char *front_set_problem(const char *set) {
    Arena arena = {0};
    const char *problem = read_setting(&(Ast){.arena = &arena, .names.arena = &arena}, set, &(Setting){0});
    arena_release(&arena);
    return problem;
}

bool program_read_options(Program *program) {
    int old_errors = program->diags->num_errors;
    VEC_FOR(text, &program->options->defines) {
        Define define = {0};
        const char *problem = read_define(&program->ast, *text, &define);
        if (problem)
            diag_error(program->diags, (Span){0}, "-D %s: %s", *text, problem);
        VEC_PUSH(program->arena, &program->defines, define);
    }
    VEC_FOR(text, &program->options->sets) {
        Setting setting = {0};
        const char *problem = read_setting(&program->ast, *text, &setting);
        if (problem)
            diag_error(program->diags, (Span){0}, "--set %s: %s", *text, problem);
        VEC_PUSH(program->arena, &program->settings, setting);
    }
    return program->diags->num_errors == old_errors;
}

const Item *program_use_define(Program *program, const char *name) {
    const Item *last = NULL;
    VEC_FOR(define, &program->defines)
        if (define->name == name) {
            define->used = true;
            last = &define->value;
        }
    return last;
}

static const char *advise_define(Program *program, const char *name) {
    Spelling spelling = {.word = name};
    VEC_FOR(file, &program->files)
        VEC_FOR(item, &(*file)->items) {
            if ((*item)->kind == SYMBOL_CONST)
                spelling_consider(&spelling, (*item)->name);
            if ((*item)->kind != SYMBOL_KERNEL)
                continue;
            VEC_FOR(dimension, &(*item)->dimensions)
                spelling_consider(&spelling, (*dimension)->name);
            VEC_FOR(generic, &node_child((*item)->node, 2)->children)
                spelling_consider(&spelling, (*generic)->text);
        }
    return did_you_mean(program->arena, spelling.best);
}

void program_report_unused_options(Program *program) {
    VEC_FOR(define, &program->defines)
        if (!define->used)
            diag_error(program->diags, (Span){0}, "-D %s: the program has no const, dimension or generic named '%s'%s",
                       define->name, define->name, advise_define(program, define->name));
    VEC_FOR(setting, &program->settings)
        if (!setting->used)
            diag_error(program->diags, (Span){0}, "--set %s: no binder named '%s' takes '%s', which goes on %s",
                       setting->text, setting->binder, setting->word, word_find(setting->word)->places_text);
}
