"""Checks and times the contenders of one workload."""

import time
from dataclasses import dataclass
from functools import cache
from statistics import median
from typing import Any

import torch
from framework_peers import reset_inductor, uses_inductor
from workload import DEVICE, OwnStream, Result, Run, Workload, describe, is_yardstick, wait_for

ROUNDS = 5
TRIAL_CALLS = 7
HOPELESS = 20  # A contender this many times slower than the best keeps the time of its trial.
REST_S = 0.05  # Before a matrix burst, so that no contender inherits another's power throttling.


@dataclass(frozen=True)
class Settings:
    seed: int
    burst_ms: float
    earlier: dict[str, Result]  # An earlier race's results, whose winning configs are the only ones tried.


@cache
def flush_buffer() -> torch.Tensor:
    return torch.rand(2**26, device=DEVICE)


def flushed_us(run: Run, calls: int) -> float:
    """The flush reads, so it leaves no dirty lines. It also hides the host's launch time."""
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for _ in range(3):  # Lets the host get ahead.
        flush_buffer().sum()
    for start, stop in pairs:
        flush_buffer().sum()
        start.record()
        run()
        stop.record()
    torch.cuda.synchronize()
    wait_for(run, None)
    return float(median(start.elapsed_time(stop) for start, stop in pairs)) * 1e3


def stream_us(run: Run, calls: int) -> float:
    wait_for(run, run())
    start = time.perf_counter()
    for _ in range(calls - 1):
        run()
    wait_for(run, run())
    return (time.perf_counter() - start) / calls * 1e6


def single_us(run: Run, calls: int) -> float:
    return (stream_us if isinstance(run, OwnStream) else flushed_us)(run, calls)


def poison(result: Any) -> None:
    """Spoils the blocks that the allocator hands out next."""
    for out in result if isinstance(result, tuple) else (result,):
        if isinstance(out, torch.Tensor):
            out.fill_(torch.nan if out.is_floating_point() else -1)


def checked_error(run: Run, expected: torch.Tensor, workload: Workload) -> float:
    tolerance = workload.tolerance
    poison(run())
    out = run()
    wait_for(run, out)
    out = workload.sample(out) if workload.sample else out
    out = out if isinstance(out, torch.Tensor) else torch.from_dlpack(out)
    if out.shape != expected.shape:
        raise ValueError(f"shape {tuple(out.shape)}, expected {tuple(expected.shape)}")
    error = float((out != expected).any() if tolerance == 0 else (out - expected).norm() / expected.norm())
    if not error <= tolerance:
        raise ValueError(f"wrong result: error {error:.3g}, tolerance {tolerance:g}")
    return error


def candidates(workload: Workload, peer: str, inputs: tuple[torch.Tensor, ...], settings: Settings) -> dict[str, Run]:
    configs = workload.configs(peer, inputs)
    winner = settings.earlier.get(workload.name, {}).get("peers", {}).get(peer, {}).get("config")
    return {winner: configs[winner]} if winner in configs else configs


def rest(workload: Workload) -> None:
    if workload.ceiling == "matmul":
        time.sleep(REST_S)


def qualify(workload: Workload, configs: dict[str, Run], expected: torch.Tensor | None) -> dict[str, Any]:
    """Finds the fastest config that is right. With nothing expected, all are."""
    tried: dict[str, float | str] = {}
    good = []
    for label, run in configs.items():
        try:
            error = None if expected is None else checked_error(run, expected, workload)
            rest(workload)
            us = single_us(run, TRIAL_CALLS)
            tried[label] = round(us, 1)
            good.append((us, label, error))
        except Exception as failure:
            tried[label] = describe(failure)
    if not good:
        return {"failed": next(iter(tried.values()), "no config fits"), "tried": tried}
    _, label, error = min(good)
    return {"config": label, "error": error, "tried": tried, "rounds_us": [], "stream_rounds_us": []}


def race(workload: Workload, settings: Settings) -> Result:
    if any(map(uses_inductor, workload.peers)):
        reset_inductor()
    torch.cuda.empty_cache()
    torch.manual_seed(settings.seed)
    inputs = workload.inputs()
    expected = workload.reference(*inputs)
    torch.cuda.synchronize()

    peers: dict[str, dict[str, Any]] = {}
    finalists = []
    for peer in workload.peers:
        try:
            configs = candidates(workload, peer, inputs, settings)
        except Exception as failure:
            peers[peer] = {"failed": describe(failure)}
            continue
        entry = peers[peer] = qualify(workload, configs, None if is_yardstick(peer) else expected)
        if "config" in entry:
            calls = max(3, int(settings.burst_ms * 1e3 / max(1, entry["tried"][entry["config"]])))
            finalists.append((entry, configs[entry["config"]], calls))

    trials = [entry["tried"][entry["config"]] for entry, _, _ in finalists]
    for (entry, _, _), us in zip(finalists, trials, strict=True):
        entry["us"] = us
    finalists = [finalist for finalist in finalists if finalist[0]["us"] <= HOPELESS * min(trials)]
    for _ in range(ROUNDS):
        for entry, run, calls in finalists:
            for key, timer in (("rounds_us", single_us), ("stream_rounds_us", stream_us)):
                rest(workload)
                entry[key].append(round(timer(run, calls), 2))
    for entry, _, _ in finalists:
        entry["us"], entry["stream_us"] = median(entry["rounds_us"]), median(entry["stream_rounds_us"])
    targets = {"target": workload.target, "target_us": workload.target_us}
    return {"work": workload.work(*inputs), "ceiling": workload.ceiling, **targets, "peers": peers}
