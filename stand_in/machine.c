#include "stand_in/machine.h"

#include <string.h>

#define FUNCTION(name, body)                                                                                           \
    __asm__(".pushsection .text\n.globl " #name "\n.type " #name ", %function\n.p2align 4\n" #name ":\n" body          \
            "\n.popsection")

// clang-format off
#ifdef __x86_64__
/* Six registers, the address to resume at, and a word that aligns the stack as a call would. */
enum { FRAME_WORDS = 8, RESUME_WORD = 6 };

FUNCTION(machine_switch,
    "push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "mov %rsp, (%rdi); mov %rsi, %rsp\n"
    "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");

/* No message of Metal's takes a float. */
FUNCTION(objc_msgSend,
    "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax\n"
    "call machine_find_method; mov %rax, %r11\n"
    "pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi; jmp *%r11");
#else
/* x19 to x30, the last of which is the address to resume at, then d8 to d15. */
enum { FRAME_WORDS = 20, RESUME_WORD = 11 };

FUNCTION(machine_switch,
    "stp x19, x20, [sp, #-160]!; stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]; stp x25, x26, [sp, #48]\n"
    "stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]\n"
    "stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]\n"
    "mov x2, sp; str x2, [x0]; mov sp, x1\n"
    "ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]\n"
    "ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]; ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]\n"
    "ldp x29, x30, [sp, #80]; ldp x19, x20, [sp], #160; ret");

FUNCTION(objc_msgSend,
    "stp x29, x30, [sp, #-64]!; stp x0, x1, [sp, #16]; stp x2, x3, [sp, #32]; stp x4, x5, [sp, #48]\n"
    "bl machine_find_method; mov x16, x0\n"
    "ldp x0, x1, [sp, #16]; ldp x2, x3, [sp, #32]; ldp x4, x5, [sp, #48]; ldp x29, x30, [sp], #64; br x16");
#endif
// clang-format on
__asm__(".hidden machine_switch");

void *machine_prepare(char *top, void (*start)(void)) {
    uintptr_t *frame = (uintptr_t *)top - FRAME_WORDS;
    memset(frame, 0, FRAME_WORDS * sizeof *frame);
    frame[RESUME_WORD] = (uintptr_t)start;
    return frame;
}
