#pragma once

#include "codegen/llvm/unit.h"

/* For a unit that has been optimised. */
void outline_lane_by_lane(Unit *unit);
