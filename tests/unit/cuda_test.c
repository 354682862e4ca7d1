/* The CUDA device, on a mock driver. Each test has its own process, and so its own first load of the driver. */
#include "tests/mock/cuda.h"
#include "tests/unit/runtime_checks.h"

#include <dlfcn.h>
#include <pthread.h>

static void *driver;
static MockCuda *mock;
static kiln_kernel kernel = {.abi_version = 1,
                             .code = KILN_CODE_SM_80,
                             .symbol = "k",
                             .text = ".entry k",
                             .threads = 128,
                             .cluster = 1,
                             .faults = (const char *const[]){"a.tile:1: first", "a.tile:2: second"}};

static void load_mock(void) {
    driver = dlopen(MOCK_CUDA, RTLD_NOW);
    ck_assert_ptr_nonnull(driver);
    mock = dlsym(driver, "mock");
}

static kiln_status launch(kiln_stream *stream, int64_t blocks) {
    return kiln_launch(stream, &kernel, blocks, (uint64_t[KILN_HEADER_SLOTS]){0});
}

static void fail_in(const char *function, int result) {
    mock->failing = function;
    mock->failure = result;
}

static void *current_context(void) {
    void *context;
    ((int (*)(void **))dlsym(driver, "cuCtxGetCurrent"))(&context);
    return context;
}

static const struct {
    int version, num_devices, major, failure;
    const char *failing, *message;
} unusable[] = {
    {11080, 1, 9, 0, NULL, "driver is too old: it supports CUDA 11.8"},
    {13000, 0, 9, 0, NULL, "found no GPU"},
    {13000, 1, 7, 0, NULL, "(Mock 0) is too old: it has compute capability 7.0"},
    {13000, 1, 9, 803, "cuInit", "cannot start the CUDA driver: mock failure (CUDA error 803)"},
    {13000, 1, 9, 999, "cuDevicePrimaryCtxRetain", "cannot use the GPU"},
    {13000, 1, 9, 3, "cuDeviceGetCount", "forked"},
};

START_TEST(an_unusable_gpu_is_named_and_auto_takes_the_cpu) {
    mock->version = unusable[_i].version;
    mock->num_devices = unusable[_i].num_devices;
    mock->major = unusable[_i].major;
    fail_in(unusable[_i].failing, unusable[_i].failure);
    kiln_stream *stream;
    ASSERT_FAILS(NULL, kiln_open(KILN_CUDA, 0, &stream), KILN_UNAVAILABLE, unusable[_i].message);
    ck_assert_ptr_null(stream);
    ASSERT_FAILS(NULL, kiln_from_cuda(NULL, &stream), KILN_UNAVAILABLE, unusable[_i].message);
    stream = open_stream(KILN_AUTO, 0);
    ck_assert_int_eq(kiln_stream_device(stream), KILN_CPU);
    ck_assert_str_eq(kiln_error(stream), "");
    kiln_close(stream);
}

static const char *const opening_steps[] = {"cuDeviceGetAttribute", "cuDevicePrimaryCtxRetain", "cuCtxGetId",
                                            "cuCtxGetDevice",       "cuMemHostAlloc",           "cuStreamCreate",
                                            "cuMemPoolCreate"};

START_TEST(a_failed_open_can_be_tried_again) {
    kiln_stream *stream;
    fail_in(opening_steps[_i], 2);
    ASSERT_FAILS(NULL, kiln_open(KILN_AUTO, 0, &stream), KILN_OUT_OF_MEMORY, "out of memory");
    fail_in(NULL, 0);
    stream = open_stream(KILN_AUTO, 0);
    ASSERT_OK(stream, launch(stream, 1) || kiln_sync(stream));
    kiln_close(stream);
    ck_assert_int_eq(mock->streams, 0);
}

START_TEST(only_compute_capability_9_0_runs_sm_90a) {
    static const int capabilities[] = {80, 89, 90, 100, 120};
    mock->major = capabilities[_i] / 10;
    mock->minor = capabilities[_i] % 10;
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    ck_assert_uint_eq(kiln_stream_codes(stream), KILN_CODE_SM_80 | (capabilities[_i] == 90 ? KILN_CODE_SM_90A : 0));
    kiln_close(stream);
}

START_TEST(a_kernel_loads_once_for_each_gpu_and_the_context_is_kept) {
    kiln_stream *first = open_stream(KILN_CUDA, 0), *second = open_stream(KILN_CUDA, 1), *none;
    ASSERT_FAILS(NULL, kiln_open(KILN_AUTO, 2, &none), KILN_REFUSED, "no GPU 2");
    ck_assert_str_eq(kiln_device_name(second), "Mock 1");
    ck_assert_int_eq(kiln_processors(second), 101);
    void *context = current_context();
    for (int i = 0; i < 4; i++) {
        kiln_stream *stream = i % 2 ? second : first;
        ASSERT_OK(stream, launch(stream, 5));
        ck_assert_int_eq(mock->launched[i].device, i % 2);
        ck_assert_ptr_eq(current_context(), context);
    }
    ck_assert_int_eq(mock->loads, 2);
    ck_assert_int_eq(mock->waits, 0);
    kiln_close(first);
    kiln_close(second);
}

static void *open_and_launch(void *index) {
    kiln_stream *stream;
    bool failed = kiln_open(KILN_CUDA, (int)(intptr_t)index % 2, &stream) || launch(stream, 1) || kiln_sync(stream);
    kiln_close(stream);
    return failed ? &kernel : NULL;
}

START_TEST(racing_first_launches_load_once) {
    pthread_t threads[16];
    for (intptr_t i = 0; i < 16; i++)
        pthread_create(&threads[i], NULL, open_and_launch, (void *)i);
    for (int i = 0; i < 16; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
    ck_assert_int_eq(mock->loads, 2);
    ck_assert_int_eq(mock->launches, 16);
}

START_TEST(a_huge_grid_is_launched_in_whole_clusters) {
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    kernel.cluster = 4;
    kernel.scratch_bytes = 100000;
    uint64_t most = INT32_MAX / 4;
    ASSERT_OK(stream, launch(stream, 0) || launch(stream, -1) || launch(stream, (int64_t)(2 * most + 3)));
    ck_assert_int_eq(mock->launches, 3);
    for (unsigned i = 0; i < 3; i++) {
        ck_assert_uint_eq(mock->launched[i].grid, i < 2 ? 4 * most : 12);
        ck_assert_uint_eq(mock->launched[i].first_block, i * most);
        ck_assert_uint_eq(mock->launched[i].shared_bytes, 100000);
    }
    kiln_close(stream);
}

START_TEST(a_failed_load_says_why_and_keeps_nothing) {
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    fail_in("cuModuleLoadDataEx", 222);
    ASSERT_FAILS(stream, launch(stream, 1), KILN_UNAVAILABLE, "too old for the PTX");
    fail_in("cuModuleLoadDataEx", 221);
    ASSERT_FAILS(stream, launch(stream, 1), KILN_UNAVAILABLE, "cannot load a kernel");
    fail_in("cuModuleLoadDataEx", 218);
    kernel.text = "";
    ASSERT_FAILS(stream, launch(stream, 1), KILN_DEVICE_ERROR, "no entry in line 1");
    fail_in(NULL, 0);
    kernel.scratch_bytes = 300000;
    ASSERT_FAILS(stream, launch(stream, 1), KILN_UNAVAILABLE, "300000 bytes of shared memory");
    ck_assert_int_eq(mock->loads, 0);
    kernel.scratch_bytes = 0;
    int registers, local_bytes;
    ASSERT_OK(stream, kiln_kernel_resources(stream, &kernel, &registers, &local_bytes));
    ck_assert_int_eq(registers, 40);
    kiln_close(stream);
}

START_TEST(a_fault_belongs_to_its_stream_and_is_reported_once) {
    kiln_stream *streams[600]; // More than a page of fault words.
    for (int i = 0; i < 600; i++)
        streams[i] = open_stream(KILN_CUDA, 0);
    mock->fault = 2;
    ASSERT_OK(streams[1], launch(streams[1], 1) || launch(streams[599], 1));
    ASSERT_FAILS(streams[1], kiln_download(streams[1], NULL, NULL, 0), KILN_FAULT, "a.tile:2: second");
    kiln_close(streams[599]);
    streams[599] = open_stream(KILN_CUDA, 0);
    for (int i = 0; i < 600; i++) {
        ASSERT_OK(streams[i], kiln_sync(streams[i]));
        kiln_close(streams[i]);
    }
}

START_TEST(nothing_spoils_a_capture) {
    mock->capturing = true;
    kiln_stream *stream;
    kiln_workspace workspace = {0};
    ASSERT_OK(NULL, kiln_from_cuda(NULL, &stream));
    ASSERT_OK(stream, kiln_reserve(stream, &workspace, "w", KILN_F32, 1, (int64_t[]){10}) || launch(stream, 1));
    kiln_release(stream, &workspace);
    kiln_close(stream);
    ck_assert_int_eq(mock->waits, 0);
    ck_assert_int_eq(mock->allocations, 0);
    ck_assert_uint_eq(mock->release_threshold, UINT64_MAX);
}

START_TEST(nothing_spoils_another_streams_capture) {
    mock->capturing_elsewhere = true;
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    kiln_workspace workspace = {0};
    ASSERT_OK(stream, kiln_reserve(stream, &workspace, "w", KILN_F32, 1, (int64_t[]){10}) || launch(stream, 1));
    kiln_release(stream, &workspace);
    kiln_close(stream);
    ck_assert_int_eq(mock->waits, 1);
    ck_assert_int_eq(mock->allocations, 0);
}

START_TEST(a_borrowed_stream_keeps_its_gpu_and_its_owner) {
    kiln_stream *other = open_stream(KILN_CUDA, 0), *owner = open_stream(KILN_CUDA, 1), *stream;
    ASSERT_OK(NULL, kiln_from_cuda(kiln_cuda_stream(owner), &stream));
    ASSERT_OK(stream, launch(stream, 1));
    ck_assert_int_eq(mock->launched[0].device, 1);
    kiln_close(stream);
    ck_assert_int_eq(mock->streams, 2);
    kiln_close(owner);
    kiln_close(other);
}

START_TEST(each_gpu_has_its_own_default_stream) {
    ck_assert_int_eq(kiln_gpu_count(), mock->num_devices);
    kiln_stream *streams[2];
    for (int gpu = 0; gpu < 2; gpu++)
        ck_assert_int_eq(kiln_from_cuda_on(gpu, NULL, &streams[gpu]), KILN_OK);
    for (int gpu = 0; gpu < 2; gpu++) {
        ck_assert_int_eq(launch(streams[gpu], 1), KILN_OK);
        ck_assert_int_eq(mock->launched[gpu].device, gpu);
        kiln_close(streams[gpu]);
    }
    ASSERT_FAILS(NULL, kiln_from_cuda_on(-1, NULL, &streams[0]), KILN_REFUSED, "there is no GPU -1");
    ck_assert_int_eq(mock->streams, 0);
}

START_TEST(memory_and_timers) {
    fail_in("cuMemPoolCreate", 801);
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    ASSERT_FAILS(stream, kiln_reserve(stream, &(kiln_workspace){0}, "w", KILN_F32, 1, (int64_t[]){1}), KILN_UNAVAILABLE,
                 "kiln_set_allocator");
    void *memory;
    char text[4];
    double seconds;
    ASSERT_OK(stream,
              kiln_timer_start(stream) || kiln_alloc(stream, 4, &memory) || kiln_upload(stream, memory, "abc", 4));
    ASSERT_OK(stream, kiln_download(stream, text, memory, 4) || kiln_free(stream, memory));
    ASSERT_OK(stream, kiln_timer_stop(stream, &seconds));
    ck_assert_str_eq(text, "abc");
    ck_assert_double_eq(seconds, 0.25);
    fail_in("cuMemAlloc_v2", 2);
    ASSERT_FAILS(stream, kiln_alloc(stream, 77, &memory), KILN_OUT_OF_MEMORY, "77 bytes");
    ck_assert_ptr_null(memory);
    fail_in("cuStreamSynchronize", 700);
    ASSERT_FAILS(stream, kiln_sync(stream), KILN_DEVICE_ERROR, "CUDA error 700");
    kiln_close(stream);
    ck_assert_int_eq(mock->allocations + mock->events + mock->streams, 0);
}

START_TEST(a_tensor_map_lists_its_axes_backwards_in_bytes) {
    kiln_stream *stream = open_stream(KILN_CUDA, 0);
    uint64_t slots[KILN_HEADER_SLOTS];
    kiln_tensor_map map = {(void *)256, 2, 3, {3, 5, 72}, NULL, {1, 8, 64}, 128};
    ASSERT_OK(stream, kiln_launch_with_maps(stream, &map, 1, &kernel, 1, slots));
    static const MockMap expected = {1, 3, {72, 5, 3}, {0, 144, 720}, {64, 8, 1}};
    ck_assert_mem_eq(&mock->map, &expected, sizeof expected);

    map.strides = (const int64_t[]){7, 80, 1};
    ASSERT_FAILS(stream, kiln_launch_with_maps(stream, &map, 1, &kernel, 1, slots), KILN_DEVICE_ERROR, "tensor map");
    map.sizes[0] = 1; // Its stride no longer counts.
    ASSERT_OK(stream, kiln_launch_with_maps(stream, &map, 1, &kernel, 1, slots));
    ck_assert_uint_eq(mock->map.strides[1], 160);
    map.sizes[1] = 0;
    ASSERT_OK(stream, kiln_launch_with_maps(stream, &map, 1, &kernel, 1, slots));
    ck_assert_int_eq(mock->launches, 3);
    kiln_close(stream);
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("cuda");
    tcase_add_checked_fixture(tests, load_mock, NULL);
    tcase_add_loop_test(tests, an_unusable_gpu_is_named_and_auto_takes_the_cpu, 0, sizeof unusable / sizeof *unusable);
    tcase_add_loop_test(tests, a_failed_open_can_be_tried_again, 0, sizeof opening_steps / sizeof *opening_steps);
    tcase_add_loop_test(tests, only_compute_capability_9_0_runs_sm_90a, 0, 5);
    tcase_add_test(tests, a_kernel_loads_once_for_each_gpu_and_the_context_is_kept);
    tcase_add_test(tests, racing_first_launches_load_once);
    tcase_add_test(tests, a_huge_grid_is_launched_in_whole_clusters);
    tcase_add_test(tests, a_failed_load_says_why_and_keeps_nothing);
    tcase_add_test(tests, a_fault_belongs_to_its_stream_and_is_reported_once);
    tcase_add_test(tests, nothing_spoils_a_capture);
    tcase_add_test(tests, nothing_spoils_another_streams_capture);
    tcase_add_test(tests, a_borrowed_stream_keeps_its_gpu_and_its_owner);
    tcase_add_test(tests, each_gpu_has_its_own_default_stream);
    tcase_add_test(tests, memory_and_timers);
    tcase_add_test(tests, a_tensor_map_lists_its_axes_backwards_in_bytes);
    Suite *suite = suite_create("cuda");
    suite_add_tcase(suite, tests);
    return suite;
}
