/* Products on a CPU that have a *thin* axis, of a few indices or none, beside a *wide* one. Their time is that of
 * reading the large operand, so a block reads its part just once, in the order of memory, and keeps its sums in
 * scratch.
 *
 *   the large operand lies along    lanes       registers hold                 a step takes
 *   the wide axis: a *stream*       wide axis   a few of its rows              those rows, for all of the thin axis
 *   the reduction: *dots*           reduction   a square of partial sums       as much as fits of the small operand
 */
#include "codegen/schedule/blocked/cursor.h"
#include "codegen/schedule/blocked/plans.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    MOST_THIN = 32, // Half as many for dots, which have two kinds of table.
    STREAM_ROWS = 8,
    TERM_OPS = 24,
    TABLE_BYTES = 60 << 10, // In all. The runtime keeps a kernel with over 64 KB off its caller's thread.
    GRAIN = 64,             // Divides the indices that a block or a step takes, so that only the last has masks.
    MOST_WIDE = 2048,
    LEAST_STREAM = 32, // Of the wide axis, to fill the lanes.
    LEAST_LONE = 256,  // The same with no thin axis. Shorter rows are read in order anyway.
    LEAST_DOT = 128,   // Terms, to pay for merging the lanes.
    LEAST_TERMS = 16,
    AHEAD_BYTES = 512,
};

typedef struct {
    Rebuild rebuild;
    Op *outer, *last; // The two axes in their order, or the one.
    Op *wide, *thin, *reduce;
    bool is_dots;
    OpList small; // The loads that dots copy to scratch.
    Table **sums; // For each result.
} Thin;

// ---- What fits

static Op *only_reduction(const Survey *s, const Op *outer, const Op *last) {
    Op *found = NULL;
    FOR_NESTED_OPS(op, loop_body(outer)) {
        if (op == last || !op->regions.count || op->kind == OP_IF)
            continue;
        if (found || op->kind != OP_REDUCE || op_parent(op) != last)
            return NULL;
        found = op;
    }
    if (!found || !found->results.count || loop_num_ops(found) > TERM_OPS || loop_is_small(found) ||
        op_has_attr(found, ATTR_TILE) || value_is_inside(loop_lo(found), outer) ||
        value_is_inside(loop_hi(found), outer) || !can_rebuild(s, outer, found))
        return NULL;
    FOR_OPS(op, loop_body(found))
        if (op->kind == OP_ACCUMULATE && !(value_has_one_use(op_result(op, 0)) && op->operands.count == 2 &&
                                           op_result(op, 0)->uses->user->kind == OP_YIELD))
            return NULL;
    return found;
}

static const Op *accumulator(const Thin *t, int result) { return region_yielded(loop_body(t->reduce), result)->op; }

/* The elements of each table that fit. */
static int64_t table_room(const Thin *t, const ValueList *values) {
    int64_t bytes = 0;
    VEC_FOR(value, values)
        bytes += type_bytes((*value)->type);
    return (t->is_dots ? TABLE_BYTES / 2 : TABLE_BYTES) / max_i64(bytes, 1);
}

static int most_thin(const Thin *t) { return !t->thin ? 1 : t->is_dots ? MOST_THIN / 2 : MOST_THIN; }

static ValueList small_operands(const Thin *t) {
    ValueList values = {0};
    VEC_FOR(load, &t->small) {
        Value *value = op_result(*load, 0); // It is widened just once.
        bool is_cast = value_has_one_use(value) && value->uses->user->kind == OP_CAST;
        VEC_PUSH(t->rebuild.s->arena, &values, is_cast ? op_result(value->uses->user, 0) : value);
    }
    return values;
}

/* Every load of the wide axis must lie the same way, and serve all of the thin one. */
static bool sort_loads(const Survey *s, Thin *t) {
    const Op *along = NULL;
    VEC_FOR(access, &s->accesses) {
        Value *value = op_is_within(access->op, t->reduce) ? op_result(access->op, 0) : NULL;
        if (!value || !depends_on(&s->deps, value, t->reduce))
            continue;
        bool is_thin = t->thin && depends_on(&s->deps, value, t->thin);
        if (depends_on(&s->deps, value, t->wide)) {
            if (is_thin || (access->along != t->wide && access->along != t->reduce) ||
                (along && along != access->along))
                return false;
            along = access->along;
        } else if (is_thin) {
            VEC_PUSH(s->arena, &t->small, access->op);
        }
    }
    t->is_dots = along == t->reduce;
    ValueList small = small_operands(t);
    int64_t least = (int64_t)most_thin(t) * (GRAIN + s->target->simd_lanes);
    return along && (t->thin ? t->small.count > 0 : !t->is_dots) && table_room(t, &t->reduce->results) >= least &&
           (!t->is_dots || table_room(t, &small) >= least);
}

typedef enum { FEW_ROWS, FEW_COLUMNS, NO_THIN_AXIS, NUM_SHAPES } Shape;

static bool find_thin(const Survey *s, Shape shape, Thin *t) {
    int depth = s->axes.count - (shape == NO_THIN_AXIS ? 1 : 2);
    if (depth < 0 || !s->target->simd_lanes || op_holds_kind(s->grid, OP_SCRATCH) ||
        op_holds_kind(s->grid, OP_ATOMIC) || op_holds_kind(s->grid, OP_PRINT))
        return false;
    Op *outer = s->axes.items[depth], *last = survey_last_axis(s);
    *t = (Thin){.rebuild = {.s = s, .nest = outer, .tables.arena = s->arena},
                .outer = outer,
                .last = last,
                .wide = shape == FEW_COLUMNS ? outer : last,
                .thin = shape == FEW_COLUMNS ? last
                        : shape == FEW_ROWS  ? outer
                                             : NULL,
                .reduce = only_reduction(s, outer, last)};
    // The checks between two axes must run even if the inner one is empty.
    FOR_OPS(op, loop_body(outer))
        if (outer != last && op != last && op_holds(op, FAULTS))
            return false;
    return t->reduce && !op_has_attr(outer, ATTR_TILE) && !op_has_attr(last, ATTR_TILE) && sort_loads(s, t);
}

/* A grid that is a product is not also taken as a reduction down columns. */
static int num_shapes(const Survey *s) {
    Thin t;
    return find_thin(s, FEW_ROWS, &t) || find_thin(s, FEW_COLUMNS, &t) ? NO_THIN_AXIS : NUM_SHAPES;
}

static Value *build_reaches(Builder *b, const Op *loop, int64_t least) {
    return build_binary(b, OP_LE, const_i64(b->fn, least), build_extent(b, loop));
}

static Value *build_suits(Builder *b, const Thin *t) {
    Value *suits = build_reaches(b, t->wide, t->is_dots ? 1 : t->thin ? LEAST_STREAM : LEAST_LONE);
    if (survey_host_knows_range(t->rebuild.s, t->reduce))
        suits = build_binary(b, OP_AND, suits, build_reaches(b, t->reduce, t->is_dots ? LEAST_DOT : LEAST_TERMS));
    if (!t->thin)
        return suits;
    Value *most = build_binary_int(b, OP_MIN, build_extent(b, t->wide), most_thin(t));
    return build_binary(b, OP_AND, suits, build_binary(b, OP_LE, build_extent(b, t->thin), most));
}

Value *build_is_thin(Builder *b, const Survey *s) {
    Value *any = const_bool(b->fn, false);
    Thin t;
    for (int shape = 0, count = num_shapes(s); shape < count; shape++)
        if (find_thin(s, (Shape)shape, &t))
            any = build_binary(b, OP_OR, any, build_suits(b, &t));
    return any;
}

// ---- The block

/* The longest rows that a table can have. They are a vector further apart than that, to use all the cache's sets. */
static Value *longest_row(const Thin *t, Builder *host, int64_t room) {
    Value *rows = t->thin ? build_binary_int(host, OP_MAX, build_extent(host, t->thin), 1) : const_i64(host->fn, 1);
    Value *pitch =
        build_binary(host, OP_DIV, const_i64(host->fn, room), build_binary_int(host, OP_MIN, rows, MOST_THIN));
    return build_binary_int(host, OP_AND, build_binary_int(host, OP_ADD, pitch, -t->rebuild.s->target->simd_lanes),
                            -GRAIN);
}

static Table *table_of(Thin *t, Builder *host, Type type, const Op *minor, Value *length, int64_t room) {
    Value *pitch = build_binary_int(host, OP_ADD, length, t->rebuild.s->target->simd_lanes);
    return table_create(&t->rebuild, type, t->thin, minor, pitch, room);
}

/* What is left over from the slots runs singly, and not under masks. */
static Cursor enter_slots(Cursor *c, Part part, int slots) {
    Cursor inner = cursor_enter(c, OP_EACH, part, slots_layout(slots));
    op_set_attr(cursor_owner(&inner), ATTR_IN_ORDER, 1);
    return inner;
}

static Cursor enter_thin(const Thin *t, Cursor *c, int slots) {
    return t->thin ? enter_slots(c, part_whole(&c->b, t->thin), slots) : cursor_at(c, c->b);
}

static Op *add_terms(const Thin *t, Cursor *point, Part terms, Layout layout) {
    Cursor term = cursor_enter(point, OP_REDUCE, terms, layout);
    for (int i = 0; i < t->reduce->results.count; i++) {
        Value *part = cursor_accumulate(&term, accumulator(t, i), NULL), *sum = table_load(point, t->sums[i]);
        table_store(point, t->sums[i], build_binary(&point->b, monoid_op(monoid_of(accumulator(t, i))), sum, part));
    }
    return cursor_owner(&term);
}

static void stream_rows(const Thin *t, Cursor *c, Part block, Part terms, Layout layout) {
    const Target *target = t->rebuild.s->target;
    Cursor column = cursor_enter(c, OP_EACH, block, lanes_layout(target, has_many_registers(target) ? 2 : 1));
    Cursor point = enter_thin(t, &column, 2);
    Op *reduce = add_terms(t, &point, terms, layout);
    op_set_attr(reduce, ATTR_IN_ORDER, 1);
    FOR_OPS(op, loop_body(reduce))
        if (op->kind == OP_LOAD)
            op_set_attr(op, ATTR_AHEAD, AHEAD_BYTES);
}

static void build_stream(const Thin *t, Cursor *c, Part block) {
    Layout layout = slots_layout(STREAM_ROWS);
    layout.steps = 1;
    Part all = part_whole(&c->b, t->reduce);
    Value *size = const_i64(c->b.fn, layout.repeat), *steps = build_binary(&c->b, OP_DIV, all.count, size);
    Cursor step = cursor_loop(c, OP_SCAN, steps, SERIAL_LAYOUT, "step");
    Value *done = build_binary(&step.b, OP_MUL, loop_index(cursor_owner(&step)), size);
    stream_rows(t, &step, block, (Part){t->reduce, build_binary(&step.b, OP_ADD, all.first, done), size, NULL}, layout);
    stream_rows(t, c, block, part_nth(&c->b, t->reduce, all.first, loop_hi(t->reduce), steps, size), SERIAL_LAYOUT);
}

static void build_dots(Thin *t, Cursor *c, Builder *host, Part block) {
    const Target *target = t->rebuild.s->target;
    ValueList small = small_operands(t);
    Value *size = longest_row(t, host, table_room(t, &small));
    Value *steps = build_cdiv(&c->b, build_extent(&c->b, t->reduce), size);
    Cursor step = cursor_loop(c, OP_SCAN, steps, SERIAL_LAYOUT, "step");
    Part terms =
        part_nth(&step.b, t->reduce, loop_lo(t->reduce), loop_hi(t->reduce), loop_index(cursor_owner(&step)), size);
    VEC_FOR(value, &small) {
        Cursor row = enter_thin(t, &step, 1), term = cursor_enter(&row, OP_EACH, terms, lanes_layout(target, 1));
        table_keep(&term, table_of(t, host, (*value)->type, t->reduce, size, table_room(t, &small)), *value);
    }
    int side = has_many_registers(target) ? 4 : 2;
    Cursor column = enter_slots(&step, block, side), point = enter_thin(t, &column, side);
    add_terms(t, &point, terms, lanes_layout(target, 1));
}

/* The old axes remain for the statements around the reduction. */
static void finish_points(Thin *t, Cursor *c, Part block) {
    op_move(t->outer, c->b.region, c->b.before);
    part_narrow(block, t->wide);
    loop_set_layout(t->last, lanes_layout(t->rebuild.s->target, 1));
    Cursor point = cursor_at(c, builder_before(t->reduce));
    cursor_resume(&point, block);
    if (t->thin)
        cursor_resume(&point, part_whole(&point.b, t->thin));
    VEC_FOR(result, &t->reduce->results)
        value_replace(*result, table_load(&point, t->sums[(*result)->index]));
    op_erase(t->reduce);
}

/* Returns the axis over the blocks, which replaces the old ones. */
static Op *build_blocks(Thin *t, Builder *host) {
    const Survey *s = t->rebuild.s;
    int64_t room = table_room(t, &t->reduce->results);
    Value *extent = build_extent(host, t->wide);
    Value *size = build_cdiv(host, extent, build_value(host, OP_PROCESSORS, TYPE_I64, NULL, 0));
    size = build_binary_int(host, OP_AND, build_binary_int(host, OP_ADD, size, GRAIN - 1), -GRAIN);
    size = build_binary_int(host, OP_MIN, build_binary_int(host, OP_MAX, size, GRAIN), MOST_WIDE);
    size = build_binary(host, OP_MIN, size, longest_row(t, host, room));

    Cursor outside = {.rebuild = &t->rebuild, .b = builder_before(t->outer)};
    Cursor c = cursor_loop(&outside, OP_GRID, build_cdiv(host, extent, size), SERIAL_LAYOUT, "block");
    Op *axis = cursor_owner(&c);
    Part block = part_nth(&c.b, t->wide, loop_lo(t->wide), loop_hi(t->wide), loop_index(axis), size);
    t->rebuild.scratch = builder_before(loop_body(axis)->first);
    t->sums = ARENA_ARRAY(s->arena, Table *, t->reduce->results.count);
    Cursor row = enter_thin(t, &c, 1), point = cursor_enter(&row, OP_EACH, block, lanes_layout(s->target, 1));
    for (int i = 0; i < t->reduce->results.count; i++) {
        Type type = op_result(t->reduce, i)->type;
        t->sums[i] = table_of(t, host, type, t->wide, size, room);
        table_store(&point, t->sums[i], const_identity(host->fn, monoid_of(accumulator(t, i)), type));
    }
    if (t->is_dots)
        build_dots(t, &c, host, block);
    else
        build_stream(t, &c, block);
    finish_points(t, &c, block);
    return axis;
}

void plan_thin(Variants *variants) {
    for (int shape = 0, count = num_shapes(variants->original); shape < count; shape++) {
        Thin t;
        Variant variant;
        if (!find_thin(variants->original, (Shape)shape, &t) ||
            !variant_start(variants, &variant, FLAVOUR_SCALAR, build_suits(&variants->head, &t)))
            continue;
        Survey *s = &variant.survey;
        find_thin(s, (Shape)shape, &t);
        text_printf(&variant.description, "a part of '%s' to a thread, which reads it once, with its lanes along '%s'",
                    loop_name(t.wide), loop_name(t.is_dots ? t.reduce : t.wide));
        s->axes.count -= t.thin != NULL;
        s->axes.items[s->axes.count - 1] = build_blocks(&t, &variants->head);
        s->grid = s->axes.items[0];
        variant.threads = s->target->simd_lanes;
        variant_finish(variants, &variant);
    }
}
