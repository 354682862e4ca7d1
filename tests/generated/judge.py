"""Decides whether each step agrees with the interpreter."""

import re
from dataclasses import dataclass

import numpy as np
from grow.arrays import decode
from grow.reals import MIXED

METAL_LACKS = re.compile(r"error: metal has no (?:(f64)|64-bit atomic)")


@dataclass
class Failure:
    step: str
    kind: str  # The same for failures that are alike, so that shrinking keeps to one bug.
    detail: str


def wrong_floats(content, expected, actual):
    expected, actual = expected.astype("f8"), actual.astype("f8")
    # Both sides err, and the size is that of one of them.
    allowed = 2.2 * (content.relative * np.abs(expected) + content.absolute)
    same = (expected == actual) | (np.isnan(expected) & np.isnan(actual))
    if content.special == MIXED:
        same |= ~np.isfinite(expected) & ~np.isfinite(actual)
    return ~same & ~(np.isfinite(expected) & (np.abs(expected - actual) <= allowed))


def difference(program, expected_bytes, actual_bytes):
    """Over whole allocations, so a write beside an array counts too."""
    start = 0
    for array in program.arrays:
        if not array.access:
            continue
        expected, actual = (
            decode(data[start : start + array.bytes], array.type) for data in (expected_bytes, actual_bytes)
        )
        start += array.bytes
        if array.unordered:
            expected, actual = np.sort(expected), np.sort(actual)
        with np.errstate(all="ignore"):
            (wrong,) = np.nonzero(
                wrong_floats(array.content, expected, actual) if array.content else expected != actual
            )
        if len(wrong):
            at = wrong[0]
            return f"{array.name} has {actual[at]} at {at}, not {expected[at]}; {len(wrong)} of {len(actual)} differ"
    return None


def is_rightly_refused(program, record):
    lack = record.step == "metal" and record.status == "error" and METAL_LACKS.search(record.message)
    wide_atomics = [array for array in program.arrays if "64" in array.type and f"atomic {array.name}[" in program.text]
    return bool(lack and ("f64" in program.text if lack[1] else wide_atomics))


def judge_step(program, reference, record):
    if is_rightly_refused(program, record):
        return None
    status = "ok" if record.status == "same" else record.status
    if status != reference.status:
        if (reference.status, status) == ("fault", "ok") and not program.faults:
            return None  # It may have been in an unused value.
        gist = re.sub(r"\d+", "0", (record.message.partition("error: ")[2] or record.message).partition("\n")[0])
        return Failure(
            record.step,
            f"{status} {gist[: 12 if status == 'hazard' else 70]}",
            f"{status}, not {reference.status}: {record.message}",
        )
    if status != "ok":
        return None
    if record.printed != reference.printed and record.step != "metal":
        return Failure(record.step, "printing", f"prints {record.printed[:3]}, not {reference.printed[:3]}")
    detail = record.status == "ok" and difference(program, reference.arrays, record.arrays)
    return Failure(record.step, "differs", detail) if detail else None


def judge(program, records):
    """The first Failure, or None. A valid program must compile."""
    reference = records[0]
    if reference.status in ("error", "crash"):
        return Failure(reference.step, reference.status, reference.message)
    return next(filter(None, (judge_step(program, reference, record) for record in records[1:])), None)
