/* libkiln on the CPU: streams, threads, faults, workspace and 16-bit floats. */
#include "tests/unit/runtime_checks.h"

#include "codegen/target/launch.h"
#include "runtime/stream.h"

#include <fenv.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

_Static_assert(KILN_SLOT_FAULT - SLOT_FAULT == 0 && KILN_SLOT_SITES - SLOT_SITES == 0 &&
                   KILN_SLOT_FIRST_BLOCK - SLOT_FIRST_BLOCK == 0 && KILN_HEADER_SLOTS - NUM_HEADER_SLOTS == 0,
               "the runtime and the compiler must agree on a launch's slots");

enum { BLOCKS = 1000, FRAME_BYTES = 1 << 20 };

static void count_blocks(const uint64_t *slots, int64_t first, int64_t end) {
    for (int64_t block = first; block < end; block++)
        ((int *)(uintptr_t)slots[KILN_HEADER_SLOTS])[block]++;
}

static void count_with_large_frame(const uint64_t *slots, int64_t first, int64_t end) {
    volatile char frame[FRAME_BYTES];
    for (int i = FRAME_BYTES - 1; i >= 0; i -= 1024)
        frame[i] = 0;
    count_blocks(slots, first + frame[FRAME_BYTES - 1], end);
}

static void fail_second_check(const uint64_t *slots, int64_t first, int64_t end) {
    if (first <= 7 && 7 < end)
        *(uint64_t *)(uintptr_t)slots[SLOT_FAULT] = slots[SLOT_SITES] + 1;
}

static void count_if_rounding_to_nearest(const uint64_t *slots, int64_t first, int64_t end) {
    if (fegetround() == FE_TONEAREST)
        count_blocks(slots, first, end);
}

static kiln_kernel counter = {.run = count_blocks};
static kiln_kernel large = {.run = count_with_large_frame, .scratch_bytes = FRAME_BYTES};
static kiln_kernel faulty = {.run = fail_second_check, .faults = (const char *const[]){"first", "a.tile:2: %s second"}};

static bool runs_each_block_once(kiln_stream *stream, kiln_kernel *kernel, int blocks) {
    int counts[BLOCKS + 1] = {0};
    bool right = kiln_launch(stream, kernel, blocks, (uint64_t[]){0, 0, 0, (uintptr_t)counts}) == KILN_OK;
    for (int i = 0; i <= BLOCKS; i++)
        right &= counts[i] == (i < blocks);
    return right;
}

static kiln_stream *open_with_threads(const char *threads) {
    setenv("KILN_THREADS", threads, 1);
    return open_stream(KILN_CPU, 0);
}

START_TEST(wrong_arguments_get_a_message) {
    kiln_stream *stream;
    ASSERT_FAILS(NULL, kiln_sync(NULL), KILN_REFUSED, "the stream is null");
    ASSERT_FAILS(NULL, kiln_open(KILN_CPU, 0, NULL), KILN_REFUSED, "null");
    ASSERT_FAILS(NULL, kiln_open(KILN_CPU, -1, &stream), KILN_REFUSED, "negative");
    ASSERT_FAILS(NULL, kiln_open(KILN_METAL, 0, &stream), KILN_UNAVAILABLE, "Metal");
    ASSERT_FAILS(stream, kiln_sync(stream), KILN_REFUSED, "Metal");
    setenv("KILN_THREADS", "2x", 1);
    ASSERT_FAILS(NULL, kiln_open(KILN_CPU, 0, &stream), KILN_REFUSED, "KILN_THREADS is '2x'");
    stream = open_with_threads("3");
    ck_assert_str_eq(kiln_device_name(stream), "CPU, 3 threads");
    void *memory;
    double seconds;
    ASSERT_FAILS(stream, kiln_alloc(stream, SIZE_MAX, &memory), KILN_OUT_OF_MEMORY, "cannot allocate");
    ASSERT_FAILS(stream, kiln_upload(stream, NULL, "a", 1), KILN_REFUSED, "destination is null");
    ASSERT_FAILS(stream, kiln_timer_stop(stream, &seconds), KILN_REFUSED, "not started");
    kiln_close(stream);
}

START_TEST(every_block_runs_once) {
    static const char *const threads[] = {"1", "2", "7"};
    kiln_stream *stream = open_with_threads(threads[_i]);
    for (int blocks = 0; blocks <= BLOCKS; blocks += 1 + blocks / 4)
        ck_assert(runs_each_block_once(stream, &counter, blocks) && runs_each_block_once(stream, &large, blocks));
    kiln_close(stream);
}

static void *launch_many(void *shared) {
    bool right = true;
    for (int i = 0; i < 50; i++) {
        kiln_stream *own = NULL;
        right &= shared || kiln_open(KILN_CPU, 0, &own) == KILN_OK;
        right &= runs_each_block_once(shared ? shared : own, i % 2 ? &counter : &large, 1 + 20 * i);
        kiln_close(own);
    }
    return right ? &counter : NULL;
}

START_TEST(threads_with_small_stacks_launch_together) {
    setenv("KILN_THREADS", "3", 1);
    kiln_stream *shared = _i ? open_stream(KILN_CPU, 0) : NULL;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, FRAME_BYTES / 2);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        ck_assert_int_eq(pthread_create(&threads[i], &attributes, launch_many, shared), 0);
    for (int i = 0; i < 4; i++) {
        void *right;
        pthread_join(threads[i], &right);
        ck_assert_ptr_nonnull(right);
    }
    kiln_close(shared);
}

static void wait_for_three(const uint64_t *slots, int64_t first, int64_t end) {
    static int arrived;
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < 3)
        sched_yield();
    count_blocks(slots, first, end);
}

/* A worker that is still starting may hold AddressSanitizer's allocator, which a child would then find locked. */
START_TEST(a_forked_child_has_workers_of_its_own) {
    kiln_stream *stream = open_with_threads("3");
    kiln_kernel meeting = {.run = wait_for_three, .scratch_bytes = FRAME_BYTES};
    ck_assert(runs_each_block_once(stream, &meeting, 3));
    pid_t child = fork();
    bool right = runs_each_block_once(stream, &large, BLOCKS);
    kiln_close(stream);
    if (child == 0)
        _exit(!right);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0 && right);
}

START_TEST(kernels_ignore_the_callers_rounding) {
    kiln_stream *stream = open_with_threads("3");
    kiln_kernel kernel = {.run = count_if_rounding_to_nearest, .scratch_bytes = _i ? FRAME_BYTES : 0};
    fesetround(FE_UPWARD);
    ck_assert(runs_each_block_once(stream, &kernel, BLOCKS));
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    kiln_close(stream);
}

START_TEST(a_fault_waits_for_the_next_synchronisation) {
    kiln_stream *stream = open_with_threads("2");
    ASSERT_OK(stream, kiln_launch(stream, &faulty, 20, (uint64_t[KILN_HEADER_SLOTS]){0}));
    ck_assert(runs_each_block_once(stream, &counter, 9));
    ASSERT_FAILS(stream, kiln_sync(stream), KILN_FAULT, "a.tile:2: %s second");
    ASSERT_OK(stream, kiln_sync(stream));
    kiln_record_fault(stream, "earlier");
    kiln_record_fault(stream, "later");
    ASSERT_FAILS(stream, kiln_download(stream, NULL, NULL, 0), KILN_FAULT, "earlier");
    ASSERT_OK(stream, kiln_sync(stream));
    kiln_close(stream);
}

static kiln_status reserve(kiln_stream *stream, kiln_workspace *workspace, int64_t rows) {
    return kiln_reserve(stream, workspace, "tmp", KILN_F32, 2, (int64_t[]){rows, 4});
}

START_TEST(workspace_is_checked_and_kept) {
    kiln_stream *stream = open_stream(KILN_CPU, 0);
    kiln_workspace workspace = {0};
    ASSERT_FAILS(stream, reserve(stream, &workspace, -3), KILN_REFUSED, "'tmp' has a negative size (-3) on axis 0");
    ASSERT_FAILS(stream, reserve(stream, &workspace, INT64_MAX / 2), KILN_REFUSED, "'tmp' overflows");
    ASSERT_OK(stream, reserve(stream, &workspace, 100));
    void *first = workspace.memory;
    ck_assert_uint_eq((uintptr_t)first % KILN_ALIGNMENT, 0);
    kiln_release(stream, &workspace);
    ASSERT_OK(stream, reserve(stream, &workspace, 50));
    ck_assert_ptr_eq(workspace.memory, first);
    ASSERT_OK(stream, reserve(stream, &workspace, 1000));
    memset(workspace.memory, 0, 16000);
    kiln_release(stream, &workspace);
    kiln_close(stream);
}

typedef struct {
    void *answer;
    size_t calls, live_bytes;
} Ledger;

static void *lend(void *context, kiln_stream *stream, size_t bytes) {
    Ledger *ledger = context;
    ck_assert_ptr_nonnull(stream);
    ledger->calls++;
    ledger->live_bytes += ledger->answer ? bytes : 0;
    return ledger->answer;
}

static void take_back(void *context, kiln_stream *stream, void *memory, size_t bytes) {
    ck_assert(stream && memory);
    ((Ledger *)context)->live_bytes -= bytes;
}

START_TEST(the_allocator_can_be_replaced) {
    static _Alignas(KILN_ALIGNMENT) char memory[64];
    kiln_stream *stream = open_stream(KILN_CPU, 0);
    Ledger ledger = {.answer = memory};
    kiln_workspace workspace = {0};
    ASSERT_FAILS(stream, kiln_set_allocator(stream, &(kiln_allocator){.allocate = lend}), KILN_REFUSED, "both");
    ASSERT_OK(stream, kiln_set_allocator(stream, &(kiln_allocator){lend, take_back, &ledger}));
    ASSERT_OK(stream,
              reserve(stream, &workspace, 0) || reserve(stream, &workspace, 2) || reserve(stream, &workspace, 1));
    ck_assert(workspace.memory == memory && ledger.calls == 1 && ledger.live_bytes == 32);
    ledger.answer = NULL;
    ASSERT_FAILS(stream, reserve(stream, &workspace, 3), KILN_OUT_OF_MEMORY, "48 bytes for scratch 'tmp'");
    ledger.answer = memory + 4;
    ASSERT_FAILS(stream, reserve(stream, &workspace, 3), KILN_REFUSED, "not aligned");
    kiln_release(stream, &workspace);
    ck_assert_uint_eq(ledger.live_bytes, 0);
    kiln_close(stream);
}

/* Each value, the tie above it, and the doubles on both sides of that. */
START_TEST(sixteen_bit_floats_agree_with_the_compiler) {
    Type type = _i ? TYPE_BF16 : TYPE_F16;
    int wrong = 0;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++) {
        double exact = bits_to_double(type, bits), tie = exact + (exact - bits_to_double(type, bits ^ 1)) / 2;
        double widened = (_i ? kiln_from_bf16 : kiln_from_f16)((uint16_t)bits);
        wrong += isnan(exact) ? !isnan(widened) : widened != exact || !signbit(widened) != !signbit(exact);
        const double samples[] = {exact, tie, nextafter(tie, 0), nextafter(tie, 2 * tie), exact * 1e200, exact / 1e200};
        for (int i = 0; i < COUNT_OF(samples); i++) {
            uint16_t narrowed = (_i ? kiln_to_bf16 : kiln_to_f16)(samples[i]);
            wrong += isnan(samples[i]) ? !isnan(bits_to_double(type, narrowed))
                                       : narrowed != bits_from_double(type, samples[i]);
        }
    }
    ck_assert_int_eq(wrong, 0);
}

Suite *test_suite(void) {
    TCase *tests = tcase_create("runtime");
    tcase_add_test(tests, wrong_arguments_get_a_message);
    tcase_add_loop_test(tests, every_block_runs_once, 0, 3);
    tcase_add_loop_test(tests, threads_with_small_stacks_launch_together, 0, 2);
    tcase_add_test(tests, a_forked_child_has_workers_of_its_own);
    tcase_add_loop_test(tests, kernels_ignore_the_callers_rounding, 0, 2);
    tcase_add_test(tests, a_fault_waits_for_the_next_synchronisation);
    tcase_add_test(tests, workspace_is_checked_and_kept);
    tcase_add_test(tests, the_allocator_can_be_replaced);
    tcase_add_loop_test(tests, sixteen_bit_floats_agree_with_the_compiler, 0, 2);
    Suite *suite = suite_create("runtime");
    suite_add_tcase(suite, tests);
    return suite;
}
