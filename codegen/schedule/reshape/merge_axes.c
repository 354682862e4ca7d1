/* Two loops that only walk neighbouring axes of dense arrays become one long loop, so that short or odd rows waste no
 * lanes and break no vectors.
 *
 *   grid %i in 0..%M {
 *     grid %j in 0..%N {          =>    grid %j in 0..%M * %N {
 *       load %x[%i, %j]                   load %x[0, %j]
 *
 * Afterwards an index may pass its axis's size, though never the array's end: this is why the result is tile IR. */
#include "codegen/schedule/reshape/merge_axes.h"

#include "codegen/schedule/survey/layout.h"
#include "compiler/ir/memory.h"
#include "compiler/passes/regions.h"

/* The result of the inner loop that an accumulator merges, or NULL. A running sum must first bring it from the inner
 * maximum to its own, as late_sum.c has it. */
static Value *merged_result(const Op *accumulator) {
    if (accumulator->operands.count == 2)
        return term_of(accumulator);
    const Value *maximum = op_operand(accumulator, 2);
    const Op *product = value_def(term_of(accumulator), OP_MUL);
    const Op *exp = product ? value_def(op_operand(product, 1), OP_EXP) : NULL;
    const Op *drop = exp ? value_def(op_operand(exp, 0), OP_SUB) : NULL;
    if (!drop || clamped_value(op_operand(drop, 0)) != term_of(maximum->op) ||
        clamped_value(op_operand(drop, 1)) != maximum)
        return NULL;
    return op_operand(product, 0);
}

static bool continues_inner(const Op *accumulator, const Op *inner) {
    const Value *result = accumulator->kind == OP_ACCUMULATE ? merged_result(accumulator) : NULL;
    if (!result || result->op != inner || !value_is_int(keep_of(accumulator), 1))
        return false;
    const Op *own = region_yielded(loop_body(inner), result->index)->op;
    if (own->kind != OP_ACCUMULATE || own->operands.count != accumulator->operands.count ||
        !op_attrs_equal(own, accumulator))
        return false;
    const Value *top = own->operands.count == 3 ? term_of(op_operand(accumulator, 2)->op) : NULL;
    return !top || (top->op == inner && region_yielded(loop_body(inner), top->index) == op_operand(own, 2));
}

Op *only_inner_loop(const Op *outer) {
    Op *inner = loop_is_parallel(outer) ? loop_body(outer)->first : NULL;
    if (!inner || !loop_is_parallel(inner) || (outer->kind == OP_REDUCE) != (inner->kind == OP_REDUCE))
        return NULL;
    for (const Op *op = inner->next; op->kind != OP_YIELD; op = op->next)
        if (!op_has(op, ELEMENTWISE) && !continues_inner(op, inner))
            return NULL;
    return inner;
}

bool access_walks_loops(const Op *op, const Op *outer, const Op *inner) {
    if (!op_has(op, ACCESS) || array_is_strided(access_array(op)))
        return false;
    int uses = 0;
    VEC_FOR(use, &op->operands)
        uses += (*use)->value == loop_index(outer) || (*use)->value == loop_index(inner);
    for (int axis = 0; uses == 2 && axis + 1 < access_num_indices(op); axis++)
        if (access_index(op, axis) == loop_index(outer) && access_index(op, axis + 1) == loop_index(inner) &&
            array_size(access_array(op), axis + 1) == loop_hi(inner))
            return true;
    return false;
}

static bool can_merge(const Op *outer, const Op *inner) {
    const Op *loops[] = {outer, inner};
    for (int i = 0; i < COUNT_OF(loops); i++) {
        if (op_has_attr(loops[i], ATTR_TILE) || !loop_index(loops[i])->uses)
            return false;
        FOR_USES(use, loop_index(loops[i]))
            if (!access_walks_loops(use->user, outer, inner))
                return false;
    }
    // A grid that starts elsewhere would lose its alignment, where a chunk of a reduction has little to lose.
    return value_is_int(loop_lo(inner), 0) && (value_is_int(loop_lo(outer), 0) || outer->kind == OP_REDUCE);
}

/* The product is built as far out as its factors allow, so that the host knows it if it knows them. */
static Value *merged_extent(const Op *outer, const Op *inner) {
    Op *place = (Op *)outer;
    while (op_parent(place) && !value_is_inside(loop_hi(outer), op_parent(place)) &&
           !value_is_inside(loop_hi(inner), op_parent(place)))
        place = op_parent(place);
    Builder b = builder_before(place);
    FOR_OPS(op, place->parent) {
        if (op == place)
            break;
        if (op->kind == OP_MUL && op_operand(op, 1) == loop_hi(inner) && value_def(op_operand(op, 0), OP_MAX) &&
            op_operand(op_operand(op, 0)->op, 0) == loop_hi(outer) &&
            value_is_int(op_operand(op_operand(op, 0)->op, 1), 0))
            return op_result(op, 0); // Passes over one range must still be seen to share it.
    }
    return build_binary(&b, OP_MUL, build_extent(&b, outer), loop_hi(inner));
}

void absorb_outer_loop(Op *outer, Op *inner, Arena *arena) {
    Function *fn = op_function(outer);
    Value *index = loop_index(inner);
    if (index->name && loop_index(outer)->name)
        index->name = module_intern(fn->module, arena_printf(arena, "%s_%s", loop_index(outer)->name, index->name));
    value_replace(loop_index(outer), const_i64(fn, 0));
    VEC_FOR(result, &outer->results)
        value_replace(*result, merged_result(region_yielded(loop_body(outer), (*result)->index)->op));
    inner->kind = outer->kind;
    op_move(inner, outer->parent, outer);
    op_erase(outer);
}

static void merge(Op *outer, Op *inner, Arena *arena) {
    if (value_is_int(loop_lo(outer), 0)) {
        op_set_operand(inner, 1, merged_extent(outer, inner));
    } else {
        Builder b = builder_before(outer);
        Value *end = build_binary(&b, OP_MAX, loop_hi(outer), loop_lo(outer));
        op_set_operand(inner, 0, build_binary(&b, OP_MUL, loop_lo(outer), loop_hi(inner)));
        op_set_operand(inner, 1, build_binary(&b, OP_MUL, end, loop_hi(inner)));
    }
    absorb_outer_loop(outer, inner, arena);
}

Op *merge_axes(Op *op, Arena *arena) {
    for (Op *inner; (inner = only_inner_loop(op)) && can_merge(op, inner); op = inner)
        merge(op, inner, arena);
    VEC_FOR(region, &op->regions)
        FOR_OPS_SAFE(inner, *region)
            if (inner->regions.count)
                merge_axes(inner, arena);
    return op;
}
