/* The state that the lexer and the parser of IR text share. */
#pragma once

#include "grammar/kir/tree.h"

typedef struct {
    Arena *arena;
    Diagnostics *diags;
    const Source *source;
    const char *cursor, *line_start;
    int line, depth;
    KirAtom token; // The latest.
    KirOps kernels;
} KirScanner;

/* Sets `token`, and returns its kind as the parser numbers them. */
int kir_scan(KirScanner *s);
