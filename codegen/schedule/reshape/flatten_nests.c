/* A team spreads over one loop, and a row stays on chip only if each pass over it is one loop. merge_axes.c makes one
 * of a nest that only walks dense arrays. Here the indices of other nests come from divisions, of 32 bits since a GPU
 * calls a function for 64. Where it can, vectorize.c makes one division serve a vector.
 *
 *   each %c in 0..%C {                    each %j in 0..%C * %P {
 *     %w = load %gain[%c]                   %c = cast %j / %P level=outer
 *     each %p in 0..%P {          =>        %p = cast %j % %P level=inner
 *       load %x[%c, %i, %p]                 %w = load %gain[%c]
 *                                           load %x[%c, %i, %p]
 *
 * By their `level`, contiguity.c knows that x still lies along the loop, in runs of P. */
#include "codegen/schedule/reshape/flatten_nests.h"

#include "codegen/schedule/reshape/merge_axes.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"

enum {
    MOST_SUNK_OPS = 16,
    BYTES_IN_FLIGHT = 16 << 10, // That a processor needs, to cover memory's latency.
    SCATTERED_VECTORS = 8,      // With an inner loop this short, each point fetches a line at a time, which is slow.
    LONG_ROW = 2048,            // That then fills a warp.
    MOST_KEPT = 1 << 18,        // Elements of a row that a cluster can hold.
};

/* The loop of the point's own body that is or holds a team loop. NULL unless the nest is of parallel loops alone. */
static Op *nest_of(const Survey *s, Op *team) {
    for (Op *loop = team; loop_is_parallel(loop) && survey_host_knows_range(s, loop); loop = op_parent(loop)) {
        if (loop != team && (op_has_attr(loop, ATTR_TILE) || op_has_attr(team, ATTR_TILE)))
            break;
        if (op_parent(loop) == survey_last_axis(s))
            return loop;
    }
    return NULL;
}

static bool can_sink(const Op *op, const Op *team) {
    if (!op_has(op, ELEMENTWISE) && !(op->kind == OP_LOAD && array_is_read_only(access_array(op))))
        return false;
    FOR_USES(use, op_result(op, 0))
        if (!op_is_within(use->user, team))
            return false;
    return true;
}

/* Moves all that comes before each inner loop of a nest into the team loop, if it is cheap enough to repeat there. */
static bool sink_preludes(const Op *outer, Op *team) {
    int sunk = 0;
    for (const Op *loop = team; loop != outer; loop = op_parent(loop))
        while (loop->prev) {
            if (++sunk > MOST_SUNK_OPS || !can_sink(loop->prev, team))
                return false;
            op_move(loop->prev, loop_body(team), loop_body(team)->first);
        }
    return true;
}

/* Passes over one range must still be seen to share it, so this takes an equal value from before the grid. */
static Value *host_binary(Op *grid, OpKind kind, Value *x, Value *y) {
    for (const Op *op = grid->prev; op; op = op->prev)
        if (op->kind == kind && op_operand(op, 0) == x && op_operand(op, 1) == y)
            return op_result(op, 0);
    Builder b = builder_before(grid);
    return build_binary(&b, kind, x, y);
}

static Value *host_extent(Op *grid, const Op *loop) {
    return host_binary(grid, OP_SUB, host_binary(grid, OP_MAX, loop_hi(loop), loop_lo(loop)), loop_lo(loop));
}

static Value *as_divisor(Op *grid, Value *extent) {
    Builder b = builder_before(grid);
    return build_cast(&b, TYPE_U32, build_binary_int(&b, OP_MAX, extent, 1));
}

/* Returns the condition under which the flattened grid should run, or NULL if it has spoilt the grid. */
typedef Value *Flatten(Op **grid, const Target *target, Arena *arena);

static Op *try_on_copy(Variants *variants, int least_nests, Flatten *flatten) {
    const Survey *s = variants->original;
    int nests = 0;
    VEC_FOR(team, &s->teams)
        nests += op_parent(*team) != survey_last_axis(s);
    if (nests < least_nests || variants->complete)
        return NULL;
    Op *copy = clone_op(&variants->next, s->grid, &(Map){.arena = s->arena});
    Value *condition = flatten(&copy, s->target, s->arena);
    if (!condition || value_is_int(condition, 0)) {
        op_erase(copy);
        return NULL;
    }
    variants_append(variants, copy, condition);
    return copy;
}

// ---- Dense passes: only the outer index needs a division, and the accesses that walk the nest need none.

typedef struct {
    Value *stand_in, *divisor;
} Quotient;

static Quotient detach_outer_index(Op *grid, const Op *outer, Op *team) {
    Builder b = builder_before(loop_body(team)->first);
    Value *stand_in = build_stand_in(&b), *divisor = const_i64(b.fn, 1);
    FOR_NESTED_OPS(op, loop_body(team))
        for (int i = 0; i < op->operands.count; i++)
            if (op_operand(op, i) == loop_index(outer) && !access_walks_loops(op, outer, loop_body(outer)->first))
                op_set_operand(op, i, stand_in);
    for (const Op *loop = team; loop != outer; loop = op_parent(loop))
        divisor = host_binary(grid, OP_MUL, divisor, host_extent(grid, loop));
    return (Quotient){stand_in, as_divisor(grid, divisor)};
}

/* Whether every pass is one plain loop over one range, and a point has a row of its own to keep. */
static bool has_flat_passes(const Survey *s) {
    VEC_FOR(team, &s->teams)
        if (op_parent(*team) != survey_last_axis(s) || !loop_is_pass(s, *team))
            return false;
    TrafficList loads = survey_kept_loads(s);
    VEC_FOR(load, &loads)
        if (load->weight >= 1)
            return true;
    return false;
}

static Value *flatten_dense(Op **grid, const Target *target, Arena *arena) {
    Survey s = survey_grid(*grid, target, arena);
    VEC(Quotient) quotients = {0};
    VEC_FOR(team, &s.teams) {
        Op *outer = nest_of(&s, *team);
        if (!outer || !value_is_int(loop_lo(outer), 0) || !sink_preludes(outer, *team))
            return NULL;
        if (outer != *team)
            VEC_PUSH(arena, &quotients, detach_outer_index(*grid, outer, *team));
    }
    *grid = merge_axes(*grid, arena);
    s = survey_grid(*grid, target, arena);
    bool divides = false;
    VEC_FOR(quotient, &quotients) {
        Op *loop = op_parent(quotient->stand_in->op);
        if (op_parent(loop) != survey_last_axis(&s))
            return NULL;
        divides |= quotient->stand_in->uses != NULL;
        Builder b = builder_before(quotient->stand_in->op);
        Value *index = build_binary(&b, OP_DIV, build_cast(&b, TYPE_U32, loop_index(loop)), quotient->divisor);
        op_replace(quotient->stand_in->op, build_cast(&b, TYPE_I64, index));
    }
    s = survey_grid(*grid, target, arena);
    if (!divides || !has_flat_passes(&s))
        return NULL;
    return host_binary(*grid, OP_LE, loop_hi(s.main), const_i64(op_function(*grid), INT32_MAX));
}

Op *flatten_dense_passes(Variants *variants) { return try_on_copy(variants, 2, flatten_dense); }

// ---- Any nest

/* Makes the team loop the whole nest. Returns whether its indices fit 32 bits, or NULL if its results cannot merge. */
static Value *flatten_nest(Op *grid, Op *outer, Op *team, Arena *arena) {
    Builder b = builder_before(loop_body(team)->first);
    Value *flat = build_stand_in(&b), *rest = build_cast(&b, TYPE_U32, flat);
    Value *total = const_i64(b.fn, 1), *most = const_i64(b.fn, INT32_MAX), *fits = const_bool(b.fn, true);
    for (const Op *loop = team; loop != op_parent(outer); loop = op_parent(loop)) {
        if (loop != team && !only_inner_loop(loop))
            return NULL;
        Value *extent = host_extent(grid, loop), *place = rest;
        total = host_binary(grid, OP_MUL, extent, total);
        fits = host_binary(grid, OP_AND, fits, host_binary(grid, OP_LE, extent, most));
        fits = host_binary(grid, OP_AND, fits, host_binary(grid, OP_LE, total, most));
        if (loop != outer) {
            Value *operands[] = {rest, as_divisor(grid, extent)};
            place = build_value(&b, OP_MOD, TYPE_U32, operands, 2);
            rest = build_value(&b, OP_DIV, TYPE_U32, operands, 2);
        }
        place = build_value(&b, OP_CAST, TYPE_I64, &place, 1);
        op_set_attr(place->op, ATTR_LEVEL, loop == team ? LEVEL_INNER : LEVEL_OUTER);
        value_replace(loop_index(loop), build_binary(&b, OP_ADD, place, loop_lo(loop)));
    }
    op_replace(flat->op, loop_index(team));
    op_set_operand(team, 0, const_i64(b.fn, 0));
    op_set_operand(team, 1, total);
    for (bool is_last = false; !is_last;) {
        is_last = op_parent(team) == outer;
        absorb_outer_loop(op_parent(team), team, arena);
    }
    return fits;
}

static int count_dense_accesses(const Survey *s) {
    int count = 0;
    VEC_FOR(access, &s->accesses)
        count += access->along && access->along == survey_team_of(s, access->op);
    return count;
}

/* It pays if the points' inner loops cannot keep the memory busy or are scattered, or if a row of whole vectors then
 * stays on chip. */
static Value *build_pays(const Survey *s, Value *inner) {
    Builder b = builder_before(s->grid);
    int vector = survey_vector(s, s->main);
    Value *elements = inner;
    VEC_FOR(axis, &s->axes)
        elements = build_binary(&b, OP_MUL, elements, build_extent(&b, *axis));
    int64_t enough = (int64_t)s->target->processors * BYTES_IN_FLIGHT / s->target->vector_bytes * vector;
    Value *pays = build_binary_int(&b, OP_LT, elements, enough);
    Value *is_scattered = build_binary_int(&b, OP_LE, inner, (int64_t)SCATTERED_VECTORS * vector);
    Value *is_long = build_binary(&b, OP_LE, const_i64(b.fn, LONG_ROW), loop_hi(s->main));
    pays = build_binary(&b, OP_OR, pays, build_binary(&b, OP_AND, is_scattered, is_long));
    if (has_flat_passes(s)) {
        Value *is_whole = build_binary_int(&b, OP_EQ, build_binary_int(&b, OP_AND, inner, vector - 1), 0);
        Value *is_kept = build_binary_int(&b, OP_LE, loop_hi(s->main), MOST_KEPT);
        pays = build_binary(&b, OP_OR, pays, build_binary(&b, OP_AND, is_whole, is_kept));
    }
    return build_binary(&b, OP_AND, pays, build_binary(&b, OP_LT, inner, loop_hi(s->main)));
}

static Value *flatten_short(Op **grid, const Target *target, Arena *arena) {
    Survey s = survey_grid(*grid, target, arena);
    const Op *main = s.main;
    int dense = count_dense_accesses(&s);
    Op *main_nest = nest_of(&s, s.main);
    if (!main_nest || main_nest == main)
        return NULL;
    Value *inner = host_extent(*grid, main), *condition = const_bool(op_function(*grid), true);
    VEC_FOR(team, &s.teams) {
        Op *outer = nest_of(&s, *team);
        if (outer == *team)
            continue;
        bool can = outer && loop_is_plain(&s, *team) && sink_preludes(outer, *team);
        Value *fits = can ? flatten_nest(*grid, outer, *team, arena) : NULL;
        if (!fits)
            return NULL;
        condition = host_binary(*grid, OP_AND, condition, fits);
    }
    s = survey_grid(*grid, target, arena);
    if (!s.main || count_dense_accesses(&s) < dense)
        return NULL;
    return host_binary(*grid, OP_AND, condition, build_pays(&s, inner));
}

Op *flatten_short_nests(Variants *variants) { return try_on_copy(variants, 1, flatten_short); }
