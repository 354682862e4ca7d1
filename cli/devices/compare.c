/* A float may be off by `rate * scale`.
 *
 * The rate follows from the narrowest float that the kernel rounds to, and grows with the longest axis, as the error
 * of a sum does. The scale is the expected value plus the array's typical one. A sum that cancels has the error of its
 * terms and not of its result, so a value that fails is tried again with the scale that it has when every sum adds
 * absolute values. */
#include "cli/devices/compare.h"

#include "cli/devices/execute.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/memory.h"
#include "support/numbers.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Two units in the last place for the 16-bit floats; for the others, room for several math functions. */
static const double type_rates[NUM_TYPES] = {
    [TYPE_F16] = 0x1p-9, [TYPE_BF16] = 0x1p-6, [TYPE_F32] = 5e-5, [TYPE_F64] = 1e-12};

static double error_rate(const Call *call, Type output_type) {
    double rate = type_rates[output_type];
    FOR_NESTED_OPS(op, call->fn->body)
        if (op_has(op, ELEMENTWISE) && op->kind != OP_SELECT)
            rate = fmax(rate, type_rates[op_result(op, 0)->type]);
    int64_t longest = 0;
    for (int i = 0; i < call->params.count; i++)
        for (int axis = 0; axis < call->arrays[i].shape.rank; axis++)
            longest = max_i64(longest, call->arrays[i].shape.sizes[axis]);
    return rate + (double)longest * (rate > type_rates[TYPE_F64] ? FLT_EPSILON : DBL_EPSILON) / 16;
}

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median size of a sample of the elements that are finite and not 0. */
static double typical_size(const Array *array) {
    enum { SAMPLES = 1024 };
    double sample[SAMPLES] = {0};
    size_t taken = 0;
    for (int64_t i = 0, count = array_elements(array); i < count; i += cdiv_i64(count, SAMPLES)) {
        double size = fabs(bits_to_double(array->type, array_get(array, i)));
        if (isfinite(size) && size > 0)
            sample[taken++] = size;
    }
    qsort(sample, taken, sizeof *sample, compare_doubles);
    return sample[taken ? (taken - 1) / 2 : 0];
}

/* False if the function has a `while`, which other values might keep from ending. */
static bool make_sums_absolute(Function *fn) {
    FOR_NESTED_OPS(op, fn->body) {
        if (op->kind == OP_WHILE)
            return false;
        if (op->kind == OP_ACCUMULATE && op_attr(op, ATTR_MONOID, MONOID_ADD) == MONOID_ADD &&
            type_is_float(op_result(op, 0)->type)) {
            Builder b = builder_before(op);
            op_set_operand(op, 1, build_unary(&b, OP_ABS, op_operand(op, 1)));
        }
    }
    return true;
}

/* Of an array, or of one field of its structs. */
typedef struct {
    Reference *reference;
    int position;
    const Field *field;
    double rate, typical;
    Array magnitudes; // Made when it is first needed.
} Tolerance;

static Array values_in(const Tolerance *tolerance, const Call *call) {
    const Array *array = &call->arrays[tolerance->position];
    return tolerance->field ? array_field(array, tolerance->field, tolerance->reference->job->arena) : *array;
}

static double cancelled_size(Tolerance *tolerance, int64_t offset) {
    Reference *reference = tolerance->reference;
    Job *job = reference->job;
    if (!reference->magnitudes.fn) {
        Call call = call_copy(reference->initial, job->arena);
        Function *fn = clone_function(job->module, call.fn);
        bool ran = make_sums_absolute(fn) &&
                   interpret(fn, execute_arguments(&call, job->arena), &(RunOptions){0}, job->arena).kind == OUTCOME_OK;
        reference->magnitudes = ran ? call : *reference->expected;
    }
    if (!tolerance->magnitudes.data)
        tolerance->magnitudes = values_in(tolerance, &reference->magnitudes);
    const Array *array = &tolerance->magnitudes;
    double size = fabs(bits_to_double(array->type, array_get(array, offset)));
    return isfinite(size) ? size : 0;
}

/* As a share of the tolerance. */
static double float_error(Tolerance *tolerance, Type type, int64_t offset, Bits expected_bits, Bits actual_bits) {
    double expected = bits_to_double(type, expected_bits), actual = bits_to_double(type, actual_bits);
    if (!isfinite(expected) || !isfinite(actual))
        return expected == actual || (isnan(expected) && isnan(actual)) ? 0 : INFINITY;
    // Math functions may flush subnormals, and the smallest f16 values are coarsely spaced.
    double least = type == TYPE_F64 ? DBL_MIN : type == TYPE_F16 ? 0x1p-24 : FLT_MIN;
    double error = fabs(actual - expected), allowed = tolerance->rate * (fabs(expected) + tolerance->typical) + least;
    if (error > allowed)
        allowed += tolerance->rate * cancelled_size(tolerance, offset);
    return error / allowed;
}

static const char *compare_array(Tolerance tolerance, const Call *call, double *worst) {
    Reference *reference = tolerance.reference;
    const Array values[] = {values_in(&tolerance, reference->expected), values_in(&tolerance, call)};
    const Array *expected = &values[0], *actual = &values[1];
    Type type = expected->type;
    tolerance.rate = error_rate(reference->expected, type);
    tolerance.typical = typical_size(expected);
    int64_t count = array_elements(expected), num_wrong = 0, first = 0;
    for (int64_t i = 0; i < count; i++) {
        Bits want = array_get(expected, i), got = array_get(actual, i);
        double error = want == got ? 0 : type_is_float(type) ? float_error(&tolerance, type, i, want, got) : INFINITY;
        if (error <= 1)
            *worst = fmax(*worst, error);
        else if (num_wrong++ == 0)
            first = i;
    }
    if (num_wrong == 0)
        return NULL;
    Text text = {.arena = reference->job->arena};
    text_printf(&text, "%s%s%s%s is ", param_name(call->params.items[tolerance.position]),
                array_place_text(text.arena, expected, first), tolerance.field ? "." : "",
                tolerance.field ? tolerance.field->name : "");
    bits_print(&text, type, array_get(actual, first));
    text_puts(&text, ", and the interpreter gives ");
    bits_print(&text, type, array_get(expected, first));
    text_printf(&text, " (%" PRId64 " of %" PRId64 " elements differ)", num_wrong, count);
    return text_string(&text);
}

const char *compare_outputs(Reference *reference, const Call *actual, double *worst) {
    const char *difference = NULL;
    *worst = 0;
    for (int i = 0; i < actual->params.count; i++) {
        const StructType *record = actual->arrays[i].record;
        int parts = !param_is_output(actual->params.items[i]) ? 0 : record ? record->fields.count : 1;
        for (int n = 0; n < parts && !difference; n++) {
            Tolerance tolerance = {reference, i, .field = record ? &record->fields.items[n] : NULL};
            difference = compare_array(tolerance, actual, worst);
        }
    }
    return difference;
}
