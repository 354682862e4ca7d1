/* A call of a kernel, with its arguments in the host's memory. */
#pragma once

#include "cli/call/array.h"

/* The tables have an entry for each parameter, by position. */
typedef struct {
    Function *fn; // The alternative that fits the values, as the file has it.
    OpList params;
    Array *arrays;
    Bits *scalars;
    bool *known; // An array is known from the start: only its alignment matters to a schedule.
} Call;

/* With its own copy of each array that the kernel may write. */
Call call_copy(const Call *call, Arena *arena);
/* The kernel and its known values other than arrays, as `softmax T=f32 M=2 N=3`. */
const char *call_text(const Call *call, Arena *arena);

const char *param_name(const Op *param);
static inline Type param_type(const Op *param) { return op_result(param, 0)->type; }
static inline Role param_role(const Op *param) { return (Role)op_attr(param, ATTR_ROLE, ROLE_SCALAR); }
static inline int param_position(const Op *param) { return (int)op_attr(param, ATTR_POSITION, 0); }
static inline Access param_access(const Op *array) { return (Access)op_attr(array, ATTR_ACCESS, ACCESS_INOUT); }
static inline bool param_is_output(const Op *param) {
    return param->kind == OP_ARRAY && param_access(param) != ACCESS_IN;
}
