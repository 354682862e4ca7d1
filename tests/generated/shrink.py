"""Makes a failing program small, by editing its tree of choices for as long as it fails in the same way."""

from dataclasses import replace

import cases
from grow.choices import Part
from grow.kernel import generate
from judge import judge

BATCH = 8


def descendants(part):
    for inner in part.parts:
        yield inner
        yield from descendants(inner)


def structural_edits(part):
    """Of the part itself: the simplest of its kind, one of its kind from inside it, and a list with an item less."""
    if part.parts or any(part.numbers):
        yield Part(part.label)
    yield from (inner for inner in descendants(part) if inner.label == part.label)
    for i in range(len(part.parts) * part.label.endswith(" list")):
        yield replace(part, parts=part.parts[:i] + part.parts[i + 1 :])


def smaller_numbers(part):
    for i, number in enumerate(part.numbers):
        for smaller in sorted({0, number // 2, number - 1} if 0 < number < 100 else {0} - {number}):
            yield replace(part, numbers=[*part.numbers[:i], smaller, *part.numbers[i + 1 :]])


def everywhere(edits, part):
    """Outer parts first."""
    yield from edits(part)
    for i, inner in enumerate(part.parts):
        for edited in everywhere(edits, inner):
            yield replace(part, parts=[*part.parts[:i], edited, *part.parts[i + 1 :]])


def weight(program):
    return len(program.text) + 20 * len(program.flags), sum(dim.size for dim in program.dims) + bool(program.processors)


def shrink(program, failure, command):
    """Gives the smallest program found, and its Failure."""
    part = failure.step.partition("/")[0]
    steps = [part, "passes"] if "/" in failure.step else [part]
    tried, improved = set(), True

    def better(edits):
        for tree in everywhere(edits, program.made):
            candidate = generate(tree, "k")
            key = candidate.text, *candidate.flags, *candidate.scalars.values(), candidate.processors
            if weight(candidate) < weight(program) and key not in tried:
                tried.add(key)
                yield tree

    def first_failing(trees):
        while batch := [generate(tree, f"k{i}") for i, tree in zip(range(BATCH), trees, strict=False)]:
            for candidate, records in zip(batch, cases.run(batch, steps, command), strict=True):
                found = judge(candidate, records)
                if found and found.kind == failure.kind:
                    return generate(candidate.made, "k"), found
        return None

    while improved:
        improved = False
        for edits in (structural_edits, smaller_numbers):
            while found := first_failing(better(edits)):
                (program, failure), improved = found, True
    return program, failure
