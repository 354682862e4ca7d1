#pragma once

#include "codegen/schedule/survey/survey.h"

/* Moves what a point does before its last loop into that loop, if this makes the loop an axis at little cost. */
bool sink_prelude(const Survey *s);
