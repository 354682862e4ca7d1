/* What an integer is known to be a multiple of. */
#pragma once

#include "compiler/ir/ir.h"

enum { MAX_KNOWN_MULTIPLE = 1 << 16 };

/* A power of two, at most MAX_KNOWN_MULTIPLE, that divides the value on every run, also one that faults. */
int64_t known_multiple(const Value *value);
/* The same on a run that keeps the promises of `aligned`. No access may rely on it. */
int64_t promised_multiple(const Value *value);
/* The same for a number. */
int64_t power_of_two_factor(int64_t number);
