/* libkiln under stress: `stress cpu|cuda|mock CALLS`. The mock driver runs no kernel, so its values and faults go
 * unchecked. tests/python/test_stress.py links this with the host's allocations wrapped, to count and to fail them. */
#include "runtime/kiln.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, ROUNDS = 20, LENGTH = 20000, SHORT = LENGTH >> 8, SPARE_ELEMENTS = 1 << 18 };

#define EXPECT(condition, stream)                                                                                      \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "line %d: not so: %s (%s)\n", __LINE__, #condition, kiln_error(stream));                   \
            _Exit(1);                                                                                                  \
        }                                                                                                              \
    } while (0)

/* From stress.tile. */
kiln_status launch_total(kiln_stream *stream, const int32_t *x, const int32_t *at, int64_t spare, int32_t *y,
                         int64_t N);

static kiln_device device;
static bool runs_kernels;

// ---- The host's allocations

static atomic_long live_blocks;
static atomic_long until_failure; // The allocation that takes this from 1 to 0 fails.

static bool must_fail(void) { return until_failure > 0 && atomic_fetch_sub(&until_failure, 1) == 1; }

static void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names.
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
int __real_posix_memalign(void **block, size_t alignment, size_t bytes);
void __real_free(void *block);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument);

void *__wrap_malloc(size_t bytes) { return must_fail() ? NULL : counted(__real_malloc(bytes)); }

void *__wrap_calloc(size_t count, size_t bytes) { return must_fail() ? NULL : counted(__real_calloc(count, bytes)); }

int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes) {
    int error = must_fail() ? ENOMEM : __real_posix_memalign(block, alignment, bytes);
    live_blocks += !error;
    return error;
}

void __wrap_free(void *block) {
    live_blocks -= block != NULL;
    __real_free(block);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return must_fail() ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

// ---- One user's arrays

/* In one block of the device's memory. */
typedef struct {
    int32_t x[LENGTH], good_index, bad_index, y;
} Arrays;

typedef struct {
    kiln_stream *stream;
    Arrays *arrays;
    int32_t value; // Of each element.
} User;

static kiln_status prepare(User *user) {
    Arrays host = {.bad_index = -1};
    for (int i = 0; i < LENGTH; i++)
        host.x[i] = user->value;
    kiln_status status = kiln_alloc(user->stream, sizeof host, (void **)&user->arrays);
    return status ? status : kiln_upload(user->stream, user->arrays, &host, sizeof host);
}

static kiln_status call(const User *user, int64_t length, int64_t spare) {
    return launch_total(user->stream, user->arrays->x, &user->arrays->good_index, spare, &user->arrays->y, length);
}

static void expect_total(const User *user, int64_t length) {
    int32_t y;
    EXPECT(!kiln_download(user->stream, &y, &user->arrays->y, sizeof y), user->stream);
    EXPECT(y == (2 * length + 1) * user->value || !runs_kernels, user->stream);
}

// ---- Many threads

static pthread_barrier_t together;

/* A fault would reach whichever thread synchronises next, so only a stream's one user makes them. */
static void use_once(User *user, int round, bool shared) {
    kiln_stream *stream = user->stream;
    Arrays *arrays = user->arrays;
    if (!shared && runs_kernels) {
        EXPECT(!launch_total(stream, arrays->x, &arrays->bad_index, 0, &arrays->y, LENGTH), stream);
        EXPECT(kiln_sync(stream) == KILN_FAULT && strstr(kiln_error(stream), "stress.tile:5:"), stream);
    }
    EXPECT(call(user, -user->value, 0) == KILN_REFUSED && strstr(kiln_error(stream), "is negative"), stream);
    int64_t length = LENGTH >> round % 12;
    EXPECT(!call(user, length, 1000 * user->value), stream);
    expect_total(user, length);
}

static void *use(void *argument) {
    User *user = argument;
    bool shared = user->stream;
    pthread_barrier_wait(&together);
    for (int round = 0; round < ROUNDS; round++) {
        int index = device == KILN_CUDA && !runs_kernels ? user->value % kiln_gpu_count() : 0;
        EXPECT(shared || !kiln_open(device, index, &user->stream), NULL);
        EXPECT(!prepare(user), user->stream);
        use_once(user, round, shared);
        EXPECT(!kiln_free(user->stream, user->arrays), user->stream);
        if (!shared)
            kiln_close(user->stream);
    }
    return NULL;
}

/* With no stream, each thread keeps opening its own. */
static void use_from_threads(kiln_stream *stream) {
    pthread_t threads[THREADS];
    User users[THREADS];
    pthread_barrier_init(&together, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        users[i] = (User){.stream = stream, .value = i + 1};
        EXPECT(pthread_create(&threads[i], NULL, use, &users[i]) == 0, NULL);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&together);
}

// ---- Failed allocations

/* A step that runs out of memory must say so, and work when it is tried again. */
#define RETRY(step, stream)                                                                                            \
    EXPECT((status = (step)) == KILN_OK ||                                                                             \
               (status == KILN_OUT_OF_MEMORY && strstr(kiln_error(stream), "memory") && (step) == KILN_OK),            \
           stream)

/* Returns whether a stream's life took that many of the host's allocations. */
static bool fail_allocation(long number) {
    User user = {.value = 3};
    kiln_status status;
    until_failure = number;
    RETRY(kiln_open(device, 0, &user.stream), NULL);
    RETRY(prepare(&user), user.stream);
    RETRY(call(&user, LENGTH, 0), user.stream);
    EXPECT(call(&user, LENGTH, INT64_C(1) << 50) == KILN_OUT_OF_MEMORY, user.stream);
    EXPECT(strstr(kiln_error(user.stream), "memory"), user.stream);
    RETRY(call(&user, SHORT, 0), user.stream);
    expect_total(&user, SHORT);
    EXPECT(!kiln_free(user.stream, user.arrays), user.stream);
    kiln_close(user.stream);
    return atomic_exchange(&until_failure, 0) == 0;
}

// ---- Many calls

/* Each takes a MiB of workspace, so 100,000 that kept theirs would need 100 GiB. The heap holds the driver's memory
 * too. A leak there would be at least 32 bytes a call. */
static void call_often(kiln_stream *stream, long calls) {
    enum { CALLS_A_BATCH = 1000, HEAP_SLACK_BYTES = 256 << 10 };
    User user = {.stream = stream, .value = 5};
    EXPECT(!prepare(&user), stream);
    long blocks = 0;
    size_t heap_bytes = 0;
    for (long done = -CALLS_A_BATCH; done < calls; done += CALLS_A_BATCH) {
        if (done == 0) {
            blocks = live_blocks;
            heap_bytes = mallinfo2().uordblks;
        }
        for (int i = 0; i < CALLS_A_BATCH; i++)
            EXPECT(!call(&user, SHORT, SPARE_ELEMENTS), stream);
        expect_total(&user, SHORT);
    }
    long growth = (long)(mallinfo2().uordblks - heap_bytes);
    printf("%ld calls: the heap grew by %ld bytes\n", calls, growth);
    EXPECT(live_blocks == blocks && growth < HEAP_SLACK_BYTES, stream);
    EXPECT(!kiln_free(stream, user.arrays), stream);
}

int main(int argc, char **argv) {
    EXPECT(argc == 3, NULL);
    device = strcmp(argv[1], "cpu") == 0 ? KILN_CPU : KILN_CUDA;
    runs_kernels = strcmp(argv[1], "mock") != 0;
    use_from_threads(NULL);         // These race to load the driver and the kernels,
    long kept_blocks = live_blocks; // which stay.

    for (long number = 1; fail_allocation(number);)
        number++;

    kiln_stream *stream;
    EXPECT(!kiln_open(device, 0, &stream), NULL);
    use_from_threads(stream);
    call_often(stream, strtol(argv[2], NULL, 10));
    kiln_close(stream);
    EXPECT(live_blocks == kept_blocks, NULL);
    return 0;
}
