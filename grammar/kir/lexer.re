/* The tokens of IR text. A line's end is one. */
#include "grammar/kir/parser.h"

#include <stdlib.h>

static Span span_from(const KirScanner *s, const char *start) {
    return (Span){s->source, s->line, (int)(start - s->line_start) + 1, (int)(s->cursor - start)};
}

static int token(KirScanner *s, const char *start, int kind) {
    s->token = (KirAtom){.span = span_from(s, start)};
    return kind;
}

/* The atom's text leaves out `lead` characters at the start and `trail` at the end. */
static int atom(KirScanner *s, const char *start, int kind, KirAtomKind atom_kind, int lead, int trail) {
    const char *text = arena_strndup(s->arena, start + lead, (size_t)(s->cursor - start - lead - trail));
    s->token = (KirAtom){atom_kind, text, span_from(s, start)};
    return kind;
}

static int refuse(KirScanner *s, const char *start, const char *problem) {
    diag_error(s->diags, span_from(s, start), "%s", problem);
    return token(s, start, KIR_TOKEN_KIR_error);
}

static int end_line(KirScanner *s, const char *start) {
    token(s, start, KIR_TOKEN_NEWLINE);
    s->line++;
    s->line_start = s->cursor;
    return KIR_TOKEN_NEWLINE;
}

static int open_region(KirScanner *s, const char *start) {
    if (++s->depth > KIR_MAX_DEPTH)
        return refuse(s, start, arena_printf(s->arena, "regions are nested more than %d deep", KIR_MAX_DEPTH));
    return token(s, start, '{');
}

static int end_input(KirScanner *s, const char *start) {
    if (start < s->source->text + s->source->length)
        return refuse(s, start, "unexpected NUL byte");
    s->cursor = start;
    return token(s, start, KIR_TOKEN_END);
}

/* Undoes text_quote. */
static int string(KirScanner *s, const char *start) {
    char *text = arena_alloc(s->arena, (size_t)(s->cursor - start)), *end = text;
    for (const char *at = start + 1; at < s->cursor - 1; at++) {
        if (*at != '\\') {
            *end++ = *at;
        } else if (*++at >= '0' && *at <= '3') {
            *end++ = (char)strtol((char[]){at[0], at[1], at[2], 0}, NULL, 8);
            at += 2;
        } else {
            *end++ = *at == 'n' ? '\n' : *at;
        }
    }
    s->token = (KirAtom){KIR_STRING, text, span_from(s, start)};
    return KIR_TOKEN_STRING;
}

int kir_scan(KirScanner *s) {
    for (;;) {
        const char *start = s->cursor, *marker = NULL;
        /*!re2c
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = "s->cursor";
        re2c:define:YYMARKER = marker;
        re2c:yych:conversion = 1;
        re2c:yyfill:enable = 0;

        letter = [A-Za-z_\x80-\xff];
        word = letter (letter | [0-9])*;
        digits = [0-9]+;
        number = "-"? (digits ("." digits)? ([eE] [+-]? digits)? | "inf") | "0x" [0-9a-fA-F]+ | "nan";
        escape = "\\" (["\\n] | [0-3] [0-7] [0-7]);

        [ \t\r]+ | "//" [^\n\x00]*           { continue; }
        "\n"                                 { return end_line(s, start); }
        "\x00"                               { return end_input(s, start); }
        number | "true" | "false"            { return atom(s, start, KIR_TOKEN_LITERAL, KIR_LITERAL, 0, 0); }
        "if"                                 { return atom(s, start, KIR_TOKEN_IF, KIR_WORD, 0, 0); }
        "in"                                 { return atom(s, start, KIR_TOKEN_IN, KIR_WORD, 0, 0); }
        "else"                               { return atom(s, start, KIR_TOKEN_ELSE, KIR_WORD, 0, 0); }
        "kernel"                             { return atom(s, start, KIR_TOKEN_KERNEL, KIR_WORD, 0, 0); }
        word                                 { return atom(s, start, KIR_TOKEN_WORD, KIR_WORD, 0, 0); }
        word "("                             { return atom(s, start, KIR_TOKEN_CAST, KIR_WORD, 0, 1); }
        "%" (word | digits) ("." digits)?    { return atom(s, start, KIR_TOKEN_VALUE, KIR_VALUE, 1, 0); }
        ["] ([^"\\\n\x00] | escape)* ["]     { return string(s, start); }
        ["]                                  { return refuse(s, start, "this string has no end, or an unknown escape"); }
        ".."                                 { return token(s, start, KIR_TOKEN_DOTS); }
        "{"                                  { return open_region(s, start); }
        "}"                                  { s->depth--; return token(s, start, '}'); }
        [)[\]<>,:=|@]                        { return token(s, start, *start); }
        *                                    { return refuse(s, start, "unexpected character"); }
        */
    }
}
