/* What the lexer, the grammar's actions and error recovery share. */
#pragma once

#include "grammar/ast.h"

typedef struct {
    const char *start, *end;
    int line, column;
} Place;

typedef struct {
    int kind; // One of the grammar's TOKEN_ codes.
    Place place;
    bool starts_line;
    const char *problem; // Of a TOKEN_BAD.
} Token;

/* Copy one to look ahead, or to go back. */
typedef struct {
    const char *cursor, *end, *line_start;
    int line;
} Lexer;

Token lexer_next(Lexer *lexer);
/* Whether it is a `;`, a brace or the end of the file. */
bool token_ends_statement(Token token);

typedef struct {
    Ast *ast;
    const Source *source;
    Diagnostics *diags;
    Node *file;
    Lexer lexer, before_token;
    Token token, previous, before_previous; // The last three that the grammar was given.
    Token first;                            // Of the statement or the item in hand.
    int item_column;                        // Where top-level items start: the column of the first.
    bool at_statement;                      // A bad statement has just been skipped, so the next token starts one.
    bool recovering;                        // The grammar waits for the rest of a bad statement to be skipped.
    bool gave_up;                           // A limit was passed.
} Parser;

// ---- Building the tree: tree.c

Span parser_span(const Parser *p, Place place);
/* Reports that the file nests too deeply, and ends the parse. */
void parser_refuse_depth(Parser *p, Place place);

Node *tree_node(Parser *p, Place place, NodeKind kind, const char *text, Node *const *children, int count);
/* Returns the parent. */
Node *tree_append(Parser *p, Node *parent, Node *child);
/* Turns a list into a node of another kind with the same children. */
Node *tree_from_list(Parser *p, Place place, NodeKind kind, const char *text, Node *list);
/* The one expression of a list, or a tuple of several. */
Node *tree_parenthesised(Parser *p, Place place, Node *list);
Node *tree_with_operator(Node *node, Operator op);
/* Adds the next name or count to a binder's list of schedule words, and returns the list. */
Node *tree_add_to_words(Parser *p, Node *words, Node *atom);
/* The source text of a place, on one line, and cut short if it is long. */
const char *tree_excerpt(Parser *p, Place place);

// ---- Feeding the grammar: parse.c

/* The next token's code. `text` receives a name, a number's digits or a string's characters. */
int parser_next_token(Parser *p, const char **text, Place *place);

// ---- Syntax errors: syntax_error.c and habits.c

/* The grammar's spellings of the tokens that could stand where the unexpected one does. */
typedef struct {
    const char *const *spellings;
    int count;
} Wanted;

bool wants(Wanted wanted, const char *spelling);
/* Reports the last token as unexpected. */
void parser_report(Parser *p, Wanted wanted);
/* Reports the error as another language's syntax, if it is that. */
bool parser_report_habit(Parser *p, Wanted wanted);
