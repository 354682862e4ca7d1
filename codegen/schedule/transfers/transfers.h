/* How `dma` is scheduled. docs/transfers.md has the overview. */
#pragma once

#include "codegen/target/target.h"
#include "compiler/ir/ir.h"

enum { MAX_SEMAPHORE_SLOTS = 32 }; // A thread keeps their parities in one register.

/* The first step towards tile IR. Each transfer becomes loops, or stays a `dma` that is sure to be tile-aligned and to
 * lie between device and shared memory, outside team loops, with a `wait` before its point ends. A grid that needs a
 * block for each point, as any that holds a `dma` does, gets the attribute `threads`. */
void place_transfers(Function *fn, const Target *target);
/* Removes the waits and the semaphores that no `dma` signals. Returns whether there were any. */
bool drop_idle_semaphores(Region *region);
/* Whether the loop is the plain copy that runs when a `dma` turns out not to be aligned. */
bool is_alternative_copy(const Op *loop);
