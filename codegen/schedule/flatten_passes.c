/* A row that spans several axes stays on chip only if each pass over it is one loop. merge_axes.c makes it so, unless a
 * pass has another use for its outer index. Here that index comes from a division:
 *
 *   each %c in 0..%C {
 *     %w = load %gain[%c]                 each %j in 0..%C * %P {
 *     each %p in 0..%P {          =>        %w = load %gain[%j / %P]
 *       load %x[%c, %p]                     load %x[0, %j]
 *
 * It is a 32-bit one, since a GPU calls a function for 64 bits. Where it can, vectorize.c makes one serve a vector. */
#include "codegen/schedule/flatten_passes.h"

#include "codegen/schedule/merge_axes.h"
#include "codegen/schedule/variants.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

enum { MOST_SUNK_OPS = 16 };

/* An outer index, until the loops have been merged. */
typedef struct {
    Op *stand_in;
    Value *divisor;
} Quotient;

typedef VEC(Quotient) QuotientList;

static Op *last_axis(const Survey *s) { return s->axes.items[s->axes.count - 1]; }

/* The loop of the point's own body that is or holds a team loop. NULL unless the nest is of parallel loops alone. */
static Op *nest_of(const Survey *s, Op *team) {
    Op *loop = team;
    while (loop_is_parallel(loop) && survey_host_knows_range(s, loop) && op_parent(loop) != last_axis(s))
        loop = op_parent(loop);
    return loop_is_parallel(loop) && survey_host_knows_range(s, loop) ? loop : NULL;
}

/* The loop in a nest's outer one, if what comes before it is cheap enough to repeat for each element. */
static Op *loop_after_prelude(const Op *outer) {
    Op *op = loop_body(outer)->first;
    for (int n = 0; n < MOST_SUNK_OPS; n++, op = op->next)
        if (!op_has(op, ELEMENTWISE) && !(op->kind == OP_LOAD && array_is_read_only(access_array(op))))
            break;
    return op_has(op, LOOP) ? op : NULL;
}

static bool is_used_only_in(const Op *op, const Op *inner) {
    FOR_USES(use, op_result(op, 0))
        if (!op_is_within(use->user, inner) || use->user == inner)
            return false;
    return true;
}

/* Moves the prelude into the team loop, where all but the accesses that walk the nest get a stand-in for the index. */
static bool detach_outer_index(const Survey *s, Op *outer, Op *team, QuotientList *quotients) {
    Op *inner = loop_after_prelude(outer);
    if (!inner || !op_is_within(team, inner))
        return false;
    for (Op *op; (op = inner->prev);) {
        if (!is_used_only_in(op, team))
            return false;
        op_move(op, loop_body(team), loop_body(team)->first);
    }
    Builder host = builder_before(s->grid), b = builder_before(loop_body(team)->first);
    Value *zero = const_i64(b.fn, 0), *divisor = const_i64(b.fn, 1);
    Value *stand_in = build_value(&b, OP_ADD, TYPE_I64, (Value *[]){zero, zero}, 2);
    FOR_NESTED_OPS(op, loop_body(team))
        for (int i = 0; i < op->operands.count; i++)
            if (op_operand(op, i) == loop_index(outer) && !access_walks_loops(op, outer, inner))
                op_set_operand(op, i, stand_in);
    for (const Op *loop = team; loop != outer; loop = op_parent(loop))
        divisor = build_binary(&host, OP_MUL, divisor, build_extent(&host, loop));
    divisor = build_cast(&host, TYPE_U32, build_binary_int(&host, OP_MAX, divisor, 1));
    VEC_PUSH(s->arena, quotients, (Quotient){stand_in->op, divisor});
    return value_is_int(loop_lo(outer), 0);
}

/* Whether every pass is one plain loop over one range, and the row is worth keeping. */
static bool has_flat_passes(const Survey *s) {
    VEC_FOR(team, &s->teams)
        if (op_parent(*team) != last_axis(s) || !loop_is_plain(s, *team) || !loops_share_range(*team, s->main))
            return false;
    return s->main && survey_kept_loads(s).count > 0;
}

/* On a copy of the grid, which is spoilt if this returns NULL. */
static Op *flatten(Op **grid, const Target *target, Arena *arena) {
    Survey s = survey_grid(*grid, target, arena);
    QuotientList quotients = {0};
    VEC_FOR(team, &s.teams) {
        Op *outer = nest_of(&s, *team);
        if (!outer || (outer != *team && !detach_outer_index(&s, outer, *team, &quotients)))
            return NULL;
    }
    *grid = merge_axes(*grid, arena);
    s = survey_grid(*grid, target, arena);
    bool divides = false;
    VEC_FOR(quotient, &quotients) {
        Op *loop = op_parent(quotient->stand_in);
        if (op_parent(loop) != last_axis(&s))
            return NULL;
        divides |= op_result(quotient->stand_in, 0)->uses != NULL;
        Builder b = builder_before(quotient->stand_in);
        Value *index = build_binary(&b, OP_DIV, build_cast(&b, TYPE_U32, loop_index(loop)), quotient->divisor);
        op_replace(quotient->stand_in, build_cast(&b, TYPE_I64, index));
    }
    s = survey_grid(*grid, target, arena);
    return divides && has_flat_passes(&s) ? s.main : NULL;
}

Op *flatten_passes(const Survey *s) {
    int nests = 0;
    VEC_FOR(team, &s->teams)
        nests += op_parent(*team) != last_axis(s);
    if (nests < 2)
        return NULL;
    Builder b = builder_before(s->grid);
    Op *copy = clone_op(&b, s->grid, &(Map){.arena = s->arena});
    const Op *pass = flatten(&copy, s->target, s->arena);
    if (!pass) {
        op_erase(copy);
        return NULL;
    }
    Builder branch = add_alternative(s->grid, build_binary_int(&b, OP_LE, loop_hi(pass), INT32_MAX));
    op_move(copy, branch.region, branch.before);
    return copy;
}
