/* Beside products, `exp(c · s − m)` and the maximum of `c · s` are most of what the threads do. So both are made cheap:
 *
 *   max(c · s)        =>   c · max(s)                      if c is positive and finite; exact
 *   exp(c · s − m)    =>   exp2(fma(s, c·log₂e, −m·log₂e)) if |m| is moderate
 *
 * The second adds an error of a few ulp of m to the exponent, like the rounding of c · s itself. Where a condition
 * fails, a branch first turns s into the plain c · s or c · s − m, and c into 1. Large and special values therefore
 * give what the plain loops give. In a masked tile s is set to −inf once, which serves the maximum and the sums. */
#include "codegen/lower/matrix/block.h"

#include <math.h>

enum { MODERATE_SHIFT = 256 };

/* A value as scale · sums, where the scale is the same in all of a thread's slots. */
typedef struct {
    Value *sums, *scale;
} Scaled;

typedef struct {
    Tile sums, scale;
} ScaledTile;

/* The accumulator of which a value is the partial result, or a clamp of that; else NULL. */
static const Op *accumulator_of(const Value *value) {
    const Op *op = value->op;
    if (op && (op->kind == OP_MIN || op->kind == OP_MAX) && value_is_const(op_operand(op, 1)))
        return accumulator_of(op_operand(op, 0));
    return op && op_has(op, ACCUMULATES) ? op : NULL;
}

/* A partial result has one register for all the slots of its own loop. */
static LoopSet tiled_loops(const Block *k, const Value *value) {
    LoopSet loops = dependence_of(&k->nest.deps, value) & k->l->active;
    if (accumulator_of(value))
        loops &= ~block_bit(k, op_parent(accumulator_of(value)));
    for (int depth = 0; depth < MAX_DEPTH; depth++)
        if (loops >> depth & 1 && layout_slots(k->l->axes[depth].layout) == 1)
            loops &= ~((LoopSet)1 << depth);
    return loops;
}

static bool varies_with_quad(const Block *k, const Value *value) {
    return (tiled_loops(k, value) & ~block_bit(k, k->nest.rows)) != 0;
}

static Scaled scaled_of(const Block *k, Value *value) {
    for (int i = 0; value_def(value, OP_MUL) && i < 2; i++)
        if (!tiled_loops(k, op_operand(value->op, i)))
            return (Scaled){op_operand(value->op, 1 - i), op_operand(value->op, i)};
    return (Scaled){value, const_int(k->b->fn, value->type, 1)};
}

static ScaledTile scaled_tile(const Block *k, Value *value) {
    Scaled term = scaled_of(k, value);
    return (ScaledTile){tile_of(k->l, term.sums), tile_of(k->l, term.scale)};
}

static Tile constant(const Block *k, double number) {
    return tile_scalar(k->l, const_float(k->b->fn, TYPE_F32, number));
}

// ---- Patterns

static bool is_quad_max(const Block *k, const Op *op) {
    return op->kind == OP_ACCUMULATE && op_attr(op, ATTR_MONOID, 0) == MONOID_MAX &&
           op_result(op, 0)->type == TYPE_F32 && nest_is_quad(&k->nest, op_parent(op));
}

/* A shift that varies from column to column is taken only if it is loaded: a maximum must cancel exactly. */
static bool is_shifted_exp(const Block *k, const Op *op) {
    const Op *difference = op->kind == OP_EXP ? value_def(op_operand(op, 0), OP_SUB) : NULL;
    if (!difference || op_result(op, 0)->type != TYPE_F32 || !varies_with_quad(k, op_operand(difference, 0)))
        return false;
    return !varies_with_quad(k, op_operand(difference, 1)) || value_def(op_operand(difference, 1), OP_LOAD);
}

/* For exp(x − r(m)), where m is the running maximum of all the x: that accumulator. Else NULL. */
static const Op *own_maximum(const Block *k, const Op *op) {
    if (!op || !is_shifted_exp(k, op))
        return NULL;
    const Op *difference = op_operand(op, 0)->op, *max = accumulator_of(op_operand(difference, 1));
    bool is_own = max && is_quad_max(k, max) && op_operand(difference, 1)->op != max && max->parent == op->parent &&
                  op_operand(max, 1) == op_operand(difference, 0) && value_is_int(op_operand(max, 0), true);
    return is_own ? max : NULL;
}

bool is_zero_where_masked(const Block *k, const Op *sum, const Value *value) {
    return own_maximum(k, value->op) && value->op->parent == sum->parent;
}

static bool looks_through(Block *k, const Op *user, const Op *op) {
    if (op->kind == OP_SUB)
        return is_shifted_exp(k, user);
    if (user->kind == OP_SUB)
        return op_operand(user, 1) != op_result(op, 0) && is_bypassed(k, user);
    return is_quad_max(k, user);
}

bool is_bypassed(Block *k, const Op *op) {
    if (op->kind != OP_SUB && !(op->kind == OP_MUL && scaled_of(k, op_result(op, 0)).sums != op_result(op, 0)))
        return false;
    FOR_USES(use, op_result(op, 0))
        if (use->user->parent != op->parent || !looks_through(k, use->user, op))
            return false;
    return true;
}

// ---- The maximum

static bool scales_contraction(const Block *k, const Op *max) {
    FOR_USES(use, op_result(max, 0))
        if (nest_contraction(&k->nest, use->user))
            return true;
    return false;
}

static ScaledTile with_positive_scale(Block *k, ScaledTile term) {
    Lowering *l = k->l;
    Tile is_finite = tile_binary(l, OP_LT, term.scale, constant(k, INFINITY));
    Value *is_usual = tile_binary(l, OP_AND, tile_binary(l, OP_LT, constant(k, 0), term.scale), is_finite).slots[0];
    if (value_is_int(is_usual, true))
        return term;
    term.sums = tile_expand(l, term.sums, term.sums.axes | term.scale.axes);
    enter_branch(l, build_unary(k->b, OP_NOT, is_usual));
    TileList sums = {(Tile[]){tile_binary(l, OP_MUL, term.sums, term.scale)}, 1, 1};
    leave_branch(l, &sums, &(TileList){&term.sums, 1, 1});
    return (ScaledTile){sums.items[0], tile_select(l, tile_scalar(l, is_usual), term.scale, constant(k, 1))};
}

bool lower_running_max(Block *k, const Op *op) {
    if (!is_quad_max(k, op))
        return false;
    Lowering *l = k->l;
    Reduction *reduction = l->reduction;
    ScaledTile *term = ARENA_NEW(l->arena, ScaledTile);
    *term = with_positive_scale(k, scaled_tile(k, op_operand(op, 1)));
    Tile keep = tile_binary(l, OP_AND, operand_tile(l, op, 0), l->axes[reduction->depth].mask);
    term->sums = tile_select(l, keep, term->sums, constant(k, -INFINITY));
    map_put(&k->maximised, op, term);
    Tile top = tile_binary(l, OP_MUL, fold_terms(l, op, term->sums, tile_scalar(l, block_true(k))), term->scale);
    // A product sums over the quad, so all its terms must be relative to one maximum.
    if (scales_contraction(k, op))
        top = butterfly(l, OP_MAX, top, QUAD_LANES - 1);
    int at = reduction_entry(reduction, op_result(op, 0));
    reduction->before.items[at] = reduction->state.items[at];
    reduction->state.items[at] = tile_binary(l, OP_MAX, reduction->state.items[at], top);
    tile_bind(l, op_result(op, 0), reduction->state.items[at]);
    return true;
}

// ---- The exponential

static Tile tile_fma(Lowering *l, Tile x, Tile y, Tile z) { return tile_apply(l, OP_FMA, TYPE_F32, (Tile[]){x, y, z}); }

/* In base 2, for a shift that is the same along a row. */
static Tile exponent_by_rows(Block *k, ScaledTile term, Tile shift) {
    Lowering *l = k->l;
    Tile log2_e = constant(k, M_LOG2E), zero = constant(k, -0.0);
    Tile sums = tile_expand(l, term.sums, term.sums.axes | term.scale.axes | shift.axes);
    Value *is_moderate = block_true(k);
    for (int s = 0; s < tile_size(l, shift.axes); s++) {
        Value *size = build_unary(k->b, OP_ABS, shift.slots[s]);
        is_moderate = build_binary(k->b, OP_AND, is_moderate, build_binary_int(k->b, OP_LT, size, MODERATE_SHIFT));
    }
    enter_branch(l, build_unary(k->b, OP_NOT, is_moderate));
    // As an fma, the product is rounded as it was for the maximum, and cannot be fused into the difference.
    TileList chosen = {(Tile[]){tile_binary(l, OP_SUB, tile_fma(l, sums, term.scale, zero), shift)}, 1, 1};
    leave_branch(l, &chosen, &(TileList){&sums, 1, 1});
    Tile factor = tile_binary(l, OP_MUL, term.scale, log2_e);
    Tile addend = tile_binary(l, OP_MUL, shift, constant(k, -M_LOG2E));
    factor = tile_select(l, tile_scalar(l, is_moderate), factor, log2_e);
    addend = tile_select(l, tile_scalar(l, is_moderate), addend, zero);
    return tile_fma(l, chosen.items[0], factor, addend);
}

bool lower_shifted_exp(Block *k, const Op *op) {
    if (!is_shifted_exp(k, op))
        return false;
    Lowering *l = k->l;
    const Op *difference = op_operand(op, 0)->op, *max = own_maximum(k, op);
    ScaledTile term = max ? *(ScaledTile *)map_get(&k->maximised, max) : scaled_tile(k, op_operand(difference, 0));
    Tile shift = operand_tile(l, difference, 1), power;
    if (varies_with_quad(k, op_operand(difference, 1))) {
        Tile exponent = tile_fma(l, term.sums, term.scale, tile_apply(l, OP_NEG, TYPE_F32, (Tile[3]){shift}));
        power = tile_apply(l, OP_EXP, TYPE_F32, (Tile[3]){exponent});
    } else {
        power = tile_apply(l, OP_EXP2, TYPE_F32, (Tile[3]){exponent_by_rows(k, term, shift)});
    }
    tile_bind(l, op_result(op, 0), power);
    return true;
}
