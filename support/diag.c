#include "support/diag.h"

#include <string.h>

static bool repeats(const Diagnostics *diags, Span span, const char *message) {
    VEC_FOR(old, &diags->list)
        if (old->span.source == span.source && old->span.line == span.line && old->span.column == span.column &&
            strcmp(old->message, message) == 0)
            return true;
    return false;
}

__attribute__((format(printf, 4, 0))) static void report(Diagnostics *diags, Severity severity, Span span,
                                                         const char *format, va_list args) {
    const char *message = arena_vprintf(diags->arena, format, args);
    if (severity != SEVERITY_NOTE) {
        bool first_error = severity == SEVERITY_ERROR && diags->num_errors == 0;
        diags->dropped_last = !first_error && (diags->list.count >= DIAG_MAX_MESSAGES || repeats(diags, span, message));
    }
    diags->num_errors += severity == SEVERITY_ERROR;
    if (!diags->dropped_last)
        VEC_PUSH(diags->arena, &diags->list, (Diagnostic){severity, span, message});
}

void diag_error(Diagnostics *diags, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(diags, SEVERITY_ERROR, span, format, args);
    va_end(args);
}

void diag_warning(Diagnostics *diags, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(diags, diags->strict ? SEVERITY_ERROR : SEVERITY_WARNING, span, format, args);
    va_end(args);
}

void diag_note(Diagnostics *diags, Span span, const char *format, ...) {
    va_list args;
    va_start(args, format);
    report(diags, SEVERITY_NOTE, span, format, args);
    va_end(args);
}

static const char *find_line(const Source *source, int line) {
    const char *at = source->text;
    while (at && --line > 0) {
        at = strchr(at, '\n');
        at = at ? at + 1 : NULL;
    }
    return at;
}

static bool starts_character(char byte) { return ((unsigned char)byte & 0xc0) != 0x80; }

/* Tabs are kept in the caret's line, so that it lines up at any tab width. A very long line is cut around the span. */
static void render_excerpt(Text *out, Span span) {
    enum { CONTEXT_BYTES = 160 };
    const char *line = find_line(span.source, span.line);
    if (!line)
        return;
    int length = (int)strcspn(line, "\r\n");
    int caret = span.column < 1 ? 0 : span.column - 1 < length ? span.column - 1 : length;
    int first = caret > CONTEXT_BYTES ? caret - CONTEXT_BYTES : 0;
    int end = length - caret > CONTEXT_BYTES ? caret + CONTEXT_BYTES : length;
    while (first < caret && !starts_character(line[first]))
        first++;
    while (end < length && !starts_character(line[end]))
        end++;
    text_printf(out, "  %.*s\n  ", end - first, line + first);
    for (int i = first; i < caret; i++)
        if (starts_character(line[i]))
            text_puts(out, line[i] == '\t' ? "\t" : " ");
    text_puts(out, "^");
    for (int i = caret + 1; i - caret < span.length && i < end; i++)
        if (starts_character(line[i]))
            text_puts(out, "~");
    text_puts(out, "\n");
}

void diag_render(Diagnostics *diags, Text *out) {
    static const char *const labels[] = {"note", "warning", "error"};
    VEC_FOR(diagnostic, &diags->list) {
        Span span = diagnostic->span;
        if (span.source)
            text_printf(out, "%s:%d:%d: ", span.source->path, span.line, span.column);
        else
            text_puts(out, "kiln: ");
        text_printf(out, "%s: %s\n", labels[diagnostic->severity], diagnostic->message);
        if (span.source)
            render_excerpt(out, span);
    }
    diags->list.count = 0;
}
