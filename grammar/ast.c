#include "grammar/ast.h"

#include "support/intern.h"

#include <string.h>

const char *ast_intern(Ast *ast, const char *string) { return intern(&ast->names, string, strlen(string)); }

const char *node_kind_text(NodeKind kind) {
    static const char *const texts[] = {
#define NODE(name, text) text,
#include "grammar/nodes.def"
#undef NODE
    };
    return texts[kind];
}

const char *operator_text(Operator op) {
    static const char *const texts[] = {"",  "+",  "-",  "*", "/",  "%", "<<", ">>", "&",  "|", "^",
                                        "~", "==", "!=", "<", "<=", ">", ">=", "&&", "||", "!"};
    _Static_assert(COUNT_OF(texts) == OPERATOR_NOT + 1, "one text for each operator");
    return texts[op];
}

static void print_label(Text *out, const Node *node) {
    text_puts(out, node_kind_text(node->kind));
    if (node->op != OPERATOR_NONE)
        text_printf(out, " %s", operator_text(node->op));
    if (node->kind == NODE_STRING || node->kind == NODE_IMPORT) {
        text_puts(out, " ");
        text_quote(out, node->text);
    } else if (node->text) {
        text_printf(out, " %s", node->text);
    }
}

static void print_node(Text *out, const Node *node, int depth) {
    enum { MAX_INDENT = 100 }; // Keeps the text's size linear in the tree's.
    if (!node || (node->kind == NODE_LIST && node->children.count == 0))
        return;
    text_printf(out, "%*s", 2 * (depth < MAX_INDENT ? depth : MAX_INDENT), "");
    print_label(out, node);
    text_puts(out, "\n");
    VEC_FOR(child, &node->children)
        print_node(out, *child, depth + 1);
}

void ast_print(Text *out, const Node *node) { print_node(out, node, 0); }
