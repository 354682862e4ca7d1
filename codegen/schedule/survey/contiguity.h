/* How an access's flat offset moves with a loop's index, and when runs of it are aligned for vector accesses. */
#pragma once

#include "codegen/schedule/survey/dependence.h"
#include "compiler/ir/affine.h"

/* In elements; 0 unless it is a constant. */
int64_t constant_stride(const Value *array, int axis);
/* How far the offset moves from one index to the next; 0 unless that is a constant. In a flattened nest it holds
 * only within the inner loop, so it takes ensure_aligned_offset to make a vector. */
int64_t step_along(const Dependence *deps, const Op *access, const Op *loop);
bool loop_is_flattened(const Op *loop);

/* The parallel loop around an access whose next index touches the next element, or NULL. A strided array is taken to
 * have a last stride of 1, which a variant that relies on it tests. */
Op *contiguous_loop(const Dependence *deps, const Op *access);
/* Failing that, it may be the element before. */
bool runs_backward(const Dependence *deps, const Op *access, const Op *loop);

/* How many axes, ending at `last`, the loop's index alone walks to their end: 1, more as merge_axes.c leaves it, or 0.
 */
int axes_walked(const Op *access, int last, const Op *loop);

/* A condition that only the host can test: `value` is a multiple of `multiple`. */
typedef struct {
    Value *value;
    int64_t multiple;
} Demand;

typedef VEC(Demand) DemandList;

/* Whether `value` is a multiple of a power of two, given what this adds to `demands`. NULL allows none. */
bool ensure_multiple(const Dependence *deps, Value *value, int64_t multiple, DemandList *demands);
/* The same for what one term of a subscript adds to the offset. A term with no value is a constant, and one step along
 * axis -1 is the whole of a dense array. */
bool ensure_aligned_term(const Dependence *deps, const Value *array, int axis, AffineTerm term, int width,
                         DemandList *demands);
/* The same for an access's offset at index 0 of `loop`, or with NULL at every index. On failure it adds nothing. */
bool ensure_aligned_offset(const Dependence *deps, const Op *access, const Op *loop, int width, DemandList *demands);

/* Whether that offset can be computed before the loop; and the code that does. */
bool offset_is_known_before(const Op *access, const Op *loop);
Value *build_offset_before(Builder *b, const Op *access, const Op *loop);
/* Whether two accesses always have the same offset, in their own arrays. */
bool offsets_match(const Op *a, const Op *b);
