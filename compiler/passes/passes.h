/* The target-free passes: see passes.def for their order. Each returns whether it changed the function. */
#pragma once

#include "compiler/ir/ir.h"

// These three work at every stage. They leave the ops that they make unused to `dce`.
bool pass_fold(Function *fn);
bool pass_share(Function *fn);
bool pass_dce(Function *fn);

// These work on loop IR.
bool pass_hoist_requires(Function *fn);
bool pass_flatten_ifs(Function *fn);
bool pass_hoist(Function *fn);
bool pass_fuse_grids(Function *fn);
bool pass_batch_scans(Function *fn);
bool pass_fix_widths(Function *fn);
bool pass_reduce_scans(Function *fn);
bool pass_fuse_passes(Function *fn);
bool pass_shape_products(Function *fn);
bool pass_place_checks(Function *fn);
bool pass_carry_stores(Function *fn);
/* Not in passes.def: `--unchecked` runs it after them. */
bool pass_drop_checks(Function *fn);
