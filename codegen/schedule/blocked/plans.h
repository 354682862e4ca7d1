/* A CPU's schedules that block a nest for its caches and registers. Each may add variants to a grid's chain. */
#pragma once

#include "codegen/schedule/variants/variants.h"

/* Two products, the second of which needs the first, as in attention. All the indices of `outputs` share the first. */
void plan_dependent(Variants *variants, const Op *outputs);
/* A product with few rows or few columns, or a reduction down the columns of an array. */
void plan_thin(Variants *variants);
/* On the host: whether plan_thin takes this launch. */
Value *build_is_thin(Builder *b, const Survey *s);
