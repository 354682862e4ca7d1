/* Warns of two things that are valid, but do not mean what they do in Python: `x[-1]` and `N - 1..0`.
 *
 * Both go by how the source is written. A subscript or a range that only turns out so for one generic or one call,
 * as `x[D - 2]` or `2..D` may, is ordinary. */
#include "compiler/front/lower.h"

static bool is_negation(const Node *node) { return node->kind == NODE_UNARY && node->op == OPERATOR_SUB; }

static bool names(const Node *node, SymbolKind kind) {
    return node->kind == NODE_NAME && node->symbol && node->symbol->kind == kind;
}

void warn_of_negative_index(Lowering *l, const Node *subscript, const Value *index) {
    bool is_written = is_negation(subscript) || names(subscript, SYMBOL_CONST);
    if (!l->dead && is_written && value_is_const(index) && (int64_t)index->bits < 0)
        diag_warning(l->program->diags, subscript->span,
                     "a negative index is out of range, and does not count from the end; subtract from the axis's "
                     "size, as in x[N - 1]");
}

/* Whether it is a number such as `2` or `-1`, and then its value. */
static bool is_written_integer(const Node *node, int64_t *value) {
    const Node *digits = is_negation(node) ? node_child(node, 0) : node;
    Literal literal;
    if (digits->kind != NODE_INTEGER || !literal_from_text(digits->text, &literal) || !literal_fits(literal, TYPE_I32))
        return false;
    *value = (int64_t)(digits == node ? literal.integer : -literal.integer);
    return true;
}

/* Whether `start` is at least `end`, taking an array to have elements. `value` is what `start` was lowered to. */
static bool starts_at_or_past(const Node *start, const Value *value, int64_t end) {
    int64_t offset = 0;
    if (start->kind == NODE_BINARY && start->op == OPERATOR_SUB && is_written_integer(node_child(start, 1), &offset))
        start = node_child(start, 0);
    const Symbol *symbol = start->symbol;
    bool is_len = start->kind == NODE_CALL && symbol && symbol->builtin && symbol->builtin->form == BUILTIN_LEN;
    if (is_len || (start->kind == NODE_NAME && symbol && symbol->is_dimension))
        return end <= 0 && 1 - offset >= end;
    if (names(start, SYMBOL_BINDER))
        return !node_child(symbol->node, 0) && -offset >= end;
    bool is_fixed =
        start->kind == NODE_INTEGER || (end <= 0 && (names(start, SYMBOL_CONST) || names(start, SYMBOL_GENERIC)));
    return is_fixed && value_is_const(value) && (int64_t)value->bits > end;
}

void warn_of_backward_range(Lowering *l, const Node *binder, const Value *lo) {
    const Node *start = node_child(binder, 0);
    int64_t end;
    if (!l->dead && !l->failed && start && !start->rejected && is_written_integer(node_child(binder, 1), &end) &&
        starts_at_or_past(start, lo, end))
        diag_warning(l->program->diags, start->span,
                     "this range is empty, because a range only counts up; to count down, take k in N and use "
                     "N - 1 - k");
}
