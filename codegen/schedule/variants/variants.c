#include "codegen/schedule/variants/variants.h"

#include "codegen/schedule/variants/vectorize.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/multiple.h"
#include "support/numbers.h"

enum {
    LOADS_IN_FLIGHT = 4, // Steps of a thread's own loop that run together on a GPU, to hide their loads' latency.
    CPU_RUN = 16,        // Terms that a CPU folds before it adds them to a long sum.
    LIGHT_BODY_OPS = 64,
    REGISTER_ELEMENTS = 32,
};

Variants variants_start(const Survey *original) {
    // The copies go between this `if` and the original, so that the head stays in front of them.
    Builder b = builder_before(original->grid);
    Op *anchor = build_if(&b, const_bool(b.fn, true));
    return (Variants){original, builder_before(anchor), b, false};
}

void variants_abandon(Variants *variants) { op_erase(variants->head.before); }

void variants_finish(Variants *variants) {
    variants_abandon(variants);
    op_erase(variants->original->grid);
}

/* Returns the `if`, whose branches hold only their yields. */
static Op *build_empty_if(Builder *b, Value *condition) {
    Op *choice = build_if(b, condition);
    VEC_FOR(branch, &choice->regions) {
        Builder end = builder_at_end(*branch, b->span);
        build_yield(&end, NULL, 0);
    }
    return choice;
}

Builder add_alternative(Op *grid, Value *condition) {
    Builder b = builder_before(grid);
    Op *choice = build_empty_if(&b, condition);
    op_move(grid, op_region(choice, 1), op_region(choice, 1)->last);
    return builder_before(op_region(choice, 0)->last);
}

Value *variants_always(Variants *variants) { return const_bool(variants->head.fn, true); }

Value *variants_both(Variants *variants, Value *a, Value *b) { return build_binary(&variants->head, OP_AND, a, b); }

Value *variants_extent_at_most(Variants *variants, const Op *loop, int64_t most) {
    Value *extent = build_binary(&variants->head, OP_SUB, loop_hi(loop), loop_lo(loop));
    return build_binary_int(&variants->head, OP_LE, extent, most);
}

Value *variants_points_at_most(Variants *variants, int64_t most) {
    Value *points = const_i64(variants->head.fn, 1);
    VEC_FOR(axis, &variants->original->axes)
        points = build_binary(&variants->head, OP_MUL, points, build_extent(&variants->head, *axis));
    return build_binary_int(&variants->head, OP_LE, points, most);
}

Value *variants_extent_exceeds(Variants *variants, const Op *loop, int64_t most) {
    return build_unary(&variants->head, OP_NOT, variants_extent_at_most(variants, loop, most));
}

Value *variants_points_exceed(Variants *variants, int64_t most) {
    return build_unary(&variants->head, OP_NOT, variants_points_at_most(variants, most));
}

bool flavour_is_useful(const Survey *s, const Op *loop, int vector, Flavour flavour) {
    if (flavour == FLAVOUR_SCALAR || vector == 1)
        return flavour != FLAVOUR_RAGGED;
    DemandList demands = {0};
    bool can_be_whole = ensure_whole_vectors(s, loop, vector, &demands);
    return flavour == FLAVOUR_WHOLE ? can_be_whole : !loop_is_flattened(loop) && (!can_be_whole || demands.count > 0);
}

bool variant_start(Variants *variants, Variant *variant, Flavour flavour, Value *condition) {
    if (variants->complete || value_is_int(condition, 0))
        return false;
    const Survey *original = variants->original;
    Op *grid = clone_op(&variants->next, original->grid, &(Map){.arena = original->arena});
    *variant = (Variant){.survey = survey_grid(grid, original->target, original->arena),
                         .flavour = flavour,
                         .condition = condition,
                         .threads = 1,
                         .cluster = 1,
                         .description = {.arena = original->arena}};
    return true;
}

static int slots_around(const Survey *s, const Op *op) {
    int slots = 1;
    while (op != s->grid) {
        op = op_parent(op);
        slots *= op_has(op, LOOP) ? layout_slots(loop_layout(op)) : 1;
    }
    return slots;
}

static bool is_filtered(const Op *loop) {
    FOR_OPS(op, loop_body(loop))
        if (op->kind == OP_ACCUMULATE && !value_is_const(op_operand(op, 0)))
            return true;
    return false;
}

/* Once such a loop is written out, every subscript is a constant, and the scratch becomes registers. */
static bool walks_own_scratch(const Variant *variant, const Op *loop) {
    const Survey *s = &variant->survey;
    int64_t extent = loop_constant_extent(loop);
    if (extent < 0 || extent > REGISTER_ELEMENTS || !loop_is_parallel(loop) || team_layout(s->grid).spread > 1)
        return false;
    VEC_FOR(access, &s->accesses)
        if (access->along == loop && array_space(access_array(access->op)) == SPACE_POINT)
            return loop_num_ops(loop) <= LIGHT_BODY_OPS;
    return false;
}

/* A loop that one thread runs alone. */
static Layout own_loop_layout(const Variant *variant, const Op *loop) {
    const Survey *s = &variant->survey;
    Layout layout = SERIAL_LAYOUT;
    int room = MAX_SLOTS / slots_around(s, loop);
    int vector = variant->flavour == FLAVOUR_SCALAR ? 1 : survey_vector(s, loop);
    int64_t extent = loop_constant_extent(loop);
    if (loop_is_irregular(s, loop) || loop_holds_loops(loop) || op_enclosing(loop, OP_COMBINE) || extent == 0)
        return layout;
    if ((loop_is_small(loop) || walks_own_scratch(variant, loop)) && extent <= room) {
        vector = is_filtered(loop) ? 1 : vector; // A filter would break its vectors.
        layout.vector = (int)min_i64(vector, min_i64(extent & -extent, known_multiple(loop_lo(loop))));
        layout.repeat = (int)extent / layout.vector;
        layout.steps = 1;
    } else if (op_has_attr(loop, ATTR_TILE)) {
        room = s->target->lanes == 1 ? (int)min_i64(room, CPU_RUN) : room; // More would only be slow to compile.
        layout.repeat = (int)clamp_i64(room, 1, op_attr(loop, ATTR_TILE, 1));
    } else if (s->target->lanes == 1) {
        bool is_alone = variant->threads == 1 && room == MAX_SLOTS;
        layout.repeat = is_alone && loop->kind == OP_REDUCE && loop_num_ops(loop) <= LIGHT_BODY_OPS ? CPU_RUN : 1;
    } else if (loop_num_ops(loop) <= LIGHT_BODY_OPS && room >= LOADS_IN_FLIGHT) {
        layout.vector = vector <= room && variant->flavour == FLAVOUR_WHOLE ? vector : 1;
        layout.repeat = (int)max_i64(LOADS_IN_FLIGHT / layout.vector, 1);
    }
    return layout;
}

/* From here on `grid` means an axis, and a loop that has threads or slots has its layout. */
static void complete_layouts(Variant *variant) {
    const Survey *s = &variant->survey;
    FOR_NESTED_OPS(op, loop_body(s->grid))
        op->kind = op->kind == OP_GRID ? OP_EACH : op->kind;
    VEC_FOR(axis, &s->axes)
        (*axis)->kind = OP_GRID;
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (loop_takes_layout(op) && op->kind != OP_GRID && !loop_is_team(op) && layout_slots(loop_layout(op)) == 1 &&
            !op_has_attr(op, ATTR_IN_ORDER)) {
            loop_set_layout(op, own_loop_layout(variant, op));
            if (loop_is_small(op) && is_filtered(op)) // A term is then one predicated instruction.
                op_set_attr(op, ATTR_IN_ORDER, 1);
        }
}

void variant_finish(Variants *variants, Variant *variant) {
    Op *grid = variant->survey.grid;
    complete_layouts(variant);
    Value *condition = variants_both(variants, variant->condition, vectorize(variant, &variants->head));
    op_set_text(grid, text_string(&variant->description));
    op_set_attr(grid, ATTR_THREADS, variant->threads);
    if (variant->cluster > 1)
        op_set_attr(grid, ATTR_CLUSTER, variant->cluster);
    variants_append(variants, grid, condition);
}

void variants_append(Variants *variants, Op *grid, Value *condition) {
    variants->complete = value_is_int(condition, 1);
    if (variants->complete)
        return;

    Op *choice = build_empty_if(&variants->next, condition);
    op_move(grid, op_region(choice, 0), op_region(choice, 0)->last);
    variants->next = builder_before(op_region(choice, 1)->last);
}
