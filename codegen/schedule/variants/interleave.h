#pragma once

#include "codegen/schedule/survey/survey.h"

/* Whether each index of an axis stores some fields of a record whose size is odd. */
bool stores_odd_records(const Survey *s, const Op *axis);
/* Marks the stores whose values a warp should exchange first. The grid's loops must have their layouts. */
bool interleave_stores(const Survey *s);
