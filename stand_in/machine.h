/* The two things that C cannot say: switching stacks, and passing a call on with its arguments untouched. */
#pragma once

#include <stdint.h>

#pragma GCC visibility push(hidden)

/* Saves the caller's registers on its stack and that in `from`, and resumes the code that saved `to`. */
void machine_switch(void **from, void *to);
/* What to switch to so that `start` runs on the stack that ends at `top`. It must never return. */
void *machine_prepare(char *top, void (*start)(void));

/* machine.c defines objc_msgSend: it jumps to the function that this gives. */
void (*machine_find_method(void *receiver, const char *selector))(void);

#pragma GCC visibility pop
