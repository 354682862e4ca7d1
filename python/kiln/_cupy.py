"""CuPy's arrays."""

from typing import Any

import cupy

from kiln._kernel import Kernel
from kiln._numpy import DLPACK_VERSION, make_dtype, run

_NO_SYNCHRONISATION = -1  # The kernel runs on the stream that CuPy itself would use.


def _export(array: Any) -> object:
    return array.__dlpack__(stream=_NO_SYNCHRONISATION, max_version=DLPACK_VERSION)


def call(kernel: Kernel, values: list[Any], first: Any) -> Any:
    kernel._check_arrays(values, cupy.ndarray, "a CuPy array, like the first")
    with first.device as device:
        function = kernel._function(values, (device.id,), make_dtype)
        return run(kernel, function, values, _export, cupy.empty, (device.id, cupy.cuda.get_current_stream().ptr))
