#pragma once

#include "codegen/schedule/survey.h"

/* If that lets a row stay on chip, gives the grid an alternative in which each pass is one loop, and returns it.
 * The grid itself is then left only rows of 2³¹ elements or more. NULL if nothing changed. */
Op *flatten_passes(const Survey *s);
