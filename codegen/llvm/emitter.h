/* Thread IR to LLVM IR: the part that the PTX and CPU emitters share.
 *
 * A bool is an i1, and an array is a pointer. An f16 or a bf16 is the i16 of its bits: thread IR only moves and casts
 * them. No float instruction has a fast-math flag, so a value computed in several lanes has the same bits in each. */
#pragma once

#include "codegen/llvm/unit.h"
#include "codegen/target/launch.h"
#include "codegen/target/target.h"

typedef struct Emitter Emitter;

/* What differs between machines. */
typedef struct {
    /* Sees each op first. False leaves the op to the shared code. */
    bool (*emit_op)(Emitter *e, const Op *op);
    /* One call of the machine's printf. */
    void (*call_printf)(Emitter *e, const char *format, const LLVMValueRef *args, int count);
    int max_printf_args;
    unsigned device_space;    // LLVM's address space for device memory.
    const char *atomic_scope; // LLVM's name for all the threads of a launch.
    bool has_bfloat;          // An instruction rounds f32 to bf16.
} Dialect;

struct Emitter {
    Unit *unit;
    LLVMBuilderRef builder;
    const Dialect *dialect;
    const Launch *launch;
    const Target *target; // Of a GPU.
    LLVMValueRef function;
    LLVMValueRef *values; // By id.
    LLVMValueRef slots;   // The address of the kernel's parameter block.
    LLVMValueRef block_id;
    LLVMValueRef fault; // The address of an i32: 1 + the first check that failed, or 0.
    int num_checks;     // Emitted so far.
};

// ---- kernel.c

/* Starts an empty function whose first parameter is the address of the slots. The caller then defines the captures
 * and block_id, emits the launch's region, and calls emit_return. */
Emitter emitter_begin(Unit *unit, const Dialect *dialect, const Launch *launch, LLVMValueRef function);
LLVMValueRef emit_slot(Emitter *e, int slot, LLVMTypeRef type);
LLVMValueRef emit_capture(Emitter *e, int index);
LLVMTypeRef capture_type(const Unit *unit, const Dialect *dialect, const Value *capture);
void emit_check(Emitter *e, LLVMValueRef holds);
LLVMValueRef emit_faulted(Emitter *e);
/* Reports this thread's fault, if any, and ends the function. */
void emit_return(Emitter *e);

// ---- ops.c

LLVMValueRef emit_value(Emitter *e, const Value *value);
static inline LLVMValueRef emit_operand(Emitter *e, const Op *op, int i) { return emit_value(e, op_operand(op, i)); }
static inline void define(Emitter *e, const Value *value, LLVMValueRef as) { e->values[value->id] = as; }
/* An elementwise op on these operands, which may all be vectors. */
LLVMValueRef emit_elementwise_of(Emitter *e, const Op *op, LLVMValueRef *operands);
/* Reports an error, and defines the op's results as poison. */
void emit_refusal(Emitter *e, const Op *op, const char *reason);
/* All but its yield. */
void emit_region(Emitter *e, const Region *region);

// ---- control.c

/* Code that runs if a condition holds. A condition that is the constant true makes no branch. */
typedef struct {
    LLVMBasicBlockRef skipped_from, after;
} Guard;

Guard guard_begin(Emitter *e, LLVMValueRef condition);
/* Replaces each of the values made under the guard by one that is zero where the code was skipped. */
void guard_end(Emitter *e, Guard guard, LLVMValueRef *values, int count);

/* A loop that runs at least once, and carries one value. */
typedef struct {
    LLVMBasicBlockRef body;
    LLVMValueRef carry;
} Repeat;

Repeat repeat_begin(Emitter *e, LLVMValueRef first);
void repeat_end(Emitter *e, Repeat repeat, LLVMValueRef next, LLVMValueRef again);

void emit_if(Emitter *e, const Op *op);
void emit_loop(Emitter *e, const Op *op); // A scan or a while.

// ---- arithmetic.c, convert.c

/* Any elementwise op whose operands have one type, but for math and a float `mod`. */
LLVMValueRef emit_arithmetic(Emitter *e, OpKind kind, Type type, LLVMValueRef *operands);
LLVMValueRef emit_cast(Emitter *e, Type to, Type from, LLVMValueRef x);
/* Between a value and the integer that memory holds for it. */
LLVMValueRef emit_to_bits(Emitter *e, Type type, LLVMValueRef x);
LLVMValueRef emit_from_bits(Emitter *e, Type type, LLVMValueRef bits);

// ---- access.c, print.c

void emit_scratch(Emitter *e, const Op *op);
void emit_read(Emitter *e, const Op *op);
void emit_write(Emitter *e, const Op *op);
void emit_update(Emitter *e, const Op *op);
void emit_print(Emitter *e, const Op *op);

// ---- build.c: LLVM's own builder, with less to type.

LLVMTypeRef ll_type(const Unit *unit, Type type);
LLVMTypeRef ll_stored_type(Emitter *e, Type type); // A bool is a byte.
LLVMTypeRef ll_int_type(Emitter *e, int bits);
/* `element`, or a vector of them if x is a vector. */
LLVMTypeRef ll_shaped_like(LLVMValueRef x, LLVMTypeRef element);
int ll_int_width(LLVMValueRef x);
LLVMTypeRef ll_pointer_type(Emitter *e, unsigned space);
LLVMValueRef ll_i32(Emitter *e, int64_t number);
/* A constant of x's type. */
LLVMValueRef ll_int_like(LLVMValueRef x, int64_t number);
LLVMValueRef ll_float_like(LLVMValueRef x, double number);
/* The generic address of a constant string. */
LLVMValueRef ll_string(Emitter *e, const char *string);

LLVMValueRef ll_binary(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, LLVMValueRef y);
LLVMValueRef ll_binary_int(Emitter *e, LLVMOpcode opcode, LLVMValueRef x, int64_t y);
LLVMValueRef ll_compare_int(Emitter *e, LLVMIntPredicate predicate, LLVMValueRef x, int64_t y);
LLVMValueRef ll_select(Emitter *e, LLVMValueRef condition, LLVMValueRef yes, LLVMValueRef no);
/* Truncates or zero-extends. */
LLVMValueRef ll_resize(Emitter *e, LLVMValueRef x, int bits);
/* In the function's entry block, aligned for any access. */
LLVMValueRef ll_alloca(Emitter *e, LLVMTypeRef type);

/* An overloaded intrinsic takes the type of its first argument. */
LLVMValueRef ll_intrinsic(Emitter *e, const char *name, LLVMValueRef *args, int count);
LLVMValueRef ll_intrinsic_of_types(Emitter *e, const char *name, LLVMTypeRef *types, int num_types, LLVMValueRef *args,
                                   int count);
/* Calls a function of the machine's C library. */
LLVMValueRef ll_call_external(Emitter *e, const char *name, LLVMTypeRef type, LLVMValueRef *args, int count);
LLVMAttributeRef ll_attribute(const Unit *unit, const char *name, uint64_t number);
