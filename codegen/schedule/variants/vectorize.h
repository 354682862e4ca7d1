/* Marks the accesses that move a whole vector at a time. */
#pragma once

#include "codegen/schedule/variants/variants.h"

/* Whether a loop's range and its heaviest access can both be held to whole vectors, given what this adds to `demands`.
 */
bool ensure_whole_vectors(const Survey *s, const Op *loop, int vector, DemandList *demands);

/* Whether its heaviest access is aligned at every multiple of the vector, whatever the sizes. */
bool can_align_unshifted(const Survey *s, const Op *loop, int vector);

/* For a variant whose loops all have layouts. Returns the condition under which the marks hold, built with `head`. */
Value *vectorize(Variant *variant, Builder *head);
