/* A schedule for the rows of a `strided` array that turns out to be a transposed view. Its memory then lies along the
 * points, while any dense array's still lies along the rows. So a warp takes a sector's worth of each: its lanes go to
 * neighbouring points, and two of them share each row, a vector at a time. */
#include "codegen/schedule/plans/plans.h"

#include "compiler/ir/memory.h"

enum {
    BLOCK_THREADS = 512,
    BLOCK_POINTS = 16,
    ROW_SLOTS = 16,   // Loads that a thread has in flight.
    LEAST_POINTS = 8, // A processor.
    LEAST_LENGTH = 256,
    LIGHT_OPS = 160,
};

/* Whether the launch's strides make neighbouring points, and not a row's indices, load neighbouring elements. NULL if
 * they cannot. */
static Value *build_is_turned(Builder *host, const Survey *s) {
    VEC_FOR(access, &s->accesses) {
        const Value *array = access_array(access->op);
        int last = array_rank(array) - 1;
        for (int axis = 0; array_is_strided(array) && access->along == s->main && axis < last; axis++)
            if (access_index(access->op, axis) == loop_index(survey_last_axis(s))) {
                Value *is_apart = build_binary_int(host, OP_NE, array_stride(array, last), 1);
                return build_binary(host, OP_AND, is_apart,
                                    build_binary_int(host, OP_EQ, array_stride(array, axis), 1));
            }
    }
    return NULL;
}

static bool can_turn(const Survey *s) {
    bool can = survey_host_knows_range(s, s->main) && !survey_has_irregular_axis(s) && s->num_ops <= LIGHT_OPS &&
               !op_has_attr(survey_last_axis(s), ATTR_TILE);
    VEC_FOR(team, &s->teams)
        can &= loop_is_parallel(*team) && loop_is_plain(s, *team) && !op_has_attr(*team, ATTR_TILE);
    return can;
}

static void add_turned(Variants *variants, Flavour flavour, Value *condition) {
    Variant variant;
    if (!variant_start(variants, &variant, flavour, condition))
        return;
    const Survey *s = &variant.survey;
    VEC_FOR(access, &s->accesses)
        if (array_is_strided(access_array(access->op)))
            access->along = NULL;
    variant.threads = BLOCK_THREADS;
    loop_set_layout(survey_last_axis(s), (Layout){.vector = 1, .spread = BLOCK_POINTS, .spacing = 1, .repeat = 1});
    VEC_FOR(loop, &s->teams) {
        int vector = flavour == FLAVOUR_SCALAR ? 1 : survey_vector(s, *loop);
        loop_set_layout(*loop,
                        (Layout){vector, variant.threads / BLOCK_POINTS, BLOCK_POINTS, .repeat = ROW_SLOTS / vector});
    }
    text_printf(&variant.description, "%d rows of a transposed array to a block, along '%s'", BLOCK_POINTS,
                loop_name(survey_last_axis(s)));
    variant_finish(variants, &variant);
}

void plan_turned(Variants *variants) {
    const Survey *s = variants->original;
    Value *pays = can_turn(s) ? build_is_turned(&variants->head, s) : NULL;
    if (!pays)
        return;
    pays = variants_both(variants, pays, variants_extent_exceeds(variants, survey_last_axis(s), BLOCK_POINTS / 2));
    pays =
        variants_both(variants, pays, variants_points_exceed(variants, (int64_t)LEAST_POINTS * s->target->processors));
    pays = variants_both(variants, pays, variants_extent_exceeds(variants, s->main, LEAST_LENGTH));
    add_turned(variants, FLAVOUR_WHOLE, pays);
    add_turned(variants, FLAVOUR_SCALAR, pays);
}
