/* The scheduler's passes, in the order of passes.def. Each returns whether it changed the function. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

bool pass_pack_factors(Function *fn, const Target *target);
bool pass_split_reductions(Function *fn, const Target *target);
bool pass_tabulate_loads(Function *fn, const Target *target);
bool pass_unroll_scans(Function *fn, const Target *target);
bool pass_stage_loads(Function *fn, const Target *target);
bool pass_expand_dma(Function *fn, const Target *target);
bool pass_gather_atomics(Function *fn, const Target *target);
bool pass_keep_exponentials(Function *fn, const Target *target);
bool pass_pack_panels(Function *fn, const Target *target);
bool pass_parallel_scans(Function *fn);
bool pass_choose_variants(Function *fn, const Target *target);
bool pass_place_barriers(Function *fn, const Target *target);
bool pass_fetch_ahead(Function *fn, const Target *target);
/* In codegen/lower/. */
bool pass_lower_tiles(Function *fn, const Target *target);
