/* Metal source as tokens, without its comments and directives. */
#pragma once

#include "support/vec.h"

#include <stdbool.h>

/* A word, a number, or one other character. */
typedef struct {
    const char *text;
    int line;
} Token;

enum { TOKEN_MARGIN = 4 };

/* The list has TOKEN_MARGIN empty tokens before and after it, so neighbours can be read without a test. */
const Token *tokenize(Arena *arena, const char *source);

/* Whether it is one of the words, which have spaces between. */
bool token_is(const Token *token, const char *words);
/* Whether `[[` starts here. */
bool token_opens_attributes(const Token *token);
/* A message that starts with the token's line. */
__attribute__((format(printf, 3, 4))) const char *token_error(Arena *arena, const Token *token, const char *format,
                                                              ...);
