/* The verifier's rules for one op by itself: its operands, results, regions and attributes. */
#pragma once

#include "compiler/ir/ir.h"

/* The op's operands must have been verified, and each of its regions must end in a yield. */
bool op_follows_rules(const Op *op);

/* Reports that the op is invalid, in words that follow its name, and returns false. */
__attribute__((format(printf, 2, 3))) bool op_reject(const Op *op, const char *format, ...);
