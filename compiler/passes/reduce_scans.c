/* A scan that only adds up products of narrow values becomes a reduction, which tensor cores can take.
 *
 *   var acc = c;
 *   scan k in K { acc += a[i, k] * b[k, j]; }    =>    let acc = c + sum(a[i, k] * b[k, j] for k in K);
 *
 * Each carry must serve only to have terms added to it. The language lets such a scan be reordered. */
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

static bool is_widened(const Value *value) {
    return value_def(value, OP_CAST) && type_bytes(op_operand(value->op, 0)->type) <= 2;
}

static bool holds_narrow_product(const Op *scan) {
    FOR_NESTED_OPS(op, loop_body(scan))
        if (op->kind == OP_MUL && is_widened(op_operand(op, 0)) && is_widened(op_operand(op, 1)))
            return true;
    return false;
}

/* The op in the same region that adds a term to `total`, if that is its one use. */
static Op *next_addition(const Value *total) {
    Op *user = value_has_one_use(total) ? total->uses->user : NULL;
    bool adds = user && (user->kind == OP_ADD || (user->kind == OP_SUB && op_operand(user, 0) == total));
    return adds && user->parent == value_region(total) ? user : NULL;
}

static bool only_totals(const Region *body, int carry) {
    const Value *total = body->args.items[1 + carry];
    while (next_addition(total))
        total = op_result(next_addition(total), 0);
    return total->op && value_has_one_use(total) && region_yielded(body, 1 + carry) == total;
}

/* Takes the carry out of its additions, and returns the sum of their terms. */
static Value *terms_of(const Region *body, int carry) {
    Value *arg = body->args.items[1 + carry];
    Op *first = next_addition(arg);
    Builder b = builder_before(first);
    Value *term = op_operand(first, op_operand(first, 0) == arg);
    op_replace(first, first->kind == OP_SUB ? build_unary(&b, OP_NEG, term) : term);
    return region_yielded(body, 1 + carry);
}

static bool reduce_scan(Builder *b, Op *scan) {
    if (scan->kind != OP_SCAN || op_is_on_host(scan) || op_has_attr(scan, ATTR_UNROLL) || scan->results.count == 0 ||
        !value_is_int(region_yielded(loop_body(scan), 0), true) || !op_only_computes(scan) ||
        !holds_narrow_product(scan))
        return false;
    Region *body = loop_body(scan);
    for (int i = 0; i < scan->results.count; i++)
        if (!only_totals(body, i))
            return false;
    Op *reduce = build_loop(b, OP_REDUCE, loop_lo(scan), loop_hi(scan), loop_index(scan)->name);
    op_copy_attrs(reduce, scan);
    Builder inside = builder_at_end(loop_body(reduce), scan->span);
    inside.before = build_yield(&inside, NULL, 0);

    VEC_FOR(result, &scan->results) {
        Value *first = op_operand(scan, first_carry_operand(scan) + (*result)->index);
        Value *partial =
            build_accumulate(&inside, MONOID_ADD, const_bool(b->fn, true), terms_of(body, (*result)->index));
        value_forward(*result, build_binary(b, OP_ADD, first, reduce_add_result(partial)));
    }

    value_replace(loop_index(scan), loop_index(reduce));
    region_move_ops(body, loop_body(reduce)->first);
    op_erase(scan);
    return true;
}

bool pass_reduce_scans(Function *fn) { return rewrite_ops(fn, reduce_scan); }
