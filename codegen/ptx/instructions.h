/* The ops that PTX spells in its own way. */
#pragma once

#include "codegen/ptx/asm.h"

enum { PTX_GLOBAL_SPACE = 1, PTX_SHARED_SPACE = 3 }; // As LLVM numbers them.

// ---- words.c: values travel in 32-bit registers, the first in the lowest bits.

enum { WORD_BYTES = 4, MAX_WORDS = 4 };

typedef struct {
    LLVMValueRef items[MAX_WORDS];
    int count;
} Words;

/* Of `count` operands of one type, from the operand `first` on. */
Words ptx_pack(Emitter *e, const Op *op, int first, int count);
/* Defines the op's results, which have one type. */
void ptx_unpack(Emitter *e, const Op *op, const LLVMValueRef *words);

// ---- access.c: device and shared memory.

/* The address of an element is `base` plus a constant. Shared memory has 32-bit addresses. */
typedef struct {
    LLVMValueRef base;
    int64_t bytes;
} Address;

Address ptx_address(Emitter *e, const Value *array, const Value *offset);
/* The operand `[base+bytes]`. */
const char *ptx_address_operand(Asm *a, Address address);
/* The same shared address in the block of the cluster that has this i32 rank. */
Address ptx_remote_address(Emitter *e, Address address, LLVMValueRef rank);
void ptx_shared_scratch(Emitter *e, const Op *op);
void ptx_read(Emitter *e, const Op *op);
void ptx_warm(Emitter *e, const Op *op);
void ptx_write(Emitter *e, const Op *op);
void ptx_send(Emitter *e, const Op *op);

// ---- async.c

/* The operand `[address]` of the element that two of the op's operands name. */
const char *ptx_element_operand(Asm *a, const Op *op, int array, int offset);
/* False if the op is not about mbarriers or asynchronous copies. */
bool ptx_async(Emitter *e, const Op *op);

// ---- matrix.c, tensor_maps.c

/* False if the op is not about tensor cores. */
bool ptx_matrix(Emitter *e, const Op *op);
/* Defines the launch's maps, and has the first thread fetch them. */
void ptx_define_maps(Emitter *e, LLVMValueRef thread_id);
void ptx_tensor_copy(Emitter *e, const Op *op);

// ---- collective.c

void ptx_shuffle(Emitter *e, const Op *op);
void ptx_barrier(Emitter *e, const Op *op);
void ptx_named_barrier(Emitter *e, const Op *op);
void ptx_elect(Emitter *e, const Op *op);
void ptx_set_registers(Emitter *e, const Op *op);
