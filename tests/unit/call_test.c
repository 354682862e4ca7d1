/* Refusals and DLPack calls, on a descriptor written by hand for
 * `kernel k<D: 2 | 4, FAST: false | true>(row: i32[L + 1], n: i8, x: strided f32[L, D], out y: f32[L * D])`. */
#include "tests/unit/runtime_checks.h"

#include "runtime/dlpack_layout.h"

enum { ROW, N, X, X_STRIDE0, X_STRIDE1, Y, L, D, FAST, NUM_PARAMETERS };

static const kiln_function function;
static kiln_stream *stream;
static uint64_t received[NUM_PARAMETERS];
static float memory[64];
static Tensor row, x, y;
static kiln_value values[NUM_PARAMETERS];

static void compute_sizes(const uint64_t *arguments, int64_t *sizes) {
    const uint64_t all[] = {arguments[L] + 1, arguments[L], arguments[D], arguments[L] * arguments[D]};
    memcpy(sizes, all, sizeof all);
}

static kiln_status call(kiln_stream *on, const uint64_t *arguments) {
    kiln_code code;
    memmove(received, arguments, sizeof received);
    return kiln_validate(on, &function, arguments, &code);
}

static const kiln_function function = {
    .abi_version = 1,
    .name = "launch_k",
    .kernel_name = "k",
    .call = call,
    .num_parameters = NUM_PARAMETERS,
    .parameters =
        (const kiln_parameter[]){
            {.name = "row", .role = KILN_ARRAY, .type = KILN_I32, .rank = 1},
            {.name = "n", .role = KILN_SCALAR, .type = KILN_I8},
            {.name = "x", .role = KILN_ARRAY, .type = KILN_F32, .rank = 2, .strided = true},
            {.name = "x_stride0", .role = KILN_STRIDE, .type = KILN_I64},
            {.name = "x_stride1", .role = KILN_STRIDE, .type = KILN_I64},
            {.name = "y", .role = KILN_ARRAY, .type = KILN_F32, .access = KILN_OUT, .rank = 1},
            {.name = "L", .role = KILN_DIMENSION, .type = KILN_I64},
            {.name = "D", .role = KILN_DIMENSION, .type = KILN_I64, .fixed = true},
            {.name = "FAST", .role = KILN_GENERIC, .type = KILN_BOOL, .fixed = true},
        },
    .size_inputs = (const int[]){L, -1, L, -1, -1, L, -1},
    .num_alternatives = 4,
    .alternatives = (const kiln_alternative[]){{(const int64_t[]){2, 0}, compute_sizes},
                                               {(const int64_t[]){2, 1}, compute_sizes},
                                               {(const int64_t[]){4, 0}, compute_sizes},
                                               {(const int64_t[]){4, 1}, compute_sizes}},
    .codes = KILN_CODE_CPU,
};

static void set_up(void) {
    static const int64_t row_shape[] = {4}, x_shape[] = {3, 2}, y_shape[] = {6};
    stream = open_stream(KILN_CPU, 0);
    row = (Tensor){memory, DLPACK_CPU, 0, 1, DLPACK_INT, 32, 1, row_shape, NULL, 0};
    x = (Tensor){memory, DLPACK_CPU, 0, 2, DLPACK_FLOAT, 32, 1, x_shape, NULL, 16};
    y = (Tensor){memory + 32, DLPACK_CPU, 0, 1, DLPACK_FLOAT, 32, 1, y_shape, NULL, 0};
    values[ROW] = (kiln_value){KILN_TENSOR, {.tensor = &row}};
    values[N] = (kiln_value){KILN_INTEGER, {.integer = -128}};
    values[X] = (kiln_value){KILN_TENSOR, {.tensor = &x}};
    values[Y] = (kiln_value){KILN_TENSOR, {.tensor = &y}};
    values[FAST] = (kiln_value){KILN_INTEGER, {.integer = 1}};
    ASSERT_OK(stream, kiln_call(stream, &function, values, NUM_PARAMETERS));
}

static void tear_down(void) { kiln_close(stream); }

/* Changes one thing about a good call, expects a refusal, and changes it back. */
#define ASSERT_REFUSED_WITH(place, value, attempt, text)                                                               \
    do {                                                                                                               \
        __typeof__(place) good = (place);                                                                              \
        (place) = (value);                                                                                             \
        ASSERT_FAILS(stream, attempt, KILN_REFUSED, text);                                                             \
        (place) = good;                                                                                                \
    } while (0)
#define ARGUMENT_REFUSED(position, value, text)                                                                        \
    ASSERT_REFUSED_WITH(received[position], value, call(stream, received), text)
#define VALUE_REFUSED(place, value, text)                                                                              \
    ASSERT_REFUSED_WITH(place, value, kiln_call(stream, &function, values, NUM_PARAMETERS), text)

START_TEST(a_refusal_names_the_parameter) {
    ARGUMENT_REFUSED(L, UINT64_MAX, "k: dimension 'L' is negative (-1)");
    ARGUMENT_REFUSED(L, UINT64_C(1) << 62, "dimension 'L' overflows");
    ARGUMENT_REFUSED(L, UINT64_C(1) << 61, "the size of 'row' overflows");
    ARGUMENT_REFUSED(X_STRIDE0, UINT64_C(1) << 63, "the size of 'x' overflows");
    ARGUMENT_REFUSED(D, 3, "'D' is 3, but the kernel was built for 2 or 4");
    ARGUMENT_REFUSED(X, 0, "'x' is null");
    ARGUMENT_REFUSED(Y, received[Y] + 2, "'y' is misaligned");
    ARGUMENT_REFUSED(Y, (uintptr_t)(memory + 9), "'y' is written, but overlaps 'x'");
    ARGUMENT_REFUSED(X_STRIDE0, 14, "'y' is written, but overlaps 'x'");
}

START_TEST(what_is_harmless_is_accepted) {
    received[X] = received[ROW];
    received[X_STRIDE0] = 0;
    ASSERT_OK(stream, call(stream, received));
    received[X_STRIDE0] = 20; // Around y.
    ASSERT_OK(stream, call(stream, received));
    received[L] = received[X] = 0;
    received[Y] = received[ROW] + 1;
    ASSERT_OK(stream, call(stream, received));
}

START_TEST(missing_code_and_later_versions_are_named) {
    kiln_function other = function;
    kiln_code code;
    other.codes = KILN_CODE_SM_80;
    ASSERT_FAILS(stream, kiln_validate(stream, &other, received, &code), KILN_UNAVAILABLE, "--target cpu");
    other.abi_version++;
    ASSERT_FAILS(stream, kiln_call(stream, &other, values, NUM_PARAMETERS), KILN_UNAVAILABLE, "a later Kiln");
}

START_TEST(dimensions_and_strides_follow_from_tensors) {
    const uint64_t expected[] = {
        (uintptr_t)memory, (uint64_t)-128, (uintptr_t)(memory + 4), 2, 1, (uintptr_t)(memory + 32), 3, 2, 1};
    ck_assert_mem_eq(received, expected, sizeof expected);
    int64_t shapes[NUM_PARAMETERS][KILN_MAX_RANK];
    const int64_t wider[] = {3, 4};
    x.shape = wider;
    x.device_type = DLPACK_CUDA;
    values[Y].kind = KILN_ABSENT;
    ASSERT_OK(NULL, kiln_infer_shapes(NULL, &function, values, NUM_PARAMETERS, shapes));
    ck_assert_int_eq(shapes[Y][0], 12);
}

START_TEST(a_wrong_tensor_is_named) {
    static const int64_t wide[] = {3, 3}, seven[] = {7}, two[] = {2};
    VALUE_REFUSED(x.type_bits, 64, "'x' has f64 elements, but the kernel expects f32");
    VALUE_REFUSED(x.type_lanes, 4, "4 lanes");
    VALUE_REFUSED(x.rank, 1, "'x' has rank 1");
    VALUE_REFUSED(y.device_type, DLPACK_CUDA, "'y' is on GPU 0, but the stream is on the CPU");
    VALUE_REFUSED(y.strides, two, "'y' is not contiguous");
    VALUE_REFUSED(y.shape, seven, "'y' has size 7 on axis 0, but the kernel expects 6; L is 3");
    VALUE_REFUSED(x.shape, wide, "'x' has size 3 on axis 1, but the kernel expects 2; it was built for D = 2 or 4");
    VALUE_REFUSED(values[Y].kind, KILN_ABSENT, "'y' was not given");
    VALUE_REFUSED(values[FAST].kind, KILN_ABSENT, "'FAST' does not follow from the shapes");
    VALUE_REFUSED(values[N].as.integer, 128, "'n' has type i8, but was given a number out of its range");
    VALUE_REFUSED(values[N].kind, KILN_REAL, "'n' has type i8, but was given a float");
    VALUE_REFUSED(values[L].kind, KILN_INTEGER, "'row' has size 4 on axis 0, but the kernel expects 1; L is 0");
    VALUE_REFUSED(values[D].kind, KILN_INTEGER, "'D' is 0");

    ManagedTensor managed = {.major_version = 1, .tensor = y};
    values[Y] = (kiln_value){KILN_MANAGED_TENSOR, {.tensor = &managed}};
    ASSERT_OK(stream, kiln_call(stream, &function, values, NUM_PARAMETERS));
    VALUE_REFUSED(managed.flags, DLPACK_READ_ONLY, "'y' is written, but its tensor is read-only");
    VALUE_REFUSED(managed.major_version, 2, "DLPack 2");
    VALUE_REFUSED(values[Y].as.tensor, NULL, "'y' is an array, but was not given a tensor");
    values[Y] = (kiln_value){0};
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("call");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_refusal_names_the_parameter);
    tcase_add_test(tests, what_is_harmless_is_accepted);
    tcase_add_test(tests, missing_code_and_later_versions_are_named);
    tcase_add_test(tests, dimensions_and_strides_follow_from_tensors);
    tcase_add_test(tests, a_wrong_tensor_is_named);
    Suite *suite = suite_create("call");
    suite_add_tcase(suite, tests);
    return suite;
}
