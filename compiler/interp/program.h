/* A region as a flat list of steps over numbered slots, so that all the state of whoever runs it is its slots and its
 * next step. program_execute does the arithmetic and the control flow; the interpreter and the simulator do the rest.
 *
 *   %r = scan 0, %n, %x (%i, %c) {      0: move %c, %x            4: add %d, %c, %v
 *     %v = load %a, true, %i            1: move %i, 0             5: move %c, %d
 *     %d = add %c, %v              =>   2: skip_loop %i, %n: 7    6: next_index %i, %n: 3
 *     yield true, %d }                  3: effect: the load       7: move %r, %c */
#pragma once

#include "compiler/ir/ir.h"

typedef enum {
#define SHORTCUT(name, ...) STEP_##name,
#include "compiler/interp/shortcuts.def"
#undef SHORTCUT
    STEP_EVALUATE,    // Any elementwise op.
    STEP_FLUSHED,     // The same, with subnormal operands and results taken as zero.
    STEP_MOVE,        // a
    STEP_CONSTANT,    //
    STEP_RESCALE,     // A running sum, held as an f64, follows its maximum from `a` to `b`.
    STEP_JUMP,        //
    STEP_JUMP_UNLESS, // a
    STEP_SKIP_LOOP,   // Jumps unless a < b.
    STEP_NEXT_INDEX,  // Counts the result up, and jumps if it is below `a` and `b` is true.
    STEP_REPEAT,      // Jumps if `a` is true.
    // These are left to the caller.
    STEP_EFFECT,       // The op itself. The region of a launch is not compiled with it.
    STEP_ENTER_POINTS, // Of a grid or an each. Its target is the step after the loop.
    STEP_END_POINT,
    STEP_LEAVE_POINTS,
    STEP_END,
} StepCode;

typedef struct {
    uint8_t code;               // A StepCode.
    uint8_t kind;               // An OpKind.
    uint8_t type, operand_type; // Types of the result and of `a`.
    int result;                 // A slot. An op's further results follow it.
    int a, b, c;                // The first operands' slots.
    union {
        int target; // Of a jump, counted from this step.
        int array;  // Of an access: the array's value id.
    };
    union {
        const int *operands; // Of an effect: all their slots.
        Bits constant;
    };
    const Op *op;
} Step;

typedef struct {
    VEC(Step) steps;
    int num_slots;
    int *slots;       // By value id. 0 for a value that the region does not mention.
    ValueList inputs; // Constants, and values from outside the region.
} Program;

Program *program_compile(const Region *region, Arena *arena);

static inline int program_slot(const Program *program, const Value *value) { return program->slots[value->id]; }
/* Fills the inputs' slots. A value from outside is taken from `outer_slots`, which `outer` numbers. */
void program_bind(const Program *program, Bits *slots, const Program *outer, const Bits *outer_slots);

typedef enum { LOOPS_GO_ON, LOOPS_END } LoopPolicy;

/* Runs from `step`, and returns the first step that is left to the caller. */
const Step *program_execute(const Step *step, Bits *slots, LoopPolicy loops);
