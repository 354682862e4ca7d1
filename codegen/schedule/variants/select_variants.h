/* Drops the variants that one call cannot reach, so that they are not compiled. */
#pragma once

#include "compiler/ir/ir.h"

/* Removes the branches of the host's `if`s that the known arguments decide, and leaves the rest as it is. Both lists
 * go by position. An array that is known is taken to be 256-byte aligned. Given a `refusal`, a call that would take
 * another branch is refused with that message, before anything is launched. */
void select_variants(Function *fn, const Bits *values, const bool *known, const char *refusal);
/* Leaves only the signature, and refuses every call. */
void select_no_variant(Function *fn, const char *refusal);
