/* How a launcher and a kernel meet: the one description that the host emitter and the back ends both follow.
 *
 * A kernel takes one block of 8-byte slots: the header below, then one slot for each capture. A slot holds an array's
 * address, or a scalar in its low bytes. A GPU kernel takes the block by value, and then any tensor maps, as one array.
 * A CPU kernel is `void kernel(const uint64_t *slots, int64_t first_block, int64_t end_block)`, and runs those blocks
 * in turn. A Metal kernel takes buffers: see codegen/metal/metal.h. */
#pragma once

#include "compiler/ir/ir.h"

enum {
    SLOT_FAULT,       // The address of a 64-bit word. A thread that failed checks[n] stores SLOT_SITES + n there.
    SLOT_SITES,       // Never 0. The runtime can tell the launch's check from the sum.
    SLOT_FIRST_BLOCK, // GPUs: added to the hardware's index, so that a huge launch can be made in parts.
    NUM_HEADER_SLOTS,
};

enum { SLOT_BYTES = 8, TENSOR_MAP_BYTES = 128, TENSOR_MAP_ALIGNMENT = 64 };

typedef struct {
    Op *op;
    ValueList captures; // The host's values that the region uses, in order of first use.
    OpList maps;        // Likewise its `tensor_map` ops, which take no slots.
    OpList checks;      // In the order of a walk.
    int threads, cluster;
    int64_t shared_bytes; // All of it dynamic.
    /* What a thread starts with, if the region releases or claims registers, else 0. The block never has more than all
     * its threads start with: a processor's 65536, shared among the `resident` blocks. */
    int registers;
} Launch;

typedef VEC(Launch) LaunchList;

Launch launch_describe(Op *op, Arena *arena);
/* In the order of a walk. */
LaunchList function_launches(const Function *fn, Arena *arena);
/* The size of all its arguments, tensor maps included, in slots. */
int launch_slots(const Launch *launch);
/* Where a shared array starts in its block's shared memory. */
int64_t launch_shared_offset(const Value *array);
