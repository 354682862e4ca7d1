/* A call of a kernel, made from the command line's NAME=VALUE words. */
#pragma once

#include "cli/array.h"
#include "cli/job.h"

/* The tables have an entry for each parameter, by position. */
typedef struct {
    Function *fn; // The alternative that fits the values, as the file has it.
    OpList params;
    Array *arrays;
    Bits *scalars;
    bool *known; // An array is known from the start: only its alignment matters to a schedule.
} Call;

/* What becomes of the parameters that have no value, given or inferred. */
typedef enum {
    MISSING_IS_ERROR,   // Except for `out` arrays, which are zeros.
    MISSING_DATA_MADE,  // Arrays are random, and float scalars are invented.
    MISSING_ALL_MADE,   // Sizes, generics and other scalars are invented too.
    MISSING_LEFT_ALONE, // They stay unknown, and no array has elements.
} Missing;

/* False after an error. */
bool call_bind(Job *job, const char *kernel, Missing missing, Call *call);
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
