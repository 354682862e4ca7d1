#include "compiler/passes/match.h"

#include "compiler/ir/memory.h"

void match_assume(Match *match, const Region *left, Region *right) { map_put(&match->partners, left, right); }

bool match_values(Match *match, const Value *left, const Value *right) {
    if (left == right)
        return true;
    if (value_is_const(left) || value_is_const(right) || left->type != right->type || left->index != right->index ||
        map_get(&match->partners, value_region(left)) != value_region(right))
        return false;
    if (!left->op || !right->op)
        return left->op == right->op;
    uint64_t pair = (uint64_t)left->id << 32 | (uint64_t)right->id;
    static const bool verdicts[] = {false, true};
    const bool *verdict = map_find(&match->verdicts, pair);
    if (!verdict) {
        verdict = &verdicts[match_ops(match, left->op, right->op)];
        *map_slot(&match->verdicts, pair) = (void *)verdict;
    }
    return *verdict;
}

static bool match_operands(Match *match, const Op *left, const Op *right) {
    int i = 0;
    while (i < left->operands.count && match_values(match, op_operand(left, i), op_operand(right, i)))
        i++;
    return i == left->operands.count ||
           (op_has(left, COMMUTATIVE) && match_values(match, op_operand(left, 0), op_operand(right, 1)) &&
            match_values(match, op_operand(left, 1), op_operand(right, 0)));
}

/* The next op that matters even if nothing uses it. */
static const Op *next_root(const Op *op) {
    while (op->kind != OP_YIELD && !op_holds(op, FAULTS))
        op = op->next;
    return op;
}

static bool match_regions(Match *match, const Region *left, Region *right) {
    match_assume(match, left, right);
    const Op *x = next_root(left->first), *y = next_root(right->first);
    while (match_ops(match, x, y)) {
        if (x->kind == OP_YIELD)
            return true;
        x = next_root(x->next);
        y = next_root(y->next);
    }
    return false;
}

bool match_ops(Match *match, const Op *left, const Op *right) {
    if (left->kind != right->kind || left->operands.count != right->operands.count ||
        left->results.count != right->results.count || op_has(left, DECLARES_ARRAY | WRITES))
        return false;
    VEC_FOR(result, &left->results)
        if ((*result)->type != op_result(right, (*result)->index)->type)
            return false;
    // A check's text and a read's hint do not change what is computed.
    if (left->kind != OP_CHECK && left->kind != OP_READ && !op_attrs_equal(left, right))
        return false;
    if (!match_operands(match, left, right))
        return false;
    for (int i = 0; i < left->regions.count; i++)
        if (!match_regions(match, op_region(left, i), op_region(right, i)))
            return false;
    return true;
}
