/* Calls with DLPack tensors.
 *
 * A descriptor gives sizes as a function of the arguments, and says which parameters each depends on. An axis with one
 * unknown among them is sampled at three points; if it is linear, as N and L + 1 are, the tensor's size solves it.
 * Every axis is then compared with its tensor. Each alternative is tried in this way, and exactly one must fit. */
#include "runtime/function.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <string.h>

enum { FAR_SAMPLE = 1 << 16 };

typedef struct {
    kiln_stream *stream;
    const kiln_function *function;
    const Tensor **tensors; // By position; NULL for anything else.
    uint64_t *arguments;
    bool *given, *known; // The caller's own arguments; and those with the ones inferred.
    int64_t *sizes;      // Of every axis in turn.
} Call;

/* An axis of an array parameter. Start one as zeros. */
typedef struct {
    int position, number;
    int index; // In `sizes`.
    const int *inputs;
} Axis;

typedef enum { TO_RUN, TO_INFER_SHAPES } Purpose;

// ---- The caller's values

static kiln_status refuse(const Call *call, int position, const char *problem) {
    return kiln_fail(call->stream, KILN_REFUSED, "%s: '%s' %s", call->function->kernel_name,
                     call->function->parameters[position].name, problem);
}

static bool integer_fits(kiln_type type, int64_t value) {
    int bits = 8 * kiln_types[type].bytes;
    if (type == KILN_BOOL)
        return value == 0 || value == 1;
    if (bits == 64)
        return true;
    int64_t least = kiln_types[type].dlpack_code == DLPACK_INT ? -(INT64_C(1) << (bits - 1)) : 0;
    return value >= least && value < least + (INT64_C(1) << bits);
}

static kiln_status take_scalar(Call *call, int position, kiln_value value) {
    kiln_type type = call->function->parameters[position].type;
    uint64_t *argument = &call->arguments[position];
    bool is_integer = value.kind == KILN_INTEGER;
    if (!is_integer && value.kind != KILN_REAL)
        return refuse(call, position, "is a scalar, but was not given a number");
    if (type == KILN_F64) {
        double real = is_integer ? (double)value.as.integer : value.as.real;
        memcpy(argument, &real, sizeof real);
    } else if (type == KILN_F32) {
        float real = is_integer ? (float)value.as.integer : (float)value.as.real;
        memcpy(argument, &real, sizeof real);
    } else if (is_integer && integer_fits(type, value.as.integer)) {
        *argument = (uint64_t)value.as.integer;
    } else {
        Phrase problem = {0};
        kiln_phrase_add(&problem, "has type %s, but was given %s", kiln_types[type].name,
                        is_integer ? "a number out of its range" : "a float");
        return refuse(call, position, problem.chars);
    }
    return KILN_OK;
}

static kiln_status take_value(Call *call, int position, kiln_value value, Purpose purpose) {
    const kiln_parameter *parameter = &call->function->parameters[position];
    call->given[position] = value.kind != KILN_ABSENT;
    if (value.kind == KILN_ABSENT) {
        bool needed = parameter->role == KILN_SCALAR ||
                      (parameter->role == KILN_ARRAY && (purpose == TO_RUN || parameter->access != KILN_OUT));
        return needed ? refuse(call, position, "was not given") : KILN_OK;
    }
    if (parameter->role == KILN_STRIDE)
        return refuse(call, position, "is a stride, and comes from its tensor");
    if (parameter->role != KILN_ARRAY)
        return take_scalar(call, position, value);
    Phrase problem;
    problem.chars[0] = '\0';
    call->tensors[position] = kiln_accept_tensor(call->stream, parameter, value, &problem);
    if (!call->tensors[position])
        return refuse(call, position, problem.chars);
    kiln_tensor_arguments(call->tensors[position], parameter, &call->arguments[position]);
    return KILN_OK;
}

// ---- Inference

/* Moves to the next axis, or to the first. False at the end. */
static bool next_axis(const kiln_function *function, Axis *axis) {
    if (axis->inputs) {
        while (*axis->inputs++ >= 0)
            continue;
        axis->number++;
        axis->index++;
    } else {
        axis->inputs = function->size_inputs;
    }
    for (; axis->position < function->num_parameters; axis->position++, axis->number = 0)
        if (axis->number < function->parameters[axis->position].rank)
            return true;
    return false;
}

/* How many of the axis's inputs are unknown, and one of them. */
static int count_unknowns(const Call *call, const Axis *axis, int *unknown) {
    int count = 0;
    for (const int *input = axis->inputs; *input >= 0; input++)
        if (!call->known[*input]) {
            *unknown = *input;
            count++;
        }
    return count;
}

static uint64_t sample(Call *call, const kiln_alternative *alternative, const Axis *axis, int unknown, uint64_t value) {
    call->arguments[unknown] = value;
    alternative->sizes(call->arguments, call->sizes);
    return (uint64_t)call->sizes[axis->index];
}

static bool solve_axis(Call *call, const kiln_alternative *alternative, const Axis *axis) {
    int unknown = 0;
    if (!call->tensors[axis->position] || count_unknowns(call, axis, &unknown) != 1)
        return false;
    uint64_t offset = sample(call, alternative, axis, unknown, 0);
    int64_t slope = (int64_t)(sample(call, alternative, axis, unknown, 1) - offset);
    if (slope == 0 || sample(call, alternative, axis, unknown, FAR_SAMPLE) - offset != (uint64_t)slope * FAR_SAMPLE)
        return false;
    uint64_t rest = (uint64_t)call->tensors[axis->position]->shape[axis->number] - offset;
    call->arguments[unknown] = slope == -1 ? -rest : (uint64_t)((int64_t)rest / slope);
    call->known[unknown] = true;
    return true;
}

/* Infers what it can, and gives the first axis that disagrees with its tensor. False if there is one. */
static bool try_alternative(Call *call, const kiln_alternative *alternative, Axis *axis) {
    const kiln_function *function = call->function;
    for (int i = 0, column = 0; i < function->num_parameters; i++) {
        call->known[i] = call->given[i] || function->parameters[i].fixed;
        if (function->parameters[i].fixed)
            call->arguments[i] = (uint64_t)alternative->values[column++];
    }
    for (bool solved = true; solved;) {
        solved = false;
        for (*axis = (Axis){0}; next_axis(function, axis);)
            solved |= solve_axis(call, alternative, axis);
    }
    alternative->sizes(call->arguments, call->sizes);
    int unknown;
    for (*axis = (Axis){0}; next_axis(function, axis);) {
        const Tensor *tensor = call->tensors[axis->position];
        if (tensor && count_unknowns(call, axis, &unknown) == 0 &&
            tensor->shape[axis->number] != call->sizes[axis->index])
            return false;
    }
    return true;
}

static kiln_status refuse_shape(const Call *call, const Axis *axis) {
    const kiln_function *function = call->function;
    Phrase problem = {0};
    kiln_phrase_add(&problem, "has size %" PRId64 " on axis %d, but the kernel expects %" PRId64,
                    call->tensors[axis->position]->shape[axis->number], axis->number, call->sizes[axis->index]);
    for (const int *input = axis->inputs; *input >= 0; input++)
        kiln_phrase_add(&problem, "; %s is %" PRId64, function->parameters[*input].name,
                        (int64_t)call->arguments[*input]);
    for (int i = 0; i < function->num_parameters; i++)
        if (function->parameters[i].fixed && function->parameters[i].type != KILN_BOOL && !call->given[i]) {
            kiln_phrase_add(&problem, "; it was built for %s = ", function->parameters[i].name);
            kiln_phrase_add_alternatives(&problem, function, i);
        }
    return refuse(call, axis->position, problem.chars);
}

static kiln_status refuse_unknown(const Call *call, int position) {
    return refuse(call, position, "does not follow from the shapes, and must be given");
}

/* The first parameter on which the current arguments differ from an alternative. */
static int first_difference(const Call *call, const kiln_alternative *alternative) {
    int i = 0;
    for (int column = 0; i + 1 < call->function->num_parameters; i++)
        if (call->function->parameters[i].fixed && alternative->values[column++] != (int64_t)call->arguments[i])
            break;
    return i;
}

static kiln_status infer(Call *call) {
    const kiln_function *function = call->function;
    const kiln_alternative *best = NULL, *last = NULL; // Best is the one that gets furthest.
    Axis axis = {0};
    int furthest = -1;
    bool fits = false;
    for (int i = 0; i < function->num_alternatives; i++) {
        if (!kiln_alternative_matches(function, &function->alternatives[i], call->arguments, call->given))
            continue;
        last = &function->alternatives[i];
        bool also_fits = try_alternative(call, last, &axis);
        if (also_fits && fits)
            return refuse_unknown(call, first_difference(call, best));
        if (also_fits || (!fits && axis.index > furthest)) {
            best = last;
            furthest = axis.index;
            fits = also_fits;
        }
    }
    if (!best)
        return kiln_refuse_alternatives(call->stream, function, call->arguments, call->given);
    if (best != last)
        try_alternative(call, best, &axis);
    if (!fits)
        return refuse_shape(call, &axis);
    for (int i = 0; i < function->num_parameters; i++)
        if (!call->known[i] && function->parameters[i].role != KILN_STRIDE &&
            function->parameters[i].role != KILN_ARRAY)
            return refuse_unknown(call, i);
    return kiln_check_dimensions(call->stream, function, call->arguments);
}

// ---- The two entries

static kiln_status report_shapes(const Call *call, int64_t (*shapes)[KILN_MAX_RANK]) {
    const int64_t *sizes = call->sizes;
    for (int i = 0; i < call->function->num_parameters; i++) {
        const kiln_parameter *parameter = &call->function->parameters[i];
        Array array = {.name = parameter->name,
                       .element_bytes = kiln_types[parameter->type].bytes,
                       .rank = parameter->rank,
                       .sizes = sizes};
        kiln_status status =
            call->tensors[i] ? KILN_OK : kiln_measure_array(call->stream, call->function->kernel_name, &array);
        if (status)
            return status;
        for (int axis = 0; axis < parameter->rank; axis++)
            shapes[i][axis] = *sizes++;
    }
    return KILN_OK;
}

/* Runs the function if `shapes` is NULL. */
static kiln_status resolve(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count,
                           int64_t (*shapes)[KILN_MAX_RANK]) {
    kiln_status status = kiln_check_function(stream, function);
    if (status)
        return status;
    int room = function->num_parameters + 1;
    if (count < 0 || count >= room || (count && !values))
        return kiln_fail(stream, KILN_REFUSED, "%s has %d parameters, but was given %d values%s", function->kernel_name,
                         function->num_parameters, count, values ? "" : " at a null address");
    const Tensor *tensors[room];
    uint64_t arguments[room];
    bool given[room], known[room];
    int64_t sizes[kiln_count_axes(function) + 1];
    memset(tensors, 0, sizeof tensors);
    memset(arguments, 0, sizeof arguments);
    memset(known, 0, sizeof known);
    memset(sizes, 0, sizeof sizes);
    Call call = {stream, function, tensors, arguments, given, known, sizes};
    for (int i = 0; i < function->num_parameters && !status; i++)
        status = take_value(&call, i, i < count ? values[i] : (kiln_value){0}, shapes ? TO_INFER_SHAPES : TO_RUN);
    if (!status)
        status = infer(&call);
    if (status)
        return status;
    return shapes ? report_shapes(&call, shapes) : function->call(stream, arguments);
}

kiln_status kiln_call(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count) {
    return stream ? resolve(stream, function, values, count, NULL) : kiln_refuse_null_stream();
}

kiln_status kiln_infer_shapes(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count,
                              int64_t (*shapes)[KILN_MAX_RANK]) {
    if (!shapes)
        return kiln_fail(stream, KILN_REFUSED, "kiln_infer_shapes: `shapes` is null");
    return resolve(stream, function, values, count, shapes);
}
