/* What a compiled kernel calls, through metal_stdlib. Each acts for the thread that is running. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(default)

typedef enum { TOUCH_READ, TOUCH_WRITE, TOUCH_ATOMIC } Touch;

void kiln_stand_in_access(uintptr_t address, uint64_t bytes, Touch touch);
void kiln_stand_in_barrier(bool whole_group, bool orders_threadgroup_memory, int line);
/* Waits for the simdgroup, and gives its lanes' values side by side. They last until this thread's next wait. */
const void *kiln_stand_in_gather(const void *value, int bytes, int line);
int kiln_stand_in_lane(void);
/* Where the first of a lane's two elements lies in an 8x8 matrix: 8 * row + column. */
int kiln_stand_in_matrix_place(int lane);
/* Adds to the lane's two sums. `operands` has its two elements of the left matrix, then those of the right. */
void kiln_stand_in_multiply(float *sums, const float *operands, int line);
/* Whether a weak compare-exchange fails for no reason, as it may. */
bool kiln_stand_in_exchange_fails(void);
void kiln_stand_in_undefined(int what, int line);

#pragma GCC visibility pop
