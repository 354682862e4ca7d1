"""Kiln as a contender: each example's C function, called through ctypes on torch's current stream.

Like the peers, a call allocates its outputs. Checks are on, and every dimension is given at launch.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import torch
from kiln_build import Compiler
from nearfield_race import EPS2
from torch import Tensor
from workload import Add, MayFault, Run
from workloads import EPSILON, TYPE_NAME

Argument: TypeAlias = Tensor | int | float

SECOND_GRID = r"  grid h in H, j in S \{[\s\S]*?\n  \}\n"  # Of attention_hog.tile.


class Library:
    """One example's shared library, with a Kiln stream over torch's."""

    def __init__(self, path: Path) -> None:
        self.dll = ctypes.CDLL(str(path))
        self.dll.kiln_error.restype = ctypes.c_char_p
        self.stream = ctypes.c_void_p()
        torch.cuda.synchronize()  # Makes torch's context current.
        torch_stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        self.check(self.dll.kiln_from_cuda(torch_stream, ctypes.byref(self.stream)))

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.dll.kiln_error(self.stream).decode(errors="replace"))

    def launch(self, kernel: str, *arguments: Argument) -> None:
        self.check(getattr(self.dll, f"launch_{kernel}")(self.stream, *map(to_c, arguments)))

    def sync(self) -> None:
        self.check(self.dll.kiln_sync(self.stream))


def to_c(argument: Argument) -> object:
    if isinstance(argument, float):
        return ctypes.c_float(argument)
    return ctypes.c_int64(argument) if isinstance(argument, int) else ctypes.c_void_p(argument.data_ptr())


def logsumexp(library: Library, x: Tensor) -> Tensor:
    y = x.new_empty(len(x))
    library.launch(f"logsumexp_{TYPE_NAME[x.dtype]}", x, y, *x.shape)
    return y


def softmax(library: Library, x: Tensor) -> Tensor:
    y = torch.empty_like(x)
    library.launch(f"softmax_{TYPE_NAME[x.dtype]}", x, y, *x.shape)
    return y


def layernorm(library: Library, x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    y = torch.empty_like(x)
    library.launch(f"layernorm_{TYPE_NAME[x.dtype]}", x, gain, bias, EPSILON, y, *x.shape)
    return y


def cross_entropy(library: Library, logits: Tensor, label: Tensor) -> Tensor:
    loss = logits.new_empty(len(logits), dtype=torch.float32)
    library.launch(f"cross_entropy_{TYPE_NAME[logits.dtype]}", logits, label, loss, *logits.shape)
    return loss


def searchsorted(library: Library, table: Tensor, queries: Tensor) -> Tensor:
    index = torch.empty_like(queries, dtype=torch.int32)
    library.launch("searchsorted", table, queries, index, len(table), len(queries), False)
    return index


def cumsum(library: Library, x: Tensor) -> Tensor:
    y = torch.empty_like(x)
    library.launch("cumsum", x, y, x.numel() // x.shape[-1], x.shape[-1])
    return y


def ragged_copy(library: Library, x: Tensor, src: Tensor, dst: Tensor, count: Tensor, rows: Tensor) -> Tensor:
    y = x.new_empty(len(rows), x.shape[1])
    library.launch("ragged_copy", x, src, dst, count, y, len(x), len(count), len(y))
    return y


def segment_sum(library: Library, x: Tensor, offset: Tensor) -> Tensor:
    y = x.new_empty(len(offset) - 1, x.shape[1])
    library.launch("segment_sum", x, offset, y, len(x), len(y))
    return y


def paged_decode(library: Library, q: Tensor, keys: Tensor, values: Tensor, pages: Tensor, length: Tensor) -> Tensor:
    o = torch.empty_like(q)
    library.launch("paged_decode", q, keys, values, pages, length, o, *q.shape[:2], len(keys), pages.shape[1])
    return o


def matmul(library: Library, a: Tensor, b: Tensor) -> Tensor:
    c = a.new_empty(len(a), b.shape[1])
    library.launch(f"matmul_{TYPE_NAME[a.dtype]}", a, b, c, *a.shape, b.shape[1])
    return c


def attention(library: Library, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    batch, heads, length, d = q.shape
    o, lse = torch.empty_like(q), q.new_empty(batch, heads, length, dtype=torch.float32)
    library.launch("attention", q, k, v, d**-0.5, o, lse, batch * heads, length, d, causal)
    return o


def attention_backward(
    library: Library, q: Tensor, k: Tensor, v: Tensor, o: Tensor, lse: Tensor, d_o: Tensor, causal: bool
) -> tuple[Tensor, ...]:
    heads, length, d = q.shape
    gradients = tuple(torch.empty_like(q) for _ in range(3))
    library.launch("attention_backward", q, k, v, o, lse, d_o, d**-0.5, *gradients, heads, length, d, causal)
    return gradients


def attention_hog(library: Library, q: Tensor, *rest: Tensor, causal: bool) -> tuple[Tensor, ...]:
    heads, length, d = q.shape
    gradients = tuple(torch.empty_like(q) for _ in range(4))
    library.launch("attention_hog", q, *rest, d**-0.5, *gradients, heads, length, d, causal)
    return gradients


def window_attention(library: Library, q: Tensor, k: Tensor, v: Tensor, window: int) -> Tensor:
    heads, length, d = q.shape
    o = torch.empty_like(q)
    library.launch("window_attention", q, k, v, d**-0.5, window, o, heads, length, d, len(k))
    return o


def linear_gelu(library: Library, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    y = x.new_empty(len(x), len(w))
    library.launch("linear_gelu", x, w, bias, y, *x.shape, len(w))
    return y


def nearfield(library: Library, body: Tensor, count: Tensor, row: Tensor, neighbour: Tensor) -> Tensor:
    field = torch.empty_like(body)
    library.launch("nearfield", body, count, row, neighbour, EPS2, field, *body.shape[:2], len(neighbour))
    return field


# Each is named like its example and its family of workloads.
CALLS: list[Callable[..., object]] = [
    logsumexp,
    softmax,
    layernorm,
    cross_entropy,
    searchsorted,
    cumsum,
    ragged_copy,
    segment_sum,
    paged_decode,
    matmul,
    attention,
    attention_backward,
    attention_hog,
    window_attention,
    linear_gelu,
    nearfield,
]


@cache
def load(compiler: Compiler, example: str, without: str) -> Library:
    return Library(compiler.library(example, without))


def contender(
    compiler: Compiler, call: Callable[..., object], *inputs: Tensor, without: str = "", **options: object
) -> Run:
    library = load(compiler, call.__name__, without)
    return MayFault(partial(call, library, *inputs, **options), library.sync)


def register(add: Add, compiler: Compiler) -> None:
    for call in CALLS:
        add(f"{call.__name__}/*", compiler.name, partial(contender, compiler, call))
    add("nearfield/plain/*", compiler.name, partial(contender, compiler, nearfield, without=r" (chunk|batch) \d+"))
    add("attention_hog/*", f"{compiler.name}_unrelaxed", partial(contender, compiler, attention_hog, without="relaxed"))
    for label, without in (("", SECOND_GRID), ("_unrelaxed", f"{SECOND_GRID}|relaxed")):
        add(
            "attention_hog/*",
            f"({compiler.name}{label} first grid)",
            partial(contender, compiler, attention_hog, without=without),
        )
