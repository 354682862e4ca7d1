/* Loads move up to the first of their run, and stores down to the last, so that the lowering can make one access.
 *
 *   %x = load %body[%s, 0]            %x = load %body[%s, 0] adjacent=2
 *   %dx = sub %x, %own         =>     %y = load %body[%s, 1] adjacent=0
 *   %y = load %body[%s, 1]            %dx = sub %x, %own
 */
#include "codegen/schedule/variants/adjacent.h"

#include "codegen/schedule/survey/contiguity.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"

enum {
    MOST_ELEMENTS = 16,
    REACH = 512, // Ops that are searched on each side of an access.
};

static int last_axis(const Op *access) { return access_num_indices(access) - 1; }

/* Whether `other` is always a fixed number of elements further along the same row. */
static bool find_distance(const Op *first, const Op *other, int64_t *distance) {
    if (!op_has(other, ACCESS) || access_array(other) != access_array(first))
        return false;
    for (int axis = 0; axis < last_axis(first); axis++)
        if (access_index(other, axis) != access_index(first, axis))
            return false;
    Affine difference = affine_of(access_index(other, last_axis(first)));
    Affine own = affine_of(access_index(first, last_axis(first)));
    bool is_fixed = affine_add(&difference, &own, -1) && difference.num_terms == 0;
    *distance = difference.constant;
    return is_fixed;
}

static bool is_free(const Op *op) {
    return (op->kind == OP_LOAD || op->kind == OP_STORE) && !op_has_attr(op, ATTR_VECTOR) &&
           !op_has_attr(op, ATTR_ADJACENT) && !op_has_attr(op, ATTR_COVER);
}

typedef struct {
    Op *members[MOST_ELEMENTS]; // By element.
    int width;
    Op *earliest, *latest;
} Run;

/* The accesses of the `width` elements from that of `first` on. False if one is missing. */
static bool gather(Op *first, int width, Run *run) {
    *run = (Run){.members = {first}, .width = width};
    Op *start = first;
    for (int n = 0; n < REACH && start->prev; n++)
        start = start->prev;
    int found = 0, seen = 0;
    for (Op *op = start; op && found < width && seen++ < 2 * REACH; op = op->next) {
        int64_t k = 0;
        if (op != first && (op->kind != first->kind || !is_free(op) || !find_distance(first, op, &k) || k <= 0 ||
                            k >= width || run->members[k] || access_predicate(op) != access_predicate(first)))
            continue;
        run->members[k] = run->latest = op;
        run->earliest = found++ ? run->earliest : op;
    }
    return found == width;
}

/* Whether a member can move across `op`. */
static bool can_pass(const Op *member, const Op *op) {
    const Value *array = access_array(member);
    int64_t distance;
    if (find_distance(member, op, &distance) && distance != 0)
        return true;
    return !op_may_write(op, array) && (member->kind == OP_LOAD || !op_may_read(op, array));
}

static bool can_join(const Run *run) {
    for (int k = 0; k < run->width; k++) {
        const Op *member = run->members[k], *end = member->kind == OP_LOAD ? run->earliest : run->latest;
        for (const Op *op = member; op != end;) {
            op = member->kind == OP_LOAD ? op->prev : op->next;
            if (!can_pass(member, op))
                return false;
        }
    }
    return true;
}

/* Only the first member's subscripts are lowered, so they must be known where the run goes. */
static void restate_first(const Run *run) {
    Op *first = run->members[0];
    Builder b = builder_before(run->earliest);
    for (int k = 1; k < run->width; k++)
        if (run->members[k] == run->earliest)
            op_set_operand(first, 2 + last_axis(first),
                           build_binary_int(&b, OP_ADD, access_index(run->earliest, last_axis(first)), -k));
}

static void join(const Run *run) {
    Op *first = run->members[0], *place = first->kind == OP_LOAD ? run->earliest : run->latest;
    if (first->kind == OP_LOAD)
        restate_first(run);
    if (first != place)
        op_move(first, place->parent, first->kind == OP_LOAD ? place : place->next);
    Builder b = builder_before(first);
    for (int k = 0; k < run->width; k++) {
        Op *member = run->members[k];
        if (k > 0) {
            op_move(member, first->parent,
                    run->members[k - 1]->next == member ? member->next : run->members[k - 1]->next);
            op_set_operand(member, 2 + last_axis(first),
                           build_binary_int(&b, OP_ADD, access_index(first, last_axis(first)), k));
        }
        op_set_attr(member, ATTR_ADJACENT, k ? 0 : run->width);
    }
}

bool join_run(Op *first, int width) {
    Run run;
    if (!gather(first, width, &run) || !can_join(&run))
        return false;
    join(&run);
    return true;
}

static bool join_aligned(const Survey *s, Op *first, int bytes, DemandList *demands) {
    const Value *array = access_array(first);
    int width = bytes / type_bytes(array->type);
    DemandList tried = {0};
    if (width < 2 || !is_free(first) || array_is_strided(array) || array_space(array) != SPACE_DEVICE ||
        !ensure_aligned_offset(&s->deps, first, NULL, width, demands ? &tried : NULL) || !join_run(first, width))
        return false;
    VEC_FOR(demand, &tried)
        VEC_PUSH(s->arena, demands, *demand);
    return true;
}

/* Its runs may be most of the traffic, which is worth a variant for rows of whole vectors. */
static bool has_unrolled_steps(const Survey *s) {
    FOR_NESTED_OPS(op, loop_body(s->grid))
        if (op->kind == OP_SCAN && op_has_attr(op, ATTR_IN_ORDER))
            return true;
    return false;
}

/* What points share is too little of the traffic to decide that. */
static bool is_points_own(const Survey *s, const Op *access) {
    VEC_FOR(axis, &s->axes)
        if (loop_constant_extent(*axis) != 1 && !index_depends_on(s, access, *axis))
            return false;
    return true;
}

OpList join_adjacent(const Survey *s, DemandList *demands) {
    demands = has_unrolled_steps(s) && team_layout(s->grid).spread == 1 ? demands : NULL;
    OpList firsts = {0};
    for (int bytes = s->target->vector_bytes; bytes > 1; bytes /= 2)
        VEC_FOR(access, &s->accesses)
            if (join_aligned(s, access->op, bytes, is_points_own(s, access->op) ? demands : NULL))
                VEC_PUSH(s->arena, &firsts, access->op);
    return firsts;
}
