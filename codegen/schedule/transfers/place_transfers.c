/* Give the copy engine the transfers that it can take, and copy the others by runs.
 *
 *   dma %x[%s +: %n] -> %buf[0 +: %n]      =>    if (%x is aligned, and %s and %n are whole tiles) {
 *                                                  dma %x[%s +: %n] -> %buf[0 +: %n]
 *                                                } else {
 *                                                  each %k in 0..%n { store %buf[%k] = load %x[%s + %k] }
 *                                                }
 *
 * A transfer may always complete early. That is why a plain copy needs no wait, and why waits may be added. */
#include "codegen/schedule/reshape/merge_axes.h"
#include "codegen/schedule/survey/survey.h"
#include "codegen/schedule/transfers/copies.h"
#include "codegen/schedule/transfers/spread_copies.h"
#include "codegen/schedule/transfers/transfers.h"
#include "compiler/ir/clone.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum {
    USUAL_TEAM = 128,
    LARGEST_TEAM = 256,
    RESERVED_SHARED_BYTES = 8 << 10, // For the mbarriers, and the buffers through which a block's warps merge.
    MAX_SEMAPHORES = 16,
};

static OpList ops_of_kind(const Region *region, OpKind kind, Arena *arena) {
    OpList ops = {0};
    FOR_NESTED_OPS(op, region)
        if (op->kind == kind)
            VEC_PUSH(arena, &ops, op);
    return ops;
}

bool drop_idle_semaphores(Region *region) {
    Arena arena = {0};
    OpList semaphores = ops_of_kind(region, OP_SEMAPHORE, &arena);
    bool changed = false;
    VEC_FOR(op, &semaphores) {
        const Value *semaphore = op_result(*op, 0);
        bool signalled = false;
        FOR_USES(use, semaphore)
            signalled |= use->user->kind == OP_DMA;
        if (signalled)
            continue;
        while (semaphore->uses)
            op_erase(semaphore->uses->user);
        op_erase(*op);
        changed = true;
    }
    arena_release(&arena);
    return changed;
}

static void copy_run(Builder *b, FlatCopy copy, void *context) {
    (void)context;
    build_flat_copy(b, copy);
}

static void build_plain_copy(Builder *b, const Transfer *t) {
    if (transfer_has_runs(t))
        build_for_runs(b, t, copy_run, NULL);
    else
        build_element_copy(b, t);
}

static bool suits_engine(const Transfer *t, const Target *target) {
    bool loads = array_space(t->from.array) == SPACE_DEVICE, stores = array_space(t->to.array) == SPACE_DEVICE;
    return loads != stores && (loads || target->has_copy_engine) && transfer_has_runs(t) &&
           array_constant_elements(t->semaphore) <= MAX_SEMAPHORE_SLOTS;
}

static void build_full_wait(Builder *b, Value *semaphore) {
    Value *always = const_bool(b->fn, true);
    Op *slots = build_loop(b, OP_SCAN, const_i64(b->fn, 0), array_size(semaphore, 0), "slot");
    Builder inner = builder_at_end(loop_body(slots), b->span);
    build_op(&inner, OP_WAIT, (Value *[]){semaphore, always, loop_index(slots)}, 3);
    build_yield(&inner, &always, 1);
}

/* The op before which a transfer must be complete: the end of its point, or of its scratch's or semaphore's life. The
 * points of an `each` are independent, so their transfers may all stay in flight until the loop has ended. */
static Op *deadline(const Op *dma, const Transfer *t) {
    const Value *scratch = array_space(t->from.array) == SPACE_DEVICE ? t->to.array : t->from.array;
    for (const Region *region = dma->parent;; region = region->owner->parent) {
        if (region == value_region(scratch) || region == value_region(t->semaphore))
            return region->last;
        if (loop_is_parallel(region->owner))
            return region->owner->next;
    }
}

static bool waits_for_all(const Op *op, const Value *semaphore) {
    if (op->kind == OP_SCAN && loop_hi(op) == array_size(semaphore, 0) && value_is_int(loop_lo(op), 0)) {
        const Op *wait = loop_body(op)->first;
        return wait->kind == OP_WAIT && access_array(wait) == semaphore && access_index(wait, 0) == loop_index(op) &&
               value_is_int(access_predicate(wait), 1) && value_is_int(op_operand(loop_body(op)->last, 0), 1);
    }
    return op->kind == OP_WAIT && access_array(op) == semaphore && value_is_int(access_predicate(op), 1) &&
           array_constant_elements(semaphore) == 1;
}

static void ensure_wait(const Op *dma, const Transfer *t) {
    Op *end = deadline(dma, t);
    for (const Op *op = end->prev; !op_is_within(dma, op); op = op->prev)
        if (waits_for_all(op, t->semaphore))
            return;
    Builder b = builder_before(end);
    b.span = dma->span;
    build_full_wait(&b, t->semaphore);
}

/* Puts the `dma` behind its test, with a plain copy as the alternative. */
static void guard_transfer(Op *dma, const Transfer *t, Op *grid) {
    Builder b = builder_before(dma), host = builder_before(grid);
    Runs runs = build_runs(&b, t);
    Value *aligned = build_runs_aligned(&b, &runs);
    Value *device = array_space(t->from.array) == SPACE_DEVICE ? t->from.array : t->to.array;
    if (device->op->kind == OP_ARRAY) {
        Value *operands[] = {device, const_i64(b.fn, TRANSFER_TILE_BYTES)};
        aligned = build_binary(&b, OP_AND, aligned, build_value(&host, OP_IS_ALIGNED, TYPE_BOOL, operands, 2));
    }
    Op *choice = build_branch(&b, aligned);
    op_move(dma, b.region, b.before);
    b = builder_before(op_region(choice, 1)->last);
    build_plain_copy(&b, t);
}

/* Returns whether any `dma` stays. */
static bool expand_grid(Op *grid, const Target *target, bool may_stay, Arena *arena) {
    OpList transfers = ops_of_kind(loop_body(grid), OP_DMA, arena);
    bool any_stays = false;
    VEC_FOR(dma, &transfers) {
        Transfer t = transfer_of(*dma);
        Builder b = builder_before(*dma);
        if (may_stay && suits_engine(&t, target)) {
            ensure_wait(*dma, &t);
            guard_transfer(*dma, &t, grid);
            any_stays = true;
        } else {
            build_plain_copy(&b, &t);
            op_erase(*dma);
        }
    }
    drop_idle_semaphores(loop_body(grid));
    return any_stays;
}

/* The whole team must reach each transfer and each wait together, one at a time, and share the scratch. */
static bool team_can_transfer(const Survey *s) {
    int semaphores = 0;
    FOR_NESTED_OPS(op, loop_body(s->grid)) {
        semaphores += op->kind == OP_SEMAPHORE;
        if (op->kind != OP_DMA && op->kind != OP_WAIT)
            continue;
        VEC_FOR(team, &s->teams)
            if (op_is_within(op, *team))
                return false;
        for (const Op *outer = op_parent(op); outer != s->grid; outer = op_parent(outer))
            if (loop_is_parallel(outer) && !loop_holds_loops(outer))
                return false;
    }
    return s->main && semaphores <= MAX_SEMAPHORES && s->thread_scratch_bytes <= s->target->max_local_bytes &&
           s->team_scratch_bytes <= s->target->max_shared_bytes - RESERVED_SHARED_BYTES;
}

bool is_alternative_copy(const Op *loop) {
    const Op *choice = op_enclosing(loop, OP_IF);
    return choice && op_region(choice, 0)->first->kind == OP_DMA;
}

/* As many threads as the heaviest of the point's own loops can give a vector each. */
static int team_size(const Survey *s) {
    const Op *heaviest = NULL;
    VEC_FOR(team, &s->teams)
        if (!is_alternative_copy(*team) &&
            (!heaviest || survey_weight_along(s, *team) > survey_weight_along(s, heaviest)))
            heaviest = *team;
    int64_t extent = heaviest ? loop_constant_extent(heaviest) : -1;
    if (extent < 0)
        return s->team_scratch_bytes < (int64_t)USUAL_TEAM * TRANSFER_TILE_BYTES ? s->target->lanes : USUAL_TEAM;
    return (int)next_power_of_two(clamp_i64(extent / survey_vector(s, heaviest), s->target->lanes, LARGEST_TEAM));
}

/* Whether a team can make the transfers shows only once they are expanded, so that is tried on a copy. */
static bool try_engine(Op *grid, const Target *target, Arena *arena) {
    Builder b = builder_before(grid);
    Op *trial = clone_op(&b, grid, &(Map){.arena = arena});
    if (expand_grid(trial, target, true, arena)) {
        trial = merge_axes(trial, arena);
        Survey s = survey_grid(trial, target, arena);
        if (team_can_transfer(&s)) {
            op_set_attr(trial, ATTR_THREADS, team_size(&s));
            op_erase(grid);
            return true;
        }
        function_remark(b.fn, grid->span,
                        "its transfers are plain copies: a block cannot make them together, or hold the scratch");
    }
    op_erase(trial);
    return false;
}

/* Whether it moves whole rows, and all that its points do. Its elements can then be points of the launch, as a
 * gather's are. Sizes that an array has are never wild. */
static bool moves_whole_axes(const Op *dma, const Transfer *t, const Op *grid) {
    bool is_whole = t->num_sizes > 0 && op_parent(dma)->kind == OP_GRID && t->from.array != t->to.array;
    for (int axis = 0, sliced = 0; axis < array_rank(t->to.array); axis++)
        if (t->to.sliced_axes >> axis & 1)
            is_whole &= t->sizes[sliced++] == array_size(t->to.array, axis);
    return is_whole && value_is_int(t->from.starts[array_rank(t->from.array) - 1], 0) && grid_only_copies(grid, dma);
}

static void spread_long_copies(Op *grid, Arena *arena) {
    OpList transfers = ops_of_kind(loop_body(grid), OP_DMA, arena);
    VEC_FOR(dma, &transfers) {
        Transfer t = transfer_of(*dma);
        if (moves_whole_axes(*dma, &t, grid)) {
            Builder b = builder_before(*dma);
            build_masked_copy(&b, &t);
            op_erase(*dma);
            continue;
        }
        if (!transfer_has_runs(&t) || !copy_can_be_spread(*dma, grid))
            continue;
        function_remark(op_function(grid), (*dma)->span, "the transfer's long runs are spread over many blocks");
        spread_copy(*dma, grid);
    }
}

void place_transfers(Function *fn, const Target *target) {
    Arena arena = {0};
    OpList grids = function_grids(fn, &arena);
    VEC_FOR(grid, &grids) {
        if (!op_holds_kind(*grid, OP_DMA))
            continue;
        spread_long_copies(*grid, &arena);
        if (!try_engine(*grid, target, &arena))
            expand_grid(*grid, target, false, &arena);
    }
    drop_idle_semaphores(fn->body);
    arena_release(&arena);
}
