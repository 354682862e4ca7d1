#pragma once

#include "codegen/schedule/survey/survey.h"

/* Takes what a filter such as `s != t` leaves in a reduction out of it: checks, and the parts of its loads' predicates
 * that vary with the targets. Afterwards the survey is out of date. */
void free_sources(const Survey *s, Op *loop, const Op *targets);
