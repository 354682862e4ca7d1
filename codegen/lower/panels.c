/* A `panels` reduce (schedule/survey/panels.h). The block loads each step's operands once, and all its threads read
 * them from shared memory. There are two buffers, and a further step's loads wait in registers:
 *
 *   for each step n:  compute from buffer n % 2;  write step n + 1 to the other;  load step n + 2;  barrier
 *
 * A load stands before the barrier so that the assembler cannot move it down to its use. Only the last steps have
 * masks.
 *
 * Whatever the operand's orientation, a panel has a row for each term, in which each thread's own indices of the side
 * stand together in vectors, and neighbouring threads' vectors side by side. So no read has a bank conflict. A row is
 * padded, so that the writes which transpose an operand have none either.
 *
 * An index past the end of a side repeats one inside it, and its results are never stored. */
#include "codegen/lower/lower.h"

#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/survey/panels.h"
#include "support/numbers.h"

enum {
    STEPS_AHEAD = 2,
    SECTOR_VECTORS = 2,
};

typedef enum { STEP_FULL, STEP_MASKED } Fullness;

/* The places, in a panel's row or among a step's terms, that one thread loads. */
typedef struct {
    Value *first; // An i32.
    int vector, repeat;
    int apart; // From one vector to the next.
} Share;

typedef struct {
    const Op *axis;
    LoopSet bit;
    Layout layout;
    int pitch;
    ValueList operands, panels;
    Share places, terms;
} Side;

typedef struct {
    const Op *reduce;
    int depth, terms, vector;
    Value *lo, *hi;
    Side sides[2];
    LoopSet both;
} Panels;

static int share_slots(Share share) { return share.vector * share.repeat; }
static int share_offset(Share share, int slot) { return slot / share.vector * share.apart + slot % share.vector; }

/* The thread's place among `count` that lie `spacing` apart, times `scale`. */
static Value *thread_digit(Lowering *l, int spacing, int count, int scale) {
    Value *place = thread_place(l, (Layout){.vector = 1, .spread = count, .spacing = spacing, .repeat = 1});
    return build_binary_int(&l->b, OP_MUL, place, scale);
}

static bool lies_along_terms(const Lowering *l, const Panels *p, const Side *side) {
    FOR_OPS(op, loop_body(p->reduce))
        if (op->kind == OP_LOAD && dependence_of(&l->deps, op_result(op, 0)) & side->bit)
            return contiguous_loop(&l->deps, op) == p->reduce;
    return false;
}

/* Neighbouring lanes load neighbouring elements. */
static void share_loads(Lowering *l, const Panels *p, Side *side) {
    int places = (int)layout_tile(side->layout), threads = l->threads;
    if (!lies_along_terms(l, p, side)) {
        int vector = side->layout.vector, lanes = places / vector, rows = threads / lanes;
        side->places = (Share){thread_digit(l, 1, lanes, vector), vector, 1, 0};
        side->terms = (Share){thread_digit(l, lanes, rows, 1), 1, p->terms / rows, rows};
        return;
    }
    // Even without vector accesses a thread takes two terms of a row, which halves the addresses that it keeps.
    int run = SECTOR_VECTORS * p->vector, vector = (int)max_i64(loop_layout(p->reduce).vector, 2), lanes = run / vector;
    int rows = (int)min_i64(threads / lanes, places), runs = threads / lanes / rows;
    side->places = (Share){thread_digit(l, lanes, rows, 1), 1, places / rows, rows};
    Value *first = thread_digit(l, 1, lanes, vector);
    first = build_binary(&l->b, OP_ADD, first, thread_digit(l, lanes * rows, runs, run));
    side->terms = (Share){first, vector, p->terms / run / runs, run * runs};
}

static Panels panels_create(Lowering *l, const Op *reduce) {
    Panels p = {.reduce = reduce,
                .depth = loop_depth(&l->deps, reduce),
                .terms = (int)layout_tile(loop_layout(reduce)),
                .lo = operand_tile(l, reduce, 0).slots[0]};
    p.hi = build_binary(&l->b, OP_MAX, operand_tile(l, reduce, 1).slots[0], p.lo);
    const Op *axis = reduce;
    for (int i = 0; i < 2; i++) {
        do
            axis = op_parent(axis);
        while (loop_layout(axis).spread == 1);
        p.sides[i] = (Side){.axis = axis, .bit = loop_bit(&l->deps, axis), .layout = loop_layout(axis)};
        p.both |= p.sides[i].bit;
    }
    ValueList operands = panel_operands(&l->deps, reduce, p.both, l->arena);
    p.vector = panel_vector(&operands, l->target->vector_bytes);
    for (Side *side = p.sides; side < p.sides + 2; side++) {
        side->pitch = (int)layout_tile(side->layout) + PANEL_PADDING;
        int64_t elements = (int64_t)PANEL_BUFFERS * p.terms * side->pitch;
        VEC_FOR(operand, &operands)
            if (dependence_of(&l->deps, *operand) & side->bit) {
                VEC_PUSH(l->arena, &side->operands, *operand);
                VEC_PUSH(l->arena, &side->panels, declare_array(l, (*operand)->type, SPACE_SHARED, elements, "panel"));
            }
        share_loads(l, &p, side);
    }
    return p;
}

// ---- Loading a step

/* Which of the block's indices of a side stands at this place in a panel's row. */
static Value *index_at(Lowering *l, const Panels *p, const Side *side, Value *place) {
    Builder *b = &l->b;
    if (side->layout.vector == p->vector)
        return place;
    int spread = side->layout.spread;
    Value *thread = build_binary_int(b, OP_AND, build_binary_int(b, OP_SHR, place, log2_i64(p->vector)), spread - 1);
    Value *within = build_binary_int(b, OP_MUL, build_binary_int(b, OP_AND, place, p->vector - 1), spread);
    Value *vectors = build_binary_int(b, OP_AND, place, -p->vector * spread);
    return build_binary(b, OP_ADD, build_binary(b, OP_ADD, vectors, within), thread);
}

/* Gives a loop this thread's share as its slots, all live. Returns the tile for their indices. */
static Tile take_share(Lowering *l, const Op *loop, Share share) {
    Axis *axis = &l->axes[loop_depth(&l->deps, loop)];
    axis->layout = (Layout){.vector = share.vector, .spread = 1, .spacing = 1, .repeat = share.repeat};
    axis->nonempty = const_bool(l->b.fn, true);
    axis->mask = tile_expand(l, tile_scalar(l, axis->nonempty), loop_bit(&l->deps, loop));
    l->active |= axis->mask.axes;
    return tile_new(l, axis->mask.axes);
}

static void bind_index(Lowering *l, const Op *loop, Tile index) {
    tile_bind(l, loop_index(loop), tile_expand(l, index, dependence_of(&l->deps, loop_index(loop))));
}

static void bind_side(Lowering *l, const Panels *p, const Side *side) {
    Builder *b = &l->b;
    Share share = side->places;
    Tile index = take_share(l, side->axis, share);
    Value *tile = l->axis_tiles[loop_depth(&l->deps, side->axis)];
    Value *base =
        build_binary(b, OP_ADD, loop_lo(side->axis), build_binary_int(b, OP_MUL, tile, layout_tile(side->layout)));
    Value *last = build_binary_int(b, OP_ADD, loop_hi(side->axis), -share.vector), *start = NULL;
    for (int s = 0; s < share_slots(share); s++) {
        if (s % share.vector == 0) {
            Value *own = index_at(l, p, side, build_binary_int(b, OP_ADD, share.first, share_offset(share, s)));
            start = build_binary(b, OP_MIN, build_binary(b, OP_ADD, base, build_cast(b, TYPE_I64, own)), last);
        }
        index.slots[s] = build_binary_int(b, OP_ADD, start, s % share.vector);
    }
    bind_index(l, side->axis, index);
}

static void bind_terms(Lowering *l, const Panels *p, Share share, Value *base, Fullness fullness) {
    Builder *b = &l->b;
    Tile index = take_share(l, p->reduce, share), mask = tile_new(l, index.axes);
    Value *left = build_cast(b, TYPE_I32, build_binary_int(b, OP_MIN, build_binary(b, OP_SUB, p->hi, base), p->terms));
    Value *room = build_binary(b, OP_SUB, left, share.first);
    Value *start = build_binary(b, OP_ADD, base, build_cast(b, TYPE_I64, share.first));
    for (int s = 0; s < share_slots(share); s++) {
        index.slots[s] = build_binary_int(b, OP_ADD, start, share_offset(share, s));
        mask.slots[s] = s % min_i64(share.vector, loop_layout(p->reduce).vector)
                            ? mask.slots[s - 1]
                            : build_binary(b, OP_LT, const_i32(b->fn, share_offset(share, s)), room);
    }
    if (fullness == STEP_MASKED)
        l->axes[p->depth].mask = mask;
    bind_index(l, p->reduce, index);
}

/* Lowers again what varies with this side alone, and what the reduce computes for neither, from the grid's top down to
 * the end of `loop`'s body or to `stop`. What no operand needs is left to dce. */
static void lower_side(Lowering *l, const Panels *p, const Side *side, const Op *loop, const Op *stop) {
    if (loop != side->axis)
        lower_side(l, p, side, op_parent(loop), loop);
    for (Op *op = loop_body(loop)->first; op != stop; op = op->next) {
        const Value *value = op->kind == OP_CHECK ? op_operand(op, 0) : op->results.count ? op_result(op, 0) : NULL;
        LoopSet varies = value ? dependence_of(&l->deps, value) & p->both : p->both;
        bool is_own = loop == p->reduce ? !(varies & ~side->bit) : varies == side->bit && op->kind != OP_CHECK;
        if (is_own && !op_pairs_sides(&l->deps, op, p->both))
            lower_op(l, op);
    }
}

static int registers_of(const Side *side) {
    return side->operands.count * share_slots(side->places) * share_slots(side->terms);
}

/* Adds a scalar tile for each register: by operand, then by place, then by term. */
static void load_side(Lowering *outer, const Panels *p, const Side *side, Value *base, Fullness fullness,
                      TileList *loaded) {
    Lowering l = *outer; // With slots and registers of its own.
    l.tiles = (Map){.arena = l.arena};
    l.outer = outer;
    bind_side(&l, p, side);
    bind_terms(&l, p, side->terms, base, fullness);
    lower_side(&l, p, side, p->reduce, NULL);
    VEC_FOR(operand, &side->operands) {
        Tile tile = tile_of(&l, *operand);
        tile = tile_expand(&l, tile, tile.axes | side->bit | (LoopSet)1 << p->depth);
        for (int s = 0; s < tile_size(&l, tile.axes); s++)
            VEC_PUSH(l.arena, loaded, tile_scalar(&l, tile.slots[s]));
    }
}

/* Where a step's buffer starts. */
static Value *buffer_start(Lowering *l, const Panels *p, const Side *side, Value *step) {
    Value *buffer = build_binary_int(&l->b, OP_AND, build_cast(&l->b, TYPE_I32, step), PANEL_BUFFERS - 1);
    return build_binary_int(&l->b, OP_MUL, buffer, (int64_t)p->terms * side->pitch);
}

static void write_side(Lowering *l, const Panels *p, const Side *side, Value *step, const Tile *loaded) {
    Builder *b = &l->b;
    Value *start =
        build_binary(b, OP_ADD, build_binary_int(b, OP_MUL, side->terms.first, side->pitch), side->places.first);
    start = build_binary(b, OP_ADD, start, buffer_start(l, p, side, step));
    int places = share_slots(side->places), terms = share_slots(side->terms);
    for (int i = 0; i < side->panels.count; i++)
        for (int place = 0; place < places; place += side->places.vector)
            for (int term = 0; term < terms; term++) {
                int further = share_offset(side->terms, term) * side->pitch + share_offset(side->places, place);
                Value *offset = build_binary_int(b, OP_ADD, start, further);
                Op *write =
                    build_op(b, OP_WRITE, (Value *[]){side->panels.items[i], const_bool(b->fn, true), offset}, 3);
                for (int k = 0; k < side->places.vector; k++)
                    op_add_operand(write, loaded[(i * places + place + k) * terms + term].slots[0]);
            }
}

// ---- Using a step

static void read_side(Lowering *l, const Panels *p, const Side *side, Value *step, Value *term) {
    Builder *b = &l->b;
    Value *start = build_binary_int(b, OP_MUL, thread_place(l, side->layout), p->vector);
    start = build_binary(b, OP_ADD, start, buffer_start(l, p, side, step));
    start = build_binary(b, OP_ADD, start, build_binary_int(b, OP_MUL, term, side->pitch));
    for (int i = 0; i < side->operands.count; i++) {
        Value *operand = side->operands.items[i];
        Tile tile = tile_new(l, dependence_of(&l->deps, operand));
        for (int s = 0; s < layout_slots(side->layout); s += p->vector) {
            Value *offset = build_binary_int(b, OP_ADD, start, (int64_t)s * side->layout.spread);
            Op *read = build_op(b, OP_READ, (Value *[]){side->panels.items[i], const_bool(b->fn, true), offset}, 3);
            for (int k = 0; k < p->vector; k++)
                tile.slots[s + k] = op_add_result(read, operand->type);
        }
        tile_bind(l, operand, tile);
    }
}

static Value *step_base(Lowering *l, const Panels *p, Value *step) {
    return build_binary(&l->b, OP_ADD, p->lo, build_binary_int(&l->b, OP_MUL, step, p->terms));
}

/* `term` is an i32. */
static void use_term(Lowering *l, const Panels *p, Value *step, Value *term) {
    LoopSet active = l->active;
    Tile index = take_share(l, p->reduce, (Share){.vector = 1, .repeat = 1});
    Value *base = step_base(l, p, step);
    index.slots[0] = build_binary(&l->b, OP_ADD, base, build_cast(&l->b, TYPE_I64, term));
    bind_index(l, p->reduce, index);
    for (int i = 0; i < 2; i++)
        read_side(l, p, &p->sides[i], step, term);
    FOR_OPS(op, loop_body(p->reduce)) {
        const Value *value = op->results.count ? op_result(op, 0) : op_operand(op, 0);
        if (op_pairs_sides(&l->deps, op, p->both) || !(dependence_of(&l->deps, value) & p->both))
            lower_op(l, op);
    }
    l->active = active;
}

/* The operands of both sides. */
static TileList load_step(Lowering *l, const Panels *p, Value *step, Fullness fullness) {
    Value *base = step_base(l, p, step);
    TileList loaded = {0};
    for (int i = 0; i < 2; i++)
        load_side(l, p, &p->sides[i], base, fullness, &loaded);
    return loaded;
}

/* Writes the step that waits in registers, and loads the one after it. */
static void advance(Lowering *l, const Panels *p, Value *step, Fullness fullness, TileList *waiting) {
    write_side(l, p, &p->sides[0], step, waiting->items);
    write_side(l, p, &p->sides[1], step, waiting->items + registers_of(&p->sides[0]));
    *waiting = load_step(l, p, build_binary_int(&l->b, OP_ADD, step, 1), fullness);
    emit_barrier(l, SCOPE_BLOCK, PHASE_BOTH);
}

static void use_some_terms(Lowering *l, const Panels *p, Value *step, TileList *state) {
    Value *left = build_binary(&l->b, OP_SUB, p->hi, step_base(l, p, step));
    Op *loop = build_loop(&l->b, OP_SCAN, const_i64(l->b.fn, 0), build_binary_int(&l->b, OP_MIN, left, p->terms), NULL);
    enter_loop(l, loop, state);
    use_term(l, p, step, build_cast(&l->b, TYPE_I32, loop_index(loop)));
    leave_loop(l, const_bool(l->b.fn, true), state);
}

static TileList joined(const Lowering *l, const TileList *first, const TileList *second) {
    TileList both = {0};
    VEC_FOR(tile, first)
        VEC_PUSH(l->arena, &both, *tile);
    VEC_FOR(tile, second)
        VEC_PUSH(l->arena, &both, *tile);
    return both;
}

static void split(const TileList *both, TileList *first, TileList *second) {
    *first = (TileList){both->items, first->count, first->count};
    *second = (TileList){both->items + first->count, second->count, second->count};
}

static void run_steps(Lowering *l, const Panels *p, Value *lo, Value *hi, Fullness fullness, TileList *state,
                      TileList *waiting) {
    Op *loop = build_loop(&l->b, OP_SCAN, lo, hi, NULL);
    TileList carried = joined(l, state, waiting);
    enter_loop(l, loop, &carried);
    split(&carried, state, waiting);
    if (fullness == STEP_MASKED)
        use_some_terms(l, p, loop_index(loop), state);
    for (int term = 0; fullness == STEP_FULL && term < p->terms; term++)
        use_term(l, p, loop_index(loop), const_i32(l->b.fn, term));
    advance(l, p, build_binary_int(&l->b, OP_ADD, loop_index(loop), 1), fullness, waiting);
    carried = joined(l, state, waiting);
    leave_loop(l, const_bool(l->b.fn, true), &carried);
    split(&carried, state, waiting);
}

bool lower_panels(Lowering *l, const Op *reduce, TileList *state) {
    if (!op_has_attr(reduce, ATTR_PANELS) || loop_polls_faults(l, reduce))
        return false;
    Builder *b = &l->b;
    Panels p = panels_create(l, reduce);
    Value *zero = const_i64(b->fn, 0), *extent = build_binary(b, OP_SUB, p.hi, p.lo);
    Value *steps = build_cdiv(b, extent, const_i64(b->fn, p.terms));
    Value *full = build_binary_int(b, OP_ADD, build_binary_int(b, OP_SHR, extent, log2_i64(p.terms)), -STEPS_AHEAD);
    full = build_binary_int(b, OP_MAX, full, 0);
    TileList waiting = load_step(l, &p, zero, STEP_MASKED);
    advance(l, &p, zero, STEP_MASKED, &waiting);
    run_steps(l, &p, zero, full, STEP_FULL, state, &waiting);
    run_steps(l, &p, full, steps, STEP_MASKED, state, &waiting);
    return true;
}
