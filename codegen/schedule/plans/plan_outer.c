/* Schedules for a reduction that pairs each row of one operand with each row of another, where no tensor core takes it:
 * `f32` and `f64` products, tables of distances, shortest paths.
 *
 * A thread holds a square of results, so each element that it reads serves a whole side of the square. The block
 * shares its loads through shared memory (panels.h), or where it cannot, through the first-level cache. Where one
 * side is too short for that and both operands lie along the reduction, a team shares a square instead. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/survey/panels.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    SIDE_POINTS = 8, // Along each side of a thread's square.
    BLOCK_THREADS = 128,
    ACROSS_LANES = 16,        // Of a warp, along one side.
    STEP_READS = 16,          // Vectors that a thread reads for one side between two barriers.
    RESIDENT_REGISTERS = 512, // A processor has so many for each thread of a block.
    OPERAND_REGISTERS = 24,   // That a thread needs beside its results, for each 32 bits of their width.
    OTHER_REGISTERS = 80,
    PANEL_BYTES = 48 << 10, // Of a block, so that several are resident.
    TERM_OPS = 24,          // A heavier term is bound by its arithmetic anyway.
    POINT_OPS = 160,        // All of them are repeated for each result.
    THIN_SIDE = 4,          // Of a square that a team shares.
    THIN_LEAST_TERMS = 128,
    THIN_WARP_TERMS = 1024,
    LEAST_TERMS = 16, // With fewer, the stores take longer than the reduction.
};

typedef struct {
    Op *reduce;
    Op *lanes, *rows; // The two axes. The first takes neighbouring lanes.
} Outer;

/* The one loop in a grid that is no axis, if it is a light reduction that all points run alike. */
static Op *only_reduction(const Survey *s) {
    Op *found = NULL, *last = survey_last_axis(s);
    FOR_NESTED_OPS(op, loop_body(last)) {
        if (!op->regions.count || (op->kind == OP_IF && !op_holds(op, LOOP)))
            continue;
        if (found || op->kind != OP_REDUCE || op_parent(op) != last)
            return NULL;
        found = op;
    }
    bool is_light = found && found->results.count == 1 && loop_num_ops(found) <= TERM_OPS && s->num_ops <= POINT_OPS;
    return is_light && !loop_is_small(found) && !op_has_attr(found, ATTR_TILE) ? found : NULL;
}

/* Whether the reduction loads something that varies with `axis`, and nothing that varies with `other` as well. */
static bool has_own_operand(const Survey *s, const Op *reduce, const Op *axis, const Op *other) {
    bool found = false;
    VEC_FOR(access, &s->accesses) {
        if (!op_is_within(access->op, reduce) || !depends_on(&s->deps, op_result(access->op, 0), axis))
            continue;
        if (depends_on(&s->deps, op_result(access->op, 0), other))
            return false;
        found = true;
    }
    return found;
}

static bool can_be_side(const Survey *s, const Op *axis, int least) {
    int64_t extent = loop_constant_extent(axis);
    return (extent < 0 || extent >= least) && !loop_is_irregular(s, axis) && !op_has_attr(axis, ATTR_TILE);
}

/* Neither side may have fewer than `least` indices at compile time. */
static bool find_outer(const Survey *s, int least, Outer *outer) {
    Op *reduce = only_reduction(s);
    for (int j = s->axes.count - 1; reduce && j > 0; j--)
        for (int i = j - 1; i >= 0; i--) {
            Op *x = s->axes.items[j], *y = s->axes.items[i];
            if (can_be_side(s, x, least) && can_be_side(s, y, least) && has_own_operand(s, reduce, x, y) &&
                has_own_operand(s, reduce, y, x)) {
                bool swaps = !stores_along(s, x) && stores_along(s, y);
                *outer = (Outer){reduce, swaps ? y : x, swaps ? x : y};
                return true;
            }
        }
    return false;
}

static LoopSet both_sides(const Survey *s, const Outer *outer) {
    return loop_bit(&s->deps, outer->lanes) | loop_bit(&s->deps, outer->rows);
}

/* Whether any thread could compute any side's operands, and the panels fit. */
static bool allows_panels(const Survey *s, const Outer *outer, const ValueList *operands, int terms) {
    int accumulators = 0;
    for (const Op *op = s->grid; op != loop_body(outer->reduce)->last; op = op_walk_next(op, s->grid->parent)) {
        accumulators += op->kind == OP_ACCUMULATE;
        bool only_reads = op->kind == OP_LOAD && !op_may_write(s->grid, access_array(op));
        bool is_plain = only_reads || op_has(op, ELEMENTWISE | ACCUMULATES | FAULTS) || op_is_within(outer->reduce, op);
        bool is_points_own = op->kind == OP_LOAD && op_pairs_sides(&s->deps, op, both_sides(s, outer));
        if (!is_plain && !is_points_own)
            return false;
    }
    int64_t bytes = 0;
    VEC_FOR(operand, operands) {
        int64_t places =
            layout_tile(loop_layout(depends_on(&s->deps, *operand, outer->lanes) ? outer->lanes : outer->rows));
        bytes += (places + PANEL_PADDING) * type_bytes((*operand)->type) * terms * PANEL_BUFFERS;
    }
    return accumulators == 1 && bytes <= min_i64(s->target->max_shared_bytes, PANEL_BYTES);
}

/* Narrows the variant to launches where the loop's range is whole vectors, if any can be. Otherwise returns 1. */
static int vector_along(Variants *variants, Variant *variant, const Op *loop, int vector) {
    const Survey *s = &variant->survey;
    DemandList demands = {0};
    if (variant->flavour != FLAVOUR_WHOLE || survey_vector(s, loop) == 1 ||
        !ensure_multiple(&s->deps, loop_lo(loop), vector, &demands) ||
        !ensure_multiple(&s->deps, loop_hi(loop), vector, &demands))
        return 1;
    VEC_FOR(demand, &demands) {
        Value *rest = build_binary_int(&variants->head, OP_AND, demand->value, vector - 1);
        variant->condition =
            variants_both(variants, variant->condition, build_binary_int(&variants->head, OP_EQ, rest, 0));
    }
    return vector;
}

static void lay_loop(Op *loop, int slots, int vector, int spread, int spacing) {
    loop_set_layout(loop, (Layout){.vector = vector, .spread = spread, .spacing = spacing, .repeat = slots / vector});
}

static void add_squares(Variants *variants, Flavour flavour, int side, Value *condition) {
    Variant variant;
    Outer outer;
    if (!variant_start(variants, &variant, flavour, condition) || !find_outer(&variant.survey, SMALL_LOOP + 1, &outer))
        return;
    const Survey *s = &variant.survey;
    ValueList operands = panel_operands(&s->deps, outer.reduce, both_sides(s, &outer), s->arena);
    int words = (int)cdiv_i64(type_bytes(op_result(outer.reduce, 0)->type), type_bytes(TYPE_F32));
    int columns = (int)min_i64(side, SIDE_POINTS / words); // A whole square of wide results would spill.
    int vector = panel_vector(&operands, s->target->vector_bytes), terms = STEP_READS * vector / columns;
    lay_loop(outer.lanes, columns, vector_along(variants, &variant, outer.lanes, vector), ACROSS_LANES, 1);
    lay_loop(outer.rows, side, vector_along(variants, &variant, outer.rows, vector), BLOCK_THREADS / ACROSS_LANES,
             ACROSS_LANES);
    bool has_panels = allows_panels(s, &outer, &operands, terms);
    if (has_panels) {
        lay_loop(outer.reduce, terms, vector_along(variants, &variant, outer.reduce, vector), 1, 1);
        op_set_attr(outer.reduce, ATTR_PANELS, 1);
    }
    op_set_attr(outer.reduce, ATTR_IN_ORDER, 1);

    int registers = (side * columns + OPERAND_REGISTERS) * words + OTHER_REGISTERS;
    op_set_attr(s->grid, ATTR_RESIDENT, RESIDENT_REGISTERS / registers);
    variant.threads = BLOCK_THREADS;
    text_printf(&variant.description, "%d × %d points to a thread, along '%s' and '%s'%s", side, columns,
                loop_name(outer.rows), loop_name(outer.lanes), has_panels ? ", with operands in shared memory" : "");
    variant_finish(variants, &variant);
    VEC_FOR(access, &s->accesses) // A window rests on the axis's own layout, which does not load the panels.
        if (has_panels)
            op_remove_attr(access->op, ATTR_COVER);
}

static Value *extent_reaches(Variants *variants, const Op *loop, int64_t least) {
    return variants_extent_exceeds(variants, loop, least - 1);
}

/* Whether squares of this side fill their blocks, and those the device. */
static Value *squares_fill(Variants *variants, const Outer *outer, int side) {
    const Survey *s = variants->original;
    int64_t least = (int64_t)s->target->processors * BLOCK_THREADS * side * side;
    Value *fills = variants_points_exceed(variants, least);
    fills = variants_both(variants, fills, extent_reaches(variants, outer->lanes, (int64_t)12 * side));
    fills = variants_both(variants, fills, extent_reaches(variants, outer->rows, (int64_t)6 * side));
    if (survey_host_knows_range(s, outer->reduce))
        fills = variants_both(variants, fills, extent_reaches(variants, outer->reduce, LEAST_TERMS));
    return fills;
}

static bool operands_lie_along(const Survey *s, const Op *reduce) {
    VEC_FOR(access, &s->accesses)
        if (op_is_within(access->op, reduce) && access->along != reduce)
            return false;
    return survey_host_knows_range(s, reduce) && !survey_has_irregular_axis(s);
}

static void add_shared_square(Variants *variants, Flavour flavour, int threads, Value *condition) {
    Variant variant;
    Outer outer;
    if (!variant_start(variants, &variant, flavour, condition) || !find_outer(&variant.survey, 2, &outer))
        return;
    const Survey *s = &variant.survey;
    int rows = (int)min_i64(useful_threads(outer.rows, SERIAL_LAYOUT), THIN_SIDE);
    int columns = (int)min_i64(useful_threads(outer.lanes, SERIAL_LAYOUT), THIN_SIDE);
    int vector =
        flavour == FLAVOUR_SCALAR ? 1 : (int)min_i64(survey_vector(s, outer.reduce), MAX_SLOTS / rows / columns);
    // Teams smaller than a warp lie side by side in it, and the block's warps one above another.
    int across = (int)max_i64(s->target->lanes / threads, 1), down = across > 1 ? BLOCK_THREADS / s->target->lanes : 1;
    lay_loop(outer.rows, rows, 1, down, down > 1 ? threads * across : 1);
    lay_loop(outer.lanes, columns, 1, across, across > 1 ? threads : 1);
    lay_loop(outer.reduce, (int)max_i64(vector, 2), vector, threads, 1);
    if (op_parent(outer.lanes) == outer.rows || op_parent(outer.rows) == outer.lanes)
        op_set_attr(op_is_within(outer.lanes, outer.rows) ? outer.rows : outer.lanes, ATTR_FEWER_FIRST, 1);
    variant.threads = threads * across * down;
    const char *team = across > 1 ? "part of a warp" : threads == s->target->lanes ? "a warp" : "a block";
    text_printf(&variant.description, "%d × %d points to %s, along '%s' and '%s'; its threads share the loop over '%s'",
                rows, columns, team, loop_name(outer.rows), loop_name(outer.lanes), loop_name(outer.reduce));
    variant_finish(variants, &variant);
}

static void plan_shared_squares(Variants *variants, const Outer *outer) {
    const Survey *s = variants->original;
    const Op *reduce = outer->reduce;
    Value *pays = variants_points_exceed(variants, (int64_t)s->target->processors * s->target->lanes);
    pays = variants_both(variants, pays, extent_reaches(variants, reduce, THIN_LEAST_TERMS));
    int vector = survey_vector(s, reduce);
    if (vector > 1 && flavour_is_useful(s, reduce, vector, FLAVOUR_WHOLE)) {
        Value *is_long = variants_extent_exceeds(variants, reduce, THIN_WARP_TERMS);
        add_shared_square(variants, FLAVOUR_WHOLE, BLOCK_THREADS, variants_both(variants, pays, is_long));
        Value *are_wide = variants_both(variants, extent_reaches(variants, outer->rows, 2 * THIN_SIDE + 1),
                                        extent_reaches(variants, outer->lanes, 2 * THIN_SIDE + 1));
        add_shared_square(variants, FLAVOUR_WHOLE, LINE_VECTORS, variants_both(variants, pays, are_wide));
        add_shared_square(variants, FLAVOUR_WHOLE, s->target->lanes, pays);
    }
    add_shared_square(variants, FLAVOUR_SCALAR, s->target->lanes, pays);
}

void plan_outer(Variants *variants) {
    const Survey *s = variants->original;
    Outer outer;
    if (s->target->lanes == 1)
        return;
    bool has_squares = find_outer(s, SMALL_LOOP + 1, &outer);
    for (int side = SIDE_POINTS; has_squares && side >= SIDE_POINTS / 2; side /= 2) {
        add_squares(variants, FLAVOUR_WHOLE, side, squares_fill(variants, &outer, side));
        add_squares(variants, FLAVOUR_SCALAR, side, squares_fill(variants, &outer, side));
    }
    if (find_outer(s, 2, &outer) && operands_lie_along(s, outer.reduce))
        plan_shared_squares(variants, &outer);
}
