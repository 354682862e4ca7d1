#include "codegen/schedule/survey/survey.h"

#include "codegen/schedule/survey/contiguity.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/range.h"
#include "support/numbers.h"

enum {
    TYPICAL_EXTENT = 256, // Stands for a length that only the launch knows.
    REUSE = 1024,         // Points that are taken to share an element which does not depend on all their axes.
    SMALL_NEST = 32,      // Indices of a nest of small loops.
};

int64_t loop_constant_extent(const Op *loop) {
    int64_t extent;
    if (!value_is_const(loop_lo(loop)) || !value_is_const(loop_hi(loop)) ||
        __builtin_sub_overflow((int64_t)loop_hi(loop)->bits, (int64_t)loop_lo(loop)->bits, &extent))
        return -1;
    return max_i64(extent, 0);
}

int64_t loop_longest_extent(const Survey *s, const Op *loop) {
    Ranges ranges = {.known.arena = s->arena};
    Wide most = range_of(&ranges, loop_hi(loop)).most - range_of(&ranges, loop_lo(loop)).least;
    return most < 1 ? 1 : most > INT32_MAX ? INT32_MAX : (int64_t)most;
}

int loop_num_ops(const Op *loop) {
    int count = 0;
    FOR_NESTED_OPS(op, loop_body(loop))
        count++;
    return count;
}

bool loop_is_small(const Op *loop) {
    int64_t indices = loop_is_parallel(loop) ? loop_constant_extent(loop) : -1;
    if (indices < 0 || indices > SMALL_LOOP)
        return false;
    FOR_NESTED_OPS(inner, loop_body(loop)) {
        if (!op_repeats(inner))
            continue;
        int64_t nest = indices;
        for (const Op *outer = inner; outer != loop && nest <= SMALL_NEST; outer = op_parent(outer))
            if (op_repeats(outer)) {
                int64_t extent = loop_is_parallel(outer) ? loop_constant_extent(outer) : -1;
                nest = extent < 0 || extent > SMALL_LOOP ? INT64_MAX : nest * extent;
            }
        if (nest > SMALL_NEST)
            return false;
    }
    return true;
}

bool loop_holds_loops(const Op *op) {
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            if (op_repeats(inner) && !loop_is_small(inner))
                return true;
    return false;
}

static bool is_cheap_to_repeat(const Op *op, const Op *grid) {
    if (op->kind == OP_LOAD)
        return !op_may_write(grid, access_array(op));
    if (op->kind != OP_REDUCE || !loop_is_small(op))
        return op_has(op, ELEMENTWISE | FAULTS);
    FOR_NESTED_OPS(inner, loop_body(op))
        if (inner->kind == OP_LOAD && !is_cheap_to_repeat(inner, grid))
            return false;
    return true;
}

/* A body's one parallel loop is a further axis if all else there is cheap enough to repeat in each of its threads. */
static Op *further_axis(const Op *axis, const Op *grid) {
    Op *last = loop_body(axis)->last->prev;
    if (!last || (last->kind != OP_GRID && last->kind != OP_EACH) || (loop_is_small(last) && !loop_is_small(axis)) ||
        value_is_inside(loop_lo(last), grid) || value_is_inside(loop_hi(last), grid))
        return NULL;
    for (const Op *op = last->prev; op; op = op->prev)
        if (!is_cheap_to_repeat(op, grid))
            return NULL;
    return last;
}

OpList grid_axes(Op *grid, Arena *arena) {
    OpList axes = {0};
    for (Op *axis = grid; axis && axes.count < MAX_RANK; axis = further_axis(axis, grid))
        VEC_PUSH(arena, &axes, axis);
    return axes;
}

static bool is_axis(const Survey *s, const Op *op) {
    VEC_FOR(axis, &s->axes)
        if (*axis == op)
            return true;
    return false;
}

/* What the course of an op varies with. An `if` with a loop in it is too dear to run both ways under masks. */
static LoopSet steering_loops(const Survey *s, const Op *op) {
    if (op->kind == OP_WHILE || op->kind == OP_SCRATCH)
        return ~(LoopSet)0;
    if (op_has(op, LOOP))
        return dependence_of_range(&s->deps, op);
    bool holds_loop = op->kind == OP_IF && (op_holds(op, LOOP | DECLARES_ARRAY) || op_holds_kind(op, OP_WHILE));
    return holds_loop ? dependence_of(&s->deps, op_operand(op, 0)) : 0;
}

static void mark_irregular(Survey *s, Op *op) {
    LoopSet steering = steering_loops(s, op);
    for (Op *outer = op; steering && outer != s->grid;) {
        outer = op_parent(outer);
        if (op_has(outer, LOOP) && steering & loop_bit(&s->deps, outer))
            map_put(&s->irregular, outer, outer);
    }
    if (op_has(op, LOOP) && loop_depth(&s->deps, op) == MAX_DEPTH)
        map_put(&s->irregular, op, op);
}

static Op *near_loop(const Survey *s, const Op *access, Op *along) {
    for (const Op *inner = access; (!along || loop_is_small(along)) && inner != s->grid; inner = op_parent(inner)) {
        Op *loop = op_parent(inner);
        int64_t step = loop_takes_layout(loop) && !loop_is_small(loop) ? step_along(&s->deps, access, loop) : 0;
        if (step != 0 && step >= -SMALL_LOOP && step <= SMALL_LOOP && s->target->lanes > 1)
            return loop;
    }
    return along;
}

static Traffic describe_access(const Survey *s, Op *op) {
    const Value *array = access_array(op);
    Op *along = contiguous_loop(&s->deps, op);
    Traffic access = {op, along, near_loop(s, op, along), type_bytes(array->type), false};
    LoopSet varies = 0;
    for (int axis = 0; axis < array_rank(array); axis++)
        varies |= dependence_of(&s->deps, access_index(op, axis));
    VEC_FOR(axis, &s->axes) {
        bool is_own = op_is_within(op, *axis) && varies & loop_bit(&s->deps, *axis);
        access.weight /= is_own || loop_constant_extent(*axis) == 1 ? 1 : REUSE;
    }
    for (const Op *outer = op; outer != s->grid;) {
        outer = op_parent(outer);
        if (op_repeats(outer) && !is_axis(s, outer)) {
            int64_t extent = outer->kind == OP_WHILE ? -1 : loop_constant_extent(outer);
            // The threads of a parallel loop can all read one element of scratch at once.
            bool is_broadcast =
                array_space(array) == SPACE_POINT && loop_is_parallel(outer) && !(varies & loop_bit(&s->deps, outer));
            if (!is_broadcast)
                access.weight *= extent < 0 ? TYPICAL_EXTENT : (double)extent;
            access.in_loop |= !loop_is_small(outer);
        }
    }
    return access;
}

bool index_depends_on(const Survey *s, const Op *access, const Op *loop) {
    for (int axis = 0; axis < access_num_indices(access); axis++)
        if (depends_on(&s->deps, access_index(access, axis), loop))
            return true;
    return false;
}

double survey_weight_along(const Survey *s, const Op *loop) {
    double weight = 0;
    VEC_FOR(access, &s->accesses)
        weight += access->near == loop ? access->weight : 0;
    return weight;
}

bool stores_along(const Survey *s, const Op *axis) {
    VEC_FOR(access, &s->accesses)
        if (access->along == axis && access->op->kind == OP_STORE)
            return true;
    return false;
}

bool writes_along(const Survey *s, const Op *axis) {
    VEC_FOR(access, &s->accesses)
        if (access->along == axis && op_has(access->op, WRITES))
            return true;
    return false;
}

int survey_vector(const Survey *s, const Op *loop) {
    int vector = 1;
    VEC_FOR(access, &s->accesses) {
        // Atomics go an element at a time, and cost by the sector: neighbouring lanes must take neighbouring ones.
        if (access->along == loop && access->op->kind == OP_ATOMIC)
            return 1;
        if (access->along == loop)
            vector = (int)max_i64(vector, s->target->vector_bytes / type_bytes(access_array(access->op)->type));
    }
    return loop_is_irregular(s, loop) ? 1 : vector;
}

int survey_store_vector(const Survey *s, const Op *loop) {
    int vector = s->target->vector_bytes;
    VEC_FOR(access, &s->accesses)
        if (access->along == loop && access->op->kind == OP_STORE && access->weight >= 1)
            vector = (int)min_i64(vector, s->target->vector_bytes / type_bytes(access_array(access->op)->type));
    return vector;
}

bool survey_has_irregular_axis(const Survey *s) {
    VEC_FOR(axis, &s->axes)
        if (loop_is_irregular(s, *axis))
            return true;
    return false;
}

bool loop_is_plain(const Survey *s, const Op *loop) { return !loop_is_irregular(s, loop) && !loop_holds_loops(loop); }

bool loop_is_pass(const Survey *s, const Op *loop) {
    return loops_share_range(loop, s->main) && loop_is_plain(s, loop);
}

const Op *survey_team_of(const Survey *s, const Op *op) {
    while (op && !map_get(&s->team_set, op))
        op = op_parent(op);
    return op;
}

/* The team loop that an access loads a row in, if that is a plain one over the main loop's range. */
static const Op *pass_that_loads(const Survey *s, const Op *access) {
    const Op *team = access->kind == OP_LOAD ? survey_team_of(s, access) : NULL;
    return team && loop_is_pass(s, team) && depends_on(&s->deps, op_result(access, 0), team) ? team : NULL;
}

TrafficList survey_kept_loads(const Survey *s) {
    Map first_pass = {.arena = s->arena}, kept = {.arena = s->arena};
    TrafficList loads = {0};
    VEC_FOR(access, &s->accesses) {
        const Op *pass = pass_that_loads(s, access->op);
        if (!pass)
            continue;
        Value *array = access_array(access->op);
        const Op *first = map_get(&first_pass, array);
        if (!first) {
            map_put(&first_pass, array, (void *)pass);
        } else if (first != pass && !map_get(&kept, array)) {
            map_put(&kept, array, array);
            VEC_PUSH(s->arena, &loads, *access);
        }
    }
    return loads;
}

/* Adds the best team loops of a region, and returns the weight along them. On a tie the outer loop wins. */
static double choose_teams(Survey *s, const Region *region) {
    double total = 0;
    FOR_OPS(op, region) {
        if (op->kind == OP_COMBINE || (op_has(op, LOOP) && loop_depth(&s->deps, op) == MAX_DEPTH))
            continue;
        int before = s->teams.count;
        double inner = 0;
        VEC_FOR(body, &op->regions)
            inner += choose_teams(s, *body);
        bool eligible = loop_takes_layout(op) && !is_axis(s, op) && !loop_is_small(op);
        bool too_short = eligible && loop_constant_extent(op) >= 0 && loop_constant_extent(op) <= SMALL_LOOP;
        if (eligible && !too_short && survey_weight_along(s, op) >= inner) {
            s->teams.count = before;
            VEC_PUSH(s->arena, &s->teams, op);
            inner = survey_weight_along(s, op);
        }
        total += inner;
    }
    return total;
}

static void count_scratch(Survey *s, const Op *op) {
    const Value *array = op_result(op, 0);
    int64_t elements = clamp_i64(array_constant_elements(array), 1, (int64_t)1 << 40);
    int64_t bytes = cdiv_i64(elements * type_bytes(array->type), s->target->vector_bytes) * s->target->vector_bytes;
    *(survey_team_of(s, op) ? &s->thread_scratch_bytes : &s->team_scratch_bytes) += bytes;
}

Survey survey_grid(Op *grid, const Target *target, Arena *arena) {
    Survey s = {.grid = grid,
                .target = target,
                .arena = arena,
                .deps = dependence_analyse(grid, arena),
                .axes = grid_axes(grid, arena),
                .irregular = {.arena = arena},
                .team_set = {.arena = arena}};
    FOR_NESTED_OPS(op, loop_body(grid)) {
        s.num_ops++;
        s.has_loops |= op_repeats(op) && !is_axis(&s, op) && !loop_is_small(op);
        mark_irregular(&s, op);
        if (op_has(op, ACCESS))
            VEC_PUSH(arena, &s.accesses, describe_access(&s, op));
    }
    choose_teams(&s, loop_body(grid));
    double heaviest = -1;
    VEC_FOR(team, &s.teams) {
        map_put(&s.team_set, *team, *team);
        double weight = survey_weight_along(&s, *team);
        s.main = weight > heaviest ? *team : s.main;
        heaviest = weight > heaviest ? weight : heaviest;
    }
    FOR_NESTED_OPS(op, loop_body(grid))
        if (op->kind == OP_SCRATCH)
            count_scratch(&s, op);
    return s;
}
