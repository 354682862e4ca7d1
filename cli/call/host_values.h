/* The scalars of a function's host code, as far as a call's known values decide them. */
#pragma once

#include "cli/call/call.h"
#include "codegen/target/target.h"

typedef struct {
    const Function *fn;
    Call call;
    const Target *target; // May be NULL.
    Bits *bits;           // Both by a value's id.
    bool *known;
} HostValues;

/* `fn` is the call's function at any stage. */
HostValues host_values(const Function *fn, const Call *call, const Target *target, Arena *arena);
/* After a change in the call's scalars. */
void host_values_update(HostValues *values);
/* Works out an elementwise op, anywhere in the function, from what is known of its operands. */
void host_values_evaluate(HostValues *values, const Op *op);
/* False if it depends on something unknown. */
bool host_value(const HostValues *values, const Value *value, int64_t *number);
