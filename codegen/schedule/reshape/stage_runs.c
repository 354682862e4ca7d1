/* A run of short rows is one stretch of memory, which a warp can move by vectors between device and shared memory.
 *
 *   grid %i in 0..%M {              grid %run in 0..cdiv(%M, %R) {
 *     reduce %j in 0..%N {            each %e in 0..%R * %N { %own[%e] = %x[0, %run * %R * %N + %e] }
 *       load %x[%i, %j]       =>      each %i in 0..%R {
 *                                       reduce %j in 0..%N {
 *                                         load %own[%i * %N + %j]
 *
 * Rows that are written go back the same way. */
#include "codegen/schedule/reshape/stage_runs.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

/* Earlier axes have index 0 where merge_axes.c has folded them into the point's. */
static bool touches_own_row(const Survey *s, const Op *access) {
    const Value *array = access_array(access);
    int last = array_rank(array) - 1;
    bool is_own = last > 0 && access->kind != OP_ATOMIC && access_index(access, last - 1) == loop_index(s->grid) &&
                  array_size(array, last) == loop_hi(s->main);
    for (int axis = 0; axis < last - 1; axis++)
        is_own &= value_is_int(access_index(access, axis), 0);
    return is_own && array_space(array) == SPACE_DEVICE && !array_is_strided(array);
}

/* Whether it is sure to touch all of that row, which must then be inside the array. */
static bool sweeps_row(const Survey *s, const Op *access) {
    const Op *loop = op_parent(access);
    return survey_team_of(s, access) == loop && op_parent(loop) == s->grid &&
           (loop->kind != OP_SCAN || op_has_attr(loop, ATTR_ASSOCIATIVE)) &&
           value_is_int(access_predicate(access), 1) &&
           access_index(access, access_num_indices(access) - 1) == loop_index(loop);
}

/* Whether the input is done with each element by the time that the sweep stores the same one. */
static bool can_overwrite(const Survey *s, const Op *sweep, const Value *input) {
    const Op *loop = op_parent(sweep);
    bool can = !op_may_write(s->grid, input) && input->type == access_array(sweep)->type, is_past = false;
    VEC_FOR(access, &s->accesses) {
        const Op *op = access->op;
        is_past |= op == sweep;
        if (access_array(op) == input)
            can &= !is_past && (!op_is_within(op, loop) || access_index(op, array_rank(input) - 1) == loop_index(loop));
    }
    return can;
}

static const Value *find_overwritten(const Survey *s, const Op *sweep, const StagedList *list) {
    VEC_FOR(input, list) {
        bool is_free = sweep->kind == OP_STORE;
        VEC_FOR(other, list)
            is_free &= other->overwrites != input->array;
        if (is_free && can_overwrite(s, sweep, input->array))
            return input->array;
    }
    return NULL;
}

StagedList find_staged(const Survey *s) {
    StagedList list = {0};
    Map seen = {.arena = s->arena};
    VEC_FOR(first, &s->accesses) {
        Value *array = access_array(first->op);
        if (map_get(&seen, array))
            continue;
        map_put(&seen, array, array);
        bool can = touches_own_row(s, first->op) && sweeps_row(s, first->op);
        VEC_FOR(access, &s->accesses)
            can &= access_array(access->op) != array || touches_own_row(s, access->op);
        Staged staged = {array, first->op->kind == OP_LOAD, op_may_write(s->grid, array), NULL};
        if (can) {
            staged.overwrites = find_overwritten(s, first->op, &list);
            VEC_PUSH(s->arena, &list, staged);
        }
    }
    return list;
}

typedef struct {
    const Survey *s;
    Builder b;            // In the run's body.
    Value *start, *count; // Of its elements.
    int64_t capacity;
    Map scratch; // Of each array.
} Run;

static void copy_run(Run *run, const Staged *staged, OpKind device_access) {
    const Target *target = run->s->target;
    Value *zero = const_i64(run->b.fn, 0), *always = const_bool(run->b.fn, true), *indices[MAX_RANK];
    Op *loop = build_loop(&run->b, OP_EACH, zero, run->count, "element");
    Builder b = builder_at_end(loop_body(loop), run->b.span);
    Value *element = loop_index(loop), *own = map_get(&run->scratch, staged->array);
    int last = array_rank(staged->array) - 1;
    for (int axis = 0; axis < last; axis++)
        indices[axis] = zero;
    indices[last] = build_binary(&b, OP_ADD, run->start, element);
    if (device_access == OP_LOAD)
        build_store(&b, own, always, &element, build_load(&b, staged->array, always, indices));
    else
        build_store(&b, staged->array, always, indices, build_load(&b, own, always, &element));
    build_yield(&b, NULL, 0);
    int vector = target->vector_bytes / type_bytes(staged->array->type);
    int repeat = (int)cdiv_i64(run->capacity, (int64_t)vector * target->lanes);
    loop_set_layout(loop, (Layout){vector, target->lanes, .spacing = 1, .repeat = repeat, .steps = 1});
}

static void redirect(const Survey *s, const Staged *staged, Value *own, Value *row_start) {
    VEC_FOR(access, &s->accesses) {
        Op *op = access->op;
        if (access_array(op) != staged->array)
            continue;
        Builder b = builder_before(op);
        int last = access_num_indices(op) - 1;
        op_set_operand(op, OFFSET_OPERAND + last, build_binary(&b, OP_ADD, row_start, access_index(op, last)));
        for (int axis = 0; axis < last; axis++)
            op_remove_operand(op, OFFSET_OPERAND);
        op_set_operand(op, 0, own);
    }
}

Op *stage_runs(const Survey *s, Builder *host, Value *length, Value *run_rows, int64_t capacity) {
    Op *rows = s->grid;
    Builder before = builder_before(rows);
    Value *runs = build_cdiv(host, build_extent(host, rows), run_rows), *size = const_i64(host->fn, capacity);
    Op *grid = build_loop(&before, OP_GRID, loop_lo(rows), runs, "run");
    Run run = {s, builder_at_end(loop_body(grid), rows->span), .capacity = capacity, .scratch.arena = s->arena};
    Value *first = build_binary(&run.b, OP_MUL, loop_index(grid), run_rows);
    Value *num_rows = build_binary(&run.b, OP_MIN, build_binary(&run.b, OP_SUB, loop_hi(rows), first), run_rows);
    run.start = build_binary(&run.b, OP_MUL, first, length);
    run.count = build_binary(&run.b, OP_MUL, num_rows, length);

    StagedList list = find_staged(s);
    Builder inner = builder_before(loop_body(rows)->first);
    Value *stand_in = build_stand_in(&inner);
    value_replace(loop_index(rows), stand_in);
    op_replace(stand_in->op, build_binary(&inner, OP_ADD, first, loop_index(rows)));
    Value *row_start = build_binary(&inner, OP_MUL, loop_index(rows), length);
    VEC_FOR(staged, &list) {
        Value *own = staged->overwrites ? map_get(&run.scratch, staged->overwrites)
                                        : build_scratch(&run.b, staged->array->type, SPACE_POINT, &size, 1);
        own->name = staged->array->name;
        map_put(&run.scratch, staged->array, own);
        redirect(s, staged, own, row_start);
        if (staged->is_loaded)
            copy_run(&run, staged, OP_LOAD);
    }
    op_move(rows, loop_body(grid), NULL);
    op_set_operand(rows, 1, num_rows);
    VEC_FOR(staged, &list)
        if (staged->is_stored)
            copy_run(&run, staged, OP_STORE);
    build_yield(&run.b, NULL, 0);
    return grid;
}
