/* The stand-in's verdicts on hand-written Metal, and libkiln's Metal device on the stand-in. */
#include "runtime/kiln.h"
#include "support/vec.h"
#include "tests/unit/runtime_checks.h"

#include <check.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 64, ELEMENTS = 128, X_SLOT = KILN_HEADER_SLOTS };

#define ARGUMENTS "device float *x [[buffer(2)]], uint t [[thread_position_in_threadgroup]]"

typedef struct {
    const char *before, *arguments, *body; // Any may be NULL.
    const char *verdict;
} Case;

static kiln_stream *stream;
static float *x;
static long (*live_objects)(void);

static void set_up(void) {
    void *library = dlopen(STAND_IN, RTLD_NOW | RTLD_GLOBAL);
    ck_assert_ptr_nonnull(library);
    live_objects = (long (*)(void))dlsym(library, "kiln_stand_in_live_objects");
    stream = open_stream(KILN_METAL, 0);
    ASSERT_OK(stream, kiln_alloc(stream, ELEMENTS * sizeof *x, (void **)&x));
}

static void tear_down(void) {
    unsetenv("KILN_STAND_IN");
    ASSERT_OK(stream, kiln_free(stream, x));
    kiln_close(stream);
    ck_assert_int_eq(live_objects(), 0);
}

static kiln_status launch_on(Case c, const void *array, int64_t blocks) {
    char text[2048];
    snprintf(text, sizeof text, "#include <metal_stdlib>\nusing namespace metal;\n%s\nkernel void k(%s) {\n%s\n}\n",
             c.before ? c.before : "", c.arguments ? c.arguments : ARGUMENTS, c.body ? c.body : "");
    kiln_kernel kernel = {.code = KILN_CODE_METAL,
                          .symbol = "k",
                          .text = text,
                          .threads = THREADS,
                          .num_slots = X_SLOT + 1,
                          .array_slots = (const int[]){X_SLOT, -1}};
    return kiln_launch(stream, &kernel, blocks, (uint64_t[]){[X_SLOT] = (uintptr_t)array});
}

static kiln_status run(Case c) {
    kiln_status status = launch_on(c, x, 1);
    return status ? status : kiln_sync(stream);
}

// ---- Verdicts

static const Case refused[] = {
    // By clang.
    {.body = "double d = 1;", .verdict = "double"},
    {.body = "threadgroup float s[4]; device float *p = s;", .verdict = "cannot initialize"},
    {.body = "threadgroup float *p = (threadgroup float *)x;", .verdict = "address space"},
    {.arguments = "constant float *c [[buffer(0)]]", .body = "c[0] = 1;", .verdict = "read-only"},
    {.before = "int counter = 0;", .verdict = "constant address space"},
    {.body = "threadgroup float s = 1;", .verdict = "initializer"},
    {.body = "if (t) { threadgroup float s[4]; }", .verdict = "outermost scope"},
    {.before = "void f() { threadgroup float s[4]; }", .verdict = "non-kernel function"},
    {.body = "float a[t];", .verdict = "not a constant"},
    {.body = "int4 a = 0; float4 b = a;", .verdict = "cannot initialize"},
    {.body = "x[0] = as_type<float>(1l);", .verdict = "size of"},
    {.body = "simd_shuffle(1l, 0);", .verdict = "deleted"},
    {.body = "simd_shuffle_xor(bfloat(1.0f), 1);", .verdict = "deleted"},
    {.before = "struct S { virtual void f(); };", .verdict = "virtual"},
    {.body = "new float;", .verdict = "new"},
    {.body = "throw 1;", .verdict = "throw"},
    {.body = "printf(\"a\");", .verdict = "printf"},
    {.body = "x[0] = erf(x[0]);", .verdict = "erf"},
    {.body = "if constexpr (true) {}", .verdict = "before C++17"},
    {.body = "bfloat b = 1.0f;", .verdict = "no viable conversion"},
    {.body = "half h = 1; bfloat b = h;", .verdict = "no viable conversion"},
    {.body = "x[0] = bfloat(1.0f) + 1.0h;", .verdict = "invalid operands"},
    {.body = "atomic_fetch_min_explicit((device atomic_float *)x, 1.0f, memory_order_relaxed);",
     .verdict = "no matching"},
    // By the rules.
    {.body = "goto end; end:;", .verdict = "program_source:5: error: Metal has no 'goto'"},
    {.before = "struct A {}; struct B : A {};", .verdict = "derived"},
    {.body = "auto f = [](int a) { return a; };", .verdict = "lambdas"},
    {.body = "long long n = 1;", .verdict = "long long"},
    {.body = "long n = 1LL;", .verdict = "long long"},
    {.body = "x[0] = __builtin_sqrtf(2);", .verdict = "reserves the name '__builtin_sqrtf'"},
    {.body = "int vertex = 1;", .verdict = "reserves"},
    {.body = "int fragment = 1;", .verdict = "reserves"},
    {.body = "float a; float *p = &a;", .verdict = "needs an address space"},
    {.before = "struct S {}; void f(const S &s) {}", .verdict = "needs an address space"},
    {.body = "x[0] = (*(float4 *)x).y;", .verdict = "needs an address space"},
    {.arguments = "float *x [[buffer(2)]]", .verdict = "needs an address space"},
    {.arguments = "device float *x [[bufer(2)]]", .verdict = "unknown attribute 'bufer'"},
    {.arguments = "device float *x", .verdict = "needs an attribute"},
    {.arguments = "float x [[buffer(2)]]", .verdict = "a pointer or a reference"},
    {.arguments = ARGUMENTS ", device int *y [[buffer(2)]]", .verdict = "one buffer index"},
    {.arguments = "device float *x [[buffer(31)]]", .verdict = "from 0 to 30"},
    {.arguments = ARGUMENTS ", uint3 g [[threadgroup_position_in_grid]]", .verdict = "one width"},
    {.body = "threadgroup float s[8193]; s[t] = 1;", .verdict = "32768 bytes"},
    // While running.
    {.body = "threadgroup float s[64]; s[t] = 1; x[t] = s[63 - t];", .verdict = "races with thread"},
    {.body = "threadgroup float s[64]; s[t] = 1; threadgroup_barrier(mem_flags::mem_device); x[t] = s[63 - t];",
     .verdict = "races with thread"},
    {.body = "threadgroup float s[64]; s[t] = 1; simdgroup_barrier(mem_flags::mem_threadgroup); x[t] = s[63 - t];",
     .verdict = "races with thread"},
    {.body = "x[0] = t;", .verdict = "depends on the order of threads"},
    {.body = "if (t < 32) threadgroup_barrier(mem_flags::mem_threadgroup);", .verdict = "do not both reach line 5"},
    {.body = "if (t % 2) simd_shuffle(t, 0);", .verdict = "do not both reach line 5"},
    {.body = "x[t + 65] = 1;", .verdict = "writes outside its buffers"},
    {.body = "threadgroup float s[63]; s[t] = 1;", .verdict = "index out of range at line 5"},
    {.body = "x[t + 64] = (*(device float2 *)(x + 1)).x;", .verdict = "misaligned"},
    {.body = "x[t] = (int)t + 2147483647;", .verdict = "overflows a signed integer"},
    {.body = "x[t] = (int)INFINITY;", .verdict = "out of range"},
};

START_TEST(refuses) { ASSERT_FAILS(stream, run(refused[_i]), KILN_DEVICE_ERROR, refused[_i].verdict); }
END_TEST

START_TEST(shares_threadgroup_memory_across_barriers) {
    const char *body = "threadgroup float s[8188], scalar;\n"
                       "s[t] = t; // goto in a comment\n"
                       "if (t == 5) scalar = 100;\n"
                       "simdgroup_barrier(mem_flags::mem_threadgroup);\n"
                       "const float near = s[t ^ 1];\n"
                       "threadgroup_barrier(mem_flags::mem_threadgroup);\n"
                       "x[t] = near + s[63 - t] + scalar + simd_shuffle(t, 3);";
    ASSERT_OK(stream, run((Case){.body = body}));
    for (int t = 0; t < THREADS; t++)
        ck_assert_float_eq(x[t], (t ^ 1) + 63 - t + 100 + (t & 32) + 3);
}
END_TEST

// ---- The device

static const Case increment = {.arguments = ARGUMENTS ", constant ulong *slots [[buffer(0)]]",
                               .body = "x[slots[3] / 4 + t] += 1;"};

START_TEST(binds_offsets_and_orders_many_launches) {
    ASSERT_OK(stream, kiln_upload(stream, x, (float[ELEMENTS]){0}, ELEMENTS * sizeof *x));
    ASSERT_OK(stream, kiln_timer_start(stream));
    long objects = 0;
    for (int i = 0; i < 100; i++) {
        ASSERT_OK(stream, launch_on(increment, x + 3, 1));
        objects = i == 50 ? live_objects() : objects;
    }
    ck_assert_int_eq(live_objects(), objects);
    double seconds = 0;
    ASSERT_OK(stream, kiln_timer_stop(stream, &seconds));
    ck_assert_double_gt(seconds, 0);
    for (int i = 0; i < ELEMENTS; i++)
        ck_assert_float_eq(x[i], i >= 3 && i < 3 + THREADS ? 100 : 0);
}
END_TEST

START_TEST(takes_empty_arrays_but_no_foreign_memory) {
    ASSERT_OK(stream, launch_on((Case){0}, NULL, 1));
    ASSERT_OK(stream, launch_on((Case){0}, x + ELEMENTS, 1));
    float own[THREADS];
    ASSERT_FAILS(stream, launch_on(increment, own, 1), KILN_REFUSED, "not in memory from kiln_alloc");
    ASSERT_FAILS(stream, kiln_free(stream, x + 1), KILN_REFUSED, "not from kiln_alloc");
    void *huge;
    ASSERT_FAILS(stream, kiln_alloc(stream, (size_t)1 << 50, &huge), KILN_OUT_OF_MEMORY, "out of GPU memory");
}
END_TEST

START_TEST(reuses_workspace) {
    kiln_workspace first = {0}, second = {0};
    ASSERT_OK(stream, kiln_reserve(stream, &first, "a", KILN_F32, 1, (int64_t[]){100}));
    void *memory = first.memory;
    ASSERT_OK(stream, launch_on(increment, memory, 1));
    kiln_release(stream, &first);
    ASSERT_OK(stream, kiln_reserve(stream, &second, "b", KILN_F32, 1, (int64_t[]){THREADS}));
    ck_assert_ptr_eq(second.memory, memory);
    for (int64_t size = 200; size < 2000; size += 100)
        ASSERT_OK(stream, kiln_reserve(stream, &second, "b", KILN_F32, 1, &size));
    kiln_release(stream, &second);
}
END_TEST

START_TEST(reports_what_the_device_cannot_do) {
    kiln_stream *other;
    ASSERT_FAILS(NULL, kiln_open(KILN_METAL, 1, &other), KILN_REFUSED, "there is no GPU 1");
    setenv("KILN_STAND_IN", "no-device", 1);
    ASSERT_FAILS(NULL, kiln_open(KILN_METAL, 0, &other), KILN_UNAVAILABLE, "Metal found no GPU");
    setenv("KILN_STAND_IN", "old-device", 1);
    ASSERT_FAILS(NULL, kiln_open(KILN_METAL, 0, &other), KILN_UNAVAILABLE, "too old");
    setenv("KILN_STAND_IN", "no-default", 1);
    ASSERT_OK(stream, kiln_open(KILN_METAL, 0, &other));
    kiln_close(other);
    setenv("KILN_STAND_IN", "few-threads", 1);
    ASSERT_FAILS(stream, run((Case){0}), KILN_UNAVAILABLE, "needs 64 threads a threadgroup");
    setenv("KILN_STAND_IN", "failed-commands", 1);
    ASSERT_FAILS(stream, run(increment), KILN_DEVICE_ERROR, "command buffer failed: the stand-in was told to fail");
    unsetenv("KILN_STAND_IN");
    ASSERT_OK(stream, run(increment));
}
END_TEST

START_TEST(tests_the_layout_of_matrices) {
    const Case elements = {.body = "simdgroup_float8x8 m; m.thread_elements();"};
    setenv("KILN_STAND_IN", "other-matrix-layout", 1);
    ASSERT_FAILS(stream, run(elements), KILN_UNAVAILABLE, "lays simdgroup matrices out");
    ASSERT_OK(stream, run(increment));
    unsetenv("KILN_STAND_IN");
    ASSERT_OK(stream, run(elements));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("stand-in");
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, refuses, 0, COUNT_OF(refused));
    tcase_add_test(tests, shares_threadgroup_memory_across_barriers);
    tcase_add_test(tests, binds_offsets_and_orders_many_launches);
    tcase_add_test(tests, takes_empty_arrays_but_no_foreign_memory);
    tcase_add_test(tests, reuses_workspace);
    tcase_add_test(tests, reports_what_the_device_cannot_do);
    tcase_add_test(tests, tests_the_layout_of_matrices);
    suite_add_tcase(suite, tests);
    return suite;
}
