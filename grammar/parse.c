/* Feeds tokens to the grammar, and finds where to go on after a syntax error.
 *
 * After an error in a statement, the rest of that statement is skipped, braces balanced, and the grammar gets one
 * RESUME token for it. After any other error the grammar gives up, and is started again at the next top-level item. */
#include "grammar/parse.h"

#include "grammar/parser.h"
#include "support/intern.h"

#include <string.h>

static bool token_is(Token token, const char *word) {
    size_t length = (size_t)(token.place.end - token.place.start);
    return token.kind == TOKEN_NAME && length == strlen(word) && memcmp(token.place.start, word, length) == 0;
}

/* `relaxed sum(` is the modifier; in `for j in relaxed tile (T)` the word is a name like any other. */
static bool is_modifier(Token token, Lexer ahead) {
    static const char *const may_follow_a_name[] = {"tile", "chunk", "batch", "stages", "unroll", "signal"};
    if (!token_is(token, "relaxed"))
        return false;
    Token callee = lexer_next(&ahead);
    for (int i = 0; i < COUNT_OF(may_follow_a_name); i++)
        if (token_is(callee, may_follow_a_name[i]))
            return false;
    return callee.kind == TOKEN_NAME && lexer_next(&ahead).kind == '(';
}

static const char *unescape(Parser *p, Place place) {
    char *chars = arena_alloc(p->ast->arena, (size_t)(place.end - place.start)), *to = chars;
    for (const char *at = place.start + 1; at < place.end - 1; at++) {
        bool escaped = *at == '\\';
        at += escaped;
        *to++ = (char)(escaped && *at == 'n' ? '\n' : escaped && *at == 't' ? '\t' : *at);
    }
    return ast_intern(p->ast, chars);
}

static bool is_item_keyword(int kind) {
    return kind == TOKEN_IMPORT || kind == TOKEN_CONST || kind == TOKEN_FN || kind == TOKEN_KERNEL;
}

/* Indentation tells an item that follows a missing brace from one that is misplaced inside a body. */
static bool starts_item(const Parser *p, Token token) {
    return token.kind == TOKEN_END || (is_item_keyword(token.kind) && token.place.column <= p->item_column);
}

/* `if` is not here, because it may also start a reduction's filter. */
static bool starts_statement(Token token) {
    static const int keywords[] = {TOKEN_LET,  TOKEN_VAR,  TOKEN_SCRATCH, TOKEN_SEMAPHORE, TOKEN_GRID,
                                   TOKEN_EACH, TOKEN_SCAN, TOKEN_WHILE,   TOKEN_BREAK,     TOKEN_RETURN,
                                   TOKEN_DMA,  TOKEN_WAIT, TOKEN_REQUIRE, TOKEN_ASSERT};
    for (int i = 0; i < COUNT_OF(keywords); i++)
        if (token.kind == keywords[i])
            return token.starts_line;
    return false;
}

static int peek_kind(Lexer ahead) { return lexer_next(&ahead).kind; }

/* Skips from the unexpected token on. Returns false if the next item came first. */
static bool skip_statement(Parser *p) {
    p->lexer = p->before_token;
    bool in_for_header = p->first.kind == TOKEN_FOR && p->token.kind == TOKEN_FOR; // In C's, `;` ends nothing.
    for (int depth = 0;;) {
        p->before_token = p->lexer;
        Token token = lexer_next(&p->lexer);
        if (starts_item(p, token))
            return false;
        if (depth == 0 && (token.kind == '}' || starts_statement(token))) {
            p->lexer = p->before_token;
            return true;
        }
        depth += (token.kind == '{') - (token.kind == '}');
        in_for_header &= token.kind != ')' && token.kind != '{';
        if (depth == 0 && !in_for_header &&
            (token.kind == ';' || (token.kind == '}' && peek_kind(p->lexer) != TOKEN_ELSE)))
            return true;
    }
}

static void skip_to_item(Parser *p) {
    p->lexer = p->before_token;
    while (!starts_item(p, lexer_next(&p->lexer)))
        p->before_token = p->lexer;
    p->lexer = p->before_token;
    p->recovering = false;
    p->token = (Token){0};
}

int parser_next_token(Parser *p, const char **text, Place *place) {
    p->gave_up |= p->diags->list.count >= DIAG_MAX_MESSAGES;
    if (p->gave_up)
        return TOKEN_END;
    if (p->recovering) {
        p->recovering = false;
        bool resumes = skip_statement(p);
        p->at_statement = true;
        return resumes ? TOKEN_RESUME : TOKEN_END;
    }
    p->before_previous = p->previous;
    p->previous = p->token;
    p->before_token = p->lexer;
    Token token = p->token = lexer_next(&p->lexer);
    if (p->at_statement || token_ends_statement(p->previous))
        p->first = token;
    p->at_statement = false;
    if (is_item_keyword(token.kind) && p->item_column == 0)
        p->item_column = token.place.column;
    *place = token.place;
    if (token.kind == TOKEN_STRING)
        *text = unescape(p, token.place);
    else if (token.kind == TOKEN_NAME || token.kind == TOKEN_INTEGER || token.kind == TOKEN_FLOAT)
        *text = intern(&p->ast->names, token.place.start, (size_t)(token.place.end - token.place.start));
    return is_modifier(token, p->lexer) ? TOKEN_RELAXED : token.kind;
}

Node *parse_source(Ast *ast, const Source *source, Diagnostics *diags) {
    const char *text = source->text;
    Parser p = {.ast = ast, .source = source, .diags = diags, .lexer = {text, text + source->length, text, 1}};
    int old_errors = diags->num_errors;
    p.file = tree_node(&p, (Place){text, text, 1, 1}, NODE_FILE, NULL, NULL, 0);
    while (tile_parse(&p) != 0 && !p.gave_up) {
        p.item_column += p.item_column == 0;
        skip_to_item(&p);
    }
    return diags->num_errors == old_errors && !p.gave_up ? p.file : NULL;
}
