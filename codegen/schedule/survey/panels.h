/* A `panels` reduce pairs the rows of two operands, one for each *side*: the two axes that spread over the block. The
 * parts of its term that vary with only one side pass through shared memory, in a *panel* each: see lower/panels.c. */
#pragma once

#include "codegen/schedule/survey/dependence.h"

enum {
    PANEL_BUFFERS = 2,
    PANEL_PADDING = 4, // Elements after each row.
};

/* Whether it is the work of the points themselves, and not of one side or neither. */
bool op_pairs_sides(const Dependence *deps, const Op *op, LoopSet sides);
/* The values of the reduce that vary with one side and that such work uses. */
ValueList panel_operands(const Dependence *deps, const Op *reduce, LoopSet sides, Arena *arena);
/* The elements that a thread reads from a panel at once. */
int panel_vector(const ValueList *operands, int vector_bytes);
