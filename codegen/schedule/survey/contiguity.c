#include "codegen/schedule/survey/contiguity.h"

#include "codegen/schedule/survey/layout.h"
#include "compiler/ir/memory.h"
#include "compiler/ir/multiple.h"
#include "support/numbers.h"

/* An axis's stride: a constant times, unless it is NULL, a value that only the launch knows, times perhaps more. */
typedef struct {
    int64_t constant;
    Value *unknown;
} Stride;

static Stride stride_of(const Value *array, int axis) {
    int rank = array_rank(array);
    if (array_is_strided(array))
        return (Stride){1, axis == rank - 1 ? NULL : array_stride(array, axis)};
    Stride stride = {1, NULL};
    for (int inner = rank - 1; inner > axis; inner--) {
        Value *size = array_size(array, inner);
        if (value_is_const(size))
            stride.constant = (int64_t)((Bits)stride.constant * size->bits);
        else if (!stride.unknown)
            stride.unknown = size;
    }
    return stride;
}

int64_t constant_stride(const Value *array, int axis) {
    Stride stride = stride_of(array, axis);
    return stride.unknown ? 0 : stride.constant;
}

/* Whether a value is an index of this level, of the nest that `loop` was: see flatten_nests.c. */
static bool is_level(const Value *value, const Op *loop, NestLevel level) {
    return value->op && op_parent(value->op) == loop && op_attr(value->op, ATTR_LEVEL, -1) == level;
}

bool loop_is_flattened(const Op *loop) {
    FOR_OPS(op, loop_body(loop))
        if (op_has_attr(op, ATTR_LEVEL))
            return true;
    return false;
}

int64_t step_along(const Dependence *deps, const Op *access, const Op *loop) {
    Bits step = 0;
    for (int axis = 0; axis < access_num_indices(access); axis++) {
        Affine index = affine_of(access_index(access, axis));
        Stride stride = stride_of(access_array(access), axis);
        for (int i = 0; i < index.num_terms; i++) {
            AffineTerm term = index.terms[i];
            if ((term.value == loop_index(loop) || is_level(term.value, loop, LEVEL_INNER)) && !stride.unknown)
                step += (Bits)term.factor * (Bits)stride.constant;
            else if (depends_on(deps, term.value, loop) && !is_level(term.value, loop, LEVEL_OUTER))
                return 0;
        }
    }
    return (int64_t)step;
}

bool runs_backward(const Dependence *deps, const Op *access, const Op *loop) {
    return step_along(deps, access, loop) == -1;
}

static Op *loop_with_step(const Dependence *deps, const Op *access, int64_t step) {
    for (const Op *inner = access; inner != deps->root; inner = op_parent(inner))
        if (loop_takes_layout(op_parent(inner)) && step_along(deps, access, op_parent(inner)) == step)
            return op_parent(inner);
    return NULL;
}

Op *contiguous_loop(const Dependence *deps, const Op *access) {
    Op *forward = loop_with_step(deps, access, 1);
    return forward ? forward : loop_with_step(deps, access, -1);
}

bool ensure_multiple(const Dependence *deps, Value *value, int64_t multiple, DemandList *demands) {
    if (known_multiple(value) >= multiple)
        return true;
    if (!demands || value_is_const(value) || value_is_inside(value, deps->root))
        return false;
    VEC_PUSH(deps->sets.arena, demands, (Demand){value, multiple});
    return true;
}

bool ensure_aligned_term(const Dependence *deps, const Value *array, int axis, AffineTerm term, int width,
                         DemandList *demands) {
    Stride stride = stride_of(array, axis);
    Value *value = term.value;
    int64_t known = power_of_two_factor(term.factor) * power_of_two_factor(stride.constant);
    if (stride.unknown)
        return ensure_multiple(deps, stride.unknown, width / (known * (value ? known_multiple(value) : 1)), demands);
    return value ? ensure_multiple(deps, value, width / known, demands) : known >= width;
}

int axes_walked(const Op *access, int last, const Op *loop) {
    const Value *array = access_array(access), *extent = loop_hi(loop);
    int axis = last;
    if (array_is_strided(array) || access_index(access, last) != loop_index(loop))
        return 0;
    for (const Op *product; axis > 0 && (product = value_def(extent, OP_MUL)); axis--) {
        const Op *clamp = value_def(op_operand(product, 0), OP_MAX);
        if (!clamp || !value_is_int(op_operand(clamp, 1), 0) || op_operand(product, 1) != array_size(array, axis) ||
            !value_is_int(access_index(access, axis - 1), 0))
            return 0;
        extent = op_operand(clamp, 0);
    }
    return extent == array_size(array, axis) ? last - axis + 1 : 0;
}

bool ensure_aligned_offset(const Dependence *deps, const Op *access, const Op *loop, int width, DemandList *demands) {
    // The sizes of merged axes need not be multiples of anything, so long as their product is.
    int last = access_num_indices(access) - 1;
    if (loop && last > 0 && axes_walked(access, last, loop) > 1 && ensure_multiple(deps, loop_hi(loop), width, demands))
        return true;
    int before = demands ? demands->count : 0;
    bool aligned = true;
    for (int axis = 0; axis < access_num_indices(access); axis++) {
        Affine index = affine_of(access_index(access, axis));
        // A vector that runs backward ends at the element of index 0.
        if (loop && axis + 1 == access_num_indices(access) && runs_backward(deps, access, loop))
            index.constant = (int64_t)((Bits)index.constant + 1);
        aligned &=
            ensure_aligned_term(deps, access_array(access), axis, (AffineTerm){NULL, index.constant}, width, demands);
        for (int i = 0; i < index.num_terms; i++) {
            const Value *value = index.terms[i].value;
            if (loop && is_level(value, loop, LEVEL_INNER)) // No vector may pass the end of the inner loop.
                aligned &= ensure_multiple(deps, op_operand(op_operand(value->op, 0)->op, 1), width, demands);
            else if (!loop || value != loop_index(loop))
                aligned &= ensure_aligned_term(deps, access_array(access), axis, index.terms[i], width, demands);
        }
    }
    if (!aligned && demands)
        demands->count = before;
    return aligned;
}

static Affine index_at_zero(const Op *access, int axis, const Op *loop) {
    Affine index = affine_of(access_index(access, axis)), own = affine_of(loop_index(loop));
    affine_add(&index, &own, -affine_factor(&index, loop_index(loop)));
    return index;
}

bool offset_is_known_before(const Op *access, const Op *loop) {
    for (int axis = 0; axis < access_num_indices(access); axis++) {
        Affine index = index_at_zero(access, axis, loop);
        for (int i = 0; i < index.num_terms; i++)
            if (value_is_inside(index.terms[i].value, loop))
                return false;
    }
    return true;
}

Value *build_offset_before(Builder *b, const Op *access, const Op *loop) {
    const Value *array = access_array(access);
    Value *offset = const_i64(b->fn, 0);
    for (int axis = 0; axis < array_rank(array); axis++) {
        Affine affine = index_at_zero(access, axis, loop);
        Value *index = build_affine(b, &affine);
        if (array_is_strided(array))
            index = build_binary(b, OP_MUL, index, array_stride(array, axis));
        else
            offset = build_binary(b, OP_MUL, offset, array_size(array, axis));
        offset = build_binary(b, OP_ADD, offset, index);
    }
    return offset;
}

bool offsets_match(const Op *a, const Op *b) {
    const Value *x = access_array(a), *y = access_array(b);
    if (x != y && (array_rank(x) != array_rank(y) || array_is_strided(x) || array_is_strided(y)))
        return false;
    for (int axis = 0; axis < array_rank(x); axis++)
        if (access_index(a, axis) != access_index(b, axis) || (axis && array_size(x, axis) != array_size(y, axis)))
            return false;
    return true;
}
