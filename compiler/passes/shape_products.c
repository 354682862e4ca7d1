/* Give sums of products of 16-bit floats the form that tensor cores take, with as few accumulators as can be.
 *
 *   sum(scale * q[d] * k[d] for d in D)                       =>    scale * sum(q[d] * k[d] for d in D)
 *   sum(a[d] * b[d] for d in D) + sum(c[d] * e[d] for d in D)  =>    sum(a[d] * b[d] + c[d] * e[d] for d in D)
 *
 * Neither is exact; the language allows both. The second needs the two sums in one pass, so it follows fuse-passes. */
#include "compiler/passes/late_sum.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

/* Bounds the work on a term that shares its operands. */
enum { MAX_TERM_DEPTH = 8 };

static bool is_widened_half(const Value *value) {
    const Op *cast = value_def(value, OP_CAST);
    return cast && value->type == TYPE_F32 &&
           (op_operand(cast, 0)->type == TYPE_F16 || op_operand(cast, 0)->type == TYPE_BF16);
}

static bool are_matrix_factors(const Value *x, const Value *y) {
    return is_widened_half(x) && is_widened_half(y) && op_operand(x->op, 0)->type == op_operand(y->op, 0)->type;
}

// ---- Factors that do not vary

typedef struct {
    const Op *reduce;
    Value *varying[2];
    Factor fixed[MAX_FACTORS];
    int num_varying, num_fixed;
} Product;

static bool add_fixed(Product *p, Value *value, OpKind kind) {
    if (value_is_inside(value, p->reduce) || p->num_fixed == MAX_FACTORS)
        return false;
    p->fixed[p->num_fixed++] = (Factor){value, kind};
    return true;
}

static bool add_factors(Product *p, Value *value, int depth) {
    if (!value_is_inside(value, p->reduce))
        return add_fixed(p, value, OP_MUL);
    const Op *op = value->op;
    if (is_widened_half(value) && p->num_varying < COUNT_OF(p->varying)) {
        p->varying[p->num_varying++] = value;
        return true;
    }
    if (!op || (op->kind != OP_MUL && op->kind != OP_DIV) || depth == MAX_TERM_DEPTH ||
        !add_factors(p, op_operand(op, 0), depth + 1))
        return false;
    return op->kind == OP_MUL ? add_factors(p, op_operand(op, 1), depth + 1) : add_fixed(p, op_operand(op, 1), OP_DIV);
}

static bool move_factors_out(Op *reduce, Value *result) {
    Op *sum = accumulator_of(result, reduce->parent);
    Product p = {.reduce = reduce};
    if (sum->kind != OP_ACCUMULATE || op_attr(sum, ATTR_MONOID, -1) != MONOID_ADD ||
        !value_has_one_use(op_result(sum, 0)) || value_is_inside(keep_of(sum), reduce) ||
        !add_factors(&p, term_of(sum), 0) || p.num_fixed == 0 || p.num_varying != 2 ||
        !are_matrix_factors(p.varying[0], p.varying[1]))
        return false;
    Builder b = builder_before(sum);
    op_set_operand(sum, 1, build_binary(&b, OP_MUL, p.varying[0], p.varying[1]));
    b = builder_after(reduce);
    Value *total = reduce_add_result(op_result(sum, 0));
    for (int i = 0; i < p.num_fixed; i++)
        total = build_binary(&b, p.fixed[i].kind, total, p.fixed[i].value);
    Value *any = build_binary(&b, OP_AND, keep_of(sum), build_binary(&b, OP_LT, loop_lo(reduce), loop_hi(reduce)));
    value_forward(result, build_select(&b, any, total, const_int(b.fn, TYPE_F32, 0)));
    return true;
}

// ---- Sums that are only added

static bool sums_products(const Value *term, int depth) {
    const Op *op = term->op;
    if (op && op->kind == OP_MUL)
        return are_matrix_factors(op_operand(op, 0), op_operand(op, 1));
    return op && (op->kind == OP_ADD || op->kind == OP_SUB) && depth < MAX_TERM_DEPTH &&
           sums_products(op_operand(op, 0), depth + 1) && sums_products(op_operand(op, 1), depth + 1);
}

/* The accumulator of a sum of products that has no other use, or NULL. */
static Op *spare_sum(const Value *value) {
    Op *sum = value_has_one_use(value) ? accumulator_of(value, value_region(value)) : NULL;
    return is_plain_accumulator(sum, MONOID_ADD) && sums_products(term_of(sum), 0) ? sum : NULL;
}

static bool merge_sums(Op *op) {
    Op *x = spare_sum(op_operand(op, 0)), *y = spare_sum(op_operand(op, 1));
    if (!x || !y || x->parent != y->parent || keep_of(x) != keep_of(y))
        return false;
    Builder b = builder_before(x->parent->last);
    Value *term = build_binary(&b, op->kind, term_of(x), term_of(y));
    op_replace(op, reduce_add_result(build_accumulate(&b, MONOID_ADD, keep_of(x), term)));
    return true;
}

static bool shape_op(Builder *b, Op *op) {
    (void)b;
    if (op->kind == OP_ADD || op->kind == OP_SUB)
        return merge_sums(op);
    bool changed = false;
    for (int i = op->results.count - 1; op->kind == OP_REDUCE && i >= 0; i--)
        changed |= move_factors_out(op, op_result(op, i));
    return changed;
}

bool pass_shape_products(Function *fn) {
    bool changed = rewrite_ops(fn, shape_op);
    if (changed)
        pass_dce(fn);
    return changed;
}
