#include "stand_in/tokens.h"

#include <ctype.h>
#include <string.h>

static bool is_word_character(char c) { return isalnum((unsigned char)c) || c == '_'; }

/* Of the comment, the directive or the space that starts here, if any. */
static size_t blank_length(const char *at) {
    if (*at == '#' || strncmp(at, "//", 2) == 0)
        return strcspn(at, "\n");
    if (strncmp(at, "/*", 2) != 0)
        return isspace((unsigned char)*at) != 0;
    const char *end = strstr(at + 2, "*/");
    return end ? (size_t)(end + 2 - at) : strlen(at);
}

static size_t token_length(const char *at) {
    size_t length = 1;
    while (is_word_character(*at) &&
           (is_word_character(at[length]) || (at[length] == '.' && isdigit((unsigned char)*at))))
        length++;
    return length;
}

const Token *tokenize(Arena *arena, const char *source) {
    VEC(Token) tokens = {0};
    int line = 1;
    for (int i = 0; i < TOKEN_MARGIN; i++)
        VEC_PUSH(arena, &tokens, (Token){"", line});
    while (*source) {
        size_t length = blank_length(source);
        if (length == 0) {
            length = token_length(source);
            VEC_PUSH(arena, &tokens, (Token){arena_strndup(arena, source, length), line});
        }
        while (length--)
            line += *source++ == '\n';
    }
    for (int i = 0; i < TOKEN_MARGIN; i++)
        VEC_PUSH(arena, &tokens, (Token){"", line});
    return tokens.items + TOKEN_MARGIN;
}

bool token_is(const Token *token, const char *words) {
    size_t length = strlen(token->text);
    for (const char *at = words; length && (at = strstr(at, token->text)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length]))
            return true;
    return false;
}

bool token_opens_attributes(const Token *token) { return token_is(token, "[") && token_is(token + 1, "["); }

const char *token_error(Arena *arena, const Token *token, const char *format, ...) {
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(arena, format, args);
    va_end(args);
    return arena_printf(arena, "program_source:%d: error: %s", token->line, message);
}
