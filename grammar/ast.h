/* The syntax tree. All nodes have one shape, and nodes.def says what each kind's text and children are. */
#pragma once

#include "support/diag.h"
#include "support/map.h"

typedef enum {
#define NODE(name, text) NODE_##name,
#include "grammar/nodes.def"
#undef NODE
} NodeKind;

typedef enum {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUB, // Negation too.
    OPERATOR_MUL,
    OPERATOR_DIV,
    OPERATOR_MOD,
    OPERATOR_SHL,
    OPERATOR_SHR,
    OPERATOR_BIT_AND,
    OPERATOR_BIT_OR,
    OPERATOR_BIT_XOR,
    OPERATOR_BIT_NOT,
    OPERATOR_EQ,
    OPERATOR_NE,
    OPERATOR_LT,
    OPERATOR_LE,
    OPERATOR_GT,
    OPERATOR_GE,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_NOT,
} Operator;

typedef struct Symbol Symbol;
typedef struct Node Node;
typedef VEC(Node *) NodeList;

struct Node {
    NodeKind kind;
    Operator op;
    Span span;        // A declaration's is that of its name.
    const char *text; // Interned.
    NodeList children;
    int height; // Of the tree below it.

    // The front end's marks.
    bool rejected;  // It is wrong wherever it is used, and is not to be lowered.
    bool reported;  // It has had its one message.
    Symbol *symbol; // What it declares or names.
};

/* Holds the trees of all files of a program, so that `==` compares their names. */
typedef struct {
    Arena *arena;
    Map names;
    int num_nodes;
} Ast;

/* The height bounds the recursion of every walk. */
enum { AST_MAX_HEIGHT = 1500, AST_MAX_NODES = 2000000 };

static inline Node *node_child(const Node *node, int i) { return node->children.items[i]; }
/* NULL if it has none. */
static inline Node *node_last(const Node *node) {
    return node->children.count ? node_child(node, node->children.count - 1) : NULL;
}

const char *ast_intern(Ast *ast, const char *string);
const char *node_kind_text(NodeKind kind);
const char *operator_text(Operator op);
/* One node a line, its children indented below it. */
void ast_print(Text *out, const Node *node);
