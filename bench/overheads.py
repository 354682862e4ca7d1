"""Costs on the host: compiling a kernel, and launching one. Each gives {figure: value}."""

import importlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from framework_peers import by_jax, by_triton, compiled
from kiln_build import ROOT, Compiler, example_path
from lineup import Lineup
from workload import Result, Run, Workload, wait_for
from workloads import randn

TRITON_COMPILES = {
    "softmax": ("softmax/bf16/4096", "triton", "rows=1 warps=4"),
    "matmul": ("matmul/bf16/4096x4096x4096", "triton", "bm=128 bn=256 bk=64 warps=8 stages=3"),
    "matmul_tma": ("matmul/bf16/4096x4096x4096", "triton_tma", "bm=128 bn=256 bk=64 warps=8 stages=4 halves=True"),
    "attention": ("attention/bf16/d128/causal", "triton", "bm=128 bn=128 warps=8 stages=3"),
}
KILN_COMPILES = {
    "softmax": "T=bf16 M=65536 N=4096",
    "matmul": "T=bf16 M=4096 N=4096 K=4096",
    "attention": "H=64 S=4096 D=128 CAUSAL=true",
}


def triton_compile(workload: Workload, peer: str, config: str) -> Result:
    """One Triton config with an empty cache, in a process that has already run another kernel.
    compile_ms is source to cubin; first_call_ms adds building the launch stub and loading."""
    knobs = importlib.import_module("triton").knobs
    by_triton("tiny")(randn(32), randn(32))()
    run = workload.configs(peer, workload.inputs())[config]
    events: list[dict[str, Any]] = []
    with tempfile.TemporaryDirectory() as empty, knobs.cache.scope(), knobs.compilation.scope():
        knobs.cache.dir = empty
        knobs.compilation.listener = lambda **event: events.append(event)
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        elapsed = time.perf_counter() - start
    if [event["cache_hit"] for event in events] != [False]:
        raise RuntimeError("the compile was not cold")
    times = events[0]["times"]
    ptxas_us = dict(times.lowering_stages)["cubin"]
    return {"compile_ms": times.total / 1e3, "first_call_ms": elapsed * 1e3, "ptxas_ms": ptxas_us / 1e3}


def kiln_compile(compiler: Compiler) -> Result:
    """Source to PTX in a new process: for the calls that Triton compiles, and for all types and variants."""

    def milliseconds(example: str, *flags: str) -> float:
        start = time.perf_counter()
        compiler.run("emit", example_path(example), "--as", "ptx", "--arch", "sm_90a", *flags)
        return (time.perf_counter() - start) * 1e3

    figures = {}
    for example, values in KILN_COMPILES.items():
        flags = [f"--for={value}" for value in values.split()]
        figures[f"{example}_ms"] = statistics.median(milliseconds(example, *flags) for _ in range(3))
        figures[f"{example}_all_ms"] = milliseconds(example)
    return figures


def python_launch(contender: Callable[..., Run], batch: int = 200, batches: int = 51) -> Result:
    """Host time to enqueue one 32-element kernel. A batch is too short to fill the queue."""
    run = contender(randn(32), randn(32))
    samples = []
    for _ in range(batches):
        wait_for(run, run())
        start = time.perf_counter()
        for _ in range(batch):
            run()
        samples.append((time.perf_counter() - start) / batch * 1e6)
    return {"host_us": statistics.median(samples)}


def c_launch(compiler: Compiler, figure: str) -> Result:
    """launch_overhead.c times Kiln's launches and bare ones in turn. `figure` says which is reported as host_us."""
    library = compiler.library("logsumexp")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "launch")
        inputs = [ROOT / "bench/launch_overhead.c", library, f"-I{library.parent}", f"-I{ROOT / 'runtime'}"]
        subprocess.run([os.environ.get("CC", "cc"), "-O2", *map(str, inputs), "-ldl", "-o", program], check=True)
        figures = json.loads(subprocess.check_output([program]))
    over_bare = {"over_bare_us": figures["overhead_us"]} if figure == "kiln_us" else {}
    return {"host_us": figures[figure], **over_bare}


def overheads(lineup: Lineup) -> dict[str, Callable[[], Result]]:
    found: dict[str, Callable[[], Result]] = {}
    for label, (name, peer, config) in TRITON_COMPILES.items():
        if peer in lineup.workloads[name].peers:
            found[f"overhead/compile/{label}"] = partial(triton_compile, lineup.workloads[name], peer, config)
    for compiler in lineup.compilers:
        if lineup.includes(compiler.name):
            found[f"overhead/compile/{compiler.name}"] = partial(kiln_compile, compiler)
            found.setdefault("overhead/launch/cuLaunchKernel", partial(c_launch, compiler, "bare_us"))
            found[f"overhead/launch/{compiler.name}"] = partial(c_launch, compiler, "kiln_us")
    launchers = {
        "torch": lambda x, y: partial(torch.add, x, 1, out=y),
        "triton": by_triton("tiny"),
        "compile": compiled(lambda x, y: x + y),
        "jax": by_jax(lambda jax, x, y: x + y),
    }
    for peer, contender in launchers.items():
        if lineup.includes(peer):
            found[f"overhead/launch/{peer}"] = partial(python_launch, contender)
    return found
