"""The row kernels on awkward shapes of 256 MB: lengths just off powers of two, primes, one row, and unusual layouts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import kiln_peer
import torch
from kiln_build import Compiler
from torch import Tensor
from workload import Add, Workload
from workloads import BF16, row_op

ELEMENTS = 2**27
SHORT = (1, 2, 3, 5, 8, 12, 17, 33, 72, 127, 129, 264, 521, 1025, 2049, 3001)
LONG = (4104, 8193, 12288, 16385, 24577, 32769, 50257, 65544, 131073, 262144, 1048583, 2**24, ELEMENTS)
LAYOUT_LENGTHS = (128, 1024, 4096, 32768)


def misaligned(x: Tensor) -> Tensor:
    return x.new_empty(x.numel() + 1)[1:].view_as(x).copy_(x)


def padded(x: Tensor) -> Tensor:
    return x.new_empty(len(x), x.shape[1] + 64)[:, : x.shape[1]].copy_(x)


def transposed(x: Tensor) -> Tensor:
    return x.T.contiguous().T


def swept(op: str, n: int, layout: Callable[[Tensor], Tensor] | None = None) -> Workload:
    dense = row_op(op, BF16, n, None, ELEMENTS)
    if not layout:
        return replace(dense, name=f"{op}/sweep/{n}")

    def inputs() -> tuple[Tensor, ...]:
        x, *rest = dense.inputs()
        return layout(x), *rest

    return replace(dense, name=f"{op}/sweep/{n}/{layout.__name__}", inputs=inputs)


def workloads() -> Iterator[Workload]:
    for op in ("logsumexp", "softmax", "layernorm"):
        yield from (swept(op, n) for n in SHORT + LONG)
        yield from (swept(op, n, misaligned) for n in LAYOUT_LENGTHS)
    yield from (swept("softmax", n, layout) for layout in (padded, transposed) for n in LAYOUT_LENGTHS)


def strided_softmax(library: kiln_peer.Library, x: Tensor) -> Tensor:
    y = torch.empty_like(x, memory_format=torch.contiguous_format)
    library.launch("strided_softmax", x, *x.stride(), y, *x.shape)
    return y


def register(add: Add, compiler: Compiler) -> None:
    for layout in (padded, transposed):
        add(
            f"softmax/sweep/*/{layout.__name__}", compiler.name, partial(kiln_peer.contender, compiler, strided_softmax)
        )
