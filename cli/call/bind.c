#include "cli/call/bind.h"

#include "cli/call/alternative.h"
#include "cli/call/sizes.h"
#include "compiler/ir/memory.h"

#include <string.h>

// ---- Missing values

static void invent_scalars(Call *call) {
    for (int i = 0; i < call->params.count; i++) {
        Type type = param_type(call->params.items[i]);
        if (!call->known[i] && !type_is_integer(type)) {
            call->scalars[i] = type == TYPE_BOOL ? 1 : bits_from_double(type, 0.5);
            call->known[i] = true;
        }
    }
}

/* Dimensions are named only when no array is missing, since that may bring them. */
static bool check_complete(Job *job, const Sizes *sizes, Missing missing) {
    StringList arrays = {0}, scalars = {0}, dimensions = {0};
    VEC_FOR(param, &sizes->call.params) {
        const char *name = param_name(*param);
        if ((*param)->kind == OP_ARRAY) {
            if (missing == MISSING_IS_ERROR && param_access(*param) != ACCESS_OUT && !given_find(sizes->givens, name))
                VEC_PUSH(job->arena, &arrays, name);
        } else if (!sizes->call.known[param_position(*param)] && param_role(*param) != ROLE_STRIDE) {
            strings_add(job->arena, param_role(*param) == ROLE_DIMENSION ? &dimensions : &scalars, name);
        }
    }
    StringList *others = scalars.count || arrays.count ? &scalars : &dimensions, names = arrays;
    VEC_FOR(name, others)
        VEC_PUSH(job->arena, &names, *name);
    if (names.count == 0)
        return true;
    const char *first = names.items[0], *all = strings_join(job->arena, &names, " and ");
    if (arrays.count)
        return job_fail(job, "no value for %s; give an array as %s=FILE.npy, %s=[...] or %s=random", all, first, first,
                        first);
    if (scalars.count)
        return job_fail(job, "no value for %s; give one as %s=VALUE", all, first);
    return job_fail(job, "no array's shape settles %s; give a size as %s=SIZE", all, first);
}

// ---- Arrays

static bool find_shape(const Sizes *sizes, const Value *array, Shape *shape) {
    bool known = true;
    shape->rank = array_rank(array);
    for (int axis = 0; axis < shape->rank; axis++)
        known &= host_value(&sizes->values, array_size(array, axis), &shape->sizes[axis]);
    return known;
}

static bool keeps_file_order(const Op *param) {
    return !param_is_output(param) && array_is_strided(op_result(param, 0));
}

static bool make_elements(Job *job, const Op *param, const Given *given, Array *array) {
    const char *name = param_name(param);
    if (given_shape(given)) {
        const char *problem = given_elements(given, array, job->arena);
        if (problem)
            return job_fail(job, "bad value for '%s': %s", name, problem);
        if (!keeps_file_order(param))
            *array = array_row_major(array, job->arena);
        return true;
    }
    if (!array_allocate(array, job->arena))
        return job_fail(job, "'%s' would have shape %s, which needs more memory than this machine has", name,
                        shape_text(job->arena, &array->shape));
    if (given || param_access(param) != ACCESS_OUT)
        array_fill_random(array, hash_bytes(name, strlen(name)));
    return true;
}

static void bind_strides(Call *call, const Value *value, const Array *array) {
    for (int axis = 0; array_is_strided(value) && axis < array->shape.rank; axis++) {
        const Op *stride = value_def(array_stride(value, axis), OP_PARAM);
        if (stride && param_role(stride) == ROLE_STRIDE) {
            call->scalars[param_position(stride)] = (Bits)array_dense_stride(array, axis);
            call->known[param_position(stride)] = true;
        }
    }
}

static bool bind_array(Job *job, Sizes *sizes, const Op *param, Missing missing) {
    const Value *value = op_result(param, 0);
    Array *array = &sizes->call.arrays[param_position(param)];
    array->type = value->type;
    array->record = param_record(param);
    if (!find_shape(sizes, value, &array->shape))
        return missing == MISSING_LEFT_ALONE ||
               job_fail(job, "the shape of '%s' is not a plain expression of the parameters", param_name(param));
    if (!shape_fits(&array->shape, array->type))
        return job_fail(job, "'%s' would have shape %s, whose size is negative or overflows", param_name(param),
                        shape_text(job->arena, &array->shape));
    const Given *given = given_find(sizes->givens, param_name(param));
    if (missing == MISSING_LEFT_ALONE)
        array->column_major = given && given->kind == GIVEN_FILE && given->file.column_major && keeps_file_order(param);
    else if (!make_elements(job, param, given, array))
        return false;
    bind_strides(&sizes->call, value, array);
    return true;
}

bool call_bind(Job *job, const char *kernel, Missing missing, Call *call) {
    FunctionList functions = {0};
    VEC_FOR(fn, &job->functions)
        if ((*fn)->name == kernel)
            VEC_PUSH(job->arena, &functions, *fn);
    GivenList givens = {0};
    if (functions.count == 0 || !given_read(job, functions.items[0], &givens))
        return false;
    bool may_guess = missing == MISSING_ALL_MADE || missing == MISSING_LEFT_ALONE;
    Function *fn = alternative_choose(job, functions, &givens, may_guess ? UNDECIDED_TAKES_FIRST : UNDECIDED_IS_ERROR);
    if (!fn)
        return false;

    Sizes sizes = sizes_start(fn, &givens, job->arena);
    const char *problem = sizes_solve(&sizes);
    if (!problem && missing == MISSING_ALL_MADE) {
        sizes_invent(&sizes);
        problem = sizes_solve(&sizes);
    }
    if (problem)
        return job_fail(job, "%s", problem);
    if (missing == MISSING_ALL_MADE || missing == MISSING_DATA_MADE)
        invent_scalars(&sizes.call);
    if (missing != MISSING_LEFT_ALONE && !check_complete(job, &sizes, missing))
        return false;
    VEC_FOR(param, &sizes.call.params)
        if ((*param)->kind == OP_ARRAY && !bind_array(job, &sizes, *param, missing))
            return false;
    *call = sizes.call;
    return true;
}
