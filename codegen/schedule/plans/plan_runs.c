/* A schedule for many short rows that do not fill whole vectors. A warp keeps a run of them in shared memory, as
 * reshape/stage_runs.c shows, and there each lane works through rows of its own. */
#include "codegen/schedule/plans/plans.h"

#include "codegen/schedule/reshape/stage_runs.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

enum {
    BLOCK_WARPS = 4,
    RUN_BYTES = 2560,  // Of one array, unless the rows that the lanes hold at once take more.
    LEAST_BLOCKS = 5,  // That a processor's shared memory must hold.
    MOST_RESIDENT = 8, // Blocks. With more, registers set the limit.
    WRITTEN_OUT = 6,   // Indices of a row. More would need more masks than there are predicates.
    WORD_BYTES = 4,
    LIGHT_OPS = 160,
};

/* The longest row of each variant. */
static const int BUCKETS[] = {1, 2, 4, WRITTEN_OUT, 20, 40, 64};

static bool suits_runs(const Survey *s, const StagedList *staged) {
    bool suits = staged->count && s->axes.count == 1 && value_is_int(loop_lo(s->grid), 0) &&
                 value_is_int(loop_lo(s->main), 0) && !op_has_attr(s->grid, ATTR_TILE) && s->num_ops <= LIGHT_OPS &&
                 !survey_has_irregular_axis(s) && survey_host_knows_range(s, s->main);
    VEC_FOR(team, &s->teams)
        suits &= loop_is_pass(s, *team) && !op_has_attr(*team, ATTR_TILE);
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

typedef struct {
    int longest;      // Row.
    int at_once;      // Rows that a lane holds.
    int64_t capacity; // Of a run, in elements of each array; 0 if shared memory has no room.
} RunShape;

static RunShape run_shape(const Survey *s, const StagedList *staged, int longest) {
    int64_t widest = 1, total = 0;
    VEC_FOR(entry, staged) {
        widest = max_i64(widest, type_bytes(entry->array->type));
        total += entry->overwrites ? 0 : type_bytes(entry->array->type);
    }
    int at_once = longest <= 2 ? 4 : longest <= WRITTEN_OUT || widest < WORD_BYTES ? 2 : 1;
    int64_t room = s->target->max_shared_bytes / LEAST_BLOCKS / BLOCK_WARPS / max_i64(total, 1);
    int64_t least = (int64_t)longest * at_once * s->target->lanes;
    return (RunShape){longest, at_once, least > room ? 0 : clamp_i64(RUN_BYTES / widest, least, room)};
}

/* Each pass ends in a masked tile, so where passes are several their tiles are short. */
static Layout row_layout(const Survey *s, RunShape shape, const Value *length) {
    Layout row = SERIAL_LAYOUT;
    row.steps = shape.longest <= WRITTEN_OUT || value_is_const(length);
    row.repeat = value_is_const(length) ? (int)length->bits : row.steps ? shape.longest : s->teams.count > 1 ? 2 : 4;
    return row;
}

static Value *build_pays(Variants *variants, RunShape shape, Value *length, Value *run_rows) {
    const Survey *s = variants->original;
    Builder *b = &variants->head;
    Value *pays = build_binary(b, OP_EQ, length, loop_hi(s->main));
    Value *many = build_binary_int(b, OP_MUL, run_rows, (int64_t)2 * s->target->processors);
    pays = variants_both(variants, pays, build_binary(b, OP_LT, many, loop_hi(s->grid)));
    if (shape.longest <= WRITTEN_OUT)
        return pays;
    // Rows of whole vectors, which are here only if an array is misaligned, would start in the same few banks.
    Value *rest = build_binary_int(b, OP_AND, length, survey_vector(s, s->main) - 1);
    return variants_both(variants, pays, build_binary_int(b, OP_NE, rest, 0));
}

static void add_runs(Variants *variants, RunShape shape) {
    const Survey *s = variants->original;
    Builder *head = &variants->head;
    int lanes = s->target->lanes;
    Value *length = build_binary_int(head, OP_MIN, build_binary_int(head, OP_MAX, loop_hi(s->main), 1), shape.longest);
    Value *rounds = build_binary(head, OP_DIV, const_i64(head->fn, shape.capacity / lanes / shape.at_once), length);
    Value *run_rows = build_binary_int(head, OP_MUL, rounds, (int64_t)lanes * shape.at_once);
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_WHOLE, build_pays(variants, shape, length, run_rows)))
        return;
    s = &variant.survey;
    Op *grid = stage_runs(s, head, length, run_rows, shape.capacity);
    VEC_FOR(loop, &s->teams) {
        op_set_operand(*loop, 1, length);
        loop_set_layout(*loop, row_layout(s, shape, length));
    }
    loop_set_layout(s->grid, (Layout){.vector = 1, .spread = lanes, .spacing = 1, .repeat = shape.at_once});
    text_printf(&variant.description,
                "each row over '%s' to a thread, up to %d long, in runs that a warp keeps on chip", loop_name(s->main),
                shape.longest);
    variant.survey = survey_grid(grid, s->target, s->arena);
    variant.threads = spread_axes(&variant, lanes, BLOCK_WARPS * lanes);
    // Left to itself, the assembler spills to fit more blocks than shared memory holds.
    int64_t blocks = s->target->max_shared_bytes / BLOCK_WARPS / variant.survey.team_scratch_bytes;
    if (blocks <= MOST_RESIDENT)
        op_set_attr(grid, ATTR_RESIDENT, blocks);
    variant_finish(variants, &variant);
}

void plan_runs(Variants *variants) {
    const Survey *s = variants->original;
    StagedList staged = find_staged(s);
    if (!suits_runs(s, &staged))
        return;
    for (int i = 0; i < COUNT_OF(BUCKETS); i++) {
        RunShape shape = run_shape(s, &staged, BUCKETS[i]);
        if (shape.capacity)
            add_runs(variants, shape);
    }
}
