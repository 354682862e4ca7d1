/* Cut a reduction whose range the host knows into equal chunks.
 *
 *                                         %partial = scratch %M, %chunks
 *   grid %i in 0..%M {                    grid %i in 0..%M { grid %c in 0..%chunks {
 *     %s = reduce %j in 0..%N { … }  =>     store %partial[%i, %c] = reduce %j in chunk %c { … }
 *     …                                   } }
 *   }                                     grid %i in 0..%M { %s = reduce %c in 0..%chunks { load %partial[%i, %c] } … }
 */
#include "codegen/schedule/split/splits.h"

#include "compiler/passes/nest.h"

typedef struct {
    Value *index;
    Bounds bounds;
} Chunk;

static Chunk enter_chunks(Builder *b, const Op *loop, Value *extent, Value *length, Value *num_chunks) {
    Value *index = build_axis(b, loop, const_i64(b->fn, 0), num_chunks);
    op_remove_attr(value_loop(index), ATTR_TILE);
    op_set_attr(value_loop(index), ATTR_FEW_SIZES, 1);
    index->name = module_intern(b->fn->module, "chunk");
    Value *done = build_binary(b, OP_MUL, index, length), *lo = build_binary(b, OP_ADD, loop_lo(loop), done);
    Value *own_length = build_binary(b, OP_MIN, length, build_binary(b, OP_SUB, extent, done));
    return (Chunk){index, {lo, build_binary(b, OP_ADD, lo, own_length)}};
}

Op *split_regular(const Site *site, const Cut *cut) {
    Builder b = builder_before(site->grid);
    b.span = site->loop->span;
    Value *extent = build_extent(&b, site->loop), *granule = const_i64(b.fn, cut->granule);
    Value *length = build_binary(&b, OP_MAX, build_parts_of(&b, extent, cut->most_chunks), cut->least_length);
    length = build_binary(&b, OP_MUL, build_parts_of(&b, length, granule), granule);
    Value *num_chunks = build_parts_of(&b, extent, length);
    Partials partials = partials_create(&b, site, 0, cut->in_memory, num_chunks);

    Map copies = {.arena = site->arena};
    if (cut->in_launch == CHUNKS_LAST)
        site_enter(site, &b, &copies);
    Chunk chunk = enter_chunks(&b, site->loop, extent, length, num_chunks);
    if (cut->in_launch == CHUNKS_FIRST)
        site_enter(site, &b, &copies);
    Op *copy = site_copy_loop(site, &b, &copies, chunk.bounds);
    partials_store(&partials, &b, &copies, copy, chunk.index, const_bool(b.fn, true));

    return partials_merge(&partials, (Bounds){const_i64(b.fn, 0), num_chunks});
}
