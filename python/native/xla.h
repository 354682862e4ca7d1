/* Kernels as XLA's custom calls, which is how JAX runs them.
 *
 * A call has one attribute, its plan: 64-bit words, of which the first is the function's key. Then each parameter has
 * two, an XlaSource and a payload. Keys stand for addresses so that JAX may keep a compiled program between runs. */
#pragma once

#include "python/native/xla_layout.h"
#include "runtime/kiln.h"

typedef enum {
    FROM_NOTHING = KILN_ABSENT,
    FROM_INTEGER = KILN_INTEGER,
    FROM_REAL = KILN_REAL, // The payload is a double's bits.
    FROM_OPERAND = 3,      // The payload is its index.
    FROM_RESULT = 4,
} XlaSource;

/* The caller holds the interpreter's lock. False if memory has run out. */
bool xla_register(int64_t key, const kiln_function *function);

XlaError *xla_call_on_cpu(const XlaFrame *frame);
XlaError *xla_call_on_gpu(const XlaFrame *frame);
