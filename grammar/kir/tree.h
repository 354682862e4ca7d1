/* IR text as a generic tree. It knows the notation but no op, type or attribute: compiler/ir/read.c gives the meaning.
 */
#pragma once

#include "support/diag.h"

enum { KIR_MAX_DEPTH = 1000 };

typedef enum {
    KIR_NONE,    // An optional part that is absent.
    KIR_VALUE,   // %x.1, without the sign.
    KIR_WORD,    //
    KIR_LITERAL, // A number, inf, nan, true or false.
    KIR_STRING,  // With its escapes resolved.
} KirAtomKind;

typedef struct {
    KirAtomKind kind;
    const char *text;
    Span span;
} KirAtom;

/* `%x: f32` and `i32(7)` have the type as their tag. `tile=4` and `T=f16` have the right side. */
typedef struct {
    KirAtom atom, tag;
} KirItem;

typedef VEC(KirItem) KirItems;

typedef struct {
    KirAtom path, line, column;
} KirPlace;

typedef enum {
    KIR_PLAIN,  // op a, b
    KIR_ACCESS, // op %array[indices] = values if predicate: the operands are the array, the indices and the values.
    KIR_RANGE,  // op %index in lo..hi, carries
} KirForm;

typedef struct KirOp KirOp;
typedef VEC(KirOp *) KirOps;

typedef struct {
    KirItems args;
    KirOps ops;
    Span end;
} KirRegion;

typedef VEC(KirRegion) KirRegions;

/* A kernel is one too: its `index` is its name, and its operands are its type arguments. */
struct KirOp {
    KirItems results;
    KirAtom name;
    KirForm form;
    KirAtom index;
    KirItems operands;
    int num_indices;
    KirItem predicate;
    KirItems attrs;
    KirPlace place;
    KirRegions regions;
};

/* The tree lives in the arena. Reports the first syntax error and returns false. */
bool kir_parse_source(Arena *arena, Diagnostics *diags, const Source *source, KirOps *kernels);
