#!/usr/bin/env python3
"""Checks and times kernels with each pass over loops on, and off. Takes a `kiln` command as race.py's --kiln does."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from kiln_build import KILN, Compiler
from kiln_peer import Argument, Library
from timing import flushed_us
from torch import Tensor
from workload import DEVICE

CALLS = 9


@dataclass(frozen=True)
class Call:
    kernel: str
    inputs: tuple[Tensor, ...]
    expected: Tensor
    sizes: tuple[int, ...]
    tolerance: float = 1e-4


@dataclass(frozen=True)
class Case:
    passes: tuple[str, ...]  # Each is turned off in turn.
    label: str
    example: str
    make: Callable[[], Call]


def rand(*shape: int) -> Tensor:
    return torch.rand(shape, device=DEVICE)


def search(n: int) -> Call:
    table, queries = rand(n).sort().values, rand(2**24)
    expected = torch.searchsorted(table, queries, out_int32=True)
    return Call("searchsorted", (table, queries), expected, (n, len(queries), False), 0)


def sums(kernel: str, axis: int, m: int, n: int) -> Call:
    x = rand(m, n)
    return Call(kernel, (x,), x.sum(axis, dtype=torch.float64).float(), (m, n))


def runs(kernel: str, count: int, last_share: float) -> Call:
    x = rand(2**26)
    start = (torch.arange(count + 1, device=DEVICE) * int(len(x) * (1 - last_share) / count)).int()
    start[-1] = len(x)
    run = torch.repeat_interleave(start.diff().long())
    totals = x.new_zeros(count, dtype=torch.float64).index_add_(0, run, x.double()).float()
    return Call(kernel, (x, start), totals if kernel == "run_sum" else x + run, (len(x), count))


def product(m: int, n: int, k: int) -> Call:
    a, b = (rand(m, k) - 0.5).bfloat16(), (rand(k, n) - 0.5).bfloat16()
    return Call("matmul_bf16", (a, b), (a.double() @ b.double()).bfloat16(), (m, k, n), 1e-2)


def row_by_row(steps: int, n: int) -> Call:
    x = rand(steps, n)
    return Call("row_by_row", (x,), 2 * x, (steps, n))


def recurrence(steps: int, n: int) -> Call:
    x = rand(steps, n)
    h = torch.zeros_like(x[0])
    for row in x:
        h = torch.tanh(h + row)
    return Call("recurrence", (x,), h, (steps, n))


def cases() -> Iterator[Case]:
    for bits in (10, 20, 26):
        passes = "fuse-grids", "tabulate-loads", "unroll-scans"
        yield Case(passes, f"2^24 queries in 2^{bits}", "searchsorted", partial(search, 2**bits))
    own, split = "loop_passes", ("split-reductions",)
    yield Case(("unroll-scans",), "4096 recurrences of 4096 steps", own, partial(recurrence, 4096, 4096))
    yield Case(("batch-scans",), "1024 steps of 16384 elements", own, partial(row_by_row, 1024, 16384))
    yield Case(split, "the sum of one row of 1 GiB", own, partial(sums, "row_sum", 1, 1, 2**28))
    yield Case(split, "the sums of 64 columns, 1 GiB", own, partial(sums, "column_sum", 0, 2**22, 64))
    for kernel in ("run_sum", "run_offset"):
        yield Case(split, f"{kernel}, 1000 runs, one holding half", own, partial(runs, kernel, 1000, 0.5))
        yield Case(split, f"{kernel}, 30000 even runs", own, partial(runs, kernel, 30000, 0))
    for shape in ((256, 256, 2**16), (1024, 1024, 2**14), (512, 512, 2048)):
        yield Case(split, f"matmul {'x'.join(map(str, shape))}", "matmul", partial(product, *shape))


def checked_us(library: Library, call: Call) -> float:
    out = torch.full_like(call.expected, -1)
    arguments: tuple[Argument, ...] = (*call.inputs, out, *call.sizes)
    run = partial(library.launch, call.kernel, *arguments)
    run()
    library.sync()
    error = float((out.double() - call.expected).norm() / call.expected.double().norm())
    if not error <= call.tolerance:
        raise ValueError(f"{call.kernel}: wrong result, with an error of {error:.3g}")
    return flushed_us(run, CALLS)


def main(spec: str) -> None:
    def compiler(off: str) -> Compiler:
        return Compiler.parse(f"{spec},--disable {off}" if off else spec)

    builds = list({(off, case.example) for case in cases() for off in ("", *case.passes)})
    with ThreadPoolExecutor() as pool:
        paths = dict(zip(builds, pool.map(lambda build: compiler(build[0]).library(build[1]), builds), strict=True))
    for case in cases():
        call = case.make()
        on = checked_us(Library(paths["", case.example]), call)
        for name in case.passes:
            off = checked_us(Library(paths[name, case.example]), call)
            print(f"{name:17} {case.label:40} on {on:8.1f} us  off {off:8.1f} us  {off / on:6.2f}x", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else KILN)
