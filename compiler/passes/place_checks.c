/* Take checks and predicates out of loops. Those that the prover shows to hold simply go. A check that runs on every
 * step, of an index that only rises or only falls, holds throughout if it holds at both ends:
 *
 *   reduce %lo, %hi (%j) {            %ok = and (in_range %lo, %N), (in_range (sub %hi, 1), %N)
 *     %ok = in_range %j, %N     =>    check (or %ok, (le %hi, %lo))
 *     check %ok                       reduce %lo, (select %ok, %hi, %lo) (%j) {
 *     %v = load %x, %ok, %j             %v = load %x, true, %j
 *
 * The new checks move on outwards, as do invariant ones. The accesses must stay safe when a check fails. On the host a
 * failed check launches nothing more, so they need no predicate. In a grid, a range that comes from data is emptied,
 * which also keeps a wild one from running long; any other range keeps its shape for the scheduler, and the accesses
 * take the new, invariant condition as their predicate.
 *
 * A freed access may rely on the loops and branches around it. `hoist` and `flatten-ifs` allow for that. */
#include "compiler/passes/guards.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"
#include "compiler/passes/variation.h"

// ---- Proving

/* Whether one part has this truth, given that the others have `others`. */
static bool follows_from_others(Prover *prover, const Parts *parts, int part, bool truth, bool others) {
    Assumed before = prover->assumed;
    for (int i = 0; i < parts->count; i++)
        if (i != part)
            prover_assume(prover, parts->items[i], others);
    bool follows = prover_shows(prover, parts->items[part], truth);
    prover->assumed = before;
    return follows;
}

/* Only bounds are dropped: the author's conditions are cheaper, and are what excuses speak of. */
static bool prove_predicate(Builder *b, Op *access, Prover *prover) {
    Parts parts = parts_of(op_operand(access, 1), OP_AND);
    int count = parts.count;
    prover_enter(prover, access);
    for (int i = count - 1; i >= 0; i--)
        if (value_def(parts.items[i], OP_IN_RANGE) ? follows_from_others(prover, &parts, i, true, true)
                                                   : prover_shows(prover, parts.items[i], true))
            parts_remove(&parts, i);
    if (parts.count < count)
        op_set_operand(access, 1, build_parts(b, &parts, OP_AND));
    return parts.count < count;
}

static bool prove_check(Builder *b, Op *check, Prover *prover) {
    Parts parts = parts_of(op_operand(check, 0), OP_OR);
    int count = parts.count;
    prover_enter(prover, check);
    for (int i = 0; i < count; i++)
        if (follows_from_others(prover, &parts, i, true, false)) {
            op_erase(check);
            return true;
        }
    Parts kept = {0};
    for (int i = 0; i < count; i++)
        if (i == 0 || !prover_shows(prover, parts.items[i], false))
            kept.items[kept.count++] = parts.items[i];
    if (kept.count < count)
        op_set_operand(check, 0, build_parts(b, &kept, OP_OR));
    return kept.count < count;
}

static bool prove(Builder *b, Op *op, void *prover) {
    if (op->kind == OP_CHECK)
        return prove_check(b, op, prover);
    return op_is_predicated(op) && prove_predicate(b, op, prover);
}

// ---- Moving

enum { MAX_CORNERS = 64 }; // That one check may become. Each loop that it leaves can double them.

typedef struct {
    Prover *prover;
    Map corners; // For a check that has moved: how many the original has become, at most.
} Mover;

typedef struct {
    Op *loop;
    Prover *prover;
    Map *corners;
    Variation variation;
    bool empties; // Whether the range is to be emptied on a failure.
    Value *sound; // Then: that all the checks moved so far hold.
} Move;

static bool is_invariant(Move *m, Value *value) { return variation_of(&m->variation, value) & INVARIANT; }

static intptr_t count_corners(const Move *m, const Op *check) {
    void *known = map_get(m->corners, check);
    return known ? (intptr_t)known : 1;
}

static bool ends_decide(Move *m, const Value *subject) {
    const Op *bound = value_def(subject, OP_IN_RANGE);
    bool may_break = m->loop->kind == OP_SCAN && !value_is_int(region_yielded(loop_body(m->loop), 0), true);
    return bound && !may_break && is_invariant(m, op_operand(bound, 1)) &&
           variation_of(&m->variation, op_operand(bound, 0)) & (LINEAR | MONOTONE);
}

/* Splits a check that can move into its subject, and excuses that are all invariant. NULL if it cannot move. */
static Value *find_subject(Move *m, const Op *check, Parts *excuses) {
    *excuses = parts_of(op_operand(check, 0), OP_OR);
    if (excuses->count == 0)
        return op_operand(check, 0);
    int at = 0, num_varying = 0;
    for (int i = 0; i < excuses->count; i++)
        if (!is_invariant(m, excuses->items[i])) {
            at = i;
            num_varying++;
        }
    Value *subject = excuses->items[at];
    parts_remove(excuses, at);
    bool splits = num_varying == 1 && count_corners(m, check) < MAX_CORNERS && ends_decide(m, subject);
    return num_varying == 0 || splits ? subject : NULL;
}

/* An index that wraps could be in range at both ends only. It cannot wrap if it travels less than 2^63 in all, and if
 * it travels further, some step does take it out of range. */
static Value *build_travels_little(Builder *b, Value *slope, Value *num_moves) {
    Value *stride = build_binary_int(b, OP_MAX, build_cast(b, TYPE_U64, build_unary(b, OP_ABS, slope)), 1);
    Value *most = build_cast(b, TYPE_I64, build_binary(b, OP_DIV, const_int(b->fn, TYPE_U64, INT64_MAX), stride));
    Value *limit = build_binary_int(b, OP_ADD, build_binary_int(b, OP_MIN, most, INT64_MAX - 1), 1);
    return build_binary(b, OP_IN_RANGE, num_moves, limit);
}

/* Conditions, before a loop that is not empty, that all hold exactly if the subject holds on every step. */
static Parts build_conditions(Move *m, Builder *b, Value *subject) {
    Variation *v = &m->variation;
    Parts conditions = {{build_at_step(v, subject, loop_lo(m->loop))}, 1};
    if (is_invariant(m, subject))
        return conditions;
    Value *last = build_binary_int(b, OP_SUB, loop_hi(m->loop), 1), *index = op_operand(subject->op, 0);
    conditions.items[conditions.count++] = build_at_step(v, subject, last);
    if (!(variation_of(v, index) & MONOTONE)) {
        Value *slope = build_slope(v, index), *num_moves = build_binary(b, OP_SUB, last, loop_lo(m->loop));
        conditions.items[conditions.count++] = build_travels_little(b, slope, num_moves);
    }
    return conditions;
}

/* Checks the conditions before the loop, and returns the `and` of those that it could not prove. */
static Value *check_before(Move *m, Builder *b, Parts conditions, const Parts *excuses, const Op *moved) {
    intptr_t corners = count_corners(m, moved) * (conditions.count > 1 ? 2 : 1);
    Value *excuse = build_binary(b, OP_LE, loop_hi(m->loop), loop_lo(m->loop));
    for (int i = 0; i < excuses->count; i++)
        excuse = build_binary(b, OP_OR, excuse, build_at_step(&m->variation, excuses->items[i], NULL));
    for (int i = conditions.count - 1; i >= 0; i--) {
        prover_enter(m->prover, m->loop);
        prover_assume(m->prover, excuse, false);
        if (prover_shows(m->prover, conditions.items[i], true)) {
            parts_remove(&conditions, i);
            continue;
        }
        Op *check = build_op(b, OP_CHECK, (Value *[]){build_binary(b, OP_OR, conditions.items[i], excuse)}, 1);
        op_set_text(check, op_text(moved));
        map_put(m->corners, check, (void *)corners);
        prove_check(&(Builder){b->fn, b->region, check, b->span}, check, m->prover);
    }
    return build_parts(b, &conditions, OP_AND);
}

/* Whether it is the host's value, or one op away from those, as the test for an empty inner loop is. */
static bool rests_on_host(const Value *value) {
    if (!value->op || !op_has(value->op, ELEMENTWISE))
        return value_is_on_host(value);
    VEC_FOR(use, &value->op->operands)
        if (!value_is_on_host((*use)->value))
            return false;
    return true;
}

static bool move_check(Move *m, Op *check) {
    Parts excuses;
    Value *subject = find_subject(m, check, &excuses);
    if (!subject)
        return false;
    Builder b = builder_before(m->loop);
    b.span = check->span;
    Value *holds = check_before(m, &b, build_conditions(m, &b, subject), &excuses, check);
    // An excuse of the point's own would make the range differ among points that now share it.
    bool empties = m->empties;
    for (int i = 0; i < excuses.count; i++)
        empties &= rests_on_host(excuses.items[i]);
    if (empties) {
        Value *excused = const_bool(b.fn, false);
        for (int i = 0; i < excuses.count; i++)
            excused = build_binary(&b, OP_OR, excused, build_at_step(&m->variation, excuses.items[i], NULL));
        m->sound = build_binary(&b, OP_AND, m->sound, build_binary(&b, OP_OR, holds, excused));
    }
    if (empties || op_is_on_host(m->loop))
        holds = const_bool(b.fn, true);
    replace_in_predicates(m->prover, loop_body(m->loop), subject, &excuses, holds);
    op_erase(check);
    return true;
}

/* Whether the condition is checked by itself, in a region around the loop. */
static bool is_checked_outside(const Value *condition, const Op *loop) {
    FOR_USES(use, condition)
        if (use->user->kind == OP_CHECK && op_is_within(loop, op_parent(use->user)) && !op_is_within(use->user, loop))
            return true;
    return false;
}

/* A range that is emptied on a failure may as well answer for the invariant checks that were outside to begin with. */
static bool absorb_predicates(Move *m, Builder *b) {
    bool changed = false;
    FOR_NESTED_OPS(op, loop_body(m->loop)) {
        Parts parts = op_is_predicated(op) ? parts_of(op_operand(op, 1), OP_AND) : (Parts){0};
        for (int i = 0; i < parts.count; i++)
            if (is_checked_outside(parts.items[i], m->loop) && !value_is_inside(parts.items[i], m->loop)) {
                m->sound = build_binary(b, OP_AND, m->sound, parts.items[i]);
                replace_in_predicates(m->prover, loop_body(m->loop), parts.items[i], &(Parts){0},
                                      const_bool(b->fn, true));
                changed = true;
            }
    }
    return changed;
}

static bool move_checks(Builder *b, Op *loop, void *context) {
    if (!op_has(loop, LOOP))
        return false;
    Mover *mover = context;
    Prover *prover = mover->prover;
    Move m = {.loop = loop,
              .prover = prover,
              .corners = &mover->corners,
              .variation = {loop, &prover->ranges, {.arena = prover->ranges.known.arena}},
              .empties = value_is_data(loop_lo(loop)) || value_is_data(loop_hi(loop)),
              .sound = const_bool(b->fn, true)};
    bool changed = false;
    FOR_OPS_SAFE(op, loop_body(loop))
        changed |= op->kind == OP_CHECK && move_check(&m, op);
    changed |= m.empties && absorb_predicates(&m, b);
    guard_range(loop, m.sound);
    return changed;
}

bool pass_place_checks(Function *fn) {
    bool proved = rewrite_with_prover(fn, prove);
    Arena scratch = {0};
    bool moved = rewrite_region(fn->body, move_checks, &(Mover){prover_create(&scratch), {.arena = &scratch}});
    arena_release(&scratch);
    return moved || proved;
}
