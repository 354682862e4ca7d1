/* A program on its way through the front end: its files are loaded, its names resolved, and its kernels lowered.
 *
 * Resolving finds what is wrong whatever the types are, in every function. Types are checked by lowering, which
 * inlines each call, so a function with untyped parameters is checked against each call's arguments. */
#pragma once

#include "compiler/front/front.h"
#include "compiler/front/item.h"

typedef enum {
    BUILTIN_ARITHMETIC,
    BUILTIN_APPROX,  // Only in a library.
    BUILTIN_EXTREME, // A function and a reduction.
    BUILTIN_CLAMP,
    BUILTIN_CLASSIFY,
    BUILTIN_CDIV,
    BUILTIN_ALIGNED,
    BUILTIN_LEN,
    BUILTIN_BITCAST,
    BUILTIN_PRINT,
    BUILTIN_FOLD, // From here on, only reductions.
    BUILTIN_SEARCH,
    BUILTIN_REDUCE,
} BuiltinForm;

typedef struct {
    const char *name;
    BuiltinForm form;
    int num_arguments;
    OpKind op;
} Builtin;

typedef enum {
    SYMBOL_BUILTIN,
    SYMBOL_TYPE, // A type generic too.
    SYMBOL_CONST,
    SYMBOL_FN, // A local function too.
    SYMBOL_KERNEL,
    SYMBOL_GENERIC,
    SYMBOL_DIMENSION,
    SYMBOL_PARAM,
    SYMBOL_BINDER,
    SYMBOL_LET,
    SYMBOL_VAR,
    SYMBOL_MEMORY, // Scratch, or a semaphore.
} SymbolKind;

typedef struct File File;
typedef VEC(Symbol *) SymbolList;

/* Nothing recurses, so at most one instance of a declaration is live at a time, and the symbol itself holds its value.
 * That is also why a local function sees each `var` as it is at the call. */
struct Symbol {
    SymbolKind kind;
    const char *name;
    Node *node;             // Its declaration; NULL if it is built in.
    const Builtin *builtin; //
    const Item *define;     // What -D gave it, or NULL.
    SymbolList dimensions;  // Of a kernel or a function, by first appearance.
    bool is_dimension;      // A generic may be one too.
    bool from_header;       // A const or a type whose `value` a C header gave.

    // While names are resolved.
    Symbol *shadowed;        // The next outer local of its name,
    Symbol *shadowed_callee; // and the next that is a function or a type.
    int level;               // Its place among the open local declarations.
    NodeList uses;           // Of a top-level item: where it names other ones.
    enum { UNVISITED, VISITING, VISITED } visit;

    // While a kernel is lowered.
    Item value;
    bool awaits_value;         // A generic or a dimension that a call has yet to infer.
    const Function *value_for; // Of a const: the function whose constants the value holds.
};

struct File {
    const Source *source;
    Node *tree;
    VEC(File *) imports;
    ItemList from_headers; // Literals and struct types, each with the node of its name.
    SymbolList items;
    Map names;
};

typedef struct {
    const char *name;
    Item value; // A literal or a type.
    bool used;
} Define;

typedef struct {
    const char *text, *binder, *word;
    const char *count;
    bool used;
} Setting;

typedef struct {
    Arena *arena;
    Ast ast;
    Diagnostics *diags;
    const FrontOptions *options;
    VEC(Define) defines;
    VEC(Setting) settings;
    VEC(File *) files; // The one that was asked for comes first.
    File builtins;
    ItemList structs; // The type of each that was imported.
    bool is_library;
    int64_t work; // Of all lowering so far.
    bool gave_up; // A limit was passed.
} Program;

// ---- options.c

/* Reads the defines and the settings. False after reporting a malformed one. */
bool program_read_options(Program *program);
/* The value that -D gives this name, or NULL. */
const Item *program_use_define(Program *program, const char *name);
void program_report_unused_options(Program *program);

// ---- imports.c

/* Parses the source and all that it imports. False after reporting an error. */
bool program_load(Program *program, const Source *source);

// ---- c_header.c

/* Adds the names that the import lists to the file's `from_headers`, or reports why not. The path is absolute. */
void c_header_import(Program *program, File *importer, const Node *import, const char *path);

// ---- scope.c

/* The end of a message that suggests this name; "" for NULL. */
const char *did_you_mean(Arena *arena, const char *name);
/* Declares the built-ins and each file's items. */
void program_declare(Program *program);
/* A file's own item, else an imported one, else NULL. `rival` receives another import's item of that name, or NULL. */
Symbol *file_find(const File *file, const char *name, Symbol **rival);

// ---- resolve.c and recursion.c

/* Gives each name its symbol, and rejects the nodes that are wrong. */
void program_resolve(Program *program);
/* Rejects the use that closes each cycle of consts, functions or kernels. */
void program_reject_recursion(Program *program);
