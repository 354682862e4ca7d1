#include "codegen/lower/steps.h"

#include <assert.h>

/* One carry's part of a step. A tile that is left out has no slots, and does nothing. */
typedef struct {
    Tile term, scale, keep;
} Part;

static Part take_part(const Carry *carry, const Tile **tiles) {
    Part part = {.term = *(*tiles)++};
    if (carry->scales)
        part.scale = *(*tiles)++;
    if (carry->resets)
        part.keep = *(*tiles)++;
    return part;
}

static void put_part(Lowering *l, const Carry *carry, Part part, TileList *step) {
    VEC_PUSH(l->arena, step, part.term);
    if (carry->scales)
        VEC_PUSH(l->arena, step, part.scale);
    if (carry->resets)
        VEC_PUSH(l->arena, step, part.keep);
}

static Tile merge(Lowering *l, const Carry *carry, Tile earlier, Tile later) {
    if (!carry->merges)
        return earlier;
    if (!carry->contest)
        return tile_binary(l, monoid_op(carry->monoid), earlier, later);
    OpKind test = carry->contest->kind;
    Tile wins =
        carry->monoid == MONOID_MAX ? tile_binary(l, test, earlier, later) : tile_binary(l, test, later, earlier);
    return tile_select(l, wins, later, earlier);
}

static Tile apply_part(Lowering *l, const Carry *carry, Part part, Tile value) {
    if (carry->scales)
        value = tile_binary(l, OP_MUL, part.scale, value);
    value = merge(l, carry, value, part.term);
    return carry->resets ? tile_select(l, part.keep, value, part.term) : value;
}

TileList step_apply(const Batch *batch, TileList step, TileList values) {
    TileList results = {0};
    const Tile *tiles = step.items, *value = values.items;
    VEC_FOR(carry, &batch->carries)
        VEC_PUSH(batch->l->arena, &results, apply_part(batch->l, *carry, take_part(*carry, &tiles), *value++));
    return results;
}

TileList step_compose(const Batch *batch, TileList first, TileList second) {
    Lowering *l = batch->l;
    TileList both = {0};
    const Tile *firsts = first.items, *seconds = second.items;
    VEC_FOR(carry, &batch->carries) {
        Part a = take_part(*carry, &firsts), b = take_part(*carry, &seconds);
        a.term = apply_part(l, *carry, b, a.term);
        if ((*carry)->scales)
            a.scale = tile_binary(l, OP_MUL, a.scale, b.scale);
        if ((*carry)->resets)
            a.keep = tile_binary(l, OP_AND, a.keep, b.keep);
        put_part(l, *carry, a, &both);
    }
    return both;
}

// ---- From the source's expression to a step

typedef struct {
    Lowering *l;
    const Recurrence *recurrence;
    const Carry *carry;
    Map parts;
} Reader;

/* Adding -0.0 changes no float, not even a zero's sign. */
static Part completed(const Reader *r, Part part) {
    Function *fn = r->l->b.fn;
    Type type = r->carry->before->type;
    bool adds_floats = type_is_float(type) && r->carry->monoid == MONOID_ADD;
    if (!part.term.slots)
        part.term =
            tile_scalar(r->l, adds_floats ? const_float(fn, type, -0.0) : const_identity(fn, r->carry->monoid, type));
    if (!part.scale.slots)
        part.scale = tile_scalar(r->l, const_int(fn, type, 1));
    if (!part.keep.slots)
        part.keep = tile_scalar(r->l, const_bool(fn, true));
    return part;
}

static Part chosen(const Reader *r, Tile condition, Part yes, Part no) {
    yes = completed(r, yes);
    no = completed(r, no);
    yes.term = tile_select(r->l, condition, yes.term, no.term);
    yes.scale = tile_select(r->l, condition, yes.scale, no.scale);
    yes.keep = tile_select(r->l, condition, yes.keep, no.keep);
    return yes;
}

static Part merged(const Reader *r, Part part, Tile x) {
    part.term = part.term.slots ? merge(r->l, r->carry, part.term, x) : x;
    return part;
}

static Part scaled(const Reader *r, Part part, Tile x) {
    part.scale = part.scale.slots ? tile_binary(r->l, OP_MUL, part.scale, x) : x;
    if (part.term.slots)
        part.term = tile_binary(r->l, OP_MUL, part.term, x);
    return part;
}

static Part read_part(Reader *r, Value *value);

static Part read_select(Reader *r, const Op *op) {
    Lowering *l = r->l;
    if (!value_needs(r->recurrence, op_operand(op, 0), r->carry)) {
        Part yes = read_part(r, op_operand(op, 1)), no = read_part(r, op_operand(op, 2));
        return chosen(r, operand_tile(l, op, 0), yes, no);
    }
    Part part = {.term = operand_tile(l, op, op_operand(op, 1) == r->carry->before ? 2 : 1)};
    return r->carry->contest ? chosen(r, tile_binary(l, OP_EQ, part.term, part.term), part, (Part){0}) : part;
}

static Part read_op(Reader *r, const Op *op) {
    if (op->kind == OP_SELECT)
        return read_select(r, op);
    Lowering *l = r->l;
    int carried = 0;
    while (!value_needs(r->recurrence, op_operand(op, carried), r->carry))
        carried++;
    Part part = read_part(r, op_operand(op, carried));
    Type type = r->carry->before->type;
    Tile minus_one = tile_scalar(l, const_int(l->b.fn, type, -1));
    if (op->kind == OP_NEG)
        return scaled(r, part, minus_one);
    if (op->kind == OP_FMA && carried == 2)
        return merged(r, part, tile_binary(l, OP_MUL, operand_tile(l, op, 0), operand_tile(l, op, 1)));
    Tile other = operand_tile(l, op, 1 - carried);
    if (op->kind == OP_FMA)
        return merged(r, scaled(r, part, other), operand_tile(l, op, 2));
    if (op->kind == OP_SUB && carried == 1)
        return merged(r, scaled(r, part, minus_one), other);
    if (op->kind == OP_SUB)
        return merged(r, part, tile_apply(l, OP_NEG, type, (Tile[3]){other}));
    return op->kind == OP_MUL && r->carry->scales ? scaled(r, part, other) : merged(r, part, other);
}

static Part read_part(Reader *r, Value *value) {
    if (value == r->carry->before)
        return (Part){0};
    if (!value_needs(r->recurrence, value, r->carry))
        return (Part){.term = tile_of(r->l, value), .keep = tile_scalar(r->l, const_bool(r->l->b.fn, false))};
    Part *part = map_get(&r->parts, value);
    if (!part) {
        part = ARENA_NEW(r->l->arena, Part);
        *part = read_op(r, value->op);
        map_put(&r->parts, value, part);
    }
    return *part;
}

TileList step_of_slots(const Batch *batch, int depth) {
    Lowering *l = batch->l;
    TileList step = {0};
    VEC_FOR(carry, &batch->carries) {
        Reader r = {l, batch->recurrence, *carry, {.arena = l->arena}};
        int first = step.count;
        put_part(l, *carry, chosen(&r, l->axes[depth].mask, read_part(&r, (*carry)->after), (Part){0}), &step);
        for (int i = first; i < step.count; i++)
            step.items[i] = tile_expand(l, step.items[i], dependence_of(&l->deps, (*carry)->before) & l->active);
    }
    return step;
}

// ---- Across lanes

TileList tiles_select(Lowering *l, Value *condition, TileList yes, TileList no) {
    assert(yes.count == no.count);
    TileList results = {0};
    for (int i = 0; i < yes.count; i++)
        VEC_PUSH(l->arena, &results, tile_select(l, tile_scalar(l, condition), yes.items[i], no.items[i]));
    return results;
}

TileList tiles_from_place(Lowering *l, TileList tiles, Layout lanes, Value *place) {
    if (lanes.spread == 1)
        return tiles;
    Builder *b = &l->b;
    Value *others = build_binary_int(b, OP_AND, l->thread, (l->target->lanes - 1) & ~layout_thread_bits(lanes));
    place = build_binary_int(b, OP_MUL, build_binary_int(b, OP_AND, place, lanes.spread - 1), lanes.spacing);
    Value *lane = build_binary(b, OP_OR, others, place);
    TileList moved = {0};
    VEC_FOR(tile, &tiles)
        VEC_PUSH(l->arena, &moved, tile_shuffle(l, OP_SHUFFLE, *tile, lane));
    return moved;
}

TileList step_scan_lanes(const Batch *batch, TileList step, Layout lanes) {
    Lowering *l = batch->l;
    Value *place = thread_place(l, lanes);
    for (int distance = 1; distance < lanes.spread; distance *= 2) {
        TileList earlier = tiles_from_place(l, step, lanes, build_binary_int(&l->b, OP_ADD, place, -distance));
        TileList both = step_compose(batch, earlier, step);
        step = tiles_select(l, build_binary_int(&l->b, OP_LT, place, distance), step, both);
    }
    return step;
}
