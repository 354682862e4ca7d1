#include "system/parallel.h"

#include "support/numbers.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { STACK_BYTES = 16 << 20 }; // The compiler recurses as deeply as a program nests.

typedef struct {
    void (*step)(void *context, int worker, int item);
    void *context;
    int count;
    atomic_int next_item, next_worker;
} Batch;

int parallel_workers(void) { return (int)clamp_i64(sysconf(_SC_NPROCESSORS_ONLN), 1, PARALLEL_MAX_WORKERS); }

static void work(Batch *batch, int worker) {
    for (int item = batch->next_item++; item < batch->count; item = batch->next_item++)
        batch->step(batch->context, worker, item);
}

static void *start(void *context) {
    Batch *batch = context;
    work(batch, ++batch->next_worker);
    return NULL;
}

void parallel_for(int count, int workers, void (*step)(void *context, int worker, int item), void *context) {
    Batch batch = {.step = step, .context = context, .count = count};
    pthread_t threads[PARALLEL_MAX_WORKERS];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 0, wanted = (int)min_i64(min_i64(workers, count), PARALLEL_MAX_WORKERS) - 1;
    while (started < wanted && pthread_create(&threads[started], &attributes, start, &batch) == 0)
        started++;
    work(&batch, 0);
    for (int i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    pthread_attr_destroy(&attributes);
}
