/* Loads that walk a window, or every second or third element, as a thread's neighbouring points make them. */
#pragma once

#include "codegen/schedule/survey/contiguity.h"
#include "codegen/schedule/survey/survey.h"

/* Whether whole vectors could serve a load, were a thread to hold this many neighbouring indices of `loop`. */
bool can_cover(const Survey *s, const Op *load, const Op *loop, int vector);
/* Gives `cover` to the loads in a loop with whole vectors that gain by it. Their arrays must then be aligned. */
OpList cover_loads(const Survey *s, const Op *loop, DemandList *demands);
/* Gives `cover=1` to the other loads in small loops whose guard or mask would keep a thread's points from sharing them.
 */
void unguard_loads(const Survey *s);

/* The most indices in a nest of small loops. */
int window_size(const Survey *s);
/* An axis other than `lanes` along which a window slides, or NULL. */
Op *sliding_axis(const Survey *s, const Op *lanes);
