/* A point means its statements in order, but a team runs them on many threads. Put a barrier wherever one thread may
 * touch an element that another has written, or write one that another has read, since the last barrier.
 *
 *   each %j in 0..%N spread=32 { store %buf[%j] = … }
 *   barrier scope=warp                                     <= added
 *   %first = load %buf[0]
 */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/survey/layout.h"
#include "compiler/ir/memory.h"

typedef struct {
    Arena arena;
    Scope scope;
    bool changed;
} Placer;

static const Op *team_loop_of(const Op *op) {
    while (op && !loop_is_team(op))
        op = op_parent(op);
    return op;
}

/* Outside team loops the team's first thread does the writing. Inside, equal layouts deal equal indices alike. */
static bool on_same_thread(const Op *a, const Op *b) {
    const Op *first = team_loop_of(a), *second = team_loop_of(b);
    if (!first || !second)
        return !first && !second && op_has(a, WRITES) && op_has(b, WRITES);
    if (first->kind == OP_SCAN || second->kind == OP_SCAN)
        return false; // A scan deals out its range's ends in its own way.
    Layout x = loop_layout(first), y = loop_layout(second);
    bool same_range = loop_lo(first) == loop_lo(second) && loop_hi(first) == loop_hi(second) &&
                      !value_is_inside(loop_lo(first), op_enclosing(a, OP_GRID)) &&
                      !value_is_inside(loop_hi(first), op_enclosing(a, OP_GRID));
    for (int axis = 0; same_range && x.vector == y.vector && x.margins == y.margins && axis < access_num_indices(a);
         axis++)
        if (access_index(a, axis) == loop_index(first) && access_index(b, axis) == loop_index(second))
            return true;
    return false;
}

static bool conflict(const Op *a, const Op *b) {
    return access_array(a) == access_array(b) && (op_has(a, WRITES) || op_has(b, WRITES)) && !on_same_thread(a, b);
}

static bool is_shared_access(const Op *op) {
    return op_has(op, ACCESS) && !array_is_read_only(access_array(op)) && !team_loop_of(access_array(op)->op);
}

static OpList accesses_in(Placer *p, Op *op) {
    OpList accesses = {0};
    if (is_shared_access(op))
        VEC_PUSH(&p->arena, &accesses, op);
    VEC_FOR(region, &op->regions)
        FOR_NESTED_OPS(inner, *region)
            if (is_shared_access(inner))
                VEC_PUSH(&p->arena, &accesses, inner);
    return accesses;
}

static void append(Placer *p, OpList *list, const OpList *more) {
    VEC_FOR(op, more)
        VEC_PUSH(&p->arena, list, *op);
}

/* Puts a barrier before `op` if any of `next` conflicts with one that is pending. With `within`, only on arrays
 * declared inside that op. */
static void separate(Placer *p, OpList *pending, const OpList *next, Op *op, const Op *within) {
    VEC_FOR(old, pending)
        VEC_FOR(new, next)
            if (conflict(*old, *new) && (!within || value_is_inside(access_array(*new), within))) {
                Builder b = builder_before(op);
                op_set_attr(build_op(&b, OP_BARRIER, NULL, 0), ATTR_SCOPE, p->scope);
                *pending = (OpList){0};
                p->changed = true;
                return;
            }
}

/* `pending` holds the accesses since the last barrier, on any path. */
static void place_in_region(Placer *p, Region *region, OpList *pending) {
    FOR_OPS(op, region) {
        OpList accesses = accesses_in(p, op);
        if (!accesses.count)
            continue;
        if (op->kind != OP_GRID)
            separate(p, pending, &accesses, op, NULL);
        if (!op->regions.count || loop_is_team(op) || op->kind == OP_REDUCE) {
            append(p, pending, &accesses);
            continue;
        }
        VEC_FOR(inner, &op->regions) {
            OpList own = {0};
            place_in_region(p, *inner, &own);
            // A loop's next step follows this one. An `each`'s points are unordered, but they reuse their scratch.
            if (op->kind != OP_IF && op->kind != OP_GRID)
                separate(p, &own, &accesses, (*inner)->last, op->kind == OP_EACH ? op : NULL);
            append(p, pending, &own);
        }
    }
}

bool pass_place_barriers(Function *fn, const Target *target) {
    Placer p = {0};
    FOR_NESTED_OPS(op, fn->body) {
        if (op->kind != OP_GRID || !op_has_attr(op, ATTR_THREADS) || team_layout(op).spread == 1)
            continue;
        p.scope = team_scope(team_layout(op), target_warp(target), (int)op_attr(op, ATTR_THREADS, 1));
        place_in_region(&p, loop_body(op), &(OpList){0});
    }
    arena_release(&p.arena);
    return p.changed;
}
