/* The threads that run CPU kernels. All CPU streams share them; they start at the first launch that needs them. */
#pragma once

#include "runtime/stream.h"

#pragma GCC visibility push(hidden)

enum { POOL_MAX_THREADS = 1024 };

void kiln_pool_retain(void);
/* The last release ends the threads, so that a library that holds libkiln can be unloaded. */
void kiln_pool_release(void);
/* Runs blocks 0 to `blocks` - 1 on at most `threads` threads, and returns when they are done. False, with nothing run,
 * if the kernel needs a thread of the pool and none can start. */
bool kiln_pool_run(const kiln_kernel *kernel, const uint64_t *slots, int64_t blocks, int threads);

#pragma GCC visibility pop
