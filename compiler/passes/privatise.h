#pragma once

#include "compiler/ir/ir.h"

/* Takes scratch of the kernel's body that only one grid uses into that grid's points: as variables, or else as a
 * point's own scratch. Returns whether it did. */
bool privatise_scratch(Op *scratch);
