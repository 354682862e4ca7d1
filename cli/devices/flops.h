/* The floating-point work of a call, counted from its kernel as the file has it. */
#pragma once

#include "cli/call/call.h"

typedef struct {
    double count;
    bool known; // False if the data decide how often some of it happens.
    Type type;  // f32 or f64; or f16 or bf16, where products of those are summed, as tensor cores do.
} Flops;

Flops flops_count(const Call *call, Arena *arena);
