#!/usr/bin/env python3
"""Plots each sweep in a race's results as FOLDER/FAMILY.svg, beside the peers and the ceiling. It needs Matplotlib.

plot.py sweep.json docs/plots
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import report
from workload import Result


def plot(family: str, shapes: dict[str, Result], ceilings: dict[str, float | None], path: Path) -> None:
    first = next(iter(shapes.values()))
    scale, unit = report.rate_unit(first)
    figure, axes = plt.subplots(figsize=(10, 2.8 + 0.06 * max(map(len, shapes))), layout="constrained")
    for peer in sorted(
        {peer for result in shapes.values() for peer in report.times(result)}, key=lambda p: p != "kiln"
    ):
        rates = [r["work"] / report.times(r).get(peer, float("nan")) * 1e6 / scale for r in shapes.values()]
        axes.plot(list(shapes), rates, marker="o", markersize=4, linestyle="", label=peer)
    if first["ceiling"] != "matmul" and (ceiling := ceilings.get(first["ceiling"])):
        axes.axhline(ceiling / scale, color="grey", linestyle="--", label=f"{first['ceiling']} ceiling")
    axes.set(title=family, ylabel=unit, ylim=(0, None))
    axes.tick_params("x", labelrotation=90, labelsize=8)
    axes.grid(alpha=0.2)
    figure.legend(loc="outside right upper")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    results = json.loads(args.results.read_text())["results"]
    sweeps: dict[str, dict[str, Result]] = defaultdict(dict)
    for name, result in results.items():
        family, is_sweep, shape = name.partition("/sweep/")
        if is_sweep and report.times(result):
            sweeps[family][shape] = result
    if not sweeps:
        parser.error(f"{args.results} holds no sweep")
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln"})
    args.folder.mkdir(parents=True, exist_ok=True)
    for family, shapes in sweeps.items():
        plot(family, shapes, report.measured_ceilings(results), args.folder / f"{family}.svg")


if __name__ == "__main__":
    main()
