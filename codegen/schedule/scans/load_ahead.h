#pragma once

#include "compiler/ir/ir.h"

/* How many loads of a scan's own body could be made a step early. None if it may `break`. */
int count_loads_ahead(const Op *scan, Arena *arena);
/* Makes them so. */
void load_ahead(Op *scan, Arena *arena);
