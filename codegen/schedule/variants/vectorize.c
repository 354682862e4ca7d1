/* Vectors start at multiples of a loop's `vector`, so an access is aligned if its offset at index 0 is. When rows have
 * odd lengths it is not, and the loop is shifted to make it so:
 *
 *   reduce %j in 0..%N {           %shift = (%i * %N) % 8
 *     load %x[%i, %j]        =>    reduce %j in %shift..%N + %shift {
 *   }                                load %x[%i, %j - %shift] vector=8
 *                                  }
 *
 * One shift suits only the arrays that are laid out alike. Where the target can, the others are loaded as
 * unaligned.c says. */
#include "codegen/schedule/variants/vectorize.h"

#include "codegen/schedule/variants/adjacent.h"
#include "codegen/schedule/variants/interleave.h"
#include "codegen/schedule/variants/unaligned.h"
#include "codegen/schedule/variants/windows.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

typedef struct {
    Variant *variant;
    const Survey *survey;
    Builder *head;
    DemandList demands;
    Value *condition;
    double written; // The weight of the writes to device memory.
    int widest_bytes;
    bool shifted, has_unaligned;
} Vectorizer;

static bool can_be_vector(const Traffic *access, const Op *loop) {
    return access->along == loop && access->op->kind != OP_ATOMIC;
}

static const Traffic *heaviest_along(const Survey *s, const Op *loop) {
    const Traffic *heaviest = NULL;
    VEC_FOR(access, &s->accesses)
        if (can_be_vector(access, loop) && (!heaviest || access->weight > heaviest->weight))
            heaviest = access;
    return heaviest;
}

static int width_of(const Survey *s, const Op *access, int vector) {
    return (int)min_i64(vector, s->target->vector_bytes / type_bytes(access_array(access)->type));
}

static bool ensure_whole_range(const Survey *s, const Op *loop, int vector, DemandList *demands) {
    DemandList tried = {0};
    DemandList *trial = demands ? &tried : NULL;
    return ensure_multiple(&s->deps, loop_lo(loop), vector, trial) &&
           ensure_multiple(&s->deps, loop_hi(loop), vector, trial) &&
           ensure_multiple(&s->deps, loop_lo(loop), vector, demands) &&
           ensure_multiple(&s->deps, loop_hi(loop), vector, demands);
}

bool ensure_whole_vectors(const Survey *s, const Op *loop, int vector, DemandList *demands) {
    const Traffic *anchor = heaviest_along(s, loop);
    bool is_window = anchor && loop_is_small(op_parent(anchor->op)) && can_cover(s, anchor->op, loop, vector);
    return ensure_whole_range(s, loop, vector, demands) &&
           (!anchor || is_window ||
            ensure_aligned_offset(&s->deps, anchor->op, loop, width_of(s, anchor->op, vector), demands));
}

static void require(Vectorizer *v, Value *condition) {
    v->condition = build_binary(v->head, OP_AND, v->condition, condition);
}

/* Scratch that one thread holds has no alignment, and gains nothing from it. */
static bool is_in_registers(const Vectorizer *v, const Value *array) {
    if (array_space(array) != SPACE_POINT)
        return false;
    for (const Op *outer = array->op; outer; outer = op_parent(outer))
        if (loop_is_team(outer))
            return true;
    return team_layout(v->survey->grid).spread == 1;
}

static double written_weight(const Survey *s) {
    double written = 0;
    VEC_FOR(access, &s->accesses)
        if (op_has(access->op, WRITES) && array_space(access_array(access->op)) == SPACE_DEVICE)
            written += access->weight;
    return written;
}

/* Caches gain nothing from holding what only one access of one point touches. Measured on an H100, saying so speeds
 * up a kernel that mostly reads by up to 7%, and slows one that writes as much by 1 to 3%. */
static bool is_streamed(const Vectorizer *v, const Traffic *access) {
    const Survey *s = v->survey;
    const Value *array = access_array(access->op);
    if (v->written * 4 > access->weight)
        return false;
    LoopSet varies = 0;
    for (int axis = 0; axis < array_rank(array); axis++)
        varies |= dependence_of(&s->deps, access_index(access->op, axis));
    for (const Op *outer = access->op; outer != s->grid; outer = op_parent(outer))
        if (op_has(op_parent(outer), LOOP) && !(varies & loop_bit(&s->deps, op_parent(outer))))
            return false;
    Layout layout = loop_layout(access->along);
    bool kept_in_registers = loop_is_team(access->along) && layout.steps == 1;
    VEC_FOR(other, &s->accesses)
        if (other != access && access_array(other->op) == array && other->along && !kept_in_registers)
            return false;
    int bytes = type_bytes(array->type) * layout.vector;
    return array_space(array) == SPACE_DEVICE && layout.spread > 1 && layout.spacing == 1 &&
           bytes == s->target->vector_bytes;
}

/* The array must be aligned for vectors of this width, unless `excuse` holds. */
static void require_vectors(Vectorizer *v, Value *array, int width, Value *excuse) {
    int bytes = width * type_bytes(array->type);
    v->widest_bytes = (int)max_i64(v->widest_bytes, bytes);
    if (array->op->kind != OP_ARRAY)
        return;
    Value *operands[] = {array, const_i64(v->head->fn, bytes)};
    require(v, build_binary(v->head, OP_OR, build_value(v->head, OP_IS_ALIGNED, TYPE_BOOL, operands, 2), excuse));
    if (array_is_strided(array))
        require(v, build_binary_int(v->head, OP_EQ, array_stride(array, array_rank(array) - 1), 1));
}

static void require_aligned(Vectorizer *v, Value *array, int width) {
    require_vectors(v, array, width, const_bool(v->head->fn, false));
}

static void mark(Vectorizer *v, const Traffic *access, int width) {
    op_set_attr(access->op, ATTR_VECTOR, width);
    op_set_attr(access->op, ATTR_ALONG, loop_depth(&v->survey->deps, access->along));
    if (runs_backward(&v->survey->deps, access->op, access->along))
        op_set_attr(access->op, ATTR_BACKWARD, 1);
}

static void mark_aligned(Vectorizer *v, const Traffic *access, int width) {
    mark(v, access, width);
    if (is_streamed(v, access))
        op_set_attr(access->op, ATTR_STREAMING, 1);
    require_aligned(v, access_array(access->op), width);
}

/* One that is in step with the stores is unaligned only if its array is. */
static void mark_unaligned(Vectorizer *v, const Traffic *access, int width, bool is_in_step) {
    mark(v, access, width);
    op_set_attr(access->op, ATTR_UNALIGNED, 1);
    Value *excuse =
        is_in_step ? build_unaligned_pays(v->survey, v->head, access->along) : const_bool(v->head->fn, true);
    require_vectors(v, access_array(access->op), width, excuse);
    v->has_unaligned = true;
}

/* The shift differs from point to point, and a thread can follow only one range at a time. */
static bool can_shift(const Vectorizer *v, const Op *loop, const Op *anchor) {
    if (v->variant->flavour != FLAVOUR_RAGGED || !loop_is_team(loop) || !offset_is_known_before(anchor, loop) ||
        runs_backward(&v->survey->deps, anchor, loop))
        return false;
    for (const Op *outer = op_parent(loop); outer; outer = op_parent(outer))
        if (op_has(outer, LOOP) && layout_slots(loop_layout(outer)) > 1)
            return false;
    return true;
}

static void shift_loop(Op *loop, const Op *anchor, int vector) {
    Builder b = builder_before(loop);
    Value *shift = build_binary_int(&b, OP_AND, build_offset_before(&b, anchor, loop), vector - 1);
    for (int end = 0; end < 2; end++)
        op_set_operand(loop, end, build_binary(&b, OP_ADD, op_operand(loop, end), shift));
    b = builder_before(loop_body(loop)->first);
    Value *stand_in = build_stand_in(&b);
    value_replace(loop_index(loop), stand_in);
    op_replace(stand_in->op, build_value(&b, OP_SUB, TYPE_I64, (Value *[]){loop_index(loop), shift}, 2));
}

static void vectorize_loop(Vectorizer *v, Op *loop) {
    const Survey *s = v->survey;
    Layout layout = loop_layout(loop);
    DemandList *demands = v->variant->flavour == FLAVOUR_WHOLE ? &v->demands : NULL;
    // A thread's own loop has no threads to keep in step, so its ends need not decide the variant.
    bool is_row = layout.steps == 1 && survey_team_of(s, loop) == loop && s->target->lanes > 1;
    bool is_spread = (layout.spread > 1 || is_row) && (loop->kind != OP_SCAN || heaviest_along(s, loop));
    layout.whole_vectors = ensure_whole_range(s, loop, layout.vector, is_spread ? demands : NULL);
    const Traffic *anchor = takes_unaligned(v->variant, loop) ? heaviest_store(s, loop) : NULL;
    anchor = anchor ? anchor : heaviest_along(s, loop);
    bool shifts = anchor && can_shift(v, loop, anchor->op) &&
                  !ensure_aligned_offset(&s->deps, anchor->op, loop, width_of(s, anchor->op, layout.vector), NULL);
    VEC_FOR(access, &s->accesses) {
        int width = can_be_vector(access, loop) ? width_of(s, access->op, layout.vector) : 1;
        if (width == 1 || is_in_registers(v, access_array(access->op)))
            continue;
        bool is_in_step = shifts ? offsets_match(access->op, anchor->op)
                                 : ensure_aligned_offset(&s->deps, access->op, loop, width, demands);
        if (can_be_unaligned(v->variant, access, width) && (!is_in_step || frees_inputs(v->variant, loop)))
            mark_unaligned(v, access, width, is_in_step);
        else if (is_in_step)
            mark_aligned(v, access, width);
    }
    if (shifts) {
        shift_loop(loop, anchor->op, layout.vector);
        layout.whole_vectors = false;
        v->shifted = true;
    }
    loop_set_layout(loop, layout);
    if (!demands || !layout.whole_vectors || !is_spread || s->target->lanes == 1)
        return;
    OpList covered = cover_loads(s, loop, demands);
    VEC_FOR(load, &covered)
        require_aligned(v, access_array(*load), (int)op_attr(*load, ATTR_COVER, 1));
}

static bool divides_index(const Survey *s, const Op *op, const Op *loop) {
    if ((op->kind != OP_DIV && op->kind != OP_MOD) || !survey_is_host(s, op_operand(op, 1)))
        return false;
    const Value *x = op_operand(op, 0);
    const Op *cast = type_is_integer(x->type) ? value_def(x, OP_CAST) : NULL;
    return (cast ? op_operand(cast, 0) : x) == loop_index(loop);
}

/* A vector's indices have one quotient if the divisor is a positive multiple of its length. */
static void share_quotients(Vectorizer *v, const Op *loop) {
    int vector = loop_layout(loop).vector;
    FOR_OPS_SAFE(op, loop_body(loop)) {
        if (!divides_index(v->survey, op, loop) ||
            !ensure_multiple(&v->survey->deps, op_operand(op, 1), vector, &v->demands))
            continue;
        Value *divisor = op_operand(op, 1);
        require(v, build_binary(v->head, OP_LT, const_int(v->head->fn, divisor->type, 0), divisor));
        Builder b = builder_before(op);
        Value *first = build_cast(&b, divisor->type, build_binary_int(&b, OP_AND, loop_index(loop), -vector));
        Value *result = build_binary(&b, op->kind, first, divisor);
        if (op->kind == OP_MOD) {
            Value *place = build_binary_int(&b, OP_AND, loop_index(loop), vector - 1);
            result = build_binary(&b, OP_ADD, result, build_cast(&b, divisor->type, place));
        }
        op_replace(op, result);
    }
}

Value *vectorize(Variant *variant, Builder *head) {
    Vectorizer v = {variant, &variant->survey, head, .condition = const_bool(head->fn, true),
                    .written = written_weight(&variant->survey)};
    OpList loops = {0};
    VEC_PUSH(v.survey->arena, &loops, v.survey->grid);
    FOR_NESTED_OPS(op, loop_body(v.survey->grid))
        if (op_has(op, LOOP))
            VEC_PUSH(v.survey->arena, &loops, op);
    // Inner loops first: shifting a loop adds values that the survey has not seen.
    for (int i = loops.count - 1; i >= 0; i--)
        if (loop_layout(loops.items[i]).vector > 1)
            vectorize_loop(&v, loops.items[i]);
    if (v.has_unaligned)
        add_margins(variant);
    if (v.survey->target->lanes > 1)
        unguard_loads(v.survey);
    if (v.survey->target->lanes > 1 && interleave_stores(v.survey))
        text_puts(&variant->description, "; a warp's records are stored in order");
    DemandList *demands = variant->flavour == FLAVOUR_WHOLE ? &v.demands : NULL;
    OpList runs = variant->flavour == FLAVOUR_SCALAR ? (OpList){0} : join_adjacent(v.survey, demands);
    VEC_FOR(run, &runs)
        require_aligned(&v, access_array(*run), (int)op_attr(*run, ATTR_ADJACENT, 0));
    VEC_FOR(loop, &loops)
        if (variant->flavour == FLAVOUR_WHOLE && loop_layout(*loop).vector > 1 && loop_layout(*loop).spread > 1)
            share_quotients(&v, *loop);
    VEC_FOR(demand, &v.demands)
        require(&v,
                build_binary_int(head, OP_EQ, build_binary_int(head, OP_AND, demand->value, demand->multiple - 1), 0));
    if (v.widest_bytes)
        text_printf(&variant->description, "; %d-byte accesses%s", v.widest_bytes,
                    v.shifted ? ", shifted to each row's alignment" : "");
    return v.condition;
}

bool can_align_unshifted(const Survey *s, const Op *loop, int vector) {
    const Traffic *anchor = heaviest_along(s, loop);
    return anchor && ensure_aligned_offset(&s->deps, anchor->op, loop, width_of(s, anchor->op, vector), NULL);
}
