/* Recognises the syntax of Python, C and their kin around a syntax error, and says how Kiln spells it.
 *
 * Only text that the grammar has refused comes here, so `not` or `elif` is still free as a name. */
#include "grammar/parser.h"

#include <string.h>

/* Where a pattern starts: at the unexpected token, before it, or at the statement's first token. */
typedef enum { HERE, BACK_1, BACK_2, STATEMENT } Anchor;

/* A pattern has a word for each token: its text, NAME or NUMBER, or several of these with `|` between them. The word
 * `...` skips ahead within the statement. The error is shown at the word marked `^`, else at the first. */
typedef struct {
    Anchor anchor;
    const char *pattern;
    const char *wanted, *unwanted; // The grammar could, and could not, have taken this token; NULL for no condition.
    const char *message;
} Habit;

static const Habit habits[] = {
    {STATEMENT, "elif", NULL, NULL, "Kiln has no 'elif'; write else if"},
    {STATEMENT, "continue ;", NULL, NULL, "Kiln has no 'continue'; put the rest of the loop's body under an if"},
    {STATEMENT, "return ;", NULL, NULL,
     "'return' gives a function's value, and a kernel has no early return; put the rest under an if"},
    {STATEMENT, "for", "let", NULL,
     "'for' is only for reductions; a loop is a grid or an each over independent points, or a scan in order, as in "
     "scan i in N { ... }"},
    {STATEMENT, "NAME NAME =", "+=", NULL, "a declaration starts with let or var, as in let a: f32 = 1;"},
    {STATEMENT, "NAME ^+ + ;", NULL, NULL, "Kiln has no '++'; write += 1"},
    {BACK_1, "* *", NULL, NULL, "Kiln has no '**'; write pow(a, b), or a * a for a square"},
    {HERE, "and", "&&", NULL, "Kiln has no 'and'; write &&"},
    {HERE, "or", "||", NULL, "Kiln has no 'or'; write ||"},
    {BACK_1, "not NAME|NUMBER|true|false", "&&", NULL, "Kiln has no 'not'; write !, as in !(a < b)"},
    {HERE, "if ... else", "'?'", NULL, "Kiln has no 'a if c else b'; write c ? a : b"},
    {HERE, "if ... {", "true", NULL, "an if is a statement; to choose a value, write c ? a : b"},
    {BACK_1, "axis|dim|keepdim|keepdims =", "for", NULL,
     "a reduction takes no axis; name the index that it runs over, as in sum(x[i, j] for j in N)"},
    {BACK_2, "(|, ^NAME =", "for", NULL, "arguments have no keywords, so give them in order; to compare, write =="},
    {BACK_2, "<|, ^NAME >|,", "':'", "'?'", "a generic lists its alternatives, as in <T: f16 | f32> or <D: 64 | 128>"},
    {BACK_2, "<|, ^typename|class NAME", "':'", "'?'", "a generic lists its alternatives, as in <T: f16 | f32>"},
    {BACK_2, ": ^NAME .", "'['", NULL, "a type has no prefix; write f32, bf16, i32 and so on"},
    {BACK_1, "NAME : :", NULL, NULL, "Kiln has no namespaces; write the name alone"},
};

/* A lexer that goes on from this position, which is on the token's line. */
static Lexer lexer_from(const Parser *p, Token token, const char *position) {
    return (Lexer){position, p->lexer.end, token.place.start - (token.place.column - 1), token.place.line};
}

static bool is_number(Token token) { return token.kind == TOKEN_INTEGER || token.kind == TOKEN_FLOAT; }

static bool same_text(const char *a, size_t a_length, const char *b, size_t b_length) {
    return a_length == b_length && memcmp(a, b, a_length) == 0;
}

static bool matches_word(Token token, const char *word) {
    for (;; word++) {
        size_t length = strcspn(word, "| ");
        if (same_text(word, length, "NAME", strlen("NAME")) ? token.kind == TOKEN_NAME
            : same_text(word, length, "NUMBER", strlen("NUMBER"))
                ? is_number(token)
                : same_text(word, length, token.place.start, (size_t)(token.place.end - token.place.start)))
            return true;
        word += length;
        if (*word != '|')
            return false;
    }
}

/* `shown` receives the place for the error. */
static bool matches_pattern(const Parser *p, Token first, const char *pattern, Place *shown) {
    Lexer lexer = lexer_from(p, first, first.place.start);
    *shown = first.place;
    for (const char *word = pattern; *word; word += strspn(word, " ")) {
        bool skips = strncmp(word, "... ", strlen("... ")) == 0, marked = *word == '^';
        word += skips ? strlen("... ") : marked;
        Token token = lexer_next(&lexer);
        while (skips && !matches_word(token, word) && !token_ends_statement(token))
            token = lexer_next(&lexer);
        if (!matches_word(token, word))
            return false;
        if (marked)
            *shown = token.place;
        word += strcspn(word, " ");
    }
    return true;
}

/* Whether the rest of the line starts like a divisor, and closes a bracket or ends a statement as prose would not. */
static bool reads_as_code(Lexer lexer) {
    int line = lexer.line, depth = 0;
    Token token = lexer_next(&lexer), last = {0};
    if (token.kind != TOKEN_NAME && token.kind != '(' && !is_number(token))
        return false;
    for (; token.kind != TOKEN_END && token.place.line == line && depth >= 0; token = lexer_next(&lexer)) {
        depth += (token.kind == '(' || token.kind == '[') - (token.kind == ')' || token.kind == ']');
        last = token;
    }
    return depth < 0 || (last.place.start && token_ends_statement(last));
}

/* In `x[i // 2];` a comment hides the end of the statement, and the grammar objects only on a later line. Recovery
 * goes on inside the comment, where that end is. */
static bool report_floor_division(Parser *p) {
    Lexer lexer = lexer_from(p, p->first, p->first.place.start);
    for (Token token = lexer_next(&lexer); token.place.start < p->token.place.start; token = lexer_next(&lexer)) {
        bool ends_operand = token.kind == TOKEN_NAME || token.kind == ')' || token.kind == ']' || is_number(token);
        const char *slashes = token.place.end + strspn(token.place.end, " \t");
        if (!ends_operand || strncmp(slashes, "//", 2) != 0 || !reads_as_code(lexer_from(p, token, slashes + 2)))
            continue;
        Place place = {slashes, slashes + 2, token.place.line, token.place.column + (int)(slashes - token.place.start)};
        diag_error(p->diags, parser_span(p, place), "'//' starts a comment; write /, which rounds integers down");
        p->before_token = lexer_from(p, token, slashes + 2);
        return true;
    }
    return false;
}

bool parser_report_habit(Parser *p, Wanted wanted) {
    if (report_floor_division(p))
        return true;
    const Token anchors[] = {
        [HERE] = p->token, [BACK_1] = p->previous, [BACK_2] = p->before_previous, [STATEMENT] = p->first};
    for (const Habit *habit = habits; habit < habits + COUNT_OF(habits); habit++) {
        Token first = anchors[habit->anchor];
        Place shown;
        if ((habit->wanted && !wants(wanted, habit->wanted)) || (habit->unwanted && wants(wanted, habit->unwanted)))
            continue;
        if (first.place.start && first.place.start >= p->first.place.start &&
            matches_pattern(p, first, habit->pattern, &shown)) {
            diag_error(p->diags, parser_span(p, shown), "%s", habit->message);
            return true;
        }
    }
    return false;
}
