#!/usr/bin/env python3
"""Checks and times Kiln beside its peers, prints a table and writes JSON. bench/README.md has the method.

race.py --list
race.py --jobs 16 --json all.json
race.py 'ceiling/*' 'softmax/*' --peers kiln,triton
race.py 'softmax/*' --peers kiln --kiln build/bin/kiln --kiln 'unchecked=build/bin/kiln,--unchecked'
"""

import argparse
import json
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import report
import timing
import torch
from framework_peers import reset_inductor, uses_inductor
from kiln_build import KILN, Compiler
from lineup import Lineup, family
from overheads import overheads
from workload import Result, describe, is_kiln

SPAWN = multiprocessing.get_context("spawn")


def precompile(lineup: Lineup, name: str, peer: str, settings: timing.Settings) -> None:
    """In a child process: fills a peer's caches on disk. The race meets any failure again, and records it."""
    with suppress(Exception):
        if uses_inductor(peer):
            reset_inductor()
        workload = lineup.workloads[name]
        for run in timing.candidates(workload, peer, workload.inputs(), settings).values():
            with suppress(Exception):
                run()
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def measure(lineup: Lineup, name: str, settings: timing.Settings) -> tuple[Result, bool]:
    """In a child process: gives the result, and whether this process can still use the GPU."""
    start = time.perf_counter()
    try:
        workload = lineup.workloads.get(name)
        result = timing.race(workload, settings) if workload else overheads(lineup)[name]()
    except Exception as error:
        result = {"failed": describe(error)}
    result["wall_s"] = round(time.perf_counter() - start, 1)
    try:
        torch.cuda.synchronize()
    except Exception:
        return result, False
    return result, True


def prepare(lineup: Lineup, names: list[str], settings: timing.Settings, jobs: int, timeout: float) -> None:
    """Builds Kiln's libraries and, given jobs, the peers' kernels, all at once."""
    entries = [
        (name, peer) for name in reversed(names) if name in lineup.workloads for peer in lineup.workloads[name].peers
    ]
    builds = {(c, family(name)) for name, peer in entries for c in lineup.compilers if c.name == peer}
    tasks = [
        (lineup, n, peer, settings) for n, peer in entries if peer.startswith(("triton", "cupy")) or uses_inductor(peer)
    ]
    with ThreadPoolExecutor() as threads:
        for compiler, example in builds:
            threads.submit(compiler.library, example)
        if jobs and tasks:
            with SPAWN.Pool(min(jobs, len(tasks))) as pool:
                pool.starmap_async(precompile, tasks, chunksize=1).wait(timeout)


def results(
    lineup: Lineup, names: list[str], settings: timing.Settings, timeout: float
) -> Iterator[tuple[str, Result]]:
    """Measures in a child process, which is replaced if it hangs or loses its CUDA context."""
    pending = list(names)
    while pending:
        with SPAWN.Pool(1) as child:
            healthy = True
            while pending and healthy:
                name = pending.pop(0)
                try:
                    result, healthy = child.apply_async(measure, (lineup, name, settings)).get(timeout)
                except multiprocessing.TimeoutError:
                    result, healthy = {"failed": f"hung or crashed: no answer in {timeout:g} s"}, False
                yield name, result


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], help="workload names, shell-style")
    add("--peers", default=(), type=lambda names: tuple(names.split(",")), help="race only these contenders")
    add("--kiln", action="append", metavar="[LABEL=]PATH[,FLAGS][,VAR=VALUE]", help="a kiln command; may be repeated")
    add("--contenders", action="append", default=[], type=Path, metavar="FILE.py", help="a module of more contenders")
    add("--configs-from", type=Path, metavar="FILE.json", help="try only the configs that won in these results")
    add("--json", type=Path, help="results file, rewritten after every workload")
    add("--list", action="store_true", help="print the selected workloads and stop")
    add("--jobs", type=int, default=0, help="first fill the peers' compile caches with this many processes")
    add("--timeout", type=float, default=120, help="seconds for one workload, and for --jobs")
    add("--burst-ms", type=float, default=20, help="GPU work for each contender in each round")
    add("--seed", type=int, default=0)
    return parser


def main() -> None:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("TRITON_CACHE_DIR", os.path.expanduser("~/.triton/cache"))  # Else inductor moves it mid-run.
    parser = argument_parser()
    args = parser.parse_args()
    specs = args.kiln or [KILN]
    needs_kiln = not args.peers or any(map(is_kiln, args.peers))
    try:
        compilers = tuple(map(Compiler.parse, specs)) if needs_kiln else ()
        lineup = Lineup(compilers, tuple(path.resolve(strict=True) for path in args.contenders), args.peers)
        earlier = json.loads(args.configs_from.read_text())["results"] if args.configs_from else {}
    except (OSError, ValueError, KeyError) as error:
        parser.error(describe(error))
    settings = timing.Settings(args.seed, args.burst_ms, earlier)

    # Overheads go first: a compile is cold only if the process has not met the kernel.
    entered = [name for name, workload in lineup.workloads.items() if workload.peers or args.list]
    names = [name for name in (*overheads(lineup), *entered) if any(fnmatchcase(name, p) for p in args.patterns)]
    if not names:
        parser.error("no workload matches")
    if args.list:
        print("\n".join(names))
        return

    start = time.perf_counter()
    prepare(lineup, names, settings, args.jobs, args.timeout)
    print(f"compiled in {time.perf_counter() - start:.0f} s", flush=True)
    record = {**report.machine(), "seed": args.seed, "burst_ms": args.burst_ms, "results": {}}
    for name, result in results(lineup, names, settings, args.timeout):
        record["results"][name] = result
        print(report.progress(name, result), flush=True)
        if args.json:
            args.json.write_text(json.dumps(record, indent=1))
    print(record["card"], report.table(record["results"]), sep="\n")


if __name__ == "__main__":
    main()
