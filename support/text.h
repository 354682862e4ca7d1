/* A string that grows in an arena. Start one as `Text text = {.arena = &arena}`. */
#pragma once

#include "support/arena.h"

typedef struct {
    Arena *arena;
    char *chars;
    size_t length, capacity;
} Text;

void text_append(Text *text, const char *chars, size_t length);
void text_puts(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_printf(Text *text, const char *format, ...);
__attribute__((format(printf, 2, 0))) void text_vprintf(Text *text, const char *format, va_list args);
/* Appends a quoted literal that C and the IR reader both take as exactly `string`, whatever bytes it holds. */
void text_quote(Text *text, const char *string);

static inline const char *text_string(const Text *text) { return text->chars ? text->chars : ""; }
