/* Beside products, `exp(c · s − m)` and the maximum of `c · s` are most of what the threads do. So both are made cheap:
 *
 *   max(c · s)        =>   c · max(s)                      if c is positive and finite; exact
 *   exp(c · s − m)    =>   exp2(fma(s, c·log₂e, −m·log₂e)) if |m| is moderate
 *
 * The second adds an error of a few ulp of m to the exponent, like the rounding of c · s itself. Each has a branch,
 * rarely taken, to the plain form, so that large and special values give what the plain loops give. */
#include "codegen/lower/matrix/block.h"

#include <math.h>

enum { MODERATE_SHIFT = 256 };

/* value = scale · sums, where the scale is the same in all of a thread's slots. */
typedef struct {
    Value *sums, *scale;
} Scaled;

/* A partial result, and its clamp, have one register for all the slots of their own loop. */
static LoopSet register_loops(const Block *k, const Value *value) {
    const Op *op = value->op;
    if (op && (op->kind == OP_MIN || op->kind == OP_MAX) && value_is_const(op_operand(op, 1)))
        return register_loops(k, op_operand(op, 0));
    LoopSet loops = dependence_of(&k->nest.deps, value);
    return op && op_has(op, ACCUMULATES) ? loops & ~block_bit(k, op_parent(op)) : loops;
}

static LoopSet tiled_loops(const Block *k, const Value *value) {
    LoopSet loops = register_loops(k, value) & k->l->active;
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

/* Whether only ops of this file in the same region take the value, and look through it. */
bool is_bypassed(Block *k, const Op *op) {
    if (op->kind != OP_SUB && !(op->kind == OP_MUL && scaled_of(k, op_result(op, 0)).sums != op_result(op, 0)))
        return false;
    FOR_USES(use, op_result(op, 0)) {
        const Op *user = use->user;
        bool looks_through = op->kind == OP_SUB     ? is_shifted_exp(k, user)
                             : user->kind == OP_SUB ? op_operand(user, 1) != op_result(op, 0) && is_bypassed(k, user)
                                                    : is_quad_max(k, user);
        if (!looks_through || user->parent != op->parent)
            return false;
    }
    return true;
}

static bool scales_contraction(const Block *k, const Op *max) {
    FOR_USES(use, op_result(max, 0))
        if (nest_contraction(&k->nest, use->user))
            return true;
    return false;
}

bool lower_running_max(Block *k, const Op *op) {
    if (!is_quad_max(k, op))
        return false;
    Lowering *l = k->l;
    Reduction *reduction = l->reduction;
    Scaled term = scaled_of(k, op_operand(op, 1));
    Tile sums = tile_of(l, term.sums), scale = tile_of(l, term.scale);
    Tile keep = tile_binary(l, OP_AND, operand_tile(l, op, 0), l->axes[reduction->depth].mask);
    Tile top = tile_binary(l, OP_MUL, fold_terms(l, op, sums, keep), scale);

    Value *is_positive = build_binary(k->b, OP_LT, const_float(k->b->fn, TYPE_F32, 0), scale.slots[0]);
    Value *is_finite = build_binary(k->b, OP_LT, scale.slots[0], const_float(k->b->fn, TYPE_F32, INFINITY));
    enter_branch(l, build_unary(k->b, OP_NOT, build_binary(k->b, OP_AND, is_positive, is_finite)));
    TileList plain = {(Tile[]){fold_terms(l, op, tile_binary(l, OP_MUL, sums, scale), keep)}, 1, 1};
    leave_branch(l, &plain, &(TileList){&top, 1, 1});
    top = plain.items[0];

    // A product sums over the quad, so all its terms must be relative to one maximum.
    if (scales_contraction(k, op))
        top = butterfly(l, OP_MAX, top, QUAD_LANES - 1);
    int at = reduction_entry(reduction, op_result(op, 0));
    reduction->before.items[at] = reduction->state.items[at];
    reduction->state.items[at] = tile_binary(l, OP_MAX, reduction->state.items[at], top);
    tile_bind(l, op_result(op, 0), reduction->state.items[at]);
    return true;
}

static Tile tile_fma(Lowering *l, Tile x, Tile y, Tile z) { return tile_apply(l, OP_FMA, TYPE_F32, (Tile[]){x, y, z}); }

/* The exponent in base 2. The branch leaves the plain difference in the sums, for the same fma to scale. */
static Tile exponent_by_rows(Block *k, Tile sums, Tile scale, Tile shift) {
    Lowering *l = k->l;
    Function *fn = k->b->fn;
    Tile log2_e = tile_scalar(l, const_float(fn, TYPE_F32, M_LOG2E));
    Tile zero = tile_scalar(l, const_float(fn, TYPE_F32, -0.0));
    Tile fast[] = {
        tile_expand(l, sums, sums.axes | scale.axes | shift.axes), tile_binary(l, OP_MUL, scale, log2_e), {0}};
    fast[2] = tile_binary(l, OP_MUL, shift, tile_scalar(l, const_float(fn, TYPE_F32, -M_LOG2E)));
    Value *is_moderate = block_true(k);
    for (int s = 0; s < tile_size(l, shift.axes); s++) {
        Value *size = build_unary(k->b, OP_ABS, shift.slots[s]);
        is_moderate = build_binary(k->b, OP_AND, is_moderate, build_binary_int(k->b, OP_LT, size, MODERATE_SHIFT));
    }
    enter_branch(l, build_unary(k->b, OP_NOT, is_moderate));
    // As an fma, the product is rounded as it was for the maximum, and cannot be fused into the difference.
    Tile plain[] = {tile_binary(l, OP_SUB, tile_fma(l, sums, scale, zero), shift), tile_expand(l, log2_e, fast[1].axes),
                    tile_expand(l, zero, shift.axes)};
    TileList chosen = {plain, COUNT_OF(plain), COUNT_OF(plain)};
    leave_branch(l, &chosen, &(TileList){fast, COUNT_OF(fast), COUNT_OF(fast)});
    return tile_fma(l, chosen.items[0], chosen.items[1], chosen.items[2]);
}

bool lower_shifted_exp(Block *k, const Op *op) {
    if (!is_shifted_exp(k, op))
        return false;
    Lowering *l = k->l;
    const Op *difference = op_operand(op, 0)->op;
    Scaled term = scaled_of(k, op_operand(difference, 0));
    Tile sums = tile_of(l, term.sums), scale = tile_of(l, term.scale), shift = operand_tile(l, difference, 1), power;
    if (varies_with_quad(k, op_operand(difference, 1))) {
        Tile exponent = tile_fma(l, sums, scale, tile_apply(l, OP_NEG, TYPE_F32, (Tile[3]){shift}));
        power = tile_apply(l, OP_EXP, TYPE_F32, (Tile[3]){exponent});
    } else {
        power = tile_apply(l, OP_EXP2, TYPE_F32, (Tile[3]){exponent_by_rows(k, sums, scale, shift)});
    }
    tile_bind(l, op_result(op, 0), power);
    return true;
}
