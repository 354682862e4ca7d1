"""JAX's arrays. A kernel is one of XLA's custom calls, under jax.jit or not; python/native/xla.h has the protocol."""

import functools
import struct
from typing import Any

import jax
import numpy as np

from kiln import _native
from kiln._compiler import CPU
from kiln._kernel import Kernel, results

_TARGET = "kiln_call"
_FROM_NOTHING, _FROM_INTEGER, _FROM_REAL, _FROM_OPERAND, _FROM_RESULT = range(5)

for _platform, _handler in _native.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, platform=_platform)


@functools.cache
def _devices() -> tuple[int, ...]:
    """A traced array does not say where it will be, so there is code for all of JAX's devices."""
    return CPU, *(device.local_hardware_id for device in jax.local_devices() if device.platform == "gpu")


def _scalar_words(value: Any) -> tuple[int, int]:
    if value is None:
        return _FROM_NOTHING, 0
    if isinstance(value, int):
        return _FROM_INTEGER, value if value < 2**63 else value - 2**64
    return _FROM_REAL, struct.unpack("q", struct.pack("d", value))[0]


def call(kernel: Kernel, values: list[Any], first: Any) -> Any:
    """Arrays cannot change, so each written one is a result. One that was given is also an operand, which XLA copies
    unless nothing else needs it."""
    kernel._check_arrays(values, jax.Array, "a JAX array, like the first")
    function = kernel._function(values, _devices(), jax.numpy.dtype)
    descriptor = function.whole()  # Once XLA makes the call, it is too late to compile another variant.
    shapes = _native.missing_shapes(descriptor, kernel._outline(values))
    for position in shapes:
        if jax.dtypes.canonicalize_dtype(function.dtypes[position]) != function.dtypes[position]:
            raise kernel._refuse(position, "has 64-bit elements, which JAX has only with jax_enable_x64")

    key = int(function.library[:15], 16)
    _native.register_for_xla(descriptor, key)
    operands = [position for position in kernel._arrays if position not in shapes]
    written, types, plan = kernel._written, kernel._signatures[0].types, [key]
    for position, value in enumerate(values[: len(values) - len(kernel._generic_types)]):
        if position in written:
            plan += _FROM_RESULT, written.index(position)
        elif position in operands:
            plan += _FROM_OPERAND, operands.index(position)
        else:
            is_real = value is not None and types[position].startswith("f")
            plan += _scalar_words(float(value) if is_real else value)

    outputs = [
        jax.ShapeDtypeStruct(shapes[position], function.dtypes[position])
        if position in shapes
        else jax.ShapeDtypeStruct(values[position].shape, values[position].dtype)
        for position in written
    ]
    aliases = {index: written.index(position) for index, position in enumerate(operands) if position in written}
    custom_call = jax.ffi.ffi_call(
        _TARGET, outputs, input_output_aliases=aliases, vmap_method="sequential", has_side_effect=not written
    )
    arrays = custom_call(*(values[position] for position in operands), plan=np.array(plan, np.int64))
    return results(list(arrays), range(len(written)))
