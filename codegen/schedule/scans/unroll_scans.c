/* Honour `unroll`: write out a scan's steps, all of them or U at a time, in a grid or around grids.
 *
 *                                          %whole = div (sub %hi, %lo), 2
 *   scan %t in %lo..%hi unroll=2 {   =>    scan %n in 0..%whole { B(%lo + 2 %n); B(%lo + 2 %n + 1) }
 *     B(%t)                                scan %t in (%lo + 2 %whole)..%hi { B(%t) }
 *   }
 *
 * The steps keep their order, so every result keeps its bits. After a step that may `break`, the next stands in a
 * branch. An associative scan that would stay a loop is left to a GPU's layouts, which write out a tile of steps.
 * A GPU's other scans are unrolled without the word where that lets a group of steps load for the next. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/scans/load_ahead.h"
#include "codegen/schedule/scans/parallel_scans.h"
#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/regions.h"
#include "support/numbers.h"

enum {
    RUN_TIME_FACTOR = 4, // For a bare `unroll`, where only the launch knows the count.
    MAX_OPS = 4096,      // That one scan may grow to.
    MAX_GRIDS = 16,      // Likewise. Each is compiled in all its variants.
    LOADS_AHEAD = 16,    // That a thread has in flight, unasked.
    UNASKED_OPS = 512,   // That a scan grows to for that.
    MAX_INNER_EXTENT = 32,
};

/* Whether to go on, then the carries: as a step yields them. */
typedef ValueList State;

static State copy_step(Arena *arena, Builder *b, const Op *scan, Value *index, State state) {
    const Region *body = loop_body(scan);
    Arena scratch = {0};
    Map copies = {.arena = &scratch};
    for (int i = 0; i < body->args.count; i++)
        map_put(&copies, body->args.items[i], i ? state.items[i] : index);
    clone_inline(b, body, &copies);
    State next = {0};
    VEC_FOR(use, &body->last->operands)
        VEC_PUSH(arena, &next, clone_lookup(b->fn, &copies, (*use)->value));
    arena_release(&scratch);
    return next;
}

static State build_step(Arena *arena, Builder *b, const Op *scan, Value *index, State state) {
    if (value_is_int(state.items[0], true))
        return copy_step(arena, b, scan, index, state);
    Op *branch = build_if(b, state.items[0]);
    for (int side = 0; side < 2; side++) {
        Builder inner = builder_at_end(op_region(branch, side), b->span);
        State next = side == 0 ? copy_step(arena, &inner, scan, index, state) : state;
        build_yield(&inner, next.items, next.count);
    }
    VEC_FOR(value, &state)
        op_add_result(branch, (*value)->type);
    return branch->results;
}

static State build_steps(Arena *arena, Builder *b, const Op *scan, Value *first, int64_t count, State state) {
    for (int64_t i = 0; i < count; i++)
        state = build_step(arena, b, scan, build_binary_int(b, OP_ADD, first, i), state);
    return state;
}

/* Returns a new scan of the whole groups of `factor` steps, and leaves this one those that remain. */
static Op *unroll_by(Arena *arena, Op *scan, int64_t factor, State state) {
    Builder b = builder_before(scan);
    Value *lo = loop_lo(scan), *steps = build_cast(&b, TYPE_U64, build_extent(&b, scan));
    Value *num_groups = build_cast(&b, lo->type, build_binary_int(&b, OP_DIV, steps, factor));
    Op *groups = build_loop(&b, OP_SCAN, const_int(b.fn, lo->type, 0), num_groups, loop_index(scan)->name);
    op_copy_attrs(groups, scan);
    for (int i = 1; i < state.count; i++) {
        state.items[i] = loop_add_carry(groups, state.items[i]);
        state.items[i]->name = loop_body(scan)->args.items[i]->name;
    }
    loop_add_carry(groups, const_bool(b.fn, true));
    Builder inner = builder_at_end(loop_body(groups), b.span);
    Value *first = build_binary(&inner, OP_ADD, lo, build_binary_int(&inner, OP_MUL, loop_index(groups), factor));
    state = build_steps(arena, &inner, scan, first, factor, state);
    op_add_operand(build_yield(&inner, state.items, state.count), state.items[0]);

    Value *went_on = value_is_int(state.items[0], true) ? state.items[0] : op_result(groups, scan->results.count);
    Value *rest = build_binary(&b, OP_ADD, lo, build_binary_int(&b, OP_MUL, num_groups, factor));
    op_set_operand(scan, 0, build_select(&b, went_on, rest, loop_hi(scan)));
    for (int i = 0; i < scan->results.count; i++)
        op_set_operand(scan, first_carry_operand(scan) + i, op_result(groups, i));
    return groups;
}

/* -1 if only the launch knows. */
static int64_t constant_steps(const Op *scan) {
    Affine steps = affine_of(loop_hi(scan)), lo = affine_of(loop_lo(scan));
    if (!value_is_const(loop_lo(scan)) || !affine_add(&steps, &lo, -1) || steps.num_terms > 0)
        return -1;
    return max_i64(steps.constant, 0);
}

static int64_t most_copies(Arena *arena, Op *scan) {
    int num_grids = op_is_on_host(scan) ? launches_in(scan, arena).count : 0;
    return max_i64(min_i64(MAX_OPS / op_size(scan), num_grids ? MAX_GRIDS / num_grids : MAX_OPS), 1);
}

/* How many steps to write out. */
static int64_t choose_factor(Arena *arena, Op *scan, int64_t steps) {
    int64_t word = op_attr(scan, ATTR_UNROLL, 0), most = most_copies(arena, scan);
    int64_t wanted = steps < 0 ? word : word ? min_i64(word, steps) : steps;
    if (steps < 0 && word == 0)
        return min_i64(RUN_TIME_FACTOR, most);
    if (wanted <= most)
        return wanted;
    most = min_i64(most, RUN_TIME_FACTOR);
    diag_warning(op_function(scan)->module->diags, scan->span,
                 "'unroll' on '%s' cannot be honoured: %lld copies of its body are too much code; using %lld",
                 loop_name(scan), (long long)wanted, (long long)most);
    return most;
}

typedef struct {
    Arena arena;
    const Target *target;
} Unroller;

/* Whether a thread can well take a whole step alone. */
static bool has_light_steps(const Op *scan) {
    FOR_NESTED_OPS(op, loop_body(scan)) {
        int64_t extent = loop_is_parallel(op) ? loop_constant_extent(op) : -1;
        if (op_has(op, DECLARES_ARRAY) || op->kind == OP_DMA || op->kind == OP_WAIT ||
            (op_repeats(op) && (extent < 0 || extent > MAX_INNER_EXTENT)))
            return false;
    }
    return !op_holds_narrow_product(scan);
}

/* How many loads of a step could come early, in a scan that a GPU's thread takes step by step. */
static int count_early_loads(Unroller *u, Op *scan) {
    bool is_serial = u->target->lanes > 1 && !op_is_on_host(scan) && !op_has_attr(scan, ATTR_IN_ORDER) &&
                     !op_has_attr(scan, ATTR_STAGES) && has_light_steps(scan) && scan_obstacle(scan, &u->arena);
    return is_serial ? count_loads_ahead(scan, &u->arena) : 0;
}

/* 0 to leave the scan alone. */
static int64_t unasked_factor(const Op *scan, int64_t steps, int early_loads) {
    int64_t factor = early_loads ? min_i64(LOADS_AHEAD / early_loads, UNASKED_OPS / op_size(scan)) : 0;
    return factor < 2 || (steps >= 0 && steps < 2 * factor) ? 0 : (int64_t)1 << log2_i64(factor);
}

static bool unroll_scan(Builder *b, Op *scan, void *context) {
    Unroller *u = context;
    Arena *arena = &u->arena;
    if (scan->kind != OP_SCAN)
        return false;
    int early_loads = count_early_loads(u, scan);
    bool is_asked = op_has_attr(scan, ATTR_UNROLL);
    int64_t steps = constant_steps(scan);
    int64_t factor = is_asked ? choose_factor(arena, scan, steps) : unasked_factor(scan, steps, early_loads);
    if (!is_asked && !factor)
        return false;
    op_remove_attr(scan, ATTR_UNROLL);
    State state = {0};
    VEC_PUSH(arena, &state, const_bool(b->fn, true));
    for (int i = 0; i < scan->results.count; i++)
        VEC_PUSH(arena, &state, op_operand(scan, first_carry_operand(scan) + i));
    if (factor == steps) {
        function_remark(b->fn, scan->span, "the %lld steps of '%s' are unrolled", (long long)steps, loop_name(scan));
        state = build_steps(arena, b, scan, loop_lo(scan), steps, state);
        VEC_FOR(result, &scan->results)
            value_forward(*result, state.items[1 + (*result)->index]);
        op_erase(scan);
    } else if (u->target->lanes > 1 && !op_is_on_host(scan) && !scan_obstacle(scan, arena)) {
        function_remark(b->fn, scan->span, "'%s' is unrolled a tile at a time, since it is associative",
                        loop_name(scan));
    } else if (factor > 1) {
        function_remark(b->fn, scan->span, "'%s' is unrolled by %lld", loop_name(scan), (long long)factor);
        Op *groups = unroll_by(arena, scan, factor, state);
        if (early_loads && early_loads * factor <= 2 * LOADS_AHEAD) {
            function_remark(b->fn, scan->span, "each group of steps of '%s' loads for the next", loop_name(scan));
            load_ahead(groups, arena);
            op_set_attr(groups, ATTR_IN_ORDER, 1);
        }
    }
    return true;
}

bool pass_unroll_scans(Function *fn, const Target *target) {
    if (fn->stage != STAGE_LOOP)
        return false;
    Unroller u = {.target = target};
    bool changed = rewrite_region(fn->body, unroll_scan, &u);
    arena_release(&u.arena);
    return changed;
}
