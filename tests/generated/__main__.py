"""Generates programs from seeds, and compares each pass and target with the interpreter."""

import argparse
import shlex
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cases
from grow.kernel import generate
from grow.program import SCALES
from judge import is_rightly_refused, judge
from shrink import shrink

STEPS = "passes,cpu,sim-sm_90a,sim-sm_80,metal"
OTHER_STEPS = "cpu-portable,cuda-sm_90a,cuda-sm_80,pooled,ptx-sm_90a,ptx-sm_80"
BATCHES = {"small": 50, "medium": 40, "large": 10}


def describe(program, failure):
    values = " ".join(f"{name}={value}" for name, (_, value) in program.scalars.items())
    odd = [f"{array.name} shifted by {array.shift}" for array in program.arrays if array.shift]
    odd += [f"{program.processors} processors"] * bool(program.processors)
    lines = [f"{failure.step}: {failure.detail}".strip(), " ".join([*program.flags, values]), ", ".join(odd)]
    return "".join(f"// {line}\n" for line in "\n".join(lines).splitlines() if line.strip())


def check(options, seeds):
    """Gives what to count, and a line for each failure."""
    counts, lines = Counter(), []
    programs = [generate(seed, f"k{seed}", options.scale) for seed in seeds]
    for program, records in zip(programs, cases.run(programs, options.steps, options.runner), strict=True):
        failure, name = judge(program, records), program.kernel
        counts["failed" if failure else "discarded" if len(records) == 1 else "agreed"] += 1
        if not failure and len(records) > 1:
            counts.update("after passes" if "/" in record.step else f"on {record.step}" for record in records[1:])
            counts["refused by metal"] += any(is_rightly_refused(program, record) for record in records)
            counts["faulting"] += records[0].status == "fault"
        if failure and options.shrink:
            program, failure = shrink(program, failure, options.runner)
        if failure:
            lines.append(f"{name} {describe(program, failure)}{program.text * options.shrink}")
        if failure and options.save:
            (options.save / name).mkdir(parents=True, exist_ok=True)
            cases.write(program, options.save / name)
    return counts, lines


def summary(counts):
    return ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))


def seed_list(text):
    first, _, end = text.partition("..")
    return list(range(int(first), int(end) if end else int(first) + 1))


def step_list(text):
    for step in text.split(","):
        if step not in f"{STEPS},{OTHER_STEPS}".split(","):
            raise argparse.ArgumentTypeError(f"there is no step '{step}'")
    return text.split(",")


def main():
    parser = argparse.ArgumentParser(prog="tests/generated", description=__doc__)
    parser.add_argument("seeds", type=seed_list, nargs="+", help="SEED, or FIRST..END")
    parser.add_argument(
        "--steps",
        type=step_list,
        default=STEPS,
        help=f"by default {STEPS}; also {OTHER_STEPS}; the last two only compile",
    )
    parser.add_argument("--scale", choices=SCALES, default="medium", help="of the programs and their arrays")
    parser.add_argument("--shrink", action="store_true", help="make each failing program small, and print it")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each failing program, with its arguments")
    parser.add_argument("--progress", type=Path, metavar="FILE", help="keep the counts so far there")
    parser.add_argument("--show", action="store_true", help="only print the programs")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--runner", type=shlex.split, default=[cases.RUNNER], metavar="COMMAND")
    options = parser.parse_args()
    seeds, totals = [seed for group in options.seeds for seed in group], Counter()
    if options.show:
        return print(*(generate(seed, f"k{seed}", options.scale).text for seed in seeds), sep="\n")
    size = BATCHES[options.scale]
    with ProcessPoolExecutor(options.jobs) as pool:
        for counts, lines in pool.map(
            partial(check, options), [seeds[i : i + size] for i in range(0, len(seeds), size)]
        ):
            totals += counts
            print(*lines, sep="", end="", flush=True)
            if options.progress:
                options.progress.write_text(summary(totals) + "\n")
    print(summary(totals))
    return int(totals["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
