/* Schedules for light points whose memory lies along two axes, where a thread cannot hold a square of vectors. */
#include "codegen/schedule/plans/plans.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/nest.h"
#include "support/numbers.h"

enum {
    BLOCK_THREADS = 256,
    NARROW_POINTS = 8, // A thread.
    SIDE = 64,         // Of a staged tile.
    BANK_BYTES = 4,
    MOST_STAGED_BYTES = 8, // Of one point.
};

static bool has_tile_words(const Survey *s) {
    return op_has_attr(lane_axis(s), ATTR_TILE) || op_has_attr(crossing_axis(s, lane_axis(s)), ATTR_TILE);
}

/* One side of a transpose has at most `most` indices. If stores lie along it, they go to neighbouring lanes, which then
 * fill whole sectors. Otherwise a thread holds them all, and the first-level cache joins its loads. */
static void add_narrow_transpose(Variants *variants, int narrow_axis, int most) {
    Value *fits = variants_extent_at_most(variants, variants->original->axes.items[narrow_axis], most);
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_SCALAR, fits))
        return;
    const Survey *s = &variant.survey;
    Op *narrow = s->axes.items[narrow_axis], *wide = lane_axis(s) == narrow ? crossing_axis(s, narrow) : lane_axis(s);
    Layout across = SERIAL_LAYOUT, along = SERIAL_LAYOUT;
    if (writes_along(s, narrow))
        across.spread = most;
    else
        across.repeat = most;
    along.spacing = across.spread;
    along.spread = BLOCK_THREADS / across.spread;
    along.repeat = NARROW_POINTS / across.repeat;
    loop_set_layout(narrow, across);
    loop_set_layout(wide, along);
    variant.threads = BLOCK_THREADS;
    text_printf(&variant.description, "%d points to a thread, along '%s' and up to %d indices of '%s'", NARROW_POINTS,
                loop_name(wide), most, loop_name(narrow));
    variant_finish(variants, &variant);
}

void plan_narrow_transposes(Variants *variants) {
    const Survey *s = variants->original;
    const Op *lanes = lane_axis(s), *crossing = crossing_axis(s, lanes);
    if (has_tile_words(s))
        return;
    for (int i = 0; i < s->axes.count; i++) {
        const Op *axis = s->axes.items[i];
        for (int most = SMALL_LOOP / 2; (axis == lanes || axis == crossing) && most <= SMALL_LOOP; most *= 2)
            add_narrow_transpose(variants, i, most);
    }
}

// ---- Through shared memory. A block loads a tile with its lanes along one axis, and works with them along the other.

typedef struct {
    Op *outer, *inner; // The last two axes.
    Op *stored;        // The one of those that writes lie along.
    OpList pure;       // The ops of a point that any thread could repeat.
    OpList staged;     // The loads among those that lie along the other axis.
} Transpose;

static bool find_transpose(const Survey *s, Transpose *t) {
    Op *inner = survey_last_axis(s), *outer = op_parent(inner);
    *t = (Transpose){outer, inner, .stored = writes_along(s, inner) ? inner : outer};
    if (inner->prev || writes_along(s, inner) == writes_along(s, outer) || survey_has_irregular_axis(s))
        return false;
    t->pure = repeatable_ops(inner, s->arena);
    int bytes = 0;
    VEC_FOR(access, &s->accesses)
        VEC_FOR(op, &t->pure)
            if (*op == access->op && access->along == (t->stored == inner ? outer : inner) &&
                index_depends_on(s, *op, t->stored)) {
                VEC_PUSH(s->arena, &t->staged, *op);
                bytes += type_bytes(access_array(*op)->type);
            }
    return bytes && bytes <= MOST_STAGED_BYTES && bytes * SIDE * SIDE < s->target->max_shared_bytes;
}

/* One pass of a block over its tile. */
typedef struct {
    Builder b;        // Where the point is in range.
    Value *places[2]; // In the tile, along the outer axis and the inner.
    Value *indices[2];
} TilePass;

static TilePass enter_pass(Builder *block, const Transpose *t, Value *const *firsts, bool lanes_take_inner) {
    Op *loop = build_loop(block, OP_EACH, const_i64(block->fn, 0), const_i64(block->fn, (int64_t)SIDE * SIDE), "point");
    loop_set_layout(loop, (Layout){1, BLOCK_THREADS, .spacing = 1, .repeat = SIDE * SIDE / BLOCK_THREADS, .steps = 1});
    TilePass pass = {builder_at_end(loop_body(loop), block->span)};
    pass.b.before = build_yield(&pass.b, NULL, 0);
    pass.places[lanes_take_inner] = build_binary_int(&pass.b, OP_AND, loop_index(loop), SIDE - 1);
    pass.places[!lanes_take_inner] = build_binary_int(&pass.b, OP_SHR, loop_index(loop), log2_i64(SIDE));
    Value *is_inside = const_bool(block->fn, true);
    for (int side = 0; side < 2; side++) {
        pass.indices[side] = build_binary(&pass.b, OP_ADD, firsts[side], pass.places[side]);
        Value *end = loop_hi(side ? t->inner : t->outer);
        is_inside = build_binary(&pass.b, OP_AND, is_inside, build_binary(&pass.b, OP_LT, pass.indices[side], end));
    }
    build_branch(&pass.b, is_inside);
    return pass;
}

/* Makes the two axes count tiles. */
static void stage_tiles(const Survey *s, const Transpose *t, Builder *host) {
    Op *axes[] = {t->outer, t->inner}, *last = loop_body(t->inner)->last->prev;
    Builder block = builder_before(loop_body(t->inner)->last);
    Value *zero = const_i64(host->fn, 0), *always = const_bool(host->fn, true), *firsts[2];
    for (int side = 0; side < 2; side++)
        firsts[side] = build_binary(&block, OP_ADD, loop_lo(axes[side]),
                                    build_binary_int(&block, OP_MUL, loop_index(axes[side]), SIDE));
    Map copies = {.arena = s->arena}, tiles = {.arena = s->arena};
    VEC_FOR(load, &t->staged) {
        Type type = access_array(*load)->type;
        // A column then meets every bank.
        Value *sizes[] = {const_i64(host->fn, SIDE),
                          const_i64(host->fn, SIDE + cdiv_i64(BANK_BYTES, type_bytes(type)))};
        map_put(&tiles, *load, build_scratch(&block, type, SPACE_POINT, sizes, 2));
    }
    TilePass loading = enter_pass(&block, t, firsts, t->stored != t->inner);
    TilePass working = enter_pass(&block, t, firsts, t->stored == t->inner);
    for (int side = 0; side < 2; side++)
        map_put(&copies, loop_index(axes[side]), loading.indices[side]);
    VEC_FOR(op, &t->pure)
        clone_op(&loading.b, *op, &copies);
    VEC_FOR(load, &t->staged)
        build_store(&loading.b, map_get(&tiles, *load), always, loading.places, map_get(&copies, op_result(*load, 0)));

    copies = (Map){.arena = s->arena};
    for (int side = 0; side < 2; side++)
        map_put(&copies, loop_index(axes[side]), working.indices[side]);
    for (const Op *op = loop_body(t->inner)->first; op != last->next; op = op->next)
        if (map_get(&tiles, op))
            map_put(&copies, op_result(op, 0), build_load(&working.b, map_get(&tiles, op), always, working.places));
        else
            clone_op(&working.b, op, &copies);
    for (const Op *kept = last->next; kept->prev;)
        op_erase(kept->prev);
    for (int side = 0; side < 2; side++) {
        Value *count = build_cdiv(host, build_extent(host, axes[side]), const_i64(host->fn, SIDE));
        op_set_operand(axes[side], 0, zero);
        op_set_operand(axes[side], 1, count);
    }
}

void plan_staged_transpose(Variants *variants) {
    const Survey *s = variants->original;
    Transpose t;
    if (has_tile_words(s) || !find_transpose(s, &t))
        return;
    Value *fills = variants_extent_exceeds(variants, t.outer, SIDE / 2);
    fills = variants_both(variants, fills, variants_extent_exceeds(variants, t.inner, SIDE / 2));
    Variant variant;
    if (!variant_start(variants, &variant, FLAVOUR_SCALAR, fills) || !find_transpose(&variant.survey, &t))
        return;
    text_printf(&variant.description, "%d × %d points to a block, along '%s' and '%s', turned in shared memory", SIDE,
                SIDE, loop_name(t.outer), loop_name(t.inner));
    stage_tiles(&variant.survey, &t, &variants->head);
    variant.survey = survey_grid(variant.survey.grid, s->target, s->arena);
    variant.threads = BLOCK_THREADS;
    variant_finish(variants, &variant);
}
