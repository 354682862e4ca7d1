/* The grammar's actions. They enforce the limits on a tree's height and size. */
#include "grammar/parser_state.h"

Span parser_span(const Parser *p, Place place) {
    return (Span){p->source, place.line, place.column, (int)(place.end - place.start)};
}

static void refuse_depth(Parser *p, Span span) {
    if (!p->gave_up)
        diag_error(p->diags, span, "this is nested too deeply: the limit is %d levels of expressions and blocks",
                   AST_MAX_HEIGHT);
    p->gave_up = true;
}

void parser_refuse_depth(Parser *p, Place place) { refuse_depth(p, parser_span(p, place)); }

static void grow_above(Parser *p, Node *parent, const Node *child) {
    if (child && child->height >= parent->height)
        parent->height = child->height + 1;
    if (parent->height > AST_MAX_HEIGHT)
        refuse_depth(p, parent->span);
}

Node *tree_node(Parser *p, Place place, NodeKind kind, const char *text, Node *const *children, int count) {
    Node *node = ARENA_NEW(p->ast->arena, Node);
    *node = (Node){.kind = kind, .span = parser_span(p, place), .text = text};
    node->children = (NodeList){ARENA_ARRAY(p->ast->arena, Node *, count), count, count};
    for (int i = 0; i < count; i++) {
        node->children.items[i] = children[i];
        grow_above(p, node, children[i]);
    }
    if (++p->ast->num_nodes > AST_MAX_NODES && !p->gave_up) {
        diag_error(p->diags, node->span, "the program is too large: the limit is %d syntax nodes", AST_MAX_NODES);
        p->gave_up = true;
    }
    return node;
}

Node *tree_append(Parser *p, Node *parent, Node *child) {
    VEC_PUSH(p->ast->arena, &parent->children, child);
    grow_above(p, parent, child);
    return parent;
}

Node *tree_from_list(Parser *p, Place place, NodeKind kind, const char *text, Node *list) {
    list->kind = kind;
    list->span = parser_span(p, place);
    list->text = text;
    return list;
}

Node *tree_parenthesised(Parser *p, Place place, Node *list) {
    return list->children.count == 1 ? node_child(list, 0) : tree_from_list(p, place, NODE_TUPLE, NULL, list);
}

Node *tree_with_operator(Node *node, Operator op) {
    node->op = op;
    return node;
}

static Node *start_word(Parser *p, Node *words, Node *name) {
    name->kind = NODE_WORD;
    tree_append(p, words, tree_append(p, name, NULL));
    return name;
}

/* A count may be a name, and may be absent, so words cannot be told from counts by the next token alone. In
 * `unroll tile 4`, `tile` is taken for a count until the 4 shows that it was a word. A stray count becomes a word
 * with no name. */
Node *tree_add_to_words(Parser *p, Node *words, Node *atom) {
    Node *word = node_last(words), *count = word ? node_child(word, 0) : NULL;
    if (atom->kind == NODE_NAME && (!word || count)) {
        start_word(p, words, atom);
        return words;
    }
    if (count && count->kind == NODE_NAME) {
        word->children.items[0] = NULL;
        word = start_word(p, words, count);
    } else if (count) {
        word = start_word(p, words, tree_node(p, p->token.place, NODE_NAME, NULL, NULL, 0));
        word->span = atom->span;
    }
    word->children.count = 0;
    grow_above(p, words, tree_append(p, word, atom));
    return words;
}

const char *tree_excerpt(Parser *p, Place place) {
    enum { MAX_BYTES = 200 };
    Text text = {.arena = p->ast->arena};
    Lexer lexer = {.cursor = place.start, .end = p->lexer.end, .line_start = place.start};
    while (lexer.cursor < place.end && text.length < MAX_BYTES) {
        const char *previous_end = lexer.cursor;
        Place token = lexer_next(&lexer).place;
        text_printf(&text, "%s%.*s", token.start > previous_end ? " " : "", (int)(token.end - token.start),
                    token.start);
    }
    text_puts(&text, lexer.cursor < place.end ? " ..." : "");
    return text_string(&text);
}
