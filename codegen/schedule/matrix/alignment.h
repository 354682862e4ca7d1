/* Which accesses of a nest can move as vectors, or as boxes of a tensor map, and what that asks of the launch.
 * Each function adds to `demands` only if it returns true. */
#pragma once

#include "codegen/schedule/matrix/staging.h"
#include "codegen/schedule/survey/contiguity.h"

/* Whether each run of `width` indices from the start of a tile of `loop` touches one aligned vector, which lies wholly
 * inside the array or wholly outside. The array itself must be aligned, with a last stride of 1. */
bool access_is_vector(Nest *nest, const Op *access, const Op *loop, int width, DemandList *demands);
/* The width of the vectors in which a load of a sheet's slice can move; 1 if it cannot. */
int sheet_load_width(Nest *nest, const Sheet *sheet, const Op *load, DemandList *demands);
/* The axis that follows `outer`, if the access's tile is a box whose last axis follows `inner`; else -1. */
int access_box_axis(Nest *nest, const Op *access, const Op *outer, const Op *inner, DemandList *demands);
/* The loop over the quad that an access's last index varies with, or NULL. */
Op *access_quad(Nest *nest, const Op *access);
