#pragma once

#include "codegen/schedule/variants/variants.h"

/* Whether a loop's loads may be `unaligned`. */
bool takes_unaligned(const Variant *variant, const Op *loop);
/* Whether this access may, in vectors of `width` elements. */
bool can_be_unaligned(const Variant *variant, const Traffic *access, int width);
/* Whether even the loads that are in step with the loop should be, so that their arrays need no alignment. */
bool frees_inputs(const Variant *variant, const Op *loop);
/* On the host: whether a misaligned array is better loaded so than by a variant without vectors. */
Value *build_unaligned_pays(const Survey *s, Builder *host, const Op *loop);
/* For a variant with such loads. */
void add_margins(const Variant *variant);

/* Stores have no unaligned form, so they decide a loop's shift. This gives the heaviest to device memory along `loop`,
 * or with NULL along any team loop; NULL if there is none. */
const Traffic *heaviest_store(const Survey *s, const Op *loop);
