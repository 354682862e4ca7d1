/* What the suites of libkiln share. */
#pragma once

#include "runtime/kiln.h"

#include <check.h>
#include <string.h>

#define ASSERT_OK(stream, call) ck_assert_msg((call) == KILN_OK, "%s", kiln_error(stream))

#define ASSERT_FAILS(stream, call, status, text)                                                                       \
    do {                                                                                                               \
        ck_assert_int_eq(call, status);                                                                                \
        ck_assert_msg(strstr(kiln_error(stream), text), "the message is: %s", kiln_error(stream));                     \
    } while (0)

static inline kiln_stream *open_stream(kiln_device device, int index) {
    kiln_stream *stream;
    ASSERT_OK(NULL, kiln_open(device, index, &stream));
    return stream;
}
