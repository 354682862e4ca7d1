#include "codegen/schedule/transfers/copies.h"

#include "compiler/ir/multiple.h"

Builder enter_new_loop(Op *loop) {
    Builder inner = builder_at_end(loop_body(loop), loop->span);
    inner.before = build_yield(&inner, (Value *[]){const_bool(inner.fn, true)}, loop->kind == OP_SCAN);
    return inner;
}

static Builder enter_each(Builder *b, Value *lo, Value *hi, const char *name, Value **index) {
    Op *loop = build_loop(b, OP_EACH, lo, hi, name);
    *index = loop_index(loop);
    return enter_new_loop(loop);
}

static void window_indices(Builder *b, const Window *window, Value *const *steps, Value **indices) {
    for (int axis = 0; axis < array_rank(window->array); axis++) {
        indices[axis] = window->starts[axis];
        if (window->sliced_axes >> axis & 1)
            indices[axis] = build_binary(b, OP_ADD, indices[axis], *steps++);
    }
}

/* The outermost loop runs only if `runs`, and the accesses only if `moves`. */
static void build_nest(Builder *b, const Transfer *t, Value *runs, Value *moves) {
    Value *zero = const_i64(b->fn, 0), *steps[MAX_RANK] = {0}, *from[MAX_RANK], *to[MAX_RANK];
    Builder at = *b;
    for (int i = 0; i < t->num_sizes; i++)
        at = enter_each(&at, zero, i ? t->sizes[i] : build_select(&at, runs, t->sizes[i], zero), "element", &steps[i]);
    window_indices(&at, &t->from, steps, from);
    window_indices(&at, &t->to, steps, to);
    build_store(&at, t->to.array, moves, to, build_load(&at, t->from.array, moves, from));
}

/* A transfer that faults, or is empty, runs no step of its outermost loop. */
void build_element_copy(Builder *b, const Transfer *t) {
    Value *moves = build_transfer_moves(b, t);
    build_nest(b, t, moves, t->num_sizes ? const_bool(b->fn, true) : moves);
}

void build_masked_copy(Builder *b, const Transfer *t) { build_nest(b, t, const_bool(b->fn, true), t->predicate); }

static void flat_indices(Builder *b, const Value *array, Value *offset, Value *element, Value **indices) {
    for (int axis = 0; axis < array_rank(array); axis++)
        indices[axis] = const_i64(b->fn, 0);
    indices[array_rank(array) - 1] = build_binary(b, OP_ADD, offset, element);
}

static void build_elements(Builder *b, FlatCopy copy, Value *first) {
    Value *element, *always = const_bool(b->fn, true), *from[MAX_RANK], *to[MAX_RANK];
    Builder inner = enter_each(b, first, copy.length, "element", &element);
    flat_indices(&inner, copy.from, copy.from_offset, element, from);
    flat_indices(&inner, copy.to, copy.to_offset, element, to);
    build_store(&inner, copy.to, always, to, build_load(&inner, copy.from, always, from));
}

/* The mask shows the scheduler that the value is a multiple. `rest` gathers what it took off. */
static Value *round_down(Builder *b, Value *value, int multiple, Value **rest) {
    if (known_multiple(value) < multiple)
        *rest = build_binary(b, OP_OR, *rest, build_binary_int(b, OP_AND, value, multiple - 1));
    return build_binary_int(b, OP_AND, value, -multiple);
}

void build_flat_copy(Builder *b, FlatCopy copy) {
    int tile = tile_elements(copy.from);
    Value *zero = const_i64(b->fn, 0), *rest = zero;
    FlatCopy vectors = copy;
    vectors.from_offset = round_down(b, copy.from_offset, tile, &rest);
    vectors.to_offset = round_down(b, copy.to_offset, tile, &rest);
    Value *length = build_select(b, build_binary_int(b, OP_EQ, rest, 0), copy.length, zero);
    vectors.length = round_down(b, length, tile, &rest);
    if (!value_is_int(vectors.length, 0))
        build_elements(b, vectors, zero);
    if (!value_is_int(rest, 0))
        build_elements(b, copy, vectors.length);
}

void build_for_runs(Builder *b, const Transfer *t, RunBuilder *build, void *context) {
    Runs runs = build_runs(b, t);
    Value *zero = const_i64(b->fn, 0), *moves = build_transfer_moves(b, t);
    FlatCopy copy = {t->from.array, t->to.array, runs.from.offset, runs.to.offset, NULL};
    Builder at = *b;
    for (int i = 0; i < runs.num_outer; i++) {
        Value *run;
        at = enter_each(&at, zero, build_select(&at, moves, runs.counts[i], zero), "run", &run);
        moves = const_bool(b->fn, true);
        Value *from = build_binary(&at, OP_MUL, run, runs.from.strides[i]);
        Value *to = build_binary(&at, OP_MUL, run, runs.to.strides[i]);
        copy.from_offset = build_binary(&at, OP_ADD, copy.from_offset, from);
        copy.to_offset = build_binary(&at, OP_ADD, copy.to_offset, to);
    }
    copy.length = build_select(&at, moves, runs.length, zero);
    build(&at, copy, context);
}
