#pragma once

#include "compiler/ir/ir.h"

/* The loads of a scan's own body that could be made a step early. None if it may `break`. */
OpList loads_known_ahead(const Op *scan, Arena *arena);
/* Makes them so. */
void load_ahead(Op *scan, Arena *arena);
