/* Finds an exp(x − top) that repeats the work of a running sum: a loop takes it of the same row that an earlier
 * reduction beside it has already exponentiated, on its way to the maximum `top`. Where r is `top`, or any partial
 * maximum that includes x, clamped to the finite numbers:
 *
 *   exp(x − top) / total   =   exp(x − r) · (exp(r − top) / total)
 *
 * Neither factor can overflow, and where `top` is not finite the product has the 0 or the NaN of the plain form. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct {
    Op *maximum;    // The earlier reduction's accumulator.
    Op *difference; // x − top, in the later loop.
    Value *divisor; // It does not vary in that loop. NULL if there is none.
} RepeatedExp;

/* `op` is the exponential, or its quotient. */
bool find_repeated_exp(const Op *op, Arena *arena, RepeatedExp *found);
