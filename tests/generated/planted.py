"""Plants each fault in a copy of one of the compiler's files, and looks for the first seed that finds it."""

import subprocess
import sys

import cases
from grow.kernel import generate
from judge import judge

BUILD = cases.RUNNER.parents[1]
STEPS = ["passes", "sim-sm_90a"]
BATCH, MOST_SEEDS = 20, 3000

# What is wrong, the file, its text, and what replaces that.
FAULTS = [
    (
        "fusion: passes over different ranges",
        "compiler/passes/fuse_passes.c",
        "if (!same_range(first, second))",
        "if (false)",
    ),
    (
        "fusion: a running sum is not rescaled",
        "codegen/lower/reduce.c",
        "part = tile_rescale(l, part,",
        "tile_rescale(l, part,",
    ),
    (
        "fusion: grids that depend on each other",
        "compiler/passes/fuse_grids.c",
        "return conflict.write ?",
        "return false ?",
    ),
    (
        "masking: one index too many",
        "codegen/lower/loops.c",
        "live = build_binary(b, OP_LT,",
        "live = build_binary(b, OP_LE,",
    ),
    (
        "masking: every block takes a row's ends",
        "codegen/lower/loops.c",
        "count), range->owns_edges)",
        "count), const_bool(b->fn, true))",
    ),
    (
        "barriers: none between steps",
        "codegen/schedule/plans/place_barriers.c",
        "if (op->kind != OP_IF && op->kind != OP_GRID)",
        "if (false)",
    ),
    (
        "barriers: none after a read",
        "codegen/schedule/plans/place_barriers.c",
        "(op_has(a, WRITES) || op_has(b, WRITES))",
        "op_has(a, WRITES)",
    ),
    (
        "splitting: the last chunk is whole",
        "codegen/schedule/split/split_regular.c",
        "OP_MIN, length, build_binary(b, OP_SUB, extent, done)",
        "OP_MIN, length, extent",
    ),
    (
        "splitting: chunks start at 0",
        "codegen/schedule/split/split_regular.c",
        "OP_ADD, loop_lo(loop), done",
        "OP_MAX, done, done",
    ),
]


def plant(path, old, new):
    text = (cases.ROOT / path).read_text()
    assert text.count(old) == 1, f"{path} no longer has '{old}' once"
    (BUILD / "planted.c").write_text(text.replace(old, new))
    subprocess.run(["cmake", "--build", BUILD, "--target", "run_cases_planted"], check=True, stdout=subprocess.DEVNULL)


def first_failure():
    """Of a program that the true compiler gets right."""
    for first in range(0, MOST_SEEDS, BATCH):
        programs = [generate(seed, f"k{seed}") for seed in range(first, first + BATCH)]
        results = cases.run(programs, STEPS, [cases.RUNNER.with_name("run_cases_planted")])
        for seed, (program, records) in enumerate(zip(programs, results, strict=True), first):
            failure = judge(program, records)
            if failure and not judge(program, *cases.run([program], STEPS)):
                return f"seed {seed}, {failure.step}: {failure.detail.splitlines()[0]}"
    return None


def main(words):
    missed = 0
    for name, *patch in FAULTS:
        if all(word in name for word in words):
            plant(*patch)
            found = first_failure()
            print(f"{name}: {found or 'MISSED'}", flush=True)
            missed += not found
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
