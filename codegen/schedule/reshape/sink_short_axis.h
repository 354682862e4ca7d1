#pragma once

#include "codegen/schedule/survey/survey.h"

/* Makes a short axis the innermost loop if memory lies along it. Returns what stands in the grid's place. */
Op *sink_short_axis(const Survey *s);
