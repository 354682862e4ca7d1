/* Input files, and places in them. */
#pragma once

#include "support/arena.h"

typedef struct {
    const char *path; // As the user wrote it.
    const char *text; // Ends in a NUL, and has no byte-order mark. NULL where only the path is known.
    size_t length;
} Source;

typedef struct {
    const Source *source; // NULL: no place.
    int line, column;     // From 1. A column counts bytes.
    int length;           // In bytes.
} Span;

enum { SOURCE_MAX_BYTES = 16 << 20 };

/* NULL with errno set on failure; EFBIG past SOURCE_MAX_BYTES. */
Source *source_read(Arena *arena, const char *path);
/* The message for the source_read that has just failed. `kind` goes before the path: "" or "the tuning file ". */
const char *source_read_problem(Arena *arena, const char *kind, const char *path);
/* Copies the path and the text. */
Source *source_from_text(Arena *arena, const char *path, const char *text, size_t length);
