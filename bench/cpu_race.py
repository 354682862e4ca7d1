#!/usr/bin/env python3
"""Races Kiln's CPU code beside PyTorch, NumPy's OpenBLAS and OpenMP, on the same threads, and prints a table.

Results are checked against the peer's. Each time is the median of rounds in which the two take turns.
"""

import argparse
import ctypes
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from statistics import median

import nearfield_problem
import torch
import torch.nn.functional as F
from kiln_build import ROOT, example_path
from kiln_peer import Argument, to_c
from torch import Tensor

KILN = os.environ.get("KILN", str(ROOT / "build" / "bin" / "kiln"))
KILN_CPU = 3
ELEMENTS = 2**24
ROUNDS = 7
REST_S = 0.15  # Lets the other side's threads stop spinning.
WARMING_S = 0.15  # Threads that have just woken may share a core at first.
FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Race:
    name: str
    peer_name: str
    peer: Callable[[], Tensor]
    kiln: Callable[[], Tensor]
    tolerance: float = 1e-5


@cache
def load(source: Path) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    flags = ["--target", "cpu", "--cpu", os.environ.get("KILN_CPU", "native"), "--shared"]
    subprocess.run([KILN, "build", source, *flags, "-o", Path(FOLDER.name, source.stem)], check=True)
    library, stream = ctypes.CDLL(str(Path(FOLDER.name, f"lib{source.stem}.so"))), ctypes.c_void_p()
    library.kiln_error.restype = ctypes.c_char_p
    if library.kiln_open(KILN_CPU, 0, ctypes.byref(stream)):
        raise RuntimeError(library.kiln_error(stream))
    return library, stream


def kiln(source: Path, kernel: str, inputs: list[Argument], like: Tensor, sizes: list[int]) -> Callable[[], Tensor]:
    """Like the peers, a call allocates its output."""

    def run() -> Tensor:
        library, stream = load(source)
        out = torch.empty_like(like)
        arguments = map(to_c, [*inputs, out, *sizes])
        if getattr(library, f"launch_{kernel}")(stream, *arguments) or library.kiln_sync(stream):
            raise RuntimeError(library.kiln_error(stream))
        return out

    return run


def row_races() -> Iterator[Race]:
    for type_name, dtype, tolerance in (("f32", torch.float32, 1e-5), ("bf16", torch.bfloat16, 1e-2)):
        for n in (16, 128, 4096):
            x = torch.randn(ELEMENTS // n, n, dtype=dtype) * 3
            gain, bias, label = x[0].clone(), x[1].clone(), torch.randint(n, (len(x),))
            rows: dict[str, tuple[Callable[[], Tensor], list[Argument], Tensor]] = {
                "logsumexp": (partial(torch.logsumexp, x, -1), [x], x[:, 0].clone()),
                "softmax": (partial(torch.softmax, x, -1), [x], x),
                "layernorm": (partial(F.layer_norm, x, (n,), gain, bias), [x, gain, bias, 1e-5], x),
                "cross_entropy": (partial(F.cross_entropy, x, label, reduction="none"), [x, label], label.float()),
            }
            for op, (peer, inputs, like) in rows.items():
                ours = kiln(example_path(op), f"{op}_{type_name}", inputs, like, [*x.shape])
                yield Race(f"{op}/{type_name}/{n}", "PyTorch", peer, ours, tolerance)


def scan_races() -> Iterator[Race]:
    for n in (4096, ELEMENTS):
        x = torch.randn(ELEMENTS // n, n)
        ours = kiln(example_path("cumsum"), "cumsum", [x], x, [*x.shape])
        yield Race(f"cumsum/f32/{n}", "PyTorch", partial(torch.cumsum, x, -1), ours, 1e-3)
    for n in (1024, 2**20):
        table, queries = torch.randn(n).sort().values, torch.randn(ELEMENTS // 16)
        ours = kiln(example_path("searchsorted"), "searchsorted", [table, queries], queries.int(), [n, len(queries), 0])
        yield Race(f"searchsorted/f32/{n}", "PyTorch", partial(torch.searchsorted, table, queries), ours, 0)


def numpy_product(a: Tensor, b: Tensor) -> Tensor:
    return torch.from_numpy(a.numpy() @ b.numpy())


def product_races() -> Iterator[Race]:
    for m, n in ((1024, 1024), (8, 2048)):
        a, b = torch.randn(m, n), torch.randn(n, n)
        ours = kiln(ROOT / "bench" / "cpu" / "product.tile", "product", [a, b], a, [m, n, n])
        yield Race(f"matmul/f32/{m}x{n}x{n}", "OpenBLAS", partial(numpy_product, a, b), ours)
    q, k, v = (torch.randn(8, 512, 64, dtype=torch.bfloat16) for _ in range(3))
    peer = partial(F.scaled_dot_product_attention, *(x[None].float() for x in (q, k, v)))
    out = torch.empty_like(q)
    attend = kiln(example_path("attention"), "attention", [q, k, v, 0.125, out], q[..., 0].float(), [*q.shape, 0])
    yield Race("attention/bf16/8x512x64", "PyTorch f32", peer, lambda: (attend(), out)[1], 1e-2)


def nearfield_races() -> Iterator[Race]:
    problem = nearfield_problem.generate(n=20_000)
    body = torch.cat([torch.from_numpy(problem.positions), torch.from_numpy(problem.masses)[..., None]], -1)
    count = torch.from_numpy(problem.mask).sum(1).int()
    row, neighbour = torch.from_numpy(problem.offsets), torch.from_numpy(problem.neighbours)
    inputs: list[Argument] = [body, count, row, neighbour, problem.softening**2]
    path = Path(FOLDER.name, "openmp.so")
    flags = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC", "-c"]
    compiler = os.environ.get("CC", "cc")
    subprocess.run([compiler, *flags, ROOT / "bench" / "cpu" / "nearfield_openmp.c", "-o", f"{path}.o"], check=True)
    # Linked without -ffast-math, which would flush subnormals in the whole process.
    subprocess.run([compiler, "-shared", "-fopenmp", f"{path}.o", "-o", path], check=True)

    def peer() -> Tensor:
        field = torch.zeros_like(body)
        ctypes.CDLL(str(path)).nearfield(*map(to_c, [*inputs, field, *body.shape[:2]]))
        return field

    ours = kiln(example_path("nearfield"), "nearfield", inputs, body, [*body.shape[:2], len(neighbour)])
    yield Race("nearfield/20000", "OpenMP", peer, ours, 1e-4)


def milliseconds(run: Callable[[], Tensor]) -> float:
    time.sleep(REST_S)
    warm = time.perf_counter() + WARMING_S
    while time.perf_counter() < warm:
        run()
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def report(race: Race) -> str:
    expected = race.peer().double()
    error = float((race.kiln().double() - expected).norm() / expected.norm())
    if not error <= race.tolerance:
        raise ValueError(f"{race.name}: wrong result: error {error:.3g}")
    rounds = [(milliseconds(race.peer), milliseconds(race.kiln)) for _ in range(ROUNDS)]
    peer, ours = (median(times) for times in zip(*rounds, strict=True))
    return f"| {race.name} | {race.peer_name} {peer:.1f} | {ours:.1f} | {peer / ours:.2f} |"


def keep_freed_memory() -> None:
    """Otherwise each large output is mapped anew, and its page faults take longer than the kernel."""
    trim_threshold, mmap_max = -1, -4  # From glibc's malloc.h.
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workload names, shell-style")
    patterns = parser.parse_args().patterns
    keep_freed_memory()
    threads = len(os.sched_getaffinity(0))
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    print(
        f"{threads} threads, PyTorch {torch.__version__}\n| workload | peer, ms | Kiln, ms | ratio |\n|---|---|---|---|"
    )
    for races in (row_races, scan_races, product_races, nearfield_races):
        for race in races():
            if any(fnmatchcase(race.name, pattern) for pattern in patterns):
                print(report(race), flush=True)


if __name__ == "__main__":
    main()
