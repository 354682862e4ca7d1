/* The front end: source text in, loop IR out. Every message goes to the module's diagnostics, whose spans point into
 * sources that live in the diagnostics' arena. */
#pragma once

#include "compiler/ir/ir.h"
#include "support/strings.h"

typedef VEC(const Source *) SourceList;

/* A zeroed one asks for nothing special. */
typedef struct {
    StringList defines;      // `NAME=VALUE`: sets a const, fixes a dimension, or picks one alternative of a generic.
    StringList include_dirs; // Searched in order for an import that is not beside the importing file.
    StringList sets;         // `BINDER.WORD=COUNT`: a schedule word, for the binders of that name that take it.
    const char *kernel;      // Keep only this kernel's functions. All kernels are still checked.
    SourceList *files_read;  // If not NULL, receives the source and each import, in the diagnostics' arena.
} FrontOptions;

/* NULL if the text has the form of a define, or of a set; else a phrase that says what is wrong with it.
 * Whether the program has the name is for front_compile to say. */
const char *front_define_problem(const char *define);
const char *front_set_problem(const char *set);

/* Adds one function for each kernel, imported ones too, and each combination of its generics: the file's own kernels
 * first. On an error it returns false, and the module's functions are not fit for use. */
bool front_compile(Module *module, const Source *source, const FrontOptions *options);

/* Adds one function for each `fn` whose parameters all have scalar types. Its body has a `param` for each, and yields
 * the results. The source may call approx_exp2, approx_log2, approx_rsqrt and approx_div: those ops with `approx`. */
bool front_compile_library(Module *module, const Source *source);

/* Appends the syntax tree of this one file. False after a syntax error. */
bool front_print_ast(Text *out, const Source *source, Diagnostics *diags);
