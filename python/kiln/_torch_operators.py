"""Kernels as PyTorch's custom operators.

Three serve every kernel, since torch.compile cannot define one while it traces, and takes none that both writes its
arguments and returns a list. Each gets the kernel's key, and `names`: those of the tensors and scalars in order, then
each type generic that was given, as NAME=TYPE.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.types import Number

from kiln._compiler import CPU
from kiln._kernel import DTYPE_NAMES, Kernel, type_name
from kiln._torch import launch, make_dtype


def _unpack(key: str, names: str, *given: Any) -> tuple[Kernel, list[Any]]:
    kernel, words = Kernel._by_key[key], names.split()
    values: list[Any] = [None] * len(kernel._names)
    for index, word in enumerate(words):
        name, _, generic_type = word.partition("=")
        values[kernel._by_name[name]] = generic_type or given[index]
    return kernel, values


def _absent(kernel: Kernel, values: list[Any]) -> list[int]:
    return [position for position in kernel._outs if values[position] is None]


def _allocate(key: str, names: str, tensors: Sequence[Tensor], scalars: Sequence[Number]) -> list[Tensor]:
    """The absent `out` arrays. A size that some argument has is taken from it, and so stays symbolic."""
    kernel, values = _unpack(key, names, *tensors, *scalars)
    signature = kernel._choose(values)
    sizes = kernel._sizes(signature, values)
    shapes: dict[int, Sequence[Any]] = {
        position: [sizes.get(size) if isinstance(size, str) else size for size in signature.shapes[position]]
        for position in _absent(kernel, values)
    }
    if any(size is None for shape in shapes.values() for size in shape):
        gpu = tensors[0].device.index if tensors[0].is_cuda else CPU
        outline = [int(value) if isinstance(value, torch.SymInt) else value for value in kernel._outline(values)]
        shapes.update(kernel._function(values, (gpu,), make_dtype).missing_shapes(values, outline))
    dtypes = {position: make_dtype(DTYPE_NAMES[signature.types[position]]) for position in shapes}
    return [tensors[0].new_empty(shape, dtype=dtypes[position]) for position, shape in shapes.items()]


def _evaluate(key: str, names: str, tensors: Sequence[Tensor], scalars: Sequence[Number]) -> list[Tensor]:
    kernel, values = _unpack(key, names, *tensors, *scalars)
    launch(kernel, values, tensors[0])
    return [values[position] for position in kernel._outs]


def _update(key: str, names: str, read: Sequence[Tensor], written: Sequence[Tensor], scalars: Sequence[Number]) -> None:
    launch(*_unpack(key, names, *read, *written, *scalars), (*read, *written)[0])


torch.library.custom_op("kiln::allocate", _allocate, mutates_args=()).register_fake(_allocate)
torch.library.custom_op("kiln::evaluate", _evaluate, mutates_args=()).register_fake(_allocate)
torch.library.custom_op("kiln::update", _update, mutates_args=("written",))


def _arguments(kernel: Kernel, values: list[Any], *groups: Sequence[int]) -> list[Any]:
    """An operator's arguments, with a list for each group of positions."""
    present = [[position for position in group if values[position] is not None] for group in (*groups, kernel._scalars)]
    words = [kernel._names[position] for group in present for position in group]
    for position in kernel._generic_types:
        if values[position] is not None:
            words.append(f"{kernel._names[position]}={type_name(values[position])}")
    return [kernel._key, " ".join(words), *([values[position] for position in group] for group in present)]


def call(kernel: Kernel, values: list[Any]) -> None:
    """Fills in the absent `out` arrays."""
    absent = _absent(kernel, values)
    is_pure = 0 < len(absent) == len(kernel._written)
    if absent:
        operator = torch.ops.kiln.evaluate if is_pure else torch.ops.kiln.allocate
        for position, tensor in zip(absent, operator(*_arguments(kernel, values, kernel._arrays)), strict=True):
            values[position] = tensor
    if not is_pure:
        read = [position for position in kernel._arrays if position not in kernel._written]
        torch.ops.kiln.update(*_arguments(kernel, values, read, kernel._written))
