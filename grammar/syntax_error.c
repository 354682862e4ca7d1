/* Words a syntax error: what was wanted, in a few words, and what was found. */
#include "grammar/parser.h"

#include <ctype.h>
#include <string.h>

bool wants(Wanted wanted, const char *spelling) {
    for (int i = 0; i < wanted.count; i++)
        if (strcmp(wanted.spellings[i], spelling) == 0)
            return true;
    return false;
}

/* Only tokens that would end or separate something are named: an operator could follow any expression. */
static const char *list_wanted(Parser *p, Wanted wanted) {
    static const struct {
        const char *spelling, *phrase;
        const char *unless; // If this could stand there too, the token only continues an expression or a binder.
    } choices[] = {
        {"NAME", "a name", "'['"}, {"STRING", "a string", NULL}, {"in", "'in'", NULL},  {"->", "'->'", NULL},
        {"':'", "':'", NULL},      {"'='", "'='", NULL},         {"'('", "'('", "'['"}, {"','", "','", NULL},
        {"')'", "')'", NULL},      {"']'", "']'", NULL},         {"'>'", "'>'", "'<'"}, {"'{'", "'{'", NULL},
        {"';'", "';'", NULL},      {"if", "'if'", "NAME"},
    };
    const char *phrases[COUNT_OF(choices)];
    int count = 0;
    for (int i = 0; i < COUNT_OF(choices); i++) {
        bool continues = choices[i].unless && (wants(wanted, choices[i].unless) || wants(wanted, "FLOAT"));
        if (wants(wanted, choices[i].spelling) && !continues)
            phrases[count++] = choices[i].phrase;
    }
    Text text = {.arena = p->ast->arena};
    for (int i = 0; i < count; i++)
        text_printf(&text, "%s%s", i == 0 ? "" : i == count - 1 ? " or " : ", ", phrases[i]);
    return count ? text_string(&text) : "'['";
}

static const char *describe_wanted(Parser *p, Wanted wanted) {
    if (wants(wanted, "kernel"))
        return "'kernel', 'fn', 'const' or 'import'";
    if (wants(wanted, "let"))
        return "a statement or '}'";
    return wants(wanted, "true") ? "an expression" : list_wanted(p, wanted);
}

static bool is_reserved(Token token) { return token.kind != TOKEN_NAME && isalpha((unsigned char)*token.place.start); }

static const char *describe_found(Parser *p, Token token) {
    enum { MAX_BYTES = 40 };
    int length = (int)(token.place.end - token.place.start);
    if (token.kind == TOKEN_END)
        return "the end of the file";
    if (token.kind == TOKEN_STRING)
        return "a string";
    return arena_printf(p->ast->arena, "'%.*s'", length < MAX_BYTES ? length : MAX_BYTES, token.place.start);
}

/* Advice that the unexpected token alone suggests. */
static const char *hint(Token token, Wanted wanted) {
    int kind = token.kind;
    bool compares =
        kind == '<' || kind == '>' || kind == TOKEN_LE || kind == TOKEN_GE || kind == TOKEN_EQ || kind == TOKEN_NE;
    if (compares && wants(wanted, "&&"))
        return "; comparisons do not chain, so join them with &&";
    if (kind == '=' && wants(wanted, "=="))
        return "; to compare, write ==";
    if (kind == ':' && wants(wanted, "+:"))
        return "; a slice is written START +: SIZE";
    if (kind == TOKEN_ATOMIC && wants(wanted, "true"))
        return "; an atomic is a statement, or the whole right side of a let";
    if ((kind == TOKEN_FN || kind == TOKEN_CONST) && wants(wanted, "let"))
        return "; inside a body, define it with let";
    bool needs_name = (wants(wanted, "NAME") && !wants(wanted, "'['") && !wants(wanted, "let"));
    return is_reserved(token) && needs_name && !token.starts_line ? ", which is a reserved word" : "";
}

void parser_report(Parser *p, Wanted wanted) {
    Token token = p->token;
    p->recovering = true;
    if (p->gave_up || (token.kind != TOKEN_BAD && parser_report_habit(p, wanted)))
        return;
    if (token.kind == TOKEN_BAD) {
        diag_error(p->diags, parser_span(p, token.place), "%s", token.problem);
        return;
    }
    // What is missing at the end of a line is shown there, not at whatever comes next.
    Place place = token.place, last = p->previous.place;
    bool ends_statement = wants(wanted, "';'") && !wants(wanted, "let") && !wants(wanted, "kernel");
    if (last.start && (token.kind == TOKEN_END || (token.starts_line && ends_statement)))
        place = (Place){last.end, last.end, last.line, last.column + (int)(last.end - last.start)};
    diag_error(p->diags, parser_span(p, place), "expected %s, but found %s%s", describe_wanted(p, wanted),
               describe_found(p, token), hint(token, wanted));
}
