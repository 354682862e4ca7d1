#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

/* Warns of each `tile` word in tile IR that no variant reaches. */
void warn_of_cut_tiles(Function *fn, const Target *target);
