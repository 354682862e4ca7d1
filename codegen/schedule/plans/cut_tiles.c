/* Each plan takes as much of a `tile` word as it has room for. What became of the word is judged here, once for all of
 * them, over the copies of its loop in all variants. The tensor cores' plan gives its own reasons. */
#include "codegen/schedule/plans/cut_tiles.h"

#include "codegen/schedule/survey/layout.h"
#include "codegen/schedule/survey/survey.h"

typedef struct {
    const Op *loop; // The copy that takes the most indices at a time.
    int64_t tile;
} Widest;

typedef struct {
    Arena *arena;
    VEC(Widest *) list;
    Map by_place;
} Words;

static int64_t tile_taken(const Op *loop) {
    Layout layout = loop_layout(loop);
    int64_t tile = layout_tile(layout) * (loop->kind == OP_GRID ? layout.steps : 1),
            extent = loop_constant_extent(loop);
    return extent >= 0 && tile >= extent ? INT64_MAX : tile;
}

static void gather(Words *words, const Region *region, bool on_tensor_cores) {
    FOR_OPS(op, region) {
        bool is_matrix = on_tensor_cores || op_has_attr(op, ATTR_UNIT);
        if (op_has(op, LOOP) && op_has_attr(op, ATTR_TILE) && !op_has_attr(op, ATTR_UNASKED)) {
            uint64_t place =
                hash_mix(hash_mix((uintptr_t)op->span.source, (uint64_t)op->span.line), (uint64_t)op->span.column);
            void **slot = map_slot(&words->by_place, place);
            if (!*slot) {
                *slot = ARENA_NEW(words->arena, Widest);
                VEC_PUSH(words->arena, &words->list, *slot);
            }
            Widest *widest = *slot, own = {op, is_matrix ? INT64_MAX : tile_taken(op)};
            if (own.tile > widest->tile)
                *widest = own;
        }
        VEC_FOR(inner, &op->regions)
            gather(words, *inner, is_matrix);
    }
}

static const char *reason(const Op *loop) {
    if (!loop_takes_layout(loop))
        return "each step waits for the one before";
    if (layout_tile(loop_layout(loop)) == 1)
        return "the threads go to other loops";
    return loop->kind == OP_GRID || loop_is_team(loop) ? "it does not fit a block's registers"
                                                       : "it does not fit a thread's registers";
}

void warn_of_cut_tiles(Function *fn, const Target *target) {
    // A CPU's thread takes its indices in order, so it takes any number of them at a time.
    if (target->lanes == 1)
        return;
    Arena arena = {0};
    Words words = {.arena = &arena, .by_place.arena = &arena};
    gather(&words, fn->body, false);
    VEC_FOR(widest, &words.list) {
        const Op *loop = (*widest)->loop;
        int64_t word = op_attr(loop, ATTR_TILE, 1);
        if ((*widest)->tile < word)
            diag_warning(fn->module->diags, loop->span, "'tile %lld' on '%s' cannot be honoured: %s; using %lld",
                         (long long)word, loop_name(loop), reason(loop), (long long)(*widest)->tile);
    }
    arena_release(&arena);
}
