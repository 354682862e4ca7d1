#include "codegen/schedule/transfers/runs.h"

#include "compiler/ir/multiple.h"

/* Whether the window is sliced on the axis that is `back` from its last. */
static bool is_sliced(const Window *window, int back) {
    int axis = array_rank(window->array) - 1 - back;
    return axis >= 0 && window->sliced_axes >> axis & 1;
}

static bool is_whole(const Window *window, int back, const Value *size) {
    return array_size(window->array, array_rank(window->array) - 1 - back) == size;
}

bool transfer_has_runs(const Transfer *t) {
    return !array_is_strided(t->from.array) && !array_is_strided(t->to.array) && is_sliced(&t->from, 0) &&
           is_sliced(&t->to, 0);
}

static RunSide build_side(Builder *b, const Window *window, int num_sizes) {
    RunSide side = {.array = window->array, .offset = const_i64(b->fn, 0)};
    Value *stride = const_i64(b->fn, 1);
    for (int axis = array_rank(window->array) - 1; axis >= 0; axis--) {
        if (window->sliced_axes >> axis & 1)
            side.strides[--num_sizes] = stride;
        side.offset = build_binary(b, OP_ADD, side.offset, build_binary(b, OP_MUL, window->starts[axis], stride));
        if (axis > 0)
            stride = build_binary(b, OP_MUL, stride, array_size(window->array, axis));
    }
    return side;
}

Runs build_runs(Builder *b, const Transfer *t) {
    Runs runs = {.num_outer = t->num_sizes - 1, .length = t->sizes[t->num_sizes - 1]};
    runs.from = build_side(b, &t->from, t->num_sizes);
    runs.to = build_side(b, &t->to, t->num_sizes);
    for (int back = 0; is_sliced(&t->from, back + 1) && is_sliced(&t->to, back + 1); back++) {
        const Value *size = t->sizes[runs.num_outer];
        if (!is_whole(&t->from, back, size) || !is_whole(&t->to, back, size))
            break;
        runs.length = build_binary(b, OP_MUL, t->sizes[--runs.num_outer], runs.length);
    }
    for (int i = 0; i < runs.num_outer; i++)
        runs.counts[i] = t->sizes[i];
    return runs;
}

Value *build_transfer_moves(Builder *b, const Transfer *t) {
    Value *moves = t->predicate;
    for (int i = 0; i < t->num_sizes; i++)
        moves = build_binary(b, OP_AND, moves, build_binary(b, OP_LT, const_i64(b->fn, 0), t->sizes[i]));
    return moves;
}

/* The values that must be multiples of a tile for every run to start and end on one. */
static ValueList runs_measures(const Runs *runs, Arena *arena) {
    ValueList measures = {0};
    VEC_PUSH(arena, &measures, runs->from.offset);
    VEC_PUSH(arena, &measures, runs->to.offset);
    VEC_PUSH(arena, &measures, runs->length);
    for (int i = 0; i < runs->num_outer; i++) {
        VEC_PUSH(arena, &measures, runs->from.strides[i]);
        VEC_PUSH(arena, &measures, runs->to.strides[i]);
    }
    return measures;
}

/* What rests on `aligned` is tested all the same, so that a broken promise cannot reach the copy engine. */
Value *build_runs_aligned(Builder *b, const Runs *runs) {
    Arena arena = {0};
    ValueList measures = runs_measures(runs, &arena);
    int tile = tile_elements(runs->from.array);
    Value *bits = const_i64(b->fn, 0);
    VEC_FOR(measure, &measures)
        if (known_multiple(*measure) < tile)
            bits = build_binary(b, OP_OR, bits, *measure);
    arena_release(&arena);
    return build_binary_int(b, OP_EQ, build_binary_int(b, OP_AND, bits, tile - 1), 0);
}

/* Follows the operands that are least aligned, as far as a value that the source names. */
static const Value *find_obstacle(const Value *value) {
    while (!value->name && value->op && op_has(value->op, ELEMENTWISE) && value->op->kind != OP_ALIGNED) {
        const Op *op = value->op;
        const Value *x = op_operand(op, op->kind == OP_SELECT), *y = op_operand(op, op->operands.count - 1);
        bool is_sum = op->kind == OP_ADD || op->kind == OP_SUB;
        if (op->kind == OP_MUL && value_def(y, OP_PARAM))
            return y; // A row's length, which would align every row.
        value = promised_multiple(y) < promised_multiple(x) && (is_sum || !value_is_const(y)) ? y : x;
    }
    return value;
}

static const char *describe(const Value *value, Arena *arena) {
    if (value->name)
        return arena_printf(arena, "'%s'", value->name);
    if (value_is_const(value))
        return arena_printf(arena, "the constant %lld", (long long)value->bits);
    if (value_def(value, OP_ALIGNED))
        return "too weak an 'aligned'";
    const char *array = value_def(value, OP_LOAD) ? access_array(value->op)->name : NULL;
    return array ? arena_printf(arena, "an element of '%s'", array) : "a computed value";
}

void remark_alignment(Builder *b, const Transfer *t) {
    if (!transfer_has_runs(t)) {
        function_remark(b->fn, b->span, "the transfer is a plain copy: its elements are not known to be adjacent");
        return;
    }
    Arena arena = {0};
    Runs runs = build_runs(b, t);
    ValueList measures = runs_measures(&runs, &arena);
    const Value *obstacle = NULL;
    VEC_FOR(measure, &measures)
        if (!obstacle && promised_multiple(*measure) < tile_elements(t->from.array))
            obstacle = find_obstacle(*measure);
    if (obstacle)
        function_remark(b->fn, b->span,
                        "the transfer is not proved tile-aligned, so the kernel tests it: %s stands in the way",
                        describe(obstacle, &arena));
    else
        function_remark(b->fn, b->span, "the transfer is proved tile-aligned");
    arena_release(&arena);
}
