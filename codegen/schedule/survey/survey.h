/* The facts about a grid that its schedule follows from: which loops could take threads, and how memory lies along
 * each of them. */
#pragma once

#include "codegen/schedule/survey/dependence.h"
#include "codegen/schedule/survey/layout.h"
#include "codegen/target/target.h"
#include "compiler/passes/regions.h"

/* A loop of at most this many indices, known at compile time, stays in one thread's registers. */
enum { SMALL_LOOP = 8 };

typedef struct {
    Op *op;
    Op *along; // The parallel loop whose neighbouring indices touch neighbouring elements, or NULL.
    Op *near;  // That loop, unless it is small or missing and another steps by just a few elements, as over x[i, 3].
    double weight; // An estimate of the bytes that it moves through device memory for each point.
    bool in_loop;  // Inside more than the axes and small loops.
} Traffic;

typedef VEC(Traffic) TrafficList;

typedef struct {
    Op *grid;
    const Target *target;
    Arena *arena;
    Dependence deps;
    OpList axes;  // The outer parallel loops, whose ranges the host knows: blocks can be dealt out over them.
    OpList teams; // The inner parallel loops that a team of threads would best spread over. None holds another.
    Op *main;     // The heaviest of those, or NULL.
    TrafficList accesses;
    Map irregular;
    Map team_set; // The same loops as `teams`.
    int num_ops;
    bool has_loops;               // Other than the axes and small loops.
    int64_t team_scratch_bytes;   // Of each point, declared outside the team loops.
    int64_t thread_scratch_bytes; // Declared inside them.
} Survey;

Survey survey_grid(Op *grid, const Target *target, Arena *arena);
static inline Op *survey_last_axis(const Survey *s) { return s->axes.items[s->axes.count - 1]; }
/* The axes alone. */
OpList grid_axes(Op *grid, Arena *arena);

/* Whether the control flow inside a loop, or the memory that it declares, differs from index to index. A thread can
 * then hold only one index at a time. */
static inline bool loop_is_irregular(const Survey *s, const Op *loop) { return map_get(&s->irregular, loop) != NULL; }
/* Whether it is regular, and holds only small loops. */
bool loop_is_plain(const Survey *s, const Op *loop);
/* Whether it is plain, and has the main loop's range. */
bool loop_is_pass(const Survey *s, const Op *loop);
/* The team loop that is or holds an op, or NULL. */
const Op *survey_team_of(const Survey *s, const Op *op);
/* One load of each array that several passes over the main loop's range read. */
TrafficList survey_kept_loads(const Survey *s);
bool survey_has_irregular_axis(const Survey *s);
static inline bool survey_is_host(const Survey *s, const Value *value) { return !value_is_inside(value, s->grid); }
static inline bool survey_host_knows_range(const Survey *s, const Op *loop) {
    return survey_is_host(s, loop_lo(loop)) && survey_is_host(s, loop_hi(loop));
}
/* Whether a subscript varies with a loop. The access's value may also do so through its predicate. */
bool index_depends_on(const Survey *s, const Op *access, const Op *loop);
/* The weight of the accesses that lie along a loop, or near it. */
double survey_weight_along(const Survey *s, const Op *loop);
bool stores_along(const Survey *s, const Op *axis);
bool writes_along(const Survey *s, const Op *axis); // Atomics too.
/* How many of a loop's indices fill the widest access, for the narrowest element along it; 1 if nothing is. */
int survey_vector(const Survey *s, const Op *loop);
/* The same for the widest element that is stored along it. Two such vectors in a row would each fill half of their
 * sectors, so a thread takes them apart. */
int survey_store_vector(const Survey *s, const Op *loop);

int loop_num_ops(const Op *loop);
/* -1 if it is not known at compile time. */
int64_t loop_constant_extent(const Op *loop);
/* The most indices that it can have, or INT32_MAX. */
int64_t loop_longest_extent(const Survey *s, const Op *loop);
/* Whether it is parallel, has at most SMALL_LOOP indices, and holds no loop but such ones. */
bool loop_is_small(const Op *loop);
/* Whether it holds a loop that is not small. */
bool loop_holds_loops(const Op *op);
