"""NumPy's arrays, and what CuPy's share with them."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kiln._compiler import CPU
from kiln._errors import ArgumentError
from kiln._function import Function
from kiln._kernel import DTYPE_NAMES, Kernel, results

DLPACK_VERSION = (1, 0)
# Before 2.1, NumPy speaks only the DLPack that has no version, and no read-only arrays.
_OPTIONS = {"max_version": DLPACK_VERSION} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}


def make_dtype(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        return np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise ArgumentError("NumPy and CuPy have bf16 arrays only with the ml_dtypes package") from None


def run(
    kernel: Kernel,
    function: Function,
    values: list[Any],
    export: Callable[[Any], object],
    empty: Callable[..., Any],
    place: tuple[int, int],
) -> Any:
    """Allocates what is absent, and calls the function at `place`: a GPU and its stream."""
    exported = list(values)
    for position in kernel._arrays:
        if values[position] is not None:
            try:
                exported[position] = export(values[position])
            except BufferError as error:
                raise kernel._refuse(position, f"cannot be shared without a copy: {error}") from None
    for position, shape in function.missing_shapes(values, exported).items():
        values[position] = empty(shape, function.dtypes[position])
        exported[position] = export(values[position])
    function.call(values, exported, *place)
    return results(values, kernel._outs)


def _export(array: Any) -> object:
    """NumPy does not export bf16, nor before 1.25 bool, so these travel as integers of their size."""
    if array.dtype.kind in "iuf":
        return array.__dlpack__(**_OPTIONS)
    return (array.view(f"u{array.itemsize}").__dlpack__(**_OPTIONS),)


def _record_dtype(struct: dict[str, Any]) -> Any:
    fields = struct["fields"]
    formats = [make_dtype(DTYPE_NAMES[field["type"]]) for field in fields]
    names, offsets = [field["name"] for field in fields], [field["offset"] for field in fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": struct["bytes"]})


def _call_with_structs(kernel: Kernel, values: list[Any]) -> Any:
    """The compiled function takes records as views of their units, and makes `out` arrays of units."""
    units, dtypes = list(values), {position: _record_dtype(struct) for position, struct in kernel._structs.items()}
    for position, dtype in dtypes.items():
        if (array := values[position]) is not None and array.dtype.names:
            if array.dtype != dtype:
                raise kernel._refuse(position, f"has records of {array.dtype}, but the kernel expects {dtype}")
            units[position] = array[..., None].view(make_dtype(DTYPE_NAMES[kernel._signatures[0].types[position]]))
    run(kernel, kernel._function(units, (CPU,), make_dtype), units, _export, np.empty, (CPU, 0))
    for position in kernel._outs:
        if values[position] is None:
            values[position] = units[position].view(dtypes[position])[..., 0] if position in dtypes else units[position]
    return results(values, kernel._outs)


def call(kernel: Kernel, values: list[Any], first: Any) -> Any:
    kernel._check_arrays(values, np.ndarray, "all NumPy, all PyTorch, all JAX or all CuPy arrays")
    if kernel._structs:
        return _call_with_structs(kernel, values)
    return run(kernel, kernel._function(values, (CPU,), make_dtype), values, _export, np.empty, (CPU, 0))
