/* The streams that Python's calls run on. One is opened when a call first names it, and lasts as long as the process,
 * since a captured graph may report a fault to it at any time. Nothing here needs the interpreter's lock. */
#pragma once

#include "runtime/kiln.h"

/* In place of a GPU's index. */
enum { ON_CPU = -1 };

/* On a GPU, `handle` is the caller's CUstream. On the CPU it is ignored, and each thread has a stream of its own.
 * After a failure *stream is NULL, so that kiln_error(*stream) explains it. */
kiln_status streams_find(int gpu, void *handle, kiln_stream **stream);
/* Calls a function. Reports its own fault on the CPU; on a GPU, one that has arrived from an earlier call, instead. */
kiln_status streams_call(kiln_stream *stream, const kiln_function *function, const kiln_value *values, int count);
/* Waits for every GPU that has a stream. After a failure, *failed is the stream that explains it. */
kiln_status streams_synchronize(kiln_stream **failed);
