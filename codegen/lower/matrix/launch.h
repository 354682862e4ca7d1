/* The lowering of a grid whose sums run on the matrix unit. */
#pragma once

#include "codegen/lower/lower.h"

/* Builds the launch at the cursor, for a grid that has a `unit`. */
void lower_matrix_launch(Lowering *l, Op *grid);
