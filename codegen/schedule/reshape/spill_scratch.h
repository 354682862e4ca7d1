#pragma once

#include "codegen/schedule/survey/survey.h"

/* Moves all the scratch of a grid's points into workspace. Returns the grid that replaces the surveyed one. */
Op *spill_scratch(const Survey *s);
