/* Tiles of registers, and elementwise work on them. */
#include "codegen/lower/lower.h"

#include <assert.h>
#include <string.h>

static int deepest(LoopSet axes) { return 63 - __builtin_clzll(axes); }
static LoopSet without(LoopSet axes, int depth) { return axes & ~((LoopSet)1 << depth); }
static int axis_slots(const Lowering *l, int depth) { return layout_slots(l->axes[depth].layout); }

int tile_size(const Lowering *l, LoopSet axes) {
    int size = 1;
    for (; axes; axes = without(axes, deepest(axes)))
        size *= axis_slots(l, deepest(axes));
    return size;
}

int tile_stride(const Lowering *l, LoopSet axes, int depth) { return tile_size(l, axes >> depth >> 1 << depth << 1); }

Tile tile_new(const Lowering *l, LoopSet axes) {
    return (Tile){axes, ARENA_ARRAY(l->arena, Value *, tile_size(l, axes))};
}

Tile tile_scalar(const Lowering *l, Value *value) {
    Tile tile = tile_new(l, 0);
    tile.slots[0] = value;
    return tile;
}

Tile tile_of(const Lowering *l, Value *value) {
    const Tile *tile = map_get(&l->tiles, value);
    return tile ? *tile : l->outer ? tile_of(l->outer, value) : tile_scalar(l, value);
}

void tile_bind(Lowering *l, const Value *value, Tile tile) {
    Tile *kept = ARENA_NEW(l->arena, Tile);
    *kept = tile;
    map_put(&l->tiles, value, kept);
    for (int s = 0; s < tile_size(l, tile.axes); s++)
        if (!value_is_const(tile.slots[s]) && !tile.slots[s]->name)
            tile.slots[s]->name = value->name;
}

Tile tile_expand(const Lowering *l, Tile tile, LoopSet axes) {
    assert(!(tile.axes & ~axes));
    if (tile.axes == axes)
        return tile;
    Tile wide = tile_new(l, axes);
    for (int s = 0, size = tile_size(l, axes); s < size; s++) {
        int from = 0, stride = 1, rest = s;
        for (LoopSet left = axes; left; left = without(left, deepest(left))) {
            int depth = deepest(left), slots = axis_slots(l, depth);
            if (tile.axes >> depth & 1) {
                from += rest % slots * stride;
                stride *= slots;
            }
            rest /= slots;
        }
        wide.slots[s] = tile.slots[from];
    }
    return wide;
}

Tile tile_slice(const Lowering *l, Tile tile, int depth, int k) {
    if (!(tile.axes >> depth & 1))
        return tile;
    Tile slice = tile_new(l, without(tile.axes, depth));
    int stride = tile_stride(l, tile.axes, depth);
    for (int s = 0, size = tile_size(l, slice.axes); s < size; s++)
        slice.slots[s] = tile.slots[(s / stride * axis_slots(l, depth) + k) * stride + s % stride];
    return slice;
}

bool tile_equal(const Lowering *l, Tile a, Tile b) {
    return a.axes == b.axes &&
           memcmp((void *)a.slots, (void *)b.slots, sizeof(Value *) * (size_t)tile_size(l, a.axes)) == 0;
}

/* Neighbouring slots with the same operands share a register, which keeps a vector's one mask recognisable. */
Tile tile_apply(Lowering *l, OpKind kind, Type type, const Tile *operands) {
    int count = op_info[kind].num_operands;
    LoopSet axes = 0;
    for (int i = 0; i < count; i++)
        axes |= operands[i].axes;
    Tile wide[3], result = tile_new(l, axes);
    for (int i = 0; i < count; i++)
        wide[i] = tile_expand(l, operands[i], axes);
    Value *values[3] = {0};
    for (int s = 0, size = tile_size(l, axes); s < size; s++) {
        bool same = s > 0;
        for (int i = 0; i < count; i++) {
            same &= values[i] == wide[i].slots[s];
            values[i] = wide[i].slots[s];
        }
        result.slots[s] = same ? result.slots[s - 1] : build_elementwise(&l->b, kind, type, values);
    }
    return result;
}

Tile tile_binary(Lowering *l, OpKind kind, Tile x, Tile y) {
    return tile_apply(l, kind, op_info[kind].rule == RULE_COMPARE ? TYPE_BOOL : x.slots[0]->type, (Tile[3]){x, y});
}

Tile tile_select(Lowering *l, Tile condition, Tile yes, Tile no) {
    return tile_apply(l, OP_SELECT, yes.slots[0]->type, (Tile[]){condition, yes, no});
}

ValueList tiles_flatten(const Lowering *l, Value *lead, const TileList *tiles) {
    ValueList values = {0};
    if (lead)
        VEC_PUSH(l->arena, &values, lead);
    VEC_FOR(tile, tiles)
        for (int s = 0; s < tile_size(l, tile->axes); s++)
            VEC_PUSH(l->arena, &values, tile->slots[s]);
    return values;
}

TileList tiles_refill(const Lowering *l, const TileList *shapes, Value *const *values) {
    TileList tiles = {0};
    VEC_FOR(shape, shapes) {
        Tile tile = tile_new(l, shape->axes);
        for (int s = 0; s < tile_size(l, shape->axes); s++)
            tile.slots[s] = *values++;
        VEC_PUSH(l->arena, &tiles, tile);
    }
    return tiles;
}
