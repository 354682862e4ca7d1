#include "compiler/passes/late_sum.h"

#include "compiler/passes/match.h"
#include "compiler/passes/regions.h"

/* Bounds the work on a term that shares its operands. */
enum { MAX_TERM_OPS = 64 };

typedef struct {
    const Dependence *d;
    LateSum *sum;
    const char **reason;
    int ops_left;
} Plan;

static bool refuse(Plan *p, const char *reason) {
    *p->reason = reason;
    return false;
}

// ---- Recognising

/* The m of `isfinite(m) ? m : c`, or NULL. */
static Value *finite_value(const Value *shift) {
    const Op *select = value_def(shift, OP_SELECT), *less = select ? value_def(op_operand(select, 0), OP_LT) : NULL;
    const Op *magnitude = less ? value_def(op_operand(less, 0), OP_ABS) : NULL;
    if (!magnitude || op_operand(magnitude, 0) != op_operand(select, 1))
        return NULL;
    Value *infinity = const_bits(op_function(select), shift->type, bits_greatest(shift->type));
    return op_operand(less, 1) == infinity ? op_operand(select, 1) : NULL;
}

/* Whether `maximum` takes exactly the x of each term of the sum. */
static bool is_maximum_of(Plan *p, const Op *maximum, const Value *x) {
    Match match = match_create(p->d->late.arena);
    for (int level = 0; level < p->sum->num_levels; level++) {
        if (level > 0)
            maximum = accumulator_of(term_of(maximum), maximum->parent);
        if (!is_plain_accumulator(maximum, MONOID_MAX))
            return false;
        Op *sum = p->sum->levels[level];
        match_assume(&match, maximum->parent, sum->parent);
        if (!match_values(&match, loop_lo(op_parent(maximum)), loop_lo(op_parent(sum))) ||
            !match_values(&match, loop_hi(op_parent(maximum)), loop_hi(op_parent(sum))))
            return refuse(p, "their ranges differ");
        if (!match_values(&match, keep_of(maximum), keep_of(sum)))
            return refuse(p, "their filters differ");
    }
    return match_values(&match, term_of(maximum), x) || refuse(p, "the maximum is not of the value in its exponent");
}

static bool plan_exp(Plan *p, Op *exp) {
    LateSum *sum = p->sum;
    const Op *difference = value_def(op_operand(exp, 0), OP_SUB);
    if (sum->exp || !difference || value_is_late(p->d, op_operand(difference, 0)))
        return false;
    Value *shift = op_operand(difference, 1), *top = finite_value(shift) ? finite_value(shift) : clamped_value(shift);
    top = top ? top : shift;
    if (top->op != p->d->first || value_is_inside(shift, p->d->second))
        return false;
    if (type_bytes(top->type) > type_bytes(term_of(sum->levels[0])->type))
        return refuse(p, "a running sum cannot be narrower than its maximum");
    sum->exp = exp;
    sum->maximum = accumulator_of(top, top->op->parent);
    sum->top = top;
    sum->shift = shift;
    return is_maximum_of(p, sum->maximum, op_operand(difference, 0));
}

static bool plan_factor(Plan *p, Value *value, OpKind kind, bool crosses_cast) {
    LateSum *sum = p->sum;
    if (value_is_inside(value, p->d->second) || sum->num_factors == MAX_FACTORS ||
        value->type != term_of(sum->levels[0])->type)
        return false;
    if (crosses_cast)
        return refuse(p, "a factor may leave a cast only if that is to bf16");
    // As in a scaled norm, where the author divides first so that the squares cannot overflow.
    for (int i = 0; i < sum->num_factors; i++)
        if (sum->factors[i].value == value && type_is_float(value->type))
            return refuse(p, "without their common scale, its squares could overflow");
    sum->factors[sum->num_factors++] = (Factor){value, kind};
    return true;
}

/* `crosses_cast`: the value lies under a cast that no factor may cross. */
static bool plan_term(Plan *p, Value *value, bool crosses_cast) {
    if (!value_is_late(p->d, value))
        return true;
    if (!value_is_inside(value, p->d->second))
        return plan_factor(p, value, OP_MUL, crosses_cast);
    Op *op = value->op;
    if (!op_has(op, ELEMENTWISE) || p->ops_left-- == 0)
        return false;
    Value *x = op_operand(op, 0), *y = op_operand(op, op->operands.count - 1);
    switch (op->kind) {
    case OP_NEG: return plan_term(p, x, crosses_cast);
    case OP_MUL: return plan_term(p, x, crosses_cast) && plan_term(p, y, crosses_cast);
    case OP_DIV:
        return type_is_float(value->type) && plan_term(p, x, crosses_cast) &&
               (!value_is_late(p->d, y) || plan_factor(p, y, OP_DIV, crosses_cast));
    case OP_CAST:
        return type_is_float(x->type) && type_is_float(value->type) &&
               plan_term(p, x, crosses_cast || (value->type != TYPE_BF16 && x->type != TYPE_BF16));
    case OP_EXP: return plan_exp(p, op);
    default: return false;
    }
}

bool late_sum_plan(const Dependence *d, Op *accumulator, LateSum *sum, const char **reason) {
    *sum = (LateSum){0};
    Value *term = NULL;
    Op *level = accumulator;
    do {
        const Op *reduce = op_parent(level);
        if (!is_plain_accumulator(level, MONOID_ADD) || sum->num_levels == MAX_BINDERS ||
            value_is_late(d, keep_of(level)) || value_is_late(d, loop_lo(reduce)) ||
            value_is_late(d, loop_hi(reduce)) || !value_has_one_use(op_result(level, 0)) ||
            (term && !value_has_one_use(term)))
            return false;
        sum->levels[sum->num_levels++] = level;
        term = term_of(level);
        level = accumulator_of(term, level->parent);
    } while (level);
    return plan_term(&(Plan){d, sum, reason, MAX_TERM_OPS}, term, false);
}

// ---- Rewriting

/* The term without its late factors, and with `shift` in its exponent. */
static Value *build_term(Builder *b, const Dependence *d, const LateSum *sum, Value *value, Value *shift) {
    if (!value_is_late(d, value))
        return value;
    if (!value_is_inside(value, d->first))
        return const_int(b->fn, value->type, 1);
    const Op *op = value->op;
    if (op == sum->exp)
        return build_unary(b, OP_EXP, build_binary(b, OP_SUB, op_operand(op_operand(op, 0)->op, 0), shift));
    Value *operands[3] = {0};
    for (int i = 0; i < op->operands.count; i++)
        operands[i] = build_term(b, d, sum, op_operand(op, i), shift);
    return build_elementwise(b, op->kind, value->type, operands);
}

/* Whether the sum has any term. Ranges decide that, unless it has a filter or they vary. */
static Value *build_any(Builder *b, const Dependence *d, const LateSum *sum) {
    bool by_ranges = true;
    for (int level = 0; level < sum->num_levels; level++) {
        const Op *reduce = op_parent(sum->levels[level]);
        by_ranges &= value_is_int(keep_of(sum->levels[level]), true) && !value_is_inside(loop_lo(reduce), d->first) &&
                     !value_is_inside(loop_hi(reduce), d->first);
    }
    Value *any = const_bool(b->fn, true);
    for (int level = sum->num_levels - 1; level >= 0; level--) {
        Op *accumulator = sum->levels[level], *reduce = op_parent(accumulator);
        Builder inside = builder_after(accumulator);
        if (by_ranges)
            any = build_binary(b, OP_AND, any, build_binary(b, OP_LT, loop_lo(reduce), loop_hi(reduce)));
        else
            any = reduce_add_result(build_accumulate(&inside, MONOID_OR, keep_of(accumulator), any));
    }
    return any;
}

/* The accumulator that rescales a running sum has the sum's type. A wider one clamps otherwise, but only where the
 * sum is 0 or infinite. */
static Value *build_rescaler(Builder *b, const Op *maximum, Type type) {
    if (term_of(maximum)->type == type)
        return op_result(maximum, 0);
    return build_accumulate(b, MONOID_MAX, keep_of(maximum), build_cast(b, type, term_of(maximum)));
}

/* In a nest, the inner sum is shifted by the inner maximum, and so can join that in its turn. */
static void rewrite_terms(const Dependence *d, const LateSum *sum) {
    Op *outer = sum->levels[0], *inner = sum->levels[sum->num_levels - 1];
    Value *shift = NULL;
    if (sum->exp) {
        Builder b = builder_after(sum->maximum);
        Value *so_far = build_finite_clamp(&b, op_result(sum->maximum, 0));
        shift = outer == inner ? so_far : build_finite_clamp(&b, term_of(sum->maximum));
        op_add_operand(outer, build_rescaler(&b, sum->maximum, term_of(outer)->type));
        if (outer != inner) {
            b = builder_before(outer);
            Value *scale = build_unary(&b, OP_EXP, build_binary(&b, OP_SUB, shift, so_far));
            op_set_operand(outer, 1,
                           build_binary(&b, OP_MUL, term_of(outer), build_cast(&b, term_of(outer)->type, scale)));
        }
    }
    Builder b = builder_before(inner);
    op_set_operand(inner, 1, build_term(&b, d, sum, term_of(inner), shift));
}

Value *late_sum_apply(Builder *b, const Dependence *d, const LateSum *sum) {
    rewrite_terms(d, sum);
    Value *raw = reduce_add_result(op_result(sum->levels[0], 0)), *total = raw;
    if (sum->exp && !clamped_value(sum->shift)) {
        Value *special = build_unary(b, OP_EXP, build_binary(b, OP_SUB, sum->top, sum->shift));
        total = build_binary(b, OP_MUL, total, build_cast(b, total->type, special));
    }
    for (int i = 0; i < sum->num_factors; i++)
        total = build_binary(b, sum->factors[i].kind, total, sum->factors[i].value);
    if (total == raw || !type_is_float(total->type))
        return total;
    Value *any = build_any(b, d, sum);
    return build_select(b, any, total, const_int(b->fn, total->type, 0));
}
