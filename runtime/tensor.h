/* A DLPack tensor as the argument of an array parameter. */
#pragma once

#include "runtime/dlpack_layout.h"
#include "runtime/function.h"

#pragma GCC visibility push(hidden)

/* The value's tensor, if its type, rank, layout and device suit the parameter. Otherwise NULL, and `problem` holds the
 * rest of a sentence about the parameter. A NULL stream takes any device. */
const Tensor *kiln_accept_tensor(const kiln_stream *stream, const kiln_parameter *parameter, kiln_value value,
                                 Phrase *problem);
/* Writes its address, and then its strides if the parameter takes them. */
void kiln_tensor_arguments(const Tensor *tensor, const kiln_parameter *parameter, uint64_t *arguments);
void kiln_set_tensor_type(Tensor *tensor, kiln_type type);

#pragma GCC visibility pop
