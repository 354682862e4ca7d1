/* Work that is shared among threads. */
#pragma once

enum { PARALLEL_MAX_WORKERS = 16 };

/* One for each processor, within that limit. */
int parallel_workers(void);
/* Calls `step` once for each item below `count`, in any order, and returns when all are done. `worker` is below
 * `workers`, and no two calls that overlap have the same one. The caller's thread is worker 0. */
void parallel_for(int count, int workers, void (*step)(void *context, int worker, int item), void *context);
