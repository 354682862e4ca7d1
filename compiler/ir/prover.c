#include "compiler/ir/prover.h"

/* These bound the work on one question: the depth of an expression, the length of a proof, and the steps tried. */
enum { MAX_NESTING = 8, MAX_STEPS = 8, FUEL = 600 };
enum { MAX_LOOK_BACK = 1024 }; // The host's ops that are searched for checks, for each question.

Prover *prover_create(Arena *arena) {
    Prover *p = ARENA_NEW(arena, Prover);
    p->ranges.known.arena = arena;
    return p;
}

// ---- Affine forms that hold without wrapping

static Affine term_of(Value *value) { return (Affine){.num_terms = 1, .terms = {{value, 1}}}; }

static bool is_small_constant(const Value *value) {
    return value_is_const(value) && (value->type != TYPE_U64 || value->bits <= INT64_MAX);
}

static bool add_value(Prover *p, Affine *sum, Value *value, int64_t factor, int nesting);

/* sum += what the op would give if it did not wrap. */
static bool add_unwrapped(Prover *p, Affine *sum, const Op *op, int nesting) {
    if (!op_has(op, ELEMENTWISE) || type_is_float(op_operand(op, 0)->type))
        return false;
    Value *x = op_operand(op, 0), *y = op_operand(op, op->operands.count - 1);
    switch (op->kind) {
    case OP_ADD: return add_value(p, sum, x, 1, nesting) && add_value(p, sum, y, 1, nesting);
    case OP_SUB: return add_value(p, sum, x, 1, nesting) && add_value(p, sum, y, -1, nesting);
    case OP_NEG: return add_value(p, sum, x, -1, nesting);
    case OP_MUL: return is_small_constant(y) && add_value(p, sum, x, (int64_t)y->bits, nesting);
    case OP_SHL:
        return value_is_const(y) && y->bits < (Bits)8 * type_bytes(x->type) - 1 &&
               add_value(p, sum, x, (int64_t)1 << y->bits, nesting);
    case OP_CAST:
    case OP_ALIGNED: return add_value(p, sum, x, 1, nesting);
    default: return false;
    }
}

static bool add_value(Prover *p, Affine *sum, Value *value, int64_t factor, int nesting) {
    Affine form = {0};
    const Op *op = value->op;
    if (is_small_constant(value))
        form.constant = (int64_t)value->bits;
    else if (!op || nesting == MAX_NESTING || !op_has(op, ELEMENTWISE) || !range_is_exact(&p->ranges, op) ||
             !add_unwrapped(p, &form, op, nesting + 1))
        form = term_of(value);
    return factor == 0 || affine_add(sum, &form, factor);
}

/* Writes x + gap <= y as a claim, which is at least 0. A NULL x is 0. False if it does not fit. */
static bool write_ordered(Prover *p, Affine *claim, Value *x, int64_t gap, Value *y) {
    *claim = (Affine){.constant = -gap};
    return add_value(p, claim, y, 1, 0) && (!x || add_value(p, claim, x, -1, 0));
}

// ---- The search

static bool holds(Prover *p, const Affine *claim, int steps);

static bool holds_ordered(Prover *p, Value *x, int64_t gap, Value *y, int steps) {
    Affine claim;
    return write_ordered(p, &claim, x, gap, y) && holds(p, &claim, steps);
}

/* One term of a claim, to be replaced by a bound: from below if its factor is positive, else from above. */
typedef struct {
    const Affine *claim;
    Value *value;
    int64_t factor, sign;
    int steps;
} Goal;

/* With f·t in the claim C and g·t in the fact F, for f and g of one sign, |g|·C − |f|·F lacks t. Since C is an
 * integer, it is enough that this is above −|g|. */
static bool follows_from(Prover *p, const Goal *goal, const Affine *fact) {
    int64_t g = affine_factor(fact, goal->value);
    if (g == 0 || g == INT64_MIN || (g < 0) != (goal->sign < 0))
        return false;
    Affine rest = {.constant = g * goal->sign - 1};
    return affine_add(&rest, goal->claim, g * goal->sign) && affine_add(&rest, fact, -goal->factor * goal->sign) &&
           holds(p, &rest, goal->steps);
}

/* Given that scale·t is bounded by `bound` + offset on the side that the goal needs. A NULL bound is 0. */
static bool follows_from_bound(Prover *p, const Goal *goal, int64_t scale, Value *bound, int64_t offset) {
    Affine fact = {.constant = -goal->sign * offset, .num_terms = 1, .terms = {{goal->value, goal->sign * scale}}};
    return (!bound || add_value(p, &fact, bound, -goal->sign, 0)) && follows_from(p, goal, &fact);
}

static bool follows_if(Prover *p, const Goal *goal, Value *condition, bool truth, Value *equal) {
    Assumed before = p->assumed;
    prover_assume(p, condition, truth);
    bool follows = follows_from_bound(p, goal, 1, equal, 0);
    p->assumed = before;
    return follows;
}

static bool follows_from_choice(Prover *p, const Goal *goal, Value *condition, Value *yes, Value *no) {
    return follows_if(p, goal, condition, true, yes) && follows_if(p, goal, condition, false, no);
}

static bool is_natural(Prover *p, const Goal *goal, Value *x) { return holds_ordered(p, NULL, 0, x, goal->steps); }

/* Given that the term lies between 0 and x, provided that x is not negative. */
static bool follows_from_part(Prover *p, const Goal *goal, Value *x) {
    return is_natural(p, goal, x) && follows_from_bound(p, goal, 1, goal->sign > 0 ? NULL : x, 0);
}

static bool follows_from_quotient(Prover *p, const Goal *goal, OpKind kind, Value *x, Value *y) {
    int64_t divisor = 0;
    if (is_small_constant(y))
        divisor = kind == OP_DIV ? (int64_t)y->bits : y->bits < 32 ? (int64_t)1 << y->bits : 0;
    if (divisor > 0)
        return follows_from_bound(p, goal, divisor, x, goal->sign > 0 ? 1 - divisor : 0);
    return is_natural(p, goal, y) && follows_from_part(p, goal, x);
}

static bool follows_from_remainder(Prover *p, const Goal *goal, Value *x, Value *y) {
    if (!holds_ordered(p, NULL, 1, y, goal->steps))
        return false;
    if (goal->sign > 0)
        return follows_from_bound(p, goal, 1, NULL, 0);
    return follows_from_bound(p, goal, 1, y, -1) || follows_from_part(p, goal, x);
}

/* An op that may wrap elsewhere does not here, if the facts keep it inside its type. */
static bool follows_unwrapped(Prover *p, const Goal *goal, const Op *op) {
    Type type = goal->value->type;
    Affine form = {0};
    if (!type_is_integer(type) || !add_unwrapped(p, &form, op, 0))
        return false;
    int64_t most = type_bytes(type) == 8 ? DIMENSION_LIMIT : (int64_t)bits_greatest(type);
    Affine above = {.constant = type_is_signed(type) ? most : 0}, below = {.constant = most};
    Affine fact = {.num_terms = 1, .terms = {{goal->value, goal->sign}}};
    return affine_add(&above, &form, 1) && affine_add(&below, &form, -1) && affine_add(&fact, &form, -goal->sign) &&
           holds(p, &above, goal->steps) && holds(p, &below, goal->steps) && follows_from(p, goal, &fact);
}

static bool follows_from_definition(Prover *p, const Goal *goal) {
    const Op *op = goal->value->op, *loop = value_loop(goal->value);
    if (loop)
        return goal->sign > 0 ? follows_from_bound(p, goal, 1, loop_lo(loop), 0)
                              : follows_from_bound(p, goal, 1, loop_hi(loop), -1);
    if (op && op->kind == OP_IF)
        return follows_from_choice(p, goal, op_operand(op, 0), op_operand(op_region(op, 0)->last, goal->value->index),
                                   op_operand(op_region(op, 1)->last, goal->value->index));
    if (!op || !op_has(op, ELEMENTWISE))
        return false;
    Value *x = op_operand(op, 0), *y = op_operand(op, op->operands.count - 1);
    switch (op->kind) {
    case OP_SELECT: return follows_from_choice(p, goal, x, op_operand(op, 1), y);
    case OP_MIN:
    case OP_MAX:
        if ((op->kind == OP_MAX) == (goal->sign > 0))
            return follows_from_bound(p, goal, 1, x, 0) || follows_from_bound(p, goal, 1, y, 0);
        return follows_from_bound(p, goal, 1, x, 0) && follows_from_bound(p, goal, 1, y, 0);
    case OP_DIV:
    case OP_SHR: return follows_from_quotient(p, goal, op->kind, x, y);
    case OP_MOD: return follows_from_remainder(p, goal, x, y);
    case OP_AND: return follows_from_part(p, goal, x) || follows_from_part(p, goal, y);
    default: return follows_unwrapped(p, goal, op);
    }
}

/* False also if the sum overflows. */
static bool claim_range(Prover *p, const Affine *claim, Range *sum) {
    *sum = (Range){claim->constant, claim->constant};
    for (int i = 0; i < claim->num_terms; i++) {
        Range range = range_of(&p->ranges, claim->terms[i].value);
        int64_t factor = claim->terms[i].factor;
        if (factor == INT64_MIN ||
            __builtin_add_overflow(sum->least, factor * (factor > 0 ? range.least : range.most), &sum->least) ||
            __builtin_add_overflow(sum->most, factor * (factor > 0 ? range.most : range.least), &sum->most))
            return false;
    }
    return true;
}

static bool holds(Prover *p, const Affine *claim, int steps) {
    Range range;
    if (!claim_range(p, claim, &range) || range.most < 0)
        return false;
    if (range.least >= 0)
        return true;
    if (steps == 0 || p->fuel-- <= 0)
        return false;
    for (int i = 0; i < claim->num_terms; i++) {
        AffineTerm term = claim->terms[i];
        Goal goal = {claim, term.value, term.factor, term.factor > 0 ? 1 : -1, steps - 1};
        if (follows_from_definition(p, &goal))
            return true;
        for (int fact = 0; fact < p->assumed.num_facts; fact++)
            if (follows_from(p, &goal, &p->facts[fact]))
                return true;
    }
    return false;
}

/* Short proofs are tried first, so that a blind alley does not use up the fuel. */
static bool shows_ordered(Prover *p, Value *x, int64_t gap, Value *y) {
    p->fuel = FUEL;
    for (int steps = 1; steps <= MAX_STEPS && p->fuel > 0; steps++)
        if (holds_ordered(p, x, gap, y, steps))
            return true;
    return false;
}

// ---- Conditions

static bool compares_integers(const Op *op) {
    return op && op_info[op->kind].rule == RULE_COMPARE && type_is_integer(op_operand(op, 0)->type);
}

static bool is_opposite(const Value *a, const Value *b) {
    const Op *x = a->op, *y = b->op;
    return x && y && ((x->kind == OP_EQ && y->kind == OP_NE) || (x->kind == OP_NE && y->kind == OP_EQ)) &&
           op_operand(x, 0) == op_operand(y, 0) && op_operand(x, 1) == op_operand(y, 1);
}

static void assume_ordered(Prover *p, Value *x, int64_t gap, Value *y) {
    Affine fact;
    if (write_ordered(p, &fact, x, gap, y) && fact.num_terms > 0 && p->assumed.num_facts < PROVER_MAX_FACTS)
        p->facts[p->assumed.num_facts++] = fact;
}

static void assume_comparison(Prover *p, OpKind kind, Value *x, Value *y, bool truth) {
    if (kind == OP_LT || kind == OP_LE) {
        assume_ordered(p, truth ? x : y, (kind == OP_LT) == truth, truth ? y : x);
    } else if (kind == OP_IN_RANGE) {
        if (truth) {
            assume_ordered(p, NULL, 0, x);
            assume_ordered(p, x, 1, y);
        }
    } else if ((kind == OP_EQ) == truth) {
        assume_ordered(p, x, 0, y);
        assume_ordered(p, y, 0, x);
    } else if (holds_ordered(p, x, 0, y, 1)) {
        assume_ordered(p, x, 1, y);
    } else if (holds_ordered(p, y, 0, x, 1)) {
        assume_ordered(p, y, 1, x);
    }
}

void prover_assume(Prover *p, Value *condition, bool truth) {
    if (p->assumed.num_truths == PROVER_MAX_FACTS)
        return;
    p->truths[p->assumed.num_truths++] = (Truth){condition, truth};
    const Op *op = condition->op;
    if (value_def(condition, OP_NOT)) {
        prover_assume(p, op_operand(op, 0), !truth);
    } else if (value_def(condition, truth ? OP_AND : OP_OR)) {
        prover_assume(p, op_operand(op, 0), truth);
        prover_assume(p, op_operand(op, 1), truth);
    } else if (compares_integers(op)) {
        assume_comparison(p, op->kind, op_operand(op, 0), op_operand(op, 1), truth);
    }
}

static bool shows_comparison(Prover *p, OpKind kind, Value *x, Value *y, bool truth) {
    if (kind == OP_LT || kind == OP_LE)
        return shows_ordered(p, truth ? x : y, (kind == OP_LT) == truth, truth ? y : x);
    if (kind == OP_IN_RANGE)
        return truth && prover_shows_in_range(p, x, y);
    if ((kind == OP_EQ) == truth)
        return shows_ordered(p, x, 0, y) && shows_ordered(p, y, 0, x);
    return shows_ordered(p, x, 1, y) || shows_ordered(p, y, 1, x);
}

static bool shows(Prover *p, Value *condition, bool truth, int nesting) {
    if (value_is_const(condition))
        return condition->bits == truth;
    for (int i = 0; i < p->assumed.num_truths; i++) {
        Truth known = p->truths[i];
        if (known.truth == truth ? known.condition == condition : is_opposite(known.condition, condition))
            return true;
    }
    const Op *op = condition->op;
    if (!op || nesting == MAX_NESTING)
        return false;
    if (op->kind == OP_NOT)
        return shows(p, op_operand(op, 0), !truth, nesting + 1);
    if (op->kind == OP_AND || op->kind == OP_OR) {
        bool needs_both = (op->kind == OP_AND) == truth, first = shows(p, op_operand(op, 0), truth, nesting + 1);
        return first == needs_both ? shows(p, op_operand(op, 1), truth, nesting + 1) : first;
    }
    return compares_integers(op) && shows_comparison(p, op->kind, op_operand(op, 0), op_operand(op, 1), truth);
}

bool prover_shows(Prover *p, Value *condition, bool truth) {
    bool shown = shows(p, condition, truth, 0);
    p->fuel = FUEL; // For the next assumption.
    return shown;
}

bool prover_shows_less(Prover *p, Value *x, Value *y) { return shows_ordered(p, x, 1, y); }

bool prover_shows_in_range(Prover *p, Value *index, Value *size) {
    return shows_ordered(p, NULL, 0, index) && shows_ordered(p, index, 1, size);
}

/* The host stops at a failed check, where a point goes on. */
static void assume_passed(Prover *p, const Op *host_op) {
    const Op *op = host_op->prev;
    for (int seen = 0; op && seen < MAX_LOOK_BACK && p->assumed.num_truths < PROVER_MAX_FACTS / 2;
         seen++, op = op->prev)
        if (op->kind == OP_REQUIRE || op->kind == OP_CHECK)
            prover_assume(p, op_operand(op, 0), true);
}

void prover_enter(Prover *p, const Op *op) {
    p->assumed = (Assumed){0};
    p->fuel = FUEL;
    for (; op; op = op_parent(op)) {
        const Op *outer = op_parent(op);
        if (!op_enclosing(op, OP_GRID) && !op_enclosing(op, OP_LAUNCH))
            assume_passed(p, op);
        if (outer && outer->kind == OP_IF)
            prover_assume(p, op_operand(outer, 0), op->parent == op_region(outer, 0));
        else if (outer && op_has(outer, LOOP))
            assume_ordered(p, loop_lo(outer), 1, loop_hi(outer));
    }
}
