/* A point goes on after a fault, with values that may be anything. So that it still ends, a loop whose length rests on
 * such values looks for a fault now and then: a `while`, and a loaded range that no array is known to bound. */
#include "codegen/lower/lower.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/range.h"
#include "compiler/passes/guards.h"
#include "support/numbers.h"

enum { FAULT_POLL_INDICES = 4096 }; // That a thread takes between looks, which cross the bus.

/* An access with no predicate is in range, so an array that it walks along is as long as the loop. An inner loop may
 * skip its accesses, though, when a check before it fails. */
static bool walks_array(const Op *loop) {
    bool has_checks = op_holds(loop, FAULTS);
    FOR_NESTED_OPS(op, loop_body(loop)) {
        if (!op_has(op, ACCESS) || !value_is_int(access_predicate(op), true) || (has_checks && op_parent(op) != loop))
            continue;
        for (int axis = 0; axis < access_num_indices(op); axis++) {
            Affine index = affine_of(access_index(op, axis));
            if (affine_factor(&index, loop_index(loop)) != 0)
                return true;
        }
    }
    return false;
}

bool loop_polls_faults(const Lowering *l, const Op *loop) {
    if (!l->polls_faults || loop->kind == OP_WHILE)
        return l->polls_faults;
    // A matrix launch's warps play different parts, and cannot vote.
    if (l->lower_op || !(value_is_data(loop_lo(loop)) || value_is_data(loop_hi(loop))))
        return false;
    Ranges ranges = {.known.arena = l->arena};
    return range_of(&ranges, loop_hi(loop)).most - range_of(&ranges, loop_lo(loop)).least > FAULT_POLL_INDICES &&
           !walks_array(loop);
}

/* Threads that meet at shuffles or barriers must all stop, or none. Teams that share a warp do so across the block. */
static Tile vote(Lowering *l, const Op *loop, Tile faulted) {
    FOR_NESTED_OPS(op, loop_body(loop))
        if (op_has_attr(op, ATTR_STAGED)) {
            faulted = butterfly(l, OP_OR, faulted, l->target->lanes - 1);
            break;
        }
    if (!is_replicated(l) || (loop_is_team(loop) && loop->kind != OP_SCAN))
        return faulted;
    Layout team = l->team;
    if (team.spacing > 1 || team.spread < target_warp(l->target))
        l->team = (Layout){.vector = 1, .spread = l->threads * l->cluster, .spacing = 1, .repeat = 1};
    faulted = team_or(l, faulted);
    l->team = team;
    return faulted;
}

Value *poll_faults(Lowering *l, const Op *loop, Value *step) {
    if (!loop_polls_faults(l, loop))
        return const_bool(l->b.fn, true);
    int64_t last = max_i64(FAULT_POLL_INDICES / next_power_of_two(layout_slots(loop_layout(loop))), 1) - 1;
    Value *phase = build_binary_int(&l->b, OP_AND, step, last);
    enter_branch(l, build_binary_int(&l->b, OP_EQ, phase, last));
    Tile faulted = tile_scalar(l, build_value(&l->b, OP_FAULTED, TYPE_BOOL, NULL, 0));
    TileList seen = {(Tile[]){vote(l, loop, faulted)}, 1, 1};
    leave_branch(l, &seen, &(TileList){(Tile[]){tile_scalar(l, const_bool(l->b.fn, false))}, 1, 1});
    return build_unary(&l->b, OP_NOT, seen.items[0].slots[0]);
}
