/* Which loop of a grid takes the matrix unit's rows. */
#pragma once

#include "codegen/schedule/matrix/nest.h"
#include "codegen/schedule/survey/survey.h"
#include "compiler/ir/builder.h"

bool grid_sums_products(const Op *grid, Arena *arena);
/* The best loop for the rows, the innermost among equals; or NULL, with the reason in `problem`. */
Op *choose_rows(const Survey *s, const char **problem);
/* A copy in which `grid` means an axis, and the copy of `rows` has the attribute of that name. Returns as
 * nest_analyse does. */
const char *copy_nest(Builder *b, const Survey *original, const Op *rows, Nest *nest);
/* Where the rows have a loaded range, makes axes of the loops inside them that the host knows:
 *
 *   grid e, i in start[e]..start[e + 1], j in N     =>     grid e, j in N, i in start[e]..start[e + 1] */
void lift_out_of_rows(Survey *s, Op *rows);
