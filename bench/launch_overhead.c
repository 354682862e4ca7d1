/* The host's time to launch a Kiln kernel, and to launch an empty kernel straight through the driver on the same
 * stream. Batches of the two alternate. Prints the medians, in microseconds a launch, as one line of JSON.
 *
 *   kiln build examples/logsumexp.tile --target cuda -o gen/logsumexp
 *   cc -O2 bench/launch_overhead.c gen/logsumexp.c -Igen -Iruntime build/lib/libkiln.a -lm -ldl -lpthread */
#include "logsumexp.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BATCHES = 201, LAUNCHES = 200, ROWS = 4, COLUMNS = 32 };

static const char empty_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                ".visible .entry empty(.param .u64 x, .param .u64 y, .param .u32 n) { ret; }\n";

typedef struct {
    kiln_stream *stream;
    void *x, *y, *empty_kernel;
    int (*launch_kernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **,
                         void **);
} Bench;

static void need(bool succeeded, const char *message) {
    if (!succeeded) {
        fprintf(stderr, "launch_overhead: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check(kiln_stream *stream, kiln_status status) { need(status == KILN_OK, kiln_error(stream)); }

/* Opening the stream has loaded the driver and made its context current. */
static void load_empty_kernel(Bench *bench) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *module;
    int (*load)(void **, const void *, unsigned, int *, void **) = dlsym(driver, "cuModuleLoadDataEx");
    int (*find)(void **, void *, const char *) = dlsym(driver, "cuModuleGetFunction");
    bench->launch_kernel = dlsym(driver, "cuLaunchKernel");
    need(load(&module, empty_ptx, 0, NULL, NULL) == 0 && find(&bench->empty_kernel, module, "empty") == 0,
         "cannot load the empty kernel");
}

static void launch_bare(Bench *bench) {
    unsigned n = COLUMNS;
    void *arguments[] = {&bench->x, &bench->y, &n}, *stream = kiln_cuda_stream(bench->stream);
    for (int i = 0; i < LAUNCHES; i++)
        need(bench->launch_kernel(bench->empty_kernel, 1, 1, 1, 128, 1, 1, 0, stream, arguments, NULL) == 0,
             "cannot launch the empty kernel");
}

static void launch_kiln(Bench *bench) {
    for (int i = 0; i < LAUNCHES; i++)
        check(bench->stream, launch_logsumexp_f32(bench->stream, bench->x, bench->y, ROWS, COLUMNS));
}

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static double time_batch(Bench *bench, void (*launch)(Bench *)) {
    double start = now_us();
    launch(bench);
    double each = (now_us() - start) / LAUNCHES;
    check(bench->stream, kiln_sync(bench->stream));
    return each;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, BATCHES, sizeof *times, compare);
    return times[BATCHES / 2];
}

int main(void) {
    Bench bench;
    check(NULL, kiln_open(KILN_CUDA, 0, &bench.stream));
    check(bench.stream, kiln_alloc(bench.stream, sizeof(float[ROWS][COLUMNS]), &bench.x));
    check(bench.stream, kiln_alloc(bench.stream, sizeof(float[ROWS]), &bench.y));
    load_empty_kernel(&bench);
    double bare[BATCHES], kiln[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        bare[i] = time_batch(&bench, launch_bare);
        kiln[i] = time_batch(&bench, launch_kiln);
    }
    double bare_us = median(bare), kiln_us = median(kiln);
    printf("{\"device\": \"%s\", \"bare_us\": %.3f, \"kiln_us\": %.3f, \"overhead_us\": %.3f}\n",
           kiln_device_name(bench.stream), bare_us, kiln_us, kiln_us - bare_us);
    kiln_close(bench.stream);
    return EXIT_SUCCESS;
}
