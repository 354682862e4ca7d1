/* Move what does not change in a loop to just before it, innermost loops first.
 *
 *   each 0, %N (%j) {                      %g = load %gain, (lt 0, %N), %k
 *     %g = load %gain, true, %k     =>     each 0, %N (%j) { … }
 *     …
 *
 * Arithmetic moves freely, also out of branches. Loads, and loops and branches that only compute, move if they run on
 * every step and the loop writes nothing that they read. If the loop may be empty they take that into their predicates
 * and checks, so no fault or stray access is added. Only plain arithmetic leaves a grid for the host, whose math
 * functions round differently. A check that stands by itself is moved by `place-checks`. */
#include "compiler/ir/memory.h"
#include "compiler/passes/guards.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/regions.h"

typedef struct {
    Op *loop;
    Prover *prover;
    bool leaves_device;
    Map writes;  // From an array to the loop, or to the array itself if the loop does not write it.
    Value *runs; // Whether the loop has any steps; NULL until needed.
} Hoisting;

static bool is_written(Hoisting *h, Value *array) {
    if (!map_get(&h->writes, array))
        map_put(&h->writes, array, op_may_write(h->loop, array) ? (void *)h->loop : array);
    return map_get(&h->writes, array) == h->loop;
}

/* Whether `part`, which is `whole` or lies in it, needs nothing from the loop that `whole` does not make itself. */
static bool is_invariant(Hoisting *h, const Op *part, const Op *whole) {
    VEC_FOR(use, &part->operands)
        if (value_is_inside((*use)->value, h->loop) && !value_is_inside((*use)->value, whole))
            return false;
    VEC_FOR(region, &part->regions)
        FOR_OPS(inner, *region)
            if (!is_invariant(h, inner, whole))
                return false;
    return !op_has(part, READS) || !is_written(h, access_array(part));
}

static bool may_move(const Hoisting *h, const Op *op) {
    if (op_has(op, ELEMENTWISE))
        return !(h->leaves_device && op_has(op, MATH));
    if (h->leaves_device || op_parent(op) != h->loop || op_has(op, ACCUMULATES | FAULTS) || !op_only_computes(op))
        return false;
    // A `while` may never end where it was not meant to run, and a fault in one is what ends it.
    return !op_holds_kind(op, OP_WHILE) && !(h->loop->kind == OP_WHILE && op_holds(op, FAULTS));
}

static Value *loop_runs(Hoisting *h) {
    if (!h->runs) {
        Builder b = builder_before(h->loop);
        prover_enter(h->prover, h->loop);
        bool always = h->loop->kind == OP_WHILE || prover_shows_less(h->prover, loop_lo(h->loop), loop_hi(h->loop));
        h->runs = always ? const_bool(b.fn, true) : build_binary(&b, OP_LT, loop_lo(h->loop), loop_hi(h->loop));
    }
    return h->runs;
}

static bool hoist_from(Hoisting *h, Region *region) {
    bool changed = false;
    FOR_OPS_SAFE(op, region) {
        if (may_move(h, op) && is_invariant(h, op, op)) {
            Value *guard = op_has(op, ELEMENTWISE) ? NULL : loop_runs(h);
            op_move(op, h->loop->parent, h->loop);
            if (guard && !value_is_int(guard, true))
                guard_op(op, guard, h->prover);
            changed = true;
        } else if (op->kind == OP_IF) {
            changed |= hoist_from(h, op_region(op, 0));
            changed |= hoist_from(h, op_region(op, 1));
        }
    }
    return changed;
}

static bool hoist_from_loop(Builder *b, Op *op, void *context) {
    (void)b;
    if (!op_repeats(op))
        return false;
    Prover *prover = context;
    bool leaves_device = op->kind == OP_GRID && op_is_on_host(op);
    Hoisting h = {op, prover, leaves_device, {.arena = prover->ranges.known.arena}, NULL};
    return hoist_from(&h, loop_body(op));
}

bool pass_hoist(Function *fn) { return rewrite_with_prover(fn, hoist_from_loop); }
