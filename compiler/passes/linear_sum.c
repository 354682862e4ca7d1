#include "compiler/passes/linear_sum.h"

#include "compiler/ir/clone.h"
#include "compiler/passes/late_sum.h"
#include "compiler/passes/regions.h"

/* A polynomial that would be larger stays one factor. */
enum { MAX_PARTS = 8, MAX_DEGREE = 6 };

/* A coefficient that needs no result of the first reduction, times factors that do. */
typedef struct {
    Value *coefficient;
    Factor factors[MAX_DEGREE]; // In order of id, then of kind.
    int degree;
} Monomial;

typedef struct {
    Monomial parts[MAX_PARTS];
    int count;
} Polynomial;

typedef struct {
    const Dependence *d;
    Builder b; // In front of the innermost accumulator.
    Map known; // From a value to its Polynomial.
} Expansion;

// ---- Polynomials. Each function returns whether the result fits.

static bool precedes(Factor a, Factor b) { return a.value != b.value ? a.value->id < b.value->id : a.kind < b.kind; }

static bool add_factor(Monomial *m, Factor factor) {
    if (m->degree == MAX_DEGREE)
        return false;
    int i = m->degree++;
    for (; i > 0 && precedes(factor, m->factors[i - 1]); i--)
        m->factors[i] = m->factors[i - 1];
    m->factors[i] = factor;
    return true;
}

static bool same_factors(const Monomial *a, const Monomial *b) {
    for (int i = 0; i < a->degree && i < b->degree; i++)
        if (a->factors[i].value != b->factors[i].value || a->factors[i].kind != b->factors[i].kind)
            return false;
    return a->degree == b->degree;
}

/* `kind` is OP_ADD or OP_SUB. */
static bool add_part(Builder *b, Polynomial *sum, OpKind kind, Monomial part) {
    for (Monomial *m = sum->parts; m < sum->parts + sum->count; m++)
        if (same_factors(m, &part)) {
            m->coefficient = build_binary(b, kind, m->coefficient, part.coefficient);
            return true;
        }
    if (sum->count == MAX_PARTS)
        return false;
    if (kind == OP_SUB)
        part.coefficient = build_unary(b, OP_NEG, part.coefficient);
    sum->parts[sum->count++] = part;
    return true;
}

static bool add_parts(Builder *b, Polynomial *sum, OpKind kind, const Polynomial *x) {
    bool fits = true;
    for (int i = 0; i < x->count; i++)
        fits &= add_part(b, sum, kind, x->parts[i]);
    return fits;
}

static bool add_product(Builder *b, Polynomial *sum, const Polynomial *x, const Polynomial *y) {
    bool fits = true;
    for (int i = 0; i < x->count; i++)
        for (const Monomial *other = y->parts; other < y->parts + y->count; other++) {
            Monomial part = x->parts[i];
            part.coefficient = build_binary(b, OP_MUL, part.coefficient, other->coefficient);
            for (int k = 0; k < other->degree; k++)
                fits &= add_factor(&part, other->factors[k]);
            fits &= add_part(b, sum, OP_ADD, part);
        }
    return fits;
}

// ---- Expanding a term

static const Polynomial *expand(Expansion *e, Value *value);

static bool expand_quotient(Expansion *e, const Op *op, Polynomial *result) {
    Value *divisor = op_operand(op, 1);
    bool fits = type_is_float(divisor->type);
    *result = *expand(e, op_operand(op, 0));
    for (Monomial *m = result->parts; fits && m < result->parts + result->count; m++)
        if (value_is_late(e->d, divisor))
            fits = add_factor(m, (Factor){divisor, OP_DIV});
        else
            m->coefficient = build_binary(&e->b, OP_DIV, m->coefficient, divisor);
    return fits;
}

/* Only a cast that rounds nothing distributes. The factors are widened when the parts are built. */
static bool expand_cast(Expansion *e, const Op *op, Polynomial *result) {
    if (op_operand(op, 0)->type != TYPE_F32 || op_result(op, 0)->type != TYPE_F64)
        return false;
    *result = *expand(e, op_operand(op, 0));
    for (Monomial *m = result->parts; m < result->parts + result->count; m++)
        m->coefficient = build_cast(&e->b, TYPE_F64, m->coefficient);
    return true;
}

static bool expand_op(Expansion *e, const Op *op, Polynomial *result) {
    Builder *b = &e->b;
    switch (op->kind) {
    case OP_NEG: return add_parts(b, result, OP_SUB, expand(e, op_operand(op, 0)));
    case OP_ADD:
    case OP_SUB:
        *result = *expand(e, op_operand(op, 0));
        return add_parts(b, result, op->kind, expand(e, op_operand(op, 1)));
    case OP_MUL:
    case OP_FMA: {
        const Polynomial *x = expand(e, op_operand(op, 0)), *y = expand(e, op_operand(op, 1));
        return add_product(b, result, x, y) &&
               (op->kind == OP_MUL || add_parts(b, result, OP_ADD, expand(e, op_operand(op, 2))));
    }
    case OP_DIV: return expand_quotient(e, op, result);
    case OP_CAST: return expand_cast(e, op, result);
    default: return false;
    }
}

static const Polynomial *expand(Expansion *e, Value *value) {
    Polynomial *result = map_get(&e->known, value);
    if (result)
        return result;
    result = ARENA_NEW(e->known.arena, Polynomial);
    if (!value_is_late(e->d, value))
        *result = (Polynomial){{{.coefficient = value}}, 1};
    else if (!value_is_inside(value, e->d->second) || !expand_op(e, value->op, result))
        *result = (Polynomial){{{const_int(e->b.fn, value->type, 1), {{value, OP_MUL}}, 1}}, 1};
    map_put(&e->known, value, result);
    return result;
}

// ---- Splitting a sum

/* The factors that do not vary are multiplied once, before the reduce. */
static Value *build_part(Expansion *e, const Monomial *m) {
    Builder outside = builder_before(e->d->second);
    Type type = m->coefficient->type;
    Value *term = m->coefficient, *scale = const_int(outside.fn, type, 1);
    for (const Factor *factor = m->factors; factor < m->factors + m->degree; factor++)
        if (value_is_inside(factor->value, e->d->second))
            term = build_binary(&e->b, factor->kind, term, build_cast(&e->b, type, factor->value));
        else
            scale = build_binary(&outside, factor->kind, scale, build_cast(&outside, type, factor->value));
    return build_binary(&e->b, OP_MUL, term, scale);
}

/* Adds a result to the second reduce for each part of this accumulator's sum, and returns how many. */
static int split_accumulator(const Dependence *d, Op *accumulator) {
    Op *levels[MAX_BINDERS];
    int num_levels = 0;
    for (Op *level = accumulator; is_plain_accumulator(level, MONOID_ADD) && num_levels < MAX_BINDERS &&
                                  op_has_attr(op_parent(level), ATTR_RELAXED);
         level = accumulator_of(term_of(level), level->parent))
        levels[num_levels++] = level;
    if (num_levels == 0)
        return 0;
    Expansion e = {d, builder_before(levels[num_levels - 1]), {.arena = d->late.arena}};
    const Polynomial *polynomial = expand(&e, term_of(levels[num_levels - 1]));
    for (int i = 0; i < polynomial->count; i++) {
        Value *term = build_part(&e, &polynomial->parts[i]);
        for (int level = num_levels - 1; level >= 0; level--) {
            Builder b = builder_before(levels[level]);
            term = reduce_add_result(build_accumulate(&b, MONOID_ADD, keep_of(levels[level]), term));
        }
    }
    return polynomial->count;
}

bool linear_split_begin(Arena *arena, Op *first, Op *second, LinearSplit *split) {
    int num_sums = second->results.count;
    *split = (LinearSplit){second, .previous = second->prev, .parts = ARENA_ARRAY(arena, int, num_sums)};
    Builder b = builder_before(second);
    Op *copy = split->reduce = clone_op(&b, second, &(Map){.arena = arena}), *yield = loop_body(copy)->last;
    Dependence d = dependence_between(arena, first, copy);
    for (int i = 0; i < num_sums; i++) {
        Value *partial = op_operand(yield, 0);
        split->parts[i] = value_is_late(&d, partial) ? split_accumulator(&d, partial->op) : 0;
        if (split->parts[i] == 0) {
            reduce_add_result(partial);
            split->parts[i] = 1;
        }
        op_remove_operand(yield, 0);
        op_remove_result(copy, 0);
    }
    bool is_split = copy->results.count > num_sums;
    if (!is_split)
        linear_split_cancel(split);
    return is_split;
}

void linear_split_commit(const LinearSplit *split) {
    Builder b = builder_before(split->original);
    Value **part = split->reduce->results.items;
    VEC_FOR(result, &split->original->results) {
        Value *total = *part++;
        for (int i = 1; i < split->parts[(*result)->index]; i++)
            total = build_binary(&b, OP_ADD, total, *part++);
        value_forward(*result, total);
    }
    op_erase(split->original);
}

void linear_split_cancel(const LinearSplit *split) {
    while (split->original->prev != split->previous)
        op_erase(split->original->prev);
}
