/* `stages S` on a scan or a reduction: its loads come through a ring in scratch, which transfers fill S tiles ahead.
 *
 *   reduce %j in 0..%N stages=2 {         %ring = scratch 3, T
 *     load %x[%i, %j]              =>     scan %n in -2..tiles {
 *   }                                       dma %x[%i, (%n + 2) * T +: …] -> %ring[(%n + 2) % 3]
 *                                           wait for tile %n, if there is one
 *                                           reduce %j in 0..its size { load %ring[%n % 3, %j] }
 *                                         }
 *
 * A tile's slot is free again only after its step, so the ring has S + 1. Only loads that are sure to run are staged,
 * of arrays that the grid does not write. */
#include "codegen/schedule/passes.h"

#include "codegen/schedule/scans/parallel_scans.h"
#include "codegen/schedule/split/partials.h"
#include "codegen/schedule/survey/survey.h"
#include "codegen/schedule/transfers/transfers.h"
#include "compiler/ir/affine.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum { TILE_BYTES = 4 << 10, MAX_RING_BYTES = 64 << 10 };

/* The elements that a load reads in one step. */
typedef struct {
    Op *load;
    Op *follows[MAX_RANK]; // For each axis, the loop whose index it follows, or NULL.
    Affine rest[MAX_RANK]; // The rest of that axis's index, which is the same throughout the staged loop.
    int64_t step_bytes;
} Footprint;

typedef struct {
    Op *loop, *grid;
    Arena arena;
    VEC(Footprint) loads;
    int64_t ahead, tile;
    bool is_parallel;
} Staging;

static bool always_runs(const Op *op, const Op *loop) {
    for (op = op_parent(op); op != loop; op = op_parent(op))
        if (!loop_is_parallel(op) || !value_is_int(loop_lo(op), 0) || loop_constant_extent(op) <= 0)
            return false;
    return true;
}

static bool follows(const Footprint *f, const Op *loop) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (f->follows[axis] == loop)
            return true;
    return false;
}

static bool trace_axis(Footprint *f, int axis, const Op *loop) {
    Affine index = affine_of(access_index(f->load, axis));
    f->rest[axis] = (Affine){.constant = index.constant};
    for (int i = 0; i < index.num_terms; i++) {
        AffineTerm term = index.terms[i];
        Op *binder = value_loop(term.value);
        if (!value_is_inside(term.value, loop)) {
            f->rest[axis].terms[f->rest[axis].num_terms++] = term;
            continue;
        }
        if (!binder || term.factor != 1 || f->follows[axis] || follows(f, binder))
            return false;
        f->follows[axis] = binder;
        if (binder != loop)
            f->step_bytes *= min_i64(loop_constant_extent(binder), MAX_RING_BYTES + 1);
    }
    return f->step_bytes <= MAX_RING_BYTES;
}

/* What other points read too is better left to the caches, and to schedules that share it. */
static bool is_points_own(const Staging *s, const Dependence *deps, const Op *load) {
    for (const Op *axis = op_parent(s->loop); axis; axis = op_enclosing(axis, OP_GRID))
        if (!depends_on(deps, op_result(load, 0), axis) && loop_constant_extent(axis) != 1)
            return false;
    return true;
}

static bool trace(const Staging *s, Op *load, Footprint *f) {
    const Value *array = access_array(load);
    int rank = array_rank(array);
    *f = (Footprint){.load = load, .step_bytes = type_bytes(array->type)};
    if (array_space(array) != SPACE_DEVICE || array_is_strided(array) || rank == MAX_RANK ||
        op_may_write(s->grid, array) || !value_is_int(access_predicate(load), 1) || !always_runs(load, s->loop))
        return false;
    for (int axis = 0; axis < rank; axis++)
        if (!trace_axis(f, axis, s->loop))
            return false;
    // A block takes the point, and steps that must run in order would give work to only one of its threads.
    const Op *last = f->follows[rank - 1];
    return last && follows(f, s->loop) && (last != s->loop || s->is_parallel);
}

static const Op *accumulator(const Op *reduce, int i) { return op_operand(loop_body(reduce)->last, i)->op; }

/* Finds the loads and the tile, or returns why there is no ring. */
static const char *plan_ring(Staging *s) {
    const Op *loop = s->loop;
    for (const Op *outer = op_parent(loop); outer != op_parent(s->grid); outer = op_parent(outer))
        if (outer->kind != OP_GRID)
            return "it does not stand directly in a grid";
    if (loop->kind == OP_SCAN && !value_is_int(op_operand(loop_body(loop)->last, 0), 1))
        return "it may break";
    for (int i = 0; loop->kind == OP_REDUCE && i < loop->results.count; i++)
        if (accumulator(loop, i)->kind != OP_ACCUMULATE)
            return "it merges by a function of its own";
    s->is_parallel = loop->kind == OP_REDUCE || !scan_obstacle(loop, &s->arena);
    Dependence deps = dependence_analyse(s->grid, &s->arena);
    int64_t step_bytes = 0;
    FOR_NESTED_OPS(op, loop_body(loop)) {
        Footprint f;
        if (op->kind == OP_LOAD && trace(s, op, &f) && is_points_own(s, &deps, op)) {
            VEC_PUSH(&s->arena, &s->loads, f);
            step_bytes += f.step_bytes;
        }
    }
    if (!step_bytes)
        return "none of its loads is sure to read rows of a fixed size that are the point's own";
    s->ahead = clamp_i64(op_attr(loop, ATTR_STAGES, 1), 1, MAX_SEMAPHORE_SLOTS - 1);
    int64_t bytes = min_i64(TILE_BYTES, MAX_RING_BYTES / (s->ahead + 1));
    int64_t usual = (int64_t)1 << log2_i64(max_i64(bytes / step_bytes, 1));
    s->tile = op_attr(loop, ATTR_TILE, usual);
    return s->tile > MAX_RING_BYTES / (s->ahead + 1) / step_bytes ? "the ring would take too much shared memory" : NULL;
}

/* One tile of the loop's range, and its place in the ring. */
typedef struct {
    Value *start, *size, *slot;
} RingTile;

static RingTile build_ring_tile(Builder *b, const Staging *s, Value *number, Value *extent) {
    Value *zero = const_i64(b->fn, 0), *skipped = build_binary_int(b, OP_MUL, number, s->tile);
    Value *left = build_binary(b, OP_MAX, build_binary(b, OP_SUB, extent, skipped), zero);
    RingTile stage = {.start = build_binary(b, OP_ADD, loop_lo(s->loop), skipped)};
    stage.size = build_binary_int(b, OP_MIN, left, s->tile);
    stage.size = build_select(b, build_binary(b, OP_LT, number, zero), zero, stage.size);
    stage.slot = build_binary_int(b, OP_MOD, number, s->ahead + 1);
    return stage;
}

/* Declares the load's ring at `outside`, fetches `next` into it at `b`, and has the load read `slot` of it. */
static void stage_load(Builder *outside, Builder *b, const Staging *s, const Footprint *f, Transfer t, RingTile next,
                       Value *slot) {
    Value *array = access_array(f->load), *zero = const_i64(b->fn, 0);
    Value *sizes[MAX_RANK] = {const_i64(b->fn, s->ahead + 1)}, *indices[MAX_RANK] = {slot};
    t.from.array = array;
    t.to.starts[0] = next.slot;
    for (int axis = 0; axis < array_rank(array); axis++) {
        const Op *loop = f->follows[axis];
        t.from.starts[axis] = build_affine(b, &f->rest[axis]);
        if (!loop)
            continue;
        if (loop == s->loop)
            t.from.starts[axis] = build_binary(b, OP_ADD, t.from.starts[axis], next.start);
        t.sizes[t.num_sizes++] = loop == s->loop ? next.size : loop_hi(loop);
        sizes[t.num_sizes] = loop == s->loop ? const_i64(b->fn, s->tile) : loop_hi(loop);
        indices[t.num_sizes] = loop_index(loop);
        t.to.starts[t.num_sizes] = zero;
        t.from.sliced_axes |= 1U << axis;
        t.to.sliced_axes |= 1U << t.num_sizes;
    }
    t.to.array = build_scratch(outside, array->type, SPACE_POINT, sizes, 1 + t.num_sizes);
    build_transfer(b, &t);
    Builder at = builder_before(f->load);
    op_replace(f->load, build_load(&at, t.to.array, const_bool(b->fn, true), indices));
}

/* The result of the reduce that is the maximum by which a running sum is scaled. It is added if need be. */
static int result_of_top(Op *reduce, const Op *sum) {
    for (int i = 0; i < reduce->results.count; i++)
        if (accumulator(reduce, i) == op_operand(sum, 2)->op)
            return i;
    return reduce_add_result(op_operand(sum, 2))->index;
}

/* Merges result i of one tile's reduce into the carry of `tiles` that stands for it. */
static Value *build_merged(Builder *b, Op *reduce, const Op *tiles, int i) {
    Value *const *carries = loop_body(tiles)->args.items + 1;
    const Op *op = accumulator(reduce, i);
    Value *earlier = carries[i], *own = op_result(reduce, i);
    if (op->operands.count > 2) {
        int top = result_of_top(reduce, op);
        Value *merged_top = build_binary(b, OP_MAX, carries[top], op_result(reduce, top));
        earlier = build_rescaled(b, earlier, carries[top], merged_top);
        own = build_rescaled(b, own, op_result(reduce, top), merged_top);
    }
    return build_binary(b, monoid_op((Monoid)op_attr(op, ATTR_MONOID, 0)), earlier, own);
}

/* The old loop becomes the inner one, over one tile from 0, and its results become carries of `tiles`. */
static void nest_in_tiles(Builder *b, Op *loop, Op *tiles, RingTile now) {
    bool scans = loop->kind == OP_SCAN;
    op_move(loop, b->region, NULL);
    op_set_operand(loop, 0, const_i64(b->fn, 0));
    op_set_operand(loop, 1, now.size);
    op_remove_attr(loop, ATTR_STAGES);
    op_remove_attr(loop, ATTR_TILE);
    for (int i = 0; i < loop->results.count; i++) {
        Value *result = op_result(loop, i);
        if (scans) {
            op_set_operand(loop, 2 + i, loop_add_carry(tiles, op_operand(loop, 2 + i)));
        } else {
            const Op *op = accumulator(loop, i);
            loop_add_carry(tiles, const_identity(b->fn, (Monoid)op_attr(op, ATTR_MONOID, 0), result->type));
            if (op->operands.count > 2)
                result_of_top(loop, op);
        }
        value_replace(result, op_result(tiles, i));
    }
    Op *yield = b->before = build_yield(b, (Value *[]){const_bool(b->fn, true)}, 1);
    for (int i = 0; i < loop->results.count; i++)
        op_add_operand(yield, scans ? op_result(loop, i) : build_merged(b, loop, tiles, i));
}

static void build_ring(Builder *outside, const Staging *s) {
    Function *fn = outside->fn;
    Op *loop = s->loop;
    Value *semaphore = build_value(outside, OP_SEMAPHORE, TYPE_U64, (Value *[]){const_i64(fn, s->ahead + 1)}, 1);
    Value *extent = build_extent(outside, loop), *count = build_cdiv(outside, extent, const_i64(fn, s->tile));
    Op *tiles = build_loop(outside, OP_SCAN, const_i64(fn, -s->ahead), count, "tile");
    outside->before = tiles;
    Builder b = builder_at_end(loop_body(tiles), loop->span);
    RingTile now = build_ring_tile(&b, s, loop_index(tiles), extent);
    RingTile next = build_ring_tile(&b, s, build_binary_int(&b, OP_ADD, loop_index(tiles), s->ahead), extent);

    Builder inside = builder_before(loop_body(loop)->first);
    Value *index = build_value(&inside, OP_ADD, TYPE_I64, (Value *[]){now.start, now.start}, 2);
    value_replace(loop_index(loop), index);
    op_set_operand(index->op, 0, loop_index(loop));

    Transfer signal = {.predicate = const_bool(fn, true), .semaphore = semaphore, .slot = next.slot};
    VEC_FOR(f, &s->loads)
        stage_load(outside, &b, s, f, signal, next, now.slot);
    Value *has_tile = build_binary(&b, OP_LT, const_i64(fn, 0), now.size);
    build_op(&b, OP_WAIT, (Value *[]){semaphore, has_tile, now.slot}, 3);
    nest_in_tiles(&b, loop, tiles, now);
}

/* Beside a narrow product, the word may be meant for the rings of tensor cores. */
static void warn_of_word(const Staging *s, const char *obstacle) {
    int64_t word = op_attr(s->loop, ATTR_STAGES, 1);
    Diagnostics *diags = op_function(s->loop)->module->diags;
    if (obstacle && !op_holds_narrow_product(s->loop))
        diag_warning(diags, s->loop->span, "'stages %lld' on '%s' cannot be honoured: %s", (long long)word,
                     loop_name(s->loop), obstacle);
    else if (!obstacle && word > s->ahead)
        diag_warning(diags, s->loop->span, "'stages %lld' on '%s' cannot be honoured: a ring holds too few; using %lld",
                     (long long)word, loop_name(s->loop), (long long)s->ahead);
}

static bool stage_loop(Builder *b, Op *op) {
    if ((op->kind != OP_SCAN && op->kind != OP_REDUCE) || !op_has_attr(op, ATTR_STAGES) || !op_enclosing(op, OP_GRID))
        return false;
    Staging s = {.loop = op, .grid = op};
    while (op_enclosing(s.grid, OP_GRID))
        s.grid = op_enclosing(s.grid, OP_GRID);
    const char *obstacle = plan_ring(&s);
    warn_of_word(&s, obstacle);
    if (obstacle) {
        function_remark(b->fn, op->span, "the loop over '%s' gets no ring: %s", loop_name(op), obstacle);
    } else {
        function_remark(b->fn, op->span, "the loop over '%s' fetches %d of its loads %d tiles of %d ahead",
                        loop_name(op), s.loads.count, (int)s.ahead, (int)s.tile);
        build_ring(b, &s);
    }
    arena_release(&s.arena);
    return !obstacle;
}

bool pass_stage_loads(Function *fn, const Target *target) {
    return fn->stage == STAGE_LOOP && target->copies_async && rewrite_ops(fn, stage_loop);
}
