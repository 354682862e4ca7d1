/* Serve a search's first loads from a table on chip.
 *
 * In a binary search or a decision tree, all points start alike, and a step's addresses depend only on the branches
 * taken so far. The first L steps can then make only 2^L different loads. Each block lists their values by node, 1 for
 * the first step and 2n or 2n + 1 after node n, and then takes its share of the points.
 *
 *   grid %q in 0..%Q {                   grid %block in … {
 *     scan %t in 0..%T {                   each %node in 1..2^L { replay its branches; store %table[%node] = load … }
 *       %v = load %x[%mid]         =>      each %q in its share {
 *       %left = …                            scan %t in 0..L { %v = load %table[%node] … }
 *     }                                      scan %t in L..%T { %v = load %x[%mid] … }
 *   }                                    } }
 *
 * Those elements lie far apart, so a cache would spend a whole line on each. */
#include "codegen/schedule/passes.h"
#include "codegen/schedule/plans/plans.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "compiler/passes/regions.h"
#include "support/numbers.h"

enum {
    LEAST_LEVELS = 4, // Fewer fit a few cache lines anyway.
    MAX_STEP_OPS = 200,
};

/* A value is *blind* if it follows from the host's values, the step and the carries, by arithmetic alone. */
typedef struct {
    Arena *arena;
    Op *grid, *scan;
    Map blind;     // A set of the step's values.
    Map steering;  // A set of the values that the addresses rest on, in this step or a later one.
    Value *branch; // The one value among those that is not blind: a bool.
    OpList loads;  // With blind operands.
    OpList checks; // Of those loads' subscripts.
} Search;

typedef struct {
    int blocks_per_processor, threads;
    int64_t blocks;
    int max_levels; // That a block has room for.
    Value *levels;  // On the host: no more than the scan has steps.
} Shape;

static bool is_blind(const Search *s, const Value *value) {
    return !value_is_inside(value, s->grid) || map_get(&s->blind, value);
}

static int count_seeing_operands(const Search *s, const Op *op) {
    int count = 0;
    VEC_FOR(use, &op->operands)
        count += !is_blind(s, (*use)->value);
    return count;
}

static Value *next_of(const Search *s, const Value *carry) { return region_yielded(loop_body(s->scan), carry->index); }
static Value *first_of(const Search *s, const Value *carry) { return op_operand(s->scan, 1 + carry->index); }

/* False if the value rests on more than blind values and one branch. */
static bool add_steering(Search *s, Value *value) {
    if (!value_is_inside(value, s->grid) || value == loop_index(s->scan) || map_get(&s->steering, value))
        return true;
    if (!value_is_inside(value, s->scan))
        return false;
    map_put(&s->steering, value, value);
    const Op *op = value->op;
    if (!op)
        return !value_is_inside(first_of(s, value), s->grid) && add_steering(s, next_of(s, value));
    bool is_logic = op_info[op->kind].rule == RULE_LOGIC && count_seeing_operands(s, op) == 1;
    if (value->type == TYPE_BOOL && !is_blind(s, value) && !is_logic) {
        s->branch = s->branch ? s->branch : value;
        return s->branch == value;
    }
    bool follows = op_has(op, ELEMENTWISE) && !op_has(op, MATH);
    VEC_FOR(use, &op->operands)
        follows = follows && add_steering(s, (*use)->value);
    return follows;
}

static bool find_loads(Search *s) {
    const Region *body = loop_body(s->scan);
    VEC_FOR(arg, &body->args)
        map_put(&s->blind, *arg, *arg);
    FOR_OPS(op, body) {
        if (op->results.count != 1 || count_seeing_operands(s, op) > 0)
            continue;
        if (op_has(op, ELEMENTWISE))
            map_put(&s->blind, op_result(op, 0), op);
        else if (op->kind == OP_LOAD && array_is_read_only(access_array(op)))
            VEC_PUSH(s->arena, &s->loads, op);
    }
    VEC_FOR(load, &s->loads)
        VEC_FOR(use, &(*load)->operands)
            if (!add_steering(s, (*use)->value))
                return false;
    FOR_OPS(op, body)
        if (op->kind == OP_CHECK && is_blind(s, op_operand(op, 0)) && map_get(&s->steering, op_operand(op, 0)))
            VEC_PUSH(s->arena, &s->checks, op);
    return s->branch != NULL;
}

/* The grid's only loop, if that is a scan of a length that the host knows, and each point can do with one thread. */
static Op *find_scan(const Op *grid) {
    Op *scan = NULL;
    FOR_NESTED_OPS(op, loop_body(grid)) {
        if (op_has(op, DECLARES_ARRAY) || (op_repeats(op) && (scan || op->kind != OP_SCAN || op_parent(op) != grid)))
            return NULL;
        scan = op->kind == OP_SCAN ? op : scan;
    }
    if (!scan || value_is_inside(loop_lo(scan), grid) || value_is_inside(loop_hi(scan), grid))
        return NULL;
    return value_is_int(region_yielded(loop_body(scan), 0), true) && op_size(scan) <= MAX_STEP_OPS ? scan : NULL;
}

// ---- The tables

/* `copies` has the step's arguments, and its branch if the value needs that. */
static Value *replay(const Search *s, Builder *b, Value *value, Map *copies) {
    if (value_is_inside(value, s->scan) && !map_get(copies, value)) {
        VEC_FOR(use, &value->op->operands)
            replay(s, b, (*use)->value, copies);
        clone_op(b, value->op, copies);
    }
    return clone_lookup(b->fn, copies, value);
}

/* The arguments of the step that reaches a node. */
static Map build_state(const Search *s, Builder *b, Value *node, Value *depth) {
    const Region *body = loop_body(s->scan);
    Op *steps = build_loop(b, OP_SCAN, const_i64(b->fn, 0), depth, "level");
    Builder inner = builder_at_end(loop_body(steps), b->span);
    Value *level = loop_index(steps);
    Value *place = build_binary_int(&inner, OP_SUB, build_binary(&inner, OP_SUB, depth, level), 1);
    Value *bit = build_binary_int(&inner, OP_AND, build_binary(&inner, OP_SHR, node, place), 1);
    Map step = {.arena = s->arena}, state = {.arena = s->arena};
    map_put(&step, s->branch, build_binary_int(&inner, OP_NE, bit, 0));
    map_put(&step, loop_index(s->scan), build_binary(&inner, OP_ADD, loop_lo(s->scan), level));
    VEC_FOR(carry, &body->args)
        if (map_get(&s->steering, *carry)) {
            map_put(&step, *carry, loop_add_carry(steps, first_of(s, *carry)));
            loop_body(steps)->args.items[steps->results.count]->name = (*carry)->name;
            map_put(&state, *carry, op_result(steps, steps->results.count - 1));
        }
    inner.before = build_yield(&inner, (Value *[]){const_bool(b->fn, true)}, 1);
    VEC_FOR(carry, &body->args)
        if (map_get(&s->steering, *carry))
            op_add_operand(inner.before, replay(s, &inner, next_of(s, *carry), &step));
    map_put(&state, loop_index(s->scan), build_binary(b, OP_ADD, loop_lo(s->scan), depth));
    return state;
}

/* Adds a loop that a whole block shares, and returns a cursor in it. */
static Builder enter_shared(Builder *b, OpKind kind, const char *name, Value *lo, Value *hi, const Shape *shape) {
    Op *loop = build_loop(b, kind, lo, hi, name);
    loop_suggest_tile(loop, shape->threads);
    Builder inner = builder_at_end(loop_body(loop), b->span);
    inner.before = build_yield(&inner, NULL, 0);
    return inner;
}

/* Some nodes may be such that no point reaches them, so nothing is assumed of their subscripts. */
static Value *build_safe_load(const Search *s, Builder *b, const Op *load, Map *state) {
    Value *array = access_array(load), *safe = replay(s, b, access_predicate(load), state), *indices[MAX_RANK];
    for (int axis = 0; axis < array_rank(array); axis++) {
        indices[axis] = replay(s, b, access_index(load, axis), state);
        safe = build_binary(b, OP_AND, safe, build_binary(b, OP_IN_RANGE, indices[axis], array_size(array, axis)));
    }
    return build_load(b, array, safe, indices);
}

/* Puts each load's table in `tables`. Returns the number of levels in which every node passes its checks. */
static Value *build_tables(const Search *s, Builder *b, const Shape *shape, Map *tables) {
    Value *one = const_i64(b->fn, 1), *size = const_i64(b->fn, (int64_t)1 << shape->max_levels);
    VEC_FOR(load, &s->loads)
        map_put(tables, *load, build_scratch(b, op_result(*load, 0)->type, SPACE_POINT, &size, 1));
    Builder inner = enter_shared(b, OP_REDUCE, "node", one, build_binary(b, OP_SHL, one, shape->levels), shape);
    Op *nodes = inner.region->owner;
    Value *node = loop_index(nodes), *sound = const_bool(b->fn, true);
    Value *depth = build_binary_int(&inner, OP_SUB, build_unary(&inner, OP_BIT_WIDTH, node), 1);
    Map state = build_state(s, &inner, node, depth);
    VEC_FOR(load, &s->loads) {
        Value *loaded = build_safe_load(s, &inner, *load, &state);
        build_store(&inner, map_get(tables, *load), const_bool(b->fn, true), &node, loaded);
    }
    VEC_FOR(check, &s->checks)
        sound = build_binary(&inner, OP_AND, sound, replay(s, &inner, op_operand(*check, 0), &state));
    Value *unsound = reduce_add_result(build_accumulate(&inner, MONOID_MIN, build_unary(&inner, OP_NOT, sound), depth));
    return build_binary(b, OP_MIN, unsound, shape->levels);
}

// ---- The points

/* Puts a scan over the first steps before `rest`, a copy of the search's. `copies` has the values from around it. */
static void add_first_steps(const Search *s, Op *rest, Value *levels, const Map *tables, Map *copies) {
    Builder b = builder_before(rest);
    Value *end = build_binary(&b, OP_ADD, loop_lo(rest), levels);
    Op *first = clone_op(&b, s->scan, copies);
    FOR_OPS_SAFE(op, loop_body(first))
        VEC_FOR(check, &s->checks)
            if (op->parent && op->kind == OP_CHECK &&
                op_operand(op, 0) == clone_lookup(b.fn, copies, op_operand(*check, 0)))
                op_erase(op);
    op_set_operand(first, 1, end);
    op_set_operand(rest, 0, end);
    VEC_FOR(result, &first->results)
        op_set_operand(rest, first_carry_operand(rest) + (*result)->index, *result);

    Value *node = loop_add_carry(first, const_i32(b.fn, 1));
    b = builder_before(loop_body(first)->last);
    Value *bit = build_cast(&b, TYPE_I32, map_get(copies, s->branch));
    op_add_operand(b.before, build_binary(&b, OP_ADD, build_binary(&b, OP_ADD, node, node), bit));
    VEC_FOR(load, &s->loads) {
        Op *copy = clone_lookup(b.fn, copies, op_result(*load, 0))->op;
        b = builder_before(copy);
        Value *at = build_cast(&b, TYPE_I64, node);
        op_replace(copy, build_load(&b, map_get(tables, *load), const_bool(b.fn, true), &at));
    }
}

static void build_launch(const Search *s, Builder *b, const Shape *shape, const Target *target) {
    Value *zero = const_i64(b->fn, 0), *points = build_extent(b, s->grid);
    Value *tiles = build_cdiv(b, points, const_i64(b->fn, shape->blocks * target->lanes));
    Value *share = build_binary_int(b, OP_MUL, tiles, target->lanes);
    Value *block = build_axis(b, s->grid, zero, const_i64(b->fn, shape->blocks));
    op_set_attr(value_loop(block), ATTR_RESIDENT, shape->blocks_per_processor);
    block->name = module_intern(b->fn->module, "block");
    Map tables = {.arena = s->arena}, copies = {.arena = s->arena};
    Value *levels = build_tables(s, b, shape, &tables);
    Value *start = build_binary(b, OP_MUL, block, share), *end = build_binary(b, OP_ADD, start, share);

    // The branch keeps a thread to one point at a time: more would only crowd the later steps' loads out of the cache.
    Builder inner = enter_shared(b, OP_EACH, loop_index(s->grid)->name, start, end, shape);
    Value *nth = loop_index(inner.region->owner);
    build_branch(&inner, build_binary(&inner, OP_LT, nth, points));
    map_put(&copies, loop_index(s->grid), build_binary(&inner, OP_ADD, loop_lo(s->grid), nth));
    for (const Op *op = loop_body(s->grid)->first; op->kind != OP_YIELD; op = op->next) {
        Op *copy = clone_op(&inner, op, &copies);
        if (op != s->scan)
            continue;
        add_first_steps(s, copy, levels, &tables, &copies);
        VEC_FOR(result, &op->results)
            map_put(&copies, *result, op_result(copy, (*result)->index));
    }
}

/* Tables for fewer blocks have more levels. Several blocks leave some of the memory as cache. */
static Shape shape_of(const Search *s, Builder *host, int blocks_per_processor, const Target *target) {
    int64_t node_bytes = 0, room = target->max_shared_bytes / (2 * blocks_per_processor - 1) - MERGE_BUFFER_BYTES;
    VEC_FOR(load, &s->loads)
        node_bytes += type_bytes(op_result(*load, 0)->type);
    Shape shape = {blocks_per_processor, target->max_threads, (int64_t)target->processors * blocks_per_processor,
                   log2_i64(max_i64(room / max_i64(node_bytes, 1), 1)), NULL};
    shape.levels = build_binary_int(host, OP_MIN, build_extent(host, s->scan), shape.max_levels);
    return shape;
}

/* A block should have a point for each thread, and no fewer than it has nodes. */
static Value *build_pays(const Search *s, Builder *b, const Shape *shape) {
    Value *nodes = build_binary(b, OP_SHL, const_i64(b->fn, 1), shape->levels);
    Value *least = build_binary_int(b, OP_MUL, build_binary_int(b, OP_MAX, nodes, shape->threads), shape->blocks);
    Value *are_many = build_binary(b, OP_LE, least, build_extent(b, s->grid));
    return build_binary(b, OP_AND, are_many, build_binary(b, OP_LE, const_i64(b->fn, LEAST_LEVELS), shape->levels));
}

/* A short search lies in the table whole, and wants all the threads that a processor holds. A long one wants levels. */
static bool tabulate(Arena *arena, Op *grid, const Target *target) {
    Search s = {arena, grid, find_scan(grid), .blind.arena = arena, .steering.arena = arena};
    if (!s.scan || op_has_attr(grid, ATTR_TILE) || !find_loads(&s))
        return false;
    for (int blocks_per_processor = 2; blocks_per_processor > 0; blocks_per_processor--) {
        Builder b = builder_before(grid);
        Shape shape = shape_of(&s, &b, blocks_per_processor, target);
        Value *pays = build_pays(&s, &b, &shape);
        if (blocks_per_processor > 1)
            pays = build_binary(&b, OP_AND, pays, build_binary(&b, OP_EQ, shape.levels, build_extent(&b, s.scan)));
        if (value_is_int(pays, false))
            continue;
        function_remark(b.fn, s.scan->span, "where points are many, the first steps of '%s' read a table on chip",
                        loop_name(s.scan));
        Region *plain = op_region(build_branch(&b, pays), 1);
        build_launch(&s, &b, &shape, target);
        op_move(grid, plain, plain->last);
    }
    return true;
}

bool pass_tabulate_loads(Function *fn, const Target *target) {
    // A CPU's caches already hold the first steps, and its lanes would be lost.
    if (fn->stage != STAGE_LOOP || target->max_shared_bytes == 0 || target->simd_lanes)
        return false;
    Arena arena = {0};
    OpList grids = function_grids(fn, &arena);
    bool changed = false;
    VEC_FOR(grid, &grids)
        changed |= tabulate(&arena, *grid, target);
    arena_release(&arena);
    return changed;
}
