/* The ways to cut a loop. Each adds launches before the site's grid, and returns any loop that now merges the chunks
 * there. */
#pragma once

#include "codegen/schedule/split/cost.h"

Op *split_regular(const Site *site, const Cut *cut);
/* A ragged grid has nothing to merge: the site's grid is erased, and the result is NULL. */
Op *split_loaded(const Site *site, const Cut *cut);
/* The grid itself copes with a call for which the cut does not pay. */
void split_outliers(const Site *site, const Cut *cut);
