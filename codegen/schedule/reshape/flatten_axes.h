#pragma once

#include "codegen/schedule/survey/survey.h"

/* Makes one axis of a grid's last two, if nothing but cheap work stands between them, and returns the new survey. */
Survey flatten_axes(const Survey *s);
