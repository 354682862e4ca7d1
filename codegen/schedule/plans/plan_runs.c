/* A schedule for many short rows that do not fill whole vectors. A run of such rows is one stretch of memory, so a warp
 * moves it by vectors between device and shared memory, and there each lane works through rows of its own.
 *
 *   grid %i in 0..%M {                      grid %run in 0..cdiv(%M, %R) {
 *     reduce %j in 0..%N {                    each %e in 0..%R * %N { store %own[%e] = load %x[0, %run * %R * %N + %e]
 * } load %x[%i, %j]             =>        each %i in 0..%R { reduce %j in 0..%N { load %own[%i * %N + %j]
 *
 * Rows that are written go back the same way. Lanes meet in no bank of shared memory more than twice, since rows that
 * are whole vectors take another schedule. */
#include "codegen/schedule/plans/plans.h"

#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_WARPS = 4,
    RUN_BYTES = 4 << 10, // Of one array.
    LEAST_BLOCKS = 6,    // That a processor's shared memory must hold.
    WRITTEN_OUT = 4,     // Indices of a row that a lane takes at once.
    LONGEST_ROW = 64,
    LIGHT_OPS = 160,
};

typedef struct {
    Value *array, *own;
    bool is_loaded, is_stored; // As a whole: before the rows' work, and after it.
} Staged;

typedef VEC(Staged) StagedList;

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

static StagedList find_staged(const Survey *s) {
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
        if (can)
            VEC_PUSH(s->arena, &list, (Staged){array, NULL, first->op->kind == OP_LOAD, op_may_write(s->grid, array)});
    }
    return list;
}

static bool suits_runs(const Survey *s, const StagedList *staged) {
    bool suits = staged->count && s->axes.count == 1 && value_is_int(loop_lo(s->grid), 0) &&
                 value_is_int(loop_lo(s->main), 0) && !op_has_attr(s->grid, ATTR_TILE) && s->num_ops <= LIGHT_OPS &&
                 !survey_has_irregular_axis(s) && survey_host_knows_range(s, s->main);
    VEC_FOR(team, &s->teams)
        suits &= loop_is_plain(s, *team) && loops_share_range(*team, s->main) && !op_has_attr(*team, ATTR_TILE);
    // With a row to each lane, any other array that lies along the rows would be touched a sector at a time.
    VEC_FOR(access, &s->accesses) {
        bool is_staged = false;
        VEC_FOR(entry, staged)
            is_staged |= entry->array == access_array(access->op);
        suits &= is_staged || !survey_team_of(s, access->op) || access->along != survey_team_of(s, access->op) ||
                 !index_depends_on(s, access->op, s->grid);
    }
    return suits;
}

/* The elements of each array that a run may have. */
static int64_t run_capacity(const Survey *s, const StagedList *staged) {
    int64_t widest = 1, total = 0;
    VEC_FOR(entry, staged) {
        widest = max_i64(widest, type_bytes(entry->array->type));
        total += type_bytes(entry->array->type);
    }
    int64_t room = s->target->max_shared_bytes / LEAST_BLOCKS / BLOCK_WARPS;
    return (int64_t)1 << log2_i64(max_i64(min_i64(RUN_BYTES / widest, room / total), 1));
}

typedef struct {
    const Survey *s;
    Builder b;            // In the run's body.
    Value *start, *count; // Of its elements.
    int64_t capacity;
} Run;

static void copy_run(Run *run, const Staged *staged, OpKind device_access) {
    const Target *target = run->s->target;
    Value *zero = const_i64(run->b.fn, 0), *always = const_bool(run->b.fn, true), *indices[MAX_RANK];
    Op *loop = build_loop(&run->b, OP_EACH, zero, run->count, "element");
    Builder b = builder_at_end(loop_body(loop), run->b.span);
    Value *element = loop_index(loop);
    int last = array_rank(staged->array) - 1;
    for (int axis = 0; axis < last; axis++)
        indices[axis] = zero;
    indices[last] = build_binary(&b, OP_ADD, run->start, element);
    if (device_access == OP_LOAD)
        build_store(&b, staged->own, always, &element, build_load(&b, staged->array, always, indices));
    else
        build_store(&b, staged->array, always, indices, build_load(&b, staged->own, always, &element));
    build_yield(&b, NULL, 0);
    int vector = target->vector_bytes / type_bytes(staged->array->type);
    int repeat = (int)cdiv_i64(run->capacity, (int64_t)vector * target->lanes);
    loop_set_layout(loop, (Layout){vector, target->lanes, .spacing = 1, .repeat = repeat, .steps = 1});
}

static void redirect(const Survey *s, const Staged *staged, Value *row_start) {
    VEC_FOR(access, &s->accesses) {
        Op *op = access->op;
        if (access_array(op) != staged->array)
            continue;
        Builder b = builder_before(op);
        int last = access_num_indices(op) - 1;
        op_set_operand(op, OFFSET_OPERAND + last, build_binary(&b, OP_ADD, row_start, access_index(op, last)));
        for (int axis = 0; axis < last; axis++)
            op_remove_operand(op, OFFSET_OPERAND);
        op_set_operand(op, 0, staged->own);
    }
}

/* Makes the surveyed grid a loop over the rows of a run, inside a new grid of runs, which it returns. */
static Op *build_runs(const Survey *s, Builder *host, Value *length, Value *run_rows, int64_t capacity) {
    Op *rows = s->grid;
    Builder before = builder_before(rows);
    Value *runs = build_cdiv(host, build_extent(host, rows), run_rows), *size = const_i64(host->fn, capacity);
    Op *grid = build_loop(&before, OP_GRID, loop_lo(rows), runs, "run");
    Run run = {s, builder_at_end(loop_body(grid), rows->span), .capacity = capacity};
    Value *first = build_binary(&run.b, OP_MUL, loop_index(grid), run_rows);
    Value *num_rows = build_binary(&run.b, OP_MIN, build_binary(&run.b, OP_SUB, loop_hi(rows), first), run_rows);
    run.start = build_binary(&run.b, OP_MUL, first, length);
    run.count = build_binary(&run.b, OP_MUL, num_rows, length);

    StagedList list = find_staged(s);
    Builder inner = builder_before(loop_body(rows)->first);
    Value *point = build_value(&inner, OP_ADD, TYPE_I64, (Value *[]){first, first}, 2);
    value_replace(loop_index(rows), point);
    op_set_operand(point->op, 1, loop_index(rows));
    Value *row_start = build_binary(&inner, OP_MUL, loop_index(rows), length);
    VEC_FOR(staged, &list) {
        staged->own = build_scratch(&run.b, staged->array->type, SPACE_POINT, &size, 1);
        staged->own->name = staged->array->name;
        redirect(s, staged, row_start);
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

/* For rows of up to `longest` elements. */
static void add_runs(Variants *variants, int64_t capacity, int64_t longest) {
    const Survey *s = variants->original;
    Builder *head = &variants->head;
    int lanes = s->target->lanes, at_once = (int)max_i64(WRITTEN_OUT / longest, 1);
    Value *length = build_binary_int(head, OP_MIN, build_binary_int(head, OP_MAX, loop_hi(s->main), 1), longest);
    Value *rounds = build_binary(head, OP_DIV, const_i64(head->fn, capacity / lanes / at_once), length);
    Value *run_rows = build_binary_int(head, OP_MUL, rounds, (int64_t)lanes * at_once);
    Value *condition = build_binary(head, OP_EQ, length, loop_hi(s->main));
    Value *many = build_binary_int(head, OP_MUL, run_rows, (int64_t)2 * s->target->processors);
    condition = variants_both(variants, condition, build_binary(head, OP_LT, many, loop_hi(s->grid)));
    if (longest > WRITTEN_OUT) {
        Value *rest = build_binary_int(head, OP_AND, length, survey_vector(s, s->main) - 1);
        condition = variants_both(variants, condition, build_binary_int(head, OP_NE, rest, 0));
    }
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_WHOLE, condition))
        return;
    s = &variant.survey;
    Op *rows = s->grid;
    Op *grid = build_runs(s, head, length, run_rows, capacity);
    Layout row = SERIAL_LAYOUT;
    row.steps = longest <= WRITTEN_OUT || value_is_const(length);
    row.repeat = value_is_const(length) ? (int)length->bits : WRITTEN_OUT;
    VEC_FOR(loop, &s->teams) {
        op_set_operand(*loop, 1, length);
        loop_set_layout(*loop, row);
    }
    loop_set_layout(rows, (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = at_once});
    text_printf(&variant.description,
                "each row over '%s' to a thread, up to %d long, in runs that a warp keeps on chip", loop_name(s->main),
                (int)longest);
    variant.survey = survey_grid(grid, s->target, s->arena);
    variant.threads = spread_axes(&variant, lanes, BLOCK_WARPS * lanes);
    variant_finish(variants, &variant);
}

void plan_runs(Variants *variants) {
    const Survey *s = variants->original;
    StagedList staged = find_staged(s);
    if (!suits_runs(s, &staged))
        return;
    int64_t capacity = run_capacity(s, &staged), longest = capacity / s->target->lanes;
    if (longest < WRITTEN_OUT)
        return;
    add_runs(variants, capacity, 1);
    add_runs(variants, capacity, WRITTEN_OUT);
    add_runs(variants, capacity, min_i64(longest, LONGEST_ROW));
}
