/* Most of a stencil's guards hold in most slots. In `w + s <= W`, the slot fixes s, and where the range is whole
 * vectors it also fixes how near w can come to its end. What is left then takes few enough predicates to stay in
 * registers.
 *
 * A slot that is out of range may get the wrong answer, which its mask hides. */
#include "codegen/lower/lower.h"

#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/affine.h"

enum { SMALL_NUMBER = 1 << 16 };

static bool is_small(int64_t number) { return number > -SMALL_NUMBER && number < SMALL_NUMBER; }

static const Op *axis_of(const Lowering *l, const Value *value) {
    const Op *loop = value_is_inside(value, l->deps.root) ? value_loop(value) : NULL;
    return loop && loop->kind == OP_GRID && value_is_int(loop_lo(loop), 0) ? loop : NULL;
}

/* The least or the most that a term can be in one slot of a tile over `axes`. */
static Affine bound_of(const Lowering *l, AffineTerm term, LoopSet axes, int slot) {
    const Op *axis = axis_of(l, term.value);
    Tile tile = tile_of(l, term.value);
    if (!axis || (tile.axes & ~axes)) {
        Value *known = tile.axes & ~axes ? term.value : tile_expand(l, tile, axes).slots[slot];
        return affine_of(value_is_const(known) ? known : term.value);
    }
    int depth = loop_depth(&l->deps, axis);
    Layout layout = l->axes[depth].layout;
    int vector = layout.whole_vectors ? layout.vector : 1;
    int place = slot / tile_stride(l, axes, depth) % layout_slots(layout) % vector;
    Affine bound = affine_of(term.factor > 0 ? loop_lo(axis) : loop_hi(axis));
    bound.constant = (int64_t)((Bits)bound.constant + (Bits)(term.factor > 0 ? place : place - vector));
    return bound;
}

/* Whether it is a few small multiples of loops' indices, and at most one dimension, none of which can make it wrap. */
static bool cannot_wrap(const Lowering *l, const Affine *sum) {
    int dimensions = 0;
    for (int i = 0; i < sum->num_terms; i++) {
        const Value *value = sum->terms[i].value;
        bool is_dimension = value_def(value, OP_PARAM) && op_attr(value->op, ATTR_ROLE, ROLE_SCALAR) == ROLE_DIMENSION;
        dimensions += is_dimension;
        if (is_dimension ? sum->terms[i].factor != 1
                         : !value_is_inside(value, l->deps.root) || !is_small(sum->terms[i].factor))
            return false;
    }
    return dimensions <= 1 && is_small(sum->constant);
}

/* Whether high - low is at least `gap`. */
static bool is_apart(const Lowering *l, Value *low, Value *high, int gap, LoopSet axes, int slot) {
    Affine difference = affine_of(high), subtracted = affine_of(low), least = {0};
    for (int i = 0; i < subtracted.num_terms; i++)
        if (affine_factor(&difference, subtracted.terms[i].value))
            return false; // It would cancel unseen, however large it is.
    if (!cannot_wrap(l, &difference) || !cannot_wrap(l, &subtracted) || !affine_add(&difference, &subtracted, -1))
        return false;
    for (int i = 0; i < difference.num_terms; i++) {
        Affine bound = bound_of(l, difference.terms[i], axes, slot);
        if (!cannot_wrap(l, &bound) || !affine_add(&least, &bound, difference.terms[i].factor))
            return false;
    }
    return least.num_terms == 0 && least.constant + difference.constant >= gap;
}

static bool stands_in_stencil(const Op *op) {
    const Op *outer = op_parent(op);
    while (outer && (outer->kind == OP_IF || loop_is_small(outer)) && outer->kind != OP_GRID)
        outer = op_parent(outer);
    return outer && outer->kind == OP_GRID;
}

Tile settle_guard(const Lowering *l, const Op *op, Tile holds) {
    bool orders = op->kind == OP_LT || op->kind == OP_LE || op->kind == OP_IN_RANGE;
    if (!orders || op_operand(op, 0)->type != TYPE_I64 || l->lower_op || l->outer || !stands_in_stencil(op))
        return holds;
    Value *left = op_operand(op, 0), *right = op_operand(op, 1), *zero = const_i64(l->b.fn, 0);
    for (int s = 0; s < tile_size(l, holds.axes); s++)
        if (is_apart(l, left, right, op->kind != OP_LE, holds.axes, s) &&
            (op->kind != OP_IN_RANGE || is_apart(l, zero, left, 0, holds.axes, s)))
            holds.slots[s] = const_bool(l->b.fn, true);
    return holds;
}
