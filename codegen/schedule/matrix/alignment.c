#include "codegen/schedule/matrix/alignment.h"

#include "compiler/ir/affine.h"
#include "compiler/ir/multiple.h"
#include "support/numbers.h"

/* A product such as i · K is a multiple of whatever its host's factor is. */
static bool is_multiple(Nest *nest, Value *value, int64_t multiple, DemandList *demands) {
    if (ensure_multiple(&nest->deps, value, multiple, demands))
        return true;
    return value_def(value, OP_MUL) && (ensure_multiple(&nest->deps, op_operand(value->op, 0), multiple, demands) ||
                                        ensure_multiple(&nest->deps, op_operand(value->op, 1), multiple, demands));
}

/* Tiles are whole vectors, and one starts a whole number of them from the least `lo` of the block's rows. */
static bool tiles_start_at_multiples(Nest *nest, const Op *loop, int width, DemandList *demands) {
    if (loop_lo(loop) == loop_index(nest->rows) && !value_spans(nest, loop_hi(loop), nest->rows))
        return tiles_start_at_multiples(nest, nest->rows, width, demands);
    return is_multiple(nest, loop_lo(loop), width, demands);
}

/* Whether an index is the loop's, plus multiples of `width` that do not vary with it. */
static bool follows(Nest *nest, Value *index, const Op *loop, int width, DemandList *demands) {
    Affine affine = affine_of(index);
    bool holds = affine_factor(&affine, loop_index(loop)) == 1 && affine.constant % width == 0;
    for (int i = 0; holds && i < affine.num_terms; i++) {
        AffineTerm term = affine.terms[i];
        holds = term.value == loop_index(loop) ||
                (!value_spans(nest, term.value, loop) &&
                 is_multiple(nest, term.value, width / power_of_two_factor(term.factor), demands));
    }
    return holds;
}

bool access_is_vector(Nest *nest, const Op *access, const Op *loop, int width, DemandList *demands) {
    const Value *array = access_array(access);
    int last = array_rank(array) - 1, before = demands->count;
    bool holds = follows(nest, access_index(access, last), loop, width, demands) &&
                 tiles_start_at_multiples(nest, loop, width, demands) &&
                 is_multiple(nest, array_size(array, last), width, demands);
    for (int axis = 0; holds && axis < last; axis++)
        holds = !value_spans(nest, access_index(access, axis), loop) &&
                (!array_is_strided(array) || is_multiple(nest, array_stride(array, axis), width, demands));
    if (!holds)
        demands->count = before;
    return holds;
}

int sheet_load_width(Nest *nest, const Sheet *sheet, const Op *load, DemandList *demands) {
    int width = (int)min_i64(chunk_elements(sheet->value->type), chunk_elements(access_array(load)->type));
    return access_is_vector(nest, load, sheet->inner, width, demands) ? width : 1;
}

int access_box_axis(Nest *nest, const Op *access, const Op *outer, const Op *inner, DemandList *demands) {
    const Value *array = access_array(access);
    int last = array_rank(array) - 1, found = -1;
    for (int axis = 0; axis <= last; axis++) {
        Value *index = access_index(access, axis);
        if (!value_is_slice(nest, index))
            return -1;
        if (!value_spans(nest, index, outer))
            continue;
        if (found >= 0 || axis == last || !follows(nest, index, outer, 1, demands))
            return -1;
        found = axis;
    }
    bool is_box = found >= 0 && last < MAX_MAP_RANK && loop_tile(outer) <= MAX_BOX_SIZE &&
                  access_is_vector(nest, access, inner, chunk_elements(array->type), demands);
    return is_box ? found : -1;
}

Op *access_quad(Nest *nest, const Op *access) {
    Value *last = access_index(access, access_num_indices(access) - 1);
    for (Op *loop = op_parent(access); loop; loop = op_parent(loop))
        if (nest_is_quad(nest, loop) && value_spans(nest, last, loop))
            return loop;
    return NULL;
}
