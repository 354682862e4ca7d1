#pragma once

#include "compiler/ir/ir.h"

/* Why the steps of a scan in a grid must run one by one, in the source's terms. NULL if they need not. */
const char *scan_obstacle(const Op *scan, Arena *arena);
