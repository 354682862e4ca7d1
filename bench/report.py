"""Describes the machine, and lays results out as a Markdown table."""

import importlib.metadata
import subprocess
import time
from fnmatch import fnmatchcase
from typing import Any

from workload import Result, describe, is_kiln, is_yardstick

CEILING_SOURCE = {"copy": "ceiling/copy", "read": "ceiling/read", "matmul": "matmul/*"}
RATE_UNITS = {"matmul": (1e12, "TFLOP/s"), "pairs": (1e9, "Gpair/s")}
PACKAGES = ("torch", "triton", "jax", "cupy-*", "nvidia-cublas*", "nvidia-cudnn*")
COLUMNS = ("workload", "microseconds", "best", "rate", "of ceiling", "best peer / Kiln", "target")


def machine() -> dict[str, Any]:
    query = "name,driver_version,memory.total,power.limit,clocks.max.sm"
    try:
        card = subprocess.check_output(["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader"], text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        card = describe(error)
    versions = {
        package.name: package.version
        for package in importlib.metadata.distributions()
        if any(fnmatchcase(package.name, pattern) for pattern in PACKAGES)
    }
    return {"card": card.strip(), "versions": versions, "date": time.strftime("%Y-%m-%d")}


def times(result: Result) -> dict[str, float]:
    """Of the contenders that gave the right answer."""
    return {peer: r["us"] for peer, r in result.get("peers", {}).items() if "us" in r and not is_yardstick(peer)}


def ratio_cells(result: Result) -> list[str]:
    us = times(result)
    best_peer = min((time for peer, time in us.items() if not is_kiln(peer)), default=None)
    ratios = {peer: best_peer / time for peer, time in us.items() if is_kiln(peer) and best_peer}
    shown = ", ".join(f"{'' if peer == 'kiln' else peer + ' '}{ratio:.3f}" for peer, ratio in ratios.items())
    if most_us := result.get("target_us"):
        verdict = "" if "kiln" not in us else " met" if us["kiln"] <= most_us else " MISSED"
        return [shown, f"{most_us:g} µs{verdict}"]
    target = result.get("target")
    verdict = "" if "kiln" not in ratios or not target else " met" if ratios["kiln"] >= target else " MISSED"
    return [shown, f"{target:.2f}{verdict}" if target else ""]


def row(name: str, result: Result, rate: float | None, ceiling: float | None) -> list[str]:
    if "peers" not in result:
        figures = (f"{k} {v:.2f}" if isinstance(v, float) else f"{k} {v}" for k, v in result.items() if k != "wall_s")
        return [name, " ".join(", ".join(figures).split())[:200]]
    shown = ", ".join(f"{peer} {r['us']:.1f}" if "us" in r else f"{peer} FAILED" for peer, r in result["peers"].items())
    if rate is None:
        return [name, shown]
    us = times(result)
    scale, unit = rate_unit(result)
    return [
        name,
        shown,
        min(us, key=us.__getitem__),
        f"{rate / scale:.0f} {unit}",
        f"{rate / ceiling:.2f} {result['ceiling']}" if ceiling else "",
        *ratio_cells(result),
    ]


def best_rates(results: dict[str, Result]) -> dict[str, float]:
    return {name: r["work"] / min(times(r).values()) * 1e6 for name, r in results.items() if times(r)}


def measured_ceilings(results: dict[str, Result]) -> dict[str, float | None]:
    rates = best_rates(results)
    return {
        kind: max((rate for name, rate in rates.items() if fnmatchcase(name, source)), default=None)
        for kind, source in CEILING_SOURCE.items()
    }


def rate_unit(result: Result) -> tuple[float, str]:
    return RATE_UNITS.get(result["ceiling"], (1e9, "GB/s"))


def table(results: dict[str, Result]) -> str:
    rates, ceilings = best_rates(results), measured_ceilings(results)
    rows = [list(COLUMNS), ["---"] * len(COLUMNS)]
    rows += [row(name, r, rates.get(name), ceilings.get(r.get("ceiling", ""))) for name, r in results.items()]
    return "\n".join(f"| {' | '.join(cells + [''] * (len(COLUMNS) - len(cells)))} |" for cells in rows)


def progress(name: str, result: Result) -> str:
    """Says enough that a race that is cut short still tells its figures, and why a contender failed."""
    failures = [f"\n  {peer}: {r['failed']}" for peer, r in result.get("peers", {}).items() if "failed" in r]
    return f"{name} ({result.get('wall_s', '?')} s): {row(name, result, None, None)[1]}{''.join(failures)}"
