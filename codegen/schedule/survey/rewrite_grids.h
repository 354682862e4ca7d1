/* For the passes that rewrite a grid of loop IR before it is scheduled. */
#pragma once

#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/builder.h"

/* Calls `rewrite` on each outermost grid, with its survey and a cursor before it. Grids that it adds are not visited.
 */
bool rewrite_grids(Function *fn, const Target *target, bool (*rewrite)(Builder *b, const Survey *s));
