/* The language's tokens. A rule returns a token or calls one function; text that is no token becomes TOKEN_BAD. */
#include "grammar/parser.h"

static void start_line(Lexer *lexer, Token *token) {
    lexer->line++;
    lexer->line_start = lexer->cursor;
    token->starts_line = true;
}

static int bad(Token *token, const char *problem) {
    token->problem = problem;
    return TOKEN_BAD;
}

/* Returns whether the comment is closed. */
static bool skip_comment(Lexer *lexer, Token *token) {
    while (lexer->cursor < lexer->end) {
        char byte = *lexer->cursor++;
        if (byte == '\n' || (byte == '\r' && *lexer->cursor != '\n'))
            start_line(lexer, token);
        if (byte == '*' && *lexer->cursor == '/') {
            lexer->cursor++;
            return true;
        }
    }
    return false;
}

static int end_of_text(Lexer *lexer, Token *token) {
    if (lexer->cursor <= lexer->end)
        return bad(token, "the file holds a NUL byte; source must be UTF-8 text");
    lexer->cursor = lexer->end;
    return TOKEN_END;
}

static int scan(Lexer *lexer, Token *token) {
    const char *marker;
    for (;;) {
        token->place = (Place){lexer->cursor, NULL, lexer->line, (int)(lexer->cursor - lexer->line_start) + 1};
        /*!re2c
        re2c:api:style = free-form;
        re2c:define:YYCTYPE = "unsigned char";
        re2c:define:YYCURSOR = "lexer->cursor";
        re2c:define:YYMARKER = marker;
        re2c:yyfill:enable = 0;

        digits = [0-9]+;
        exponent = [eE] [+-]? digits;
        integer = digits | '0x' [0-9a-fA-F]+;
        float = digits "." digits exponent? | digits exponent;
        rest = [^\r\n\x00]*;
        letter = [a-zA-Z_];
        plain = [^"\\\n\x00];

        "\x00"            { return end_of_text(lexer, token); }
        [ \t\f\v]+        { continue; }
        "\r"? "\n" | "\r" { start_line(lexer, token); continue; }
        "//" rest         { continue; }
        "/*"              { if (skip_comment(lexer, token)) continue; return bad(token, "this comment has no end"); }

        "import"    { return TOKEN_IMPORT; }
        "const"     { return TOKEN_CONST; }
        "fn"        { return TOKEN_FN; }
        "kernel"    { return TOKEN_KERNEL; }
        "return"    { return TOKEN_RETURN; }
        "let"       { return TOKEN_LET; }
        "var"       { return TOKEN_VAR; }
        "scratch"   { return TOKEN_SCRATCH; }
        "semaphore" { return TOKEN_SEMAPHORE; }
        "grid"      { return TOKEN_GRID; }
        "each"      { return TOKEN_EACH; }
        "scan"      { return TOKEN_SCAN; }
        "while"     { return TOKEN_WHILE; }
        "break"     { return TOKEN_BREAK; }
        "if"        { return TOKEN_IF; }
        "else"      { return TOKEN_ELSE; }
        "for"       { return TOKEN_FOR; }
        "in"        { return TOKEN_IN; }
        "dma"       { return TOKEN_DMA; }
        "wait"      { return TOKEN_WAIT; }
        "atomic"    { return TOKEN_ATOMIC; }
        "require"   { return TOKEN_REQUIRE; }
        "assert"    { return TOKEN_ASSERT; }
        "true"      { return TOKEN_TRUE; }
        "false"     { return TOKEN_FALSE; }
        letter (letter | [0-9])* { return TOKEN_NAME; }

        integer           { return TOKEN_INTEGER; }
        digits / ".."     { return TOKEN_INTEGER; }
        float             { return TOKEN_FLOAT; }
        digits "."        { return bad(token, "a number needs a digit after its point, as in 1.0"); }
        "." digits        { return bad(token, "a number needs a digit before its point, as in 0.5"); }
        (digits | float) letter (letter | [0-9])* {
            return bad(token, "malformed number; write one as 12, 0xff, 1.5 or 1e-6, with no suffix");
        }

        ["] (plain | "\\" ["\\nt])* ["]      { return TOKEN_STRING; }
        ["] (plain | "\\" [^\n\x00])* ["]    { return bad(token, "a string's only escapes are \\\", \\\\, \\n and \\t"); }
        ["]                                  { return bad(token, "this string does not end on its line"); }

        ".."  { return TOKEN_DOTS; }
        "+:"  { return TOKEN_PLUS_COLON; }
        "->"  { return TOKEN_ARROW; }
        "<<"  { return TOKEN_SHL; }
        ">>"  { return TOKEN_SHR; }
        "=="  { return TOKEN_EQ; }
        "!="  { return TOKEN_NE; }
        "<="  { return TOKEN_LE; }
        ">="  { return TOKEN_GE; }
        "&&"  { return TOKEN_AND; }
        "||"  { return TOKEN_OR; }
        "+="  { return TOKEN_ADD_ASSIGN; }
        "-="  { return TOKEN_SUB_ASSIGN; }
        "*="  { return TOKEN_MUL_ASSIGN; }
        "/="  { return TOKEN_DIV_ASSIGN; }
        "&="  { return TOKEN_AND_ASSIGN; }
        "|="  { return TOKEN_OR_ASSIGN; }
        "^="  { return TOKEN_XOR_ASSIGN; }
        [-+*/%&|^~!<>=?:;,.(){}[\]] { return *token->place.start; }

        "#" ("include" | "define" | "pragma") rest {
            return bad(token, "Kiln has no preprocessor; use import, const, or a schedule word such as unroll");
        }
        [\x80-\xff]+ { return bad(token, "only comments and strings may hold characters outside ASCII"); }
        "#" rest     { return bad(token, "unexpected character '#'; a comment starts with //"); }
        *            { return bad(token, "unexpected character"); }
        */
    }
}

bool token_ends_statement(Token token) {
    return token.kind == ';' || token.kind == '{' || token.kind == '}' || token.kind == TOKEN_END;
}

Token lexer_next(Lexer *lexer) {
    Token token = {0};
    token.kind = scan(lexer, &token);
    token.place.end = lexer->cursor;
    return token;
}
