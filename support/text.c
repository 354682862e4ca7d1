#include "support/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Returns where the next `length` characters go. The string ends after them. */
static char *extend(Text *text, size_t length) {
    if (!text->chars || text->length + length >= text->capacity) {
        text->capacity = 2 * (text->length + length) + 32;
        text->chars = memcpy(arena_alloc(text->arena, text->capacity), text_string(text), text->length);
    }
    text->length += length;
    text->chars[text->length] = 0;
    return text->chars + text->length - length;
}

void text_append(Text *text, const char *chars, size_t length) { memcpy(extend(text, length), chars, length); }

void text_puts(Text *text, const char *string) { text_append(text, string, strlen(string)); }

void text_vprintf(Text *text, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t length = (size_t)vsnprintf(NULL, 0, format, args);
    vsnprintf(extend(text, length), length + 1, format, again);
    va_end(again);
}

void text_printf(Text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

void text_quote(Text *text, const char *string) {
    text_puts(text, "\"");
    for (const char *at = string; *at; at++) {
        unsigned char c = (unsigned char)*at;
        bool starts_trigraph = c == '?' && at[1] == '?';
        if (c == '"' || c == '\\')
            text_printf(text, "\\%c", c);
        else if (c == '\n')
            text_puts(text, "\\n");
        else if (c < ' ' || c > '~' || starts_trigraph)
            text_printf(text, "\\%03o", c);
        else
            text_append(text, at, 1);
    }
    text_puts(text, "\"");
}
