"""PyTorch's tensors. Plain ones are launched directly. Whatever PyTorch must see, because it is compiling, tracing or
recording for autograd, goes through the custom operators of _torch_operators.py."""

from typing import Any

import torch

from kiln._compiler import CPU
from kiln._kernel import Kernel, results

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)


def make_dtype(name: str) -> Any:
    return getattr(torch, name)


def launch(kernel: Kernel, values: list[Any], first: Any) -> None:
    """Fills in the absent `out` arrays."""
    gpu = first.get_device() if first.is_cuda else CPU
    function = kernel._function(values, (gpu,), make_dtype)
    for out in kernel._outs:
        if values[out] is None:
            for position, shape in function.missing_shapes(values, values).items():
                values[position] = first.new_empty(shape, dtype=function.dtypes[position])
    # The public way to the stream makes a Python object, and costs more than the launch.
    function.call(values, values, gpu, 0 if gpu == CPU else torch._C._cuda_getCurrentRawStream(gpu))


def _is_plain(kernel: Kernel, values: list[Any]) -> bool:
    for position in kernel._arrays:
        tensor = values[position]
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES or tensor.is_meta or (tensor.requires_grad and torch.is_grad_enabled())
        ):
            return False
    return not torch._C._len_torch_dispatch_stack()


def call(kernel: Kernel, values: list[Any], first: Any) -> Any:
    if not torch.compiler.is_dynamo_compiling() and _is_plain(kernel, values):
        # Autograd must learn of a write to a tensor that it has saved.
        for position in kernel._written:
            if values[position] is not None:
                torch.autograd.graph.increment_version(values[position])
        launch(kernel, values, first)
    else:
        import kiln._torch_operators as operators

        kernel._check_arrays(values, torch.Tensor, "a PyTorch tensor, like the first")
        operators.call(kernel, values)
    return results(values, kernel._outs)
