/* Dependent products on a CPU. The *rows* i go to the lanes, a block of them at a time, and the *pass* j runs in tiles.
 * Each tile is then two register-tiled products with elementwise work between them, and no lane needs another:
 *
 *   grid i { each d { reduce j {            held[e, i] = q[i, e]
 *     s = reduce e { q[i, e] * k[j, e] }    for each tile of j:
 *     top = max s                      =>     s[j, i] = Σe held[e, i] · k[j, e]
 *     sum exp(s - top) * v[j, d]              top[i] = max(top[i], s[j, i]);  p[j, i] = exp(s[j, i] - top[i])
 *   } } }                                     sums[d, i] = sums[d, i] · rescaling + Σj p[j, i] · v[j, d]
 *
 * The operands that all lanes share, k and v here, are first widened into scratch. Where the range of j moves with i,
 * the block runs the union of its rows' ranges, and a tile that is not inside them all drops the terms outside. */
#include "codegen/schedule/blocked/cursor.h"
#include "codegen/schedule/blocked/plans.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_ROWS = 32,
    LEAST_ROWS = 8, // With fewer, most lanes would idle.
    TILE_TERMS = 48,
    NARROW_EXTENT = 64, // Wider operands take half the terms a tile, to stay in the cache.
    MOST_EXTENT = 256,
    MOST_SLOTS = 8,
    RANGE_DEPTH = 6,
};

typedef struct {
    Rebuild rebuild;
    Dependence deps;
    Op *rows, *outputs, *pass;
    Op *maximum;        // The accumulator that the pass's later ops use, or NULL.
    OpList inner;       // The reductions in the pass.
    OpList own, spread; // The other accumulators: one for a row, and one for each output.
    int tile_terms;
    Part block;
    Map totals; // From an accumulator to its Table.
} Nest;

// ---- What fits

/* Whether it changes by at most 1 from row to row, so that the rows of a block have nearly the same range. */
static bool moves_slowly(const Nest *n, const Value *value, int depth) {
    const Op *op = value->op;
    if (value == loop_index(n->rows) || !depends_on(&n->deps, value, n->rows))
        return true;
    if (!op || depth == 0 || !op_has(op, ELEMENTWISE))
        return false;
    int moving = 0;
    VEC_FOR(use, &op->operands) {
        moving += depends_on(&n->deps, (*use)->value, n->rows);
        if (!moves_slowly(n, (*use)->value, depth - 1))
            return false;
    }
    return op->kind == OP_MIN || op->kind == OP_MAX || op->kind == OP_SELECT ||
           ((op->kind == OP_ADD || op->kind == OP_SUB) && moving == 1);
}

static bool feeds_terms(const Op *accumulator) {
    FOR_USES(use, op_result(accumulator, 0))
        if (use->user->kind != OP_YIELD)
            return true;
    return false;
}

static bool is_short(const Op *loop) {
    return loop_constant_extent(loop) > 0 && loop_constant_extent(loop) <= MOST_EXTENT;
}

static bool is_inner_product(const Nest *n, const Op *reduce) {
    FOR_OPS(op, loop_body(reduce))
        if (op->regions.count || (op->kind == OP_ACCUMULATE && feeds_terms(op)) ||
            (op->results.count && depends_on(&n->deps, op_result(op, 0), n->outputs)))
            return false;
    return is_short(reduce);
}

static bool sort_pass(Nest *n) {
    Arena *arena = n->rebuild.s->arena;
    FOR_OPS(op, loop_body(n->pass)) {
        if (op->kind == OP_REDUCE) {
            if (n->maximum || !is_inner_product(n, op))
                return false;
            VEC_PUSH(arena, &n->inner, op);
        } else if (op->kind == OP_ACCUMULATE) {
            bool is_spread = depends_on(&n->deps, op_result(op, 0), n->outputs);
            if (!feeds_terms(op))
                VEC_PUSH(arena, is_spread ? &n->spread : &n->own, op);
            else if (n->maximum || is_spread || !is_plain_accumulator(op, MONOID_MAX))
                return false;
            else
                n->maximum = op;
        }
    }
    return n->inner.count && n->spread.count;
}

/* `depth` is that of the rows among the axes. */
static bool find_nest(const Survey *s, int depth, Nest *n) {
    *n = (Nest){.rebuild = {.s = s, .nest = s->axes.items[depth], .tables.arena = s->arena},
                .deps = dependence_analyse_tiled(s->grid, s->arena),
                .rows = s->axes.items[depth],
                .totals.arena = s->arena};
    FOR_NESTED_OPS(op, loop_body(n->rows))
        if (op->kind == OP_EACH || op->kind == OP_GRID) {
            if (n->outputs || op_parent(op) != n->rows || !is_short(op))
                return false;
            n->outputs = op;
        }
    FOR_OPS(op, loop_body(n->outputs))
        if (op_holds(op, LOOP) || op_holds_kind(op, OP_WHILE)) {
            if (n->pass || op->kind != OP_REDUCE)
                return false;
            n->pass = op;
        }
    LoopSet range = n->pass ? dependence_of_range(&n->deps, n->pass) : 0;
    if (range & loop_bit(&n->deps, n->rows)) {
        n->rebuild.deps = &n->deps;
        n->rebuild.overruns = n->pass;
    }
    return n->pass && !(range & loop_bit(&n->deps, n->outputs)) && can_rebuild(s, n->rows, n->pass) &&
           moves_slowly(n, loop_lo(n->pass), RANGE_DEPTH) && moves_slowly(n, loop_hi(n->pass), RANGE_DEPTH) &&
           sort_pass(n);
}

// ---- Operands

/* Subscripts are cheaper to compute than to keep. */
static bool is_worth_table(const Nest *n, const Value *value) {
    return value->op && value_is_inside(value, n->rows) && value->type != TYPE_I64;
}

static void add_operands(const Nest *n, const Op *op, const Op *loop, Map *seen, ValueList *found) {
    LoopSet all = loop_bit(&n->deps, n->rows) | loop_bit(&n->deps, n->pass) | loop_bit(&n->deps, loop);
    for (int i = 0; i < (op->kind == OP_ACCUMULATE ? 2 : op->operands.count); i++) {
        Value *value = op_operand(op, i);
        if (!value->op || !value_is_inside(value, n->rows) || map_get(seen, value))
            continue;
        map_put(seen, value, value);
        if (is_worth_table(n, value) && (dependence_of(&n->deps, value) & all) != all)
            VEC_PUSH(seen->arena, found, value);
        else
            add_operands(n, value->op, loop, seen, found);
    }
}

/* The largest parts of a product's terms that lack one of its three indices: the row, the pass's, or `loop`'s. */
static ValueList operands_of(const Nest *n, const Op *loop) {
    Map seen = {.arena = n->rebuild.s->arena};
    ValueList found = {0};
    FOR_OPS(op, loop_body(loop == n->outputs ? n->pass : loop))
        if (op->kind == OP_ACCUMULATE && depends_on(&n->deps, op_result(op, 0), loop))
            add_operands(n, op, loop, &seen, &found);
    return found;
}

static bool has_table(const Nest *n, const Value *value) { return map_get(&n->rebuild.tables, value) != NULL; }

static int block_vectors(const Nest *n) { return has_many_registers(n->rebuild.s->target) ? 2 : 1; }

static Cursor enter_rows(Nest *n, Cursor *c) {
    return cursor_enter(c, OP_EACH, n->block, lanes_layout(n->rebuild.s->target, block_vectors(n)));
}

static Table *table_of_rows(Nest *n, Type type, const Op *major) {
    int64_t count = !major ? 1 : major == n->pass ? n->tile_terms : loop_constant_extent(major);
    return table_create(&n->rebuild, type, major, n->rows, n->block.count, count * BLOCK_ROWS);
}

/* What the pass takes from its row. */
static void hold_row_values(Nest *n, Cursor *c) {
    Cursor row = enter_rows(n, c);
    FOR_NESTED_OPS(op, loop_body(n->pass))
        VEC_FOR(use, &op->operands) {
            Value *value = (*use)->value;
            if (is_worth_table(n, value) && !value_is_inside(value, n->pass) && !has_table(n, value) &&
                !depends_on(&n->deps, value, n->outputs))
                table_keep(&row, table_of_rows(n, value->type, NULL), value);
        }
}

static void hold_operands(Nest *n, Cursor *c, const Op *loop) {
    ValueList operands = operands_of(n, loop);
    VEC_FOR(value, &operands)
        if (depends_on(&n->deps, *value, loop) && !depends_on(&n->deps, *value, n->pass)) {
            Cursor index = cursor_enter(c, OP_EACH, part_whole(&c->b, loop), SERIAL_LAYOUT);
            Cursor row = enter_rows(n, &index);
            table_keep(&row, table_of_rows(n, (*value)->type, loop), *value);
        }
}

static void stage_operands(Nest *n, Cursor *c, Part tile, const Op *loop) {
    ValueList operands = operands_of(n, loop);
    Part whole = part_whole(&c->b, loop);
    VEC_FOR(value, &operands)
        if (depends_on(&n->deps, *value, loop) && depends_on(&n->deps, *value, n->pass)) {
            Cursor term = cursor_enter(c, OP_EACH, tile, SERIAL_LAYOUT);
            Cursor index = cursor_enter(&term, OP_EACH, whole, lanes_layout(n->rebuild.s->target, 1));
            int64_t elements = n->tile_terms * loop_constant_extent(loop);
            table_keep(&index, table_create(&n->rebuild, (*value)->type, n->pass, loop, whole.count, elements), *value);
        }
}

// ---- A tile

/* The slots of a register tile whose accumulators take three quarters of the registers. */
static Layout register_tile(const Nest *n, const OpList *accumulators) {
    int bytes = 0;
    VEC_FOR(op, accumulators)
        bytes += type_bytes(op_result(*op, 0)->type) * block_vectors(n);
    int room = n->rebuild.s->target->simd_registers * 3 / 4 * type_bytes(TYPE_F32);
    return slots_layout((int)clamp_i64(room / max_i64(bytes, 1), 1, MOST_SLOTS));
}

static void build_inner_product(Nest *n, Cursor *row, Part tile, const Op *reduce) {
    OpList accumulators = {0};
    VEC_FOR(result, &reduce->results)
        VEC_PUSH(n->rebuild.s->arena, &accumulators, region_yielded(loop_body(reduce), (*result)->index)->op);
    Cursor term = cursor_enter(row, OP_EACH, tile, register_tile(n, &accumulators));
    op_set_attr(cursor_owner(&term), ATTR_IN_ORDER, 1); // What is left over runs singly, and not under masks.
    Cursor index = cursor_enter(&term, OP_REDUCE, part_whole(&term.b, reduce), SERIAL_LAYOUT);
    VEC_FOR(result, &reduce->results) {
        map_put(&term.values, *result, cursor_accumulate(&index, accumulators.items[(*result)->index], NULL));
        table_keep(&term, table_of_rows(n, (*result)->type, n->pass), *result);
    }
}

/* The places of a tile that are in a row's range, as i32s. Both are NULL if all are. */
typedef struct {
    Value *from, *to;
} Live;

static Live live_places(const Nest *n, Cursor *row, Part tile) {
    Value *ends[2] = {0};
    for (int end = 0; n->rebuild.overruns && end < 2; end++) {
        Value *index = build_binary(&row->b, OP_MAX, cursor_value(row, op_operand(n->pass, end)), tile.first);
        Value *place = build_binary(&row->b, OP_MIN, build_binary(&row->b, OP_SUB, index, tile.first), tile.count);
        ends[end] = build_cast(&row->b, TYPE_I32, place);
    }
    return (Live){ends[0], ends[1]};
}

/* Enters a reduction over the tile, and folds each accumulator's terms. */
static Cursor fold_tile(Cursor *c, Part tile, Live live, const OpList *accumulators) {
    Cursor term = cursor_enter(c, OP_REDUCE, tile, SERIAL_LAYOUT);
    Value *is_live = NULL;
    if (live.from) {
        Value *place = build_cast(&term.b, TYPE_I32, loop_index(cursor_owner(&term)));
        is_live = build_binary(&term.b, OP_LE, live.from, place);
        is_live = build_binary(&term.b, OP_AND, is_live, build_binary(&term.b, OP_LT, place, live.to));
    }
    op_set_attr(cursor_owner(&term), ATTR_IN_ORDER, 1);
    VEC_FOR(op, accumulators)
        cursor_accumulate(&term, *op, is_live);
    return term;
}

/* Adds the results of such a reduction to the totals. A running sum is first scaled by `rescaling`. */
static void add_to_totals(const Nest *n, Cursor *c, const Op *folded, const OpList *accumulators, Value *rescaling) {
    for (int i = 0; i < accumulators->count; i++) {
        const Op *op = accumulators->items[i];
        const Table *table = map_get(&n->totals, op);
        Value *total = table_load(c, table);
        if (op->operands.count == 3)
            total = build_binary(&c->b, OP_MUL, total, build_cast(&c->b, total->type, rescaling));
        table_store(c, table, build_binary(&c->b, monoid_op(monoid_of(op)), total, op_result(folded, i)));
    }
}

/* Returns what the running sums must be scaled by, if there can be any. */
static Value *raise_maximum(Nest *n, Cursor *row, Part tile, Live live) {
    OpList maximum = {&n->maximum, 1, 1};
    const Table *table = map_get(&n->totals, n->maximum);
    Value *before = table_load(row, table);
    Cursor term = fold_tile(row, tile, live, &maximum);
    Value *after = build_binary(&row->b, OP_MAX, before, op_result(cursor_owner(&term), 0));
    table_store(row, table, after);
    map_put(&row->values, op_result(n->maximum, 0), after);
    if (!type_is_float(after->type))
        return NULL;
    before = build_finite_clamp(&row->b, before);
    return build_unary(&row->b, OP_EXP, build_binary(&row->b, OP_SUB, before, build_finite_clamp(&row->b, after)));
}

static void build_outer_product(Nest *n, Cursor *row, Part tile, Live live, Value *rescaling) {
    Cursor output = cursor_enter(row, OP_EACH, part_whole(&row->b, n->outputs), register_tile(n, &n->spread));
    Cursor term = fold_tile(&output, tile, live, &n->spread);
    add_to_totals(n, &output, cursor_owner(&term), &n->spread, rescaling);
}

static void build_tile(Nest *n, Cursor *c, Part tile, Value *is_inside_all) {
    VEC_FOR(reduce, &n->inner)
        stage_operands(n, c, tile, *reduce);
    stage_operands(n, c, tile, n->outputs);
    Cursor row = enter_rows(n, c);
    VEC_FOR(reduce, &n->inner)
        build_inner_product(n, &row, tile, *reduce);
    Live live = live_places(n, &row, tile);
    Value *rescaling = n->maximum ? raise_maximum(n, &row, tile, live) : NULL;

    Cursor term = fold_tile(&row, tile, live, &n->own);
    ValueList operands = operands_of(n, n->outputs);
    VEC_FOR(value, &operands)
        if (!depends_on(&n->deps, *value, n->outputs) && depends_on(&n->deps, *value, n->pass) && !has_table(n, *value))
            table_keep(&term, table_of_rows(n, (*value)->type, n->pass), *value);
    add_to_totals(n, &row, cursor_owner(&term), &n->own, rescaling);

    if (!live.from) {
        build_outer_product(n, &row, tile, live, rescaling);
        return;
    }
    Op *choice = build_if(&row.b, is_inside_all);
    for (int arm = 0; arm < 2; arm++) {
        Builder end = builder_at_end(op_region(choice, arm), row.b.span);
        Cursor branch = cursor_at(&row, builder_before(build_yield(&end, NULL, 0)));
        build_outer_product(n, &branch, tile, arm ? live : (Live){0}, rescaling);
    }
}

// ---- A block

static void start_totals(Nest *n, Cursor *c) {
    FOR_OPS(op, loop_body(n->pass)) {
        if (op->kind != OP_ACCUMULATE)
            continue;
        Type type = op_result(op, 0)->type;
        bool is_spread = depends_on(&n->deps, op_result(op, 0), n->outputs);
        Table *table = table_of_rows(n, type, is_spread ? n->outputs : NULL);
        map_put(&n->totals, op, table);
        Cursor output = is_spread ? cursor_enter(c, OP_EACH, part_whole(&c->b, n->outputs), SERIAL_LAYOUT) : *c;
        Cursor row = enter_rows(n, &output);
        table_store(&row, table, const_identity(c->b.fn, monoid_of(op), type));
    }
}

/* The least or greatest of one end of the rows' ranges. */
static Value *extreme_end(const Nest *n, Cursor *c, int end, Monoid monoid) {
    Value *old = op_operand(n->pass, end);
    if (!depends_on(&n->deps, old, n->rows))
        return cursor_value(c, old);
    Cursor row = cursor_enter(c, OP_REDUCE, n->block, SERIAL_LAYOUT);
    Value *own = cursor_value(&row, old);
    return reduce_add_result(build_accumulate(&row.b, monoid, const_bool(c->b.fn, true), own));
}

static void build_tiles(Nest *n, Cursor *c) {
    Value *first = extreme_end(n, c, 0, MONOID_MIN), *end = extreme_end(n, c, 1, MONOID_MAX);
    Value *common_first = extreme_end(n, c, 0, MONOID_MAX), *common_end = extreme_end(n, c, 1, MONOID_MIN);
    Value *size = const_i64(c->b.fn, n->tile_terms);
    Value *extent = build_binary(&c->b, OP_SUB, build_binary(&c->b, OP_MAX, end, first), first);
    Cursor step = cursor_loop(c, OP_SCAN, build_cdiv(&c->b, extent, size), SERIAL_LAYOUT, "tile");
    Builder *b = &step.b;
    Part tile = part_nth(b, n->pass, first, end, loop_index(cursor_owner(&step)), size);
    Value *ends_inside = build_binary(b, OP_LE, build_binary(b, OP_ADD, tile.first, tile.count), common_end);
    build_tile(n, &step, tile, build_binary(b, OP_AND, ends_inside, build_binary(b, OP_LE, common_first, tile.first)));
}

/* The old loops remain for the statements around the pass, with the lanes along the outputs. */
static void finish_rows(Nest *n, Cursor *c, Part rows) {
    op_move(n->rows, c->b.region, c->b.before);
    part_narrow(rows, n->rows);
    n->rows->kind = OP_EACH;
    loop_set_layout(n->outputs, lanes_layout(n->rebuild.s->target, 1));
    Cursor point = cursor_at(c, builder_before(n->pass));
    cursor_resume(&point, rows);
    cursor_resume(&point, part_whole(&point.b, n->outputs));
    VEC_FOR(result, &n->pass->results) {
        const Op *accumulator = region_yielded(loop_body(n->pass), (*result)->index)->op;
        value_replace(*result, table_load(&point, map_get(&n->totals, accumulator)));
    }
    op_erase(n->pass);
}

/* Returns the axis over the blocks, which replaces the rows. */
static Op *build_blocks(Nest *n, Builder *host) {
    Cursor outside = {.rebuild = &n->rebuild, .b = builder_before(n->rows)};
    Value *size = const_i64(host->fn, BLOCK_ROWS), *blocks = build_cdiv(host, build_extent(host, n->rows), size);
    Cursor c = cursor_loop(&outside, OP_GRID, blocks, SERIAL_LAYOUT, "block");
    Op *axis = cursor_owner(&c);
    Part rows = part_nth(&c.b, n->rows, loop_lo(n->rows), loop_hi(n->rows), loop_index(axis), size);
    n->block = (Part){n->rows, rows.first, size, build_binary_int(&c.b, OP_ADD, loop_hi(n->rows), -1)};
    n->rebuild.scratch = builder_before(loop_body(axis)->first);
    int64_t widest = loop_constant_extent(n->outputs);
    VEC_FOR(reduce, &n->inner)
        widest = max_i64(widest, loop_constant_extent(*reduce));
    n->tile_terms = widest <= NARROW_EXTENT ? TILE_TERMS : TILE_TERMS / 2;

    hold_row_values(n, &c);
    VEC_FOR(reduce, &n->inner)
        hold_operands(n, &c, *reduce);
    hold_operands(n, &c, n->outputs);
    start_totals(n, &c);
    build_tiles(n, &c);
    finish_rows(n, &c, rows);
    return axis;
}

void plan_dependent(Variants *variants, const Op *outputs) {
    const Survey *original = variants->original;
    int depth = 0;
    while (depth < original->axes.count && original->axes.items[depth] != op_parent(outputs))
        depth++;
    Nest n;
    Variant variant;
    if (depth == original->axes.count || !find_nest(original, depth, &n) ||
        !variant_start(variants, &variant, FLAVOUR_SCALAR,
                       build_unary(&variants->head, OP_NOT, variants_extent_at_most(variants, n.rows, LEAST_ROWS - 1))))
        return;
    Survey *s = &variant.survey;
    find_nest(s, depth, &n);
    text_printf(&variant.description, "%d of '%s' at a time in a thread's lanes, as two products for each tile of '%s'",
                BLOCK_ROWS, loop_name(n.rows), loop_name(n.pass));
    s->axes.items[depth] = build_blocks(&n, &variants->head);
    s->axes.count = depth + 1;
    s->grid = s->axes.items[0];
    variant.threads = s->target->simd_lanes;
    if (n.rebuild.scratch_bytes > s->target->max_shared_bytes)
        op_erase(s->grid);
    else
        variant_finish(variants, &variant);
}
