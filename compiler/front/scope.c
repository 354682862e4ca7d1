/* What names mean: local declarations first, then a file's items, its imports' items, and the built-ins. */
#include "compiler/front/resolver.h"
#include "support/spelling.h"

#include <math.h>
#include <string.h>

enum { MAX_SEARCHES = 20 }; // For a near spelling. Each looks at every name.

static const Builtin builtins[] = {
#define BUILTIN(name, form, num_arguments, op) {name, BUILTIN_##form, num_arguments, op},
#include "compiler/front/builtins.def"
#undef BUILTIN
};

static Symbol *new_symbol(Program *program, SymbolKind kind, const char *name, Node *node) {
    Symbol *symbol = ARENA_NEW(program->arena, Symbol);
    *symbol = (Symbol){.kind = kind, .name = name, .node = node};
    if (node)
        node->symbol = symbol;
    return symbol;
}

static void report_duplicate(Program *program, const Symbol *symbol, const Symbol *first) {
    diag_error(program->diags, symbol->node->span, "'%s' is already defined", symbol->name);
    diag_note(program->diags, first->node->span, "the first definition is here");
}

static Symbol *add_item(Program *program, File *file, SymbolKind kind, const char *name, Node *node) {
    Symbol *symbol = new_symbol(program, kind, ast_intern(&program->ast, name), node);
    Symbol *first = map_get(&file->names, symbol->name);
    if (first && node)
        report_duplicate(program, symbol, first);
    else
        map_put(&file->names, symbol->name, symbol);
    VEC_PUSH(program->arena, &file->items, symbol);
    return symbol;
}

static void declare_builtins(Program *program) {
    File *file = &program->builtins;
    file->names.arena = program->arena;
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (builtins[i].form != BUILTIN_APPROX || program->is_library)
            add_item(program, file, SYMBOL_BUILTIN, builtins[i].name, NULL)->builtin = &builtins[i];
    for (int type = 0; type < NUM_TYPES; type++)
        add_item(program, file, SYMBOL_TYPE, type_name((Type)type), NULL)->value = item_of_type((Type)type);
    add_item(program, file, SYMBOL_CONST, "inf", NULL)->value = item_literal(NULL, literal_float(INFINITY));
    add_item(program, file, SYMBOL_CONST, "nan", NULL)->value = item_literal(NULL, literal_float(NAN));
}

static void declare_from_headers(Program *program, File *file) {
    VEC_FOR(value, &file->from_headers) {
        bool is_type = item_record(*value);
        Symbol *symbol = add_item(program, file, is_type ? SYMBOL_TYPE : SYMBOL_CONST, value->node->text, value->node);
        symbol->from_header = true;
        symbol->value = *value;
        symbol->define = is_type ? NULL : program_use_define(program, symbol->name);
    }
}

void program_declare(Program *program) {
    declare_builtins(program);
    VEC_FOR(file, &program->files)
        declare_from_headers(program, *file);
    VEC_FOR(file, &program->files)
        VEC_FOR(item, &(*file)->tree->children) {
            Node *node = *item;
            if (node->kind == NODE_CONST)
                add_item(program, *file, SYMBOL_CONST, node->text, node)->define =
                    program_use_define(program, node->text);
            else if (node->kind != NODE_IMPORT)
                add_item(program, *file, node->kind == NODE_FN ? SYMBOL_FN : SYMBOL_KERNEL, node->text, node);
        }
}

/* Two imports may take the same thing from a C header. */
static bool are_one(const Symbol *a, const Symbol *b) {
    if (!a || !a->from_header || !b->from_header || item_record(a->value) != item_record(b->value))
        return false;
    Literal x = a->value.literal, y = b->value.literal;
    return item_record(a->value) ||
           (x.type == y.type && (x.type == TYPE_F32 ? x.real == y.real : x.integer == y.integer));
}

Symbol *file_find(const File *file, const char *name, Symbol **rival) {
    Symbol *found = map_get(&file->names, name);
    *rival = NULL;
    if (found)
        return found;
    VEC_FOR(import, &file->imports) {
        Symbol *symbol = map_get(&(*import)->names, name);
        if (symbol && !are_one(found, symbol))
            *(found ? rival : &found) = symbol;
    }
    return found;
}

void resolver_reject(Resolver *r, Node *node, const char *format, ...) {
    va_list args;
    va_start(args, format);
    if (!node->reported)
        diag_error(r->program->diags, node->span, "%s", arena_vprintf(r->program->arena, format, args));
    va_end(args);
    node->rejected = node->reported = true;
}

static bool is_function(const Symbol *symbol) {
    return symbol->kind == SYMBOL_BUILTIN || symbol->kind == SYMBOL_FN || symbol->kind == SYMBOL_KERNEL;
}

static bool serves(const Symbol *symbol, Want want) {
    return symbol &&
           (want == WANT_VALUE || symbol->kind == SYMBOL_TYPE || (want == WANT_CALLEE && is_function(symbol)));
}

Symbol *scope_declare(Resolver *r, Node *node, SymbolKind kind) {
    Symbol *symbol = new_symbol(r->program, kind, node->text, node);
    Symbol *outer = symbol->shadowed = map_get(&r->innermost, symbol->name);
    symbol->shadowed_callee = !outer || serves(outer, WANT_CALLEE) ? outer : outer->shadowed_callee;
    symbol->level = scope_level(r);
    map_put(&r->innermost, symbol->name, symbol);
    VEC_PUSH(r->program->arena, &r->locals, symbol);
    return symbol;
}

Symbol *scope_declare_once(Resolver *r, Node *node, SymbolKind kind, int level) {
    Symbol *symbol = scope_declare(r, node, kind);
    bool is_placeholder = (kind == SYMBOL_LET || kind == SYMBOL_VAR) && strcmp(symbol->name, "_") == 0;
    if (symbol->shadowed && symbol->shadowed->level >= level && !is_placeholder) {
        report_duplicate(r->program, symbol, symbol->shadowed);
        node->rejected = true;
    }
    return symbol;
}

void scope_close(Resolver *r, int level) {
    while (r->locals.count > level) {
        Symbol *symbol = r->locals.items[--r->locals.count];
        map_put(&r->innermost, symbol->name, symbol->shadowed);
    }
}

const char *symbol_describe(const Symbol *symbol) {
    switch (symbol->kind) {
    case SYMBOL_BUILTIN: return "a built-in function";
    case SYMBOL_TYPE: return "a type";
    case SYMBOL_CONST: return "a const";
    case SYMBOL_FN: return "a function";
    case SYMBOL_KERNEL: return "a kernel";
    case SYMBOL_GENERIC: return "a generic";
    case SYMBOL_DIMENSION: return "a dimension";
    case SYMBOL_PARAM: return "a parameter";
    case SYMBOL_BINDER: return "a loop's index";
    case SYMBOL_LET: return "a let";
    case SYMBOL_VAR: return "a var";
    case SYMBOL_MEMORY: break;
    }
    return symbol->node->kind == NODE_SCRATCH ? "a scratch array" : "a semaphore";
}

static Symbol *find(const Resolver *r, const char *name, Want want, Symbol **rival) {
    *rival = NULL;
    for (Symbol *local = map_get(&r->innermost, name); local; local = local->shadowed_callee)
        if (serves(local, want))
            return local;
    Symbol *item = file_find(r->file, name, rival);
    if (serves(item, want) || serves(*rival, want))
        return item;
    *rival = NULL;
    Symbol *builtin = map_get(&r->program->builtins.names, name);
    return serves(builtin, want) ? builtin : NULL;
}

Symbol *scope_find(const Resolver *r, const char *name, Want want) {
    Symbol *rival;
    return find(r, name, want, &rival);
}

static void consider_symbols(Spelling *spelling, const SymbolList *symbols, Want want) {
    for (int i = symbols->count - 1; i >= 0; i--) {
        const Symbol *symbol = symbols->items[i];
        if (want == WANT_VALUE ? !is_function(symbol) && symbol->kind != SYMBOL_TYPE : serves(symbol, want))
            spelling_consider(spelling, symbol->name);
    }
}

const char *did_you_mean(Arena *arena, const char *name) {
    return name ? arena_printf(arena, "; did you mean '%s'?", name) : "";
}

static const char *advise(Resolver *r, const char *name, Want want) {
    const char *foreign = foreign_advice(r, name, want);
    Spelling spelling = {.word = name};
    if (r->program->diags->num_errors > MAX_SEARCHES)
        return foreign ? foreign : "";
    consider_symbols(&spelling, &r->locals, want);
    consider_symbols(&spelling, &r->file->items, want);
    VEC_FOR(import, &r->file->imports)
        consider_symbols(&spelling, &(*import)->items, want);
    consider_symbols(&spelling, &r->program->builtins.items, want);
    VEC_FOR(file, &r->program->files)
        if (serves(map_get(&(*file)->names, name), want))
            return arena_printf(r->program->arena, "; it is in '%s', which this file does not import",
                                (*file)->source->path);
    return foreign ? foreign : did_you_mean(r->program->arena, spelling.best);
}

static void reject_unknown(Resolver *r, Node *node, Want want) {
    static const char *const nouns[] = {"name", "function", "type"};
    const Symbol *other = scope_find(r, node->text, WANT_VALUE);
    if (want == WANT_CALLEE && r->context.function && r->context.function->text == node->text)
        resolver_reject(r, node, "'%s' calls itself, but it is inlined and may not be recursive", node->text);
    else if (other)
        resolver_reject(r, node, "'%s' is %s, not a %s", node->text, symbol_describe(other), nouns[want]);
    else
        resolver_reject(r, node, "unknown %s '%s'%s", nouns[want], node->text, advise(r, node->text, want));
}

bool scope_lacks(const Resolver *r, const char *name) {
    const Symbol *symbol = scope_find(r, name, WANT_VALUE);
    return !symbol || symbol->kind == SYMBOL_BUILTIN;
}

static bool reject_again(const Resolver *r, Node *node) {
    if (map_get(&r->undeclared, node->text) != r->item || !scope_lacks(r, node->text))
        return false;
    node->rejected = node->reported = true;
    return true;
}

void scope_reject_undeclared(Resolver *r, Node *target) {
    if (reject_again(r, target))
        return;
    Spelling spelling = {.word = target->text};
    if (r->program->diags->num_errors <= MAX_SEARCHES)
        consider_symbols(&spelling, &r->locals, WANT_VALUE);
    resolver_reject(r, target, "'%s' is not declared; a new name needs let, or var if it changes%s", target->text,
                    did_you_mean(r->program->arena, spelling.best));
    map_put(&r->undeclared, target->text, r->item);
}

Symbol *scope_bind(Resolver *r, Node *node, Want want) {
    if (want == WANT_VALUE && reject_again(r, node))
        return NULL;
    Symbol *rival, *symbol = find(r, node->text, want, &rival);
    if (!symbol) {
        reject_unknown(r, node, want);
        return NULL;
    }
    if (rival) {
        resolver_reject(r, node, "'%s' is ambiguous: both '%s' and '%s' define it", node->text,
                        symbol->node->span.source->path, rival->node->span.source->path);
        return NULL;
    }
    node->symbol = symbol;
    bool is_local = symbol->level < scope_level(r) && r->locals.items[symbol->level] == symbol;
    if (symbol->node && !is_local)
        VEC_PUSH(r->program->arena, &r->item->uses, node);
    return symbol;
}
