#include "codegen/schedule/split/partials.h"

#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

/* Results that nothing uses count too: a running sum needs its maximum, and a merge all its parts. */
static ValueList accumulators_of(const Op *reduce, Arena *arena) {
    ValueList list = {0};
    FOR_OPS(op, loop_body(reduce))
        for (int i = 0; op_has(op, ACCUMULATES) && i < op->results.count; i++)
            VEC_PUSH(arena, &list, op_result(op, i));
    return list;
}

int partial_arrays(const Site *site) { return accumulators_of(site->loop, site->arena).count; }

int64_t partial_bytes(const Site *site) {
    ValueList accumulators = accumulators_of(site->loop, site->arena);
    int64_t bytes = 0;
    VEC_FOR(accumulator, &accumulators)
        bytes += type_bytes((*accumulator)->type);
    return bytes;
}

/* The sizes of the arrays if `copies` is NULL, else the indices of one element. Returns the rank. */
static int build_place(const Partials *p, Builder *b, const Map *copies, Value *chunk, Value **place) {
    int rank = p->chunk_axis == CHUNKS_FIRST;
    for (int i = p->first_axis; i < p->site->axes.count; i++) {
        const Op *axis = p->site->axes.items[i];
        place[rank++] = copies ? build_binary(b, OP_SUB, clone_lookup(b->fn, copies, loop_index(axis)), loop_lo(axis))
                               : build_extent(b, axis);
    }
    place[p->chunk_axis == CHUNKS_FIRST ? 0 : rank++] = chunk;
    return rank;
}

Partials partials_create(Builder *host, const Site *site, int first_axis, ChunkAxis chunk_axis, Value *num_chunks) {
    Partials p = {site, first_axis, chunk_axis, {0}};
    Value *sizes[MAX_RANK];
    int rank = build_place(&p, host, NULL, num_chunks, sizes);
    ValueList accumulators = accumulators_of(site->loop, site->arena);
    VEC_FOR(accumulator, &accumulators) {
        Value *array = build_scratch(host, (*accumulator)->type, SPACE_DEVICE, sizes, rank);
        array->name = module_intern(host->fn->module, "partial");
        VEC_PUSH(site->arena, &p.arrays, array);
    }
    return p;
}

static Value *final_value(Value *accumulator) {
    const Op *reduce = op_parent(accumulator->op);
    VEC_FOR(result, &reduce->results)
        if (region_yielded(loop_body(reduce), (*result)->index) == accumulator)
            return *result;
    return reduce_add_result(accumulator);
}

void partials_store(const Partials *p, Builder *b, const Map *copies, Op *copy, Value *chunk, Value *predicate) {
    Value *indices[MAX_RANK];
    build_place(p, b, copies, chunk, indices);
    ValueList accumulators = accumulators_of(copy, p->site->arena);
    for (int i = 0; i < accumulators.count; i++)
        build_store(b, p->arrays.items[i], predicate, indices, final_value(accumulators.items[i]));
}

/* From each of the site's accumulators to its stored value in this chunk. */
static Map load_partials(const Partials *p, Builder *b, const Map *copies, Value *chunk, Value *predicate) {
    Value *indices[MAX_RANK];
    Map loaded = {.arena = p->site->arena};
    build_place(p, b, copies, chunk, indices);
    ValueList accumulators = accumulators_of(p->site->loop, p->site->arena);
    for (int i = 0; i < accumulators.count; i++)
        map_put(&loaded, accumulators.items[i], build_load(b, p->arrays.items[i], predicate, indices));
    return loaded;
}

Value *build_rescaled(Builder *b, Value *sum, Value *own_top, Value *merged_top) {
    Value *from = build_finite_clamp(b, own_top);
    Value *drop = build_binary(b, OP_SUB, from, build_finite_clamp(b, merged_top));
    return build_binary(b, OP_MUL, sum, build_cast(b, sum->type, build_unary(b, OP_EXP, drop)));
}

static void merge_accumulator(Builder *b, const Op *op, const Map *loaded, Map *copies) {
    Value *rescaled = NULL;
    if (op->kind == OP_ACCUMULATE && op->operands.count == 3)
        rescaled = build_rescaled(b, map_get(loaded, op_result(op, 0)), map_get(loaded, op_operand(op, 2)),
                                  map_get(copies, op_operand(op, 2)));
    Op *copy = clone_op(b, op, copies);
    op_set_operand(copy, 0, const_bool(b->fn, true));
    VEC_FOR(result, &op->results)
        op_set_operand(copy, 1 + (*result)->index, rescaled ? rescaled : map_get(loaded, *result));
}

Op *partials_build_merge(const Partials *p, Builder *outside, Map *copies, Bounds chunks) {
    const Op *old = p->site->loop;
    Op *merge = build_loop(outside, OP_REDUCE, chunks.lo, chunks.hi, "chunk");
    op_set_attr(merge, ATTR_CHUNK, 0);
    op_set_attr(merge, ATTR_BRIEF, 1);
    Builder b = builder_at_end(loop_body(merge), old->span);
    Map loaded = load_partials(p, &b, copies, loop_index(merge), const_bool(b.fn, true));
    FOR_OPS(op, loop_body(old))
        if (op_has(op, ACCUMULATES))
            merge_accumulator(&b, op, &loaded, copies);
    clone_op(&b, loop_body(old)->last, copies);
    VEC_FOR(result, &old->results)
        op_add_result(merge, (*result)->type);
    return merge;
}

Op *partials_merge(const Partials *p, Bounds chunks) {
    Op *old = p->site->loop;
    Builder b = builder_before(old);
    Op *merge = partials_build_merge(p, &b, &(Map){.arena = p->site->arena}, chunks);
    VEC_FOR(result, &old->results)
        value_forward(*result, op_result(merge, (*result)->index));
    op_erase(old);
    return merge;
}

void partials_override(const Partials *p, Value *chunk, Value *predicate) {
    Op *loop = p->site->loop;
    Builder b = builder_after(loop);
    Map loaded = load_partials(p, &b, &(Map){.arena = p->site->arena}, chunk, predicate);
    VEC_FOR(result, &loop->results) {
        Value *stored = map_get(&loaded, region_yielded(loop_body(loop), (*result)->index));
        Value *chosen = build_value(&b, OP_SELECT, stored->type, (Value *[]){predicate, stored, stored}, 3);
        value_replace(*result, chosen);
        op_set_operand(chosen->op, 2, *result);
    }
}

void site_compute_first(const Site *site) {
    Builder b = builder_before(site->grid);
    Value *zero = const_i64(b.fn, 0);
    Partials p = partials_create(&b, site, 0, CHUNKS_FIRST, const_i64(b.fn, 1));
    Map copies = {.arena = site->arena};
    site_enter(site, &b, &copies);
    partials_store(&p, &b, &copies, clone_op(&b, site->loop, &copies), zero, const_bool(b.fn, true));

    b = builder_before(site->loop);
    Map loaded = load_partials(&p, &b, &(Map){.arena = site->arena}, zero, const_bool(b.fn, true));
    VEC_FOR(result, &site->loop->results)
        value_forward(*result, map_get(&loaded, region_yielded(loop_body(site->loop), (*result)->index)));
    op_erase(site->loop);
}
