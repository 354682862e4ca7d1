/* Each of these may make a copy of a grid in which every nest around a team loop is one loop, to run in its place
 * under a condition. It returns the copy, which has no variants yet, or NULL. */
#pragma once

#include "codegen/schedule/variants/variants.h"

/* Where the nests walk one dense row in several passes. The grid itself is left only rows of 2³¹ elements or more. */
Op *flatten_dense_passes(Variants *variants);
/* Any nests, for the launches in which their inner loops alone are too short. */
Op *flatten_short_nests(Variants *variants);
