"""Hands programs to the runner, a batch to a process, and reads what it records. See runner/record.h."""

import os
import re
import signal
import struct
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from grow.arrays import encode

ROOT = Path(__file__).resolve().parents[2]
RUNNER = Path(os.environ.get("KILN", ROOT / "build/bin/kiln")).absolute().with_name("run_cases")
RECORD = re.compile(rb"@ (\S+) (\S+)\n((?:seen .*\n)*)(?:= (\w+) (\d+) (\d+)\n)?")


@dataclass
class Record:
    step: str
    status: str
    message: str = ""
    printed: tuple = ()
    arrays: bytes = b""


def number(value):
    return struct.pack("Q", value % 2**64)


def blob(data):
    return number(len(data)) + data


def arguments(program):
    """What runner/case.c reads."""
    fields = []
    for name, (type, value) in program.scalars.items():
        bits = encode([value], type).view(f"u{2 + 2 * (type == 'f32')}")[0] if "f" in type else value
        fields.append((name, b"", [int(bits)]))
    fields += [(name, b"", sizes[:1]) for name, sizes in program.generics.items()]
    for array in program.arrays:
        data, offset, strides = array.allocation()
        array.bytes = len(data)
        fields.append((array.name, data, [offset, *strides]))
    head = [
        blob(" ".join(program.flags).encode()),
        *map(
            number,
            (program.processors, program.keeps_variants, program.heaviest > 10000, program.most_ops, len(fields)),
        ),
    ]
    return b"".join(head + [blob(n.encode()) + blob(d) + b"".join(map(number, [len(v), *v])) for n, d, v in fields])


def write(program, folder):
    Path(folder, f"{program.kernel}.tile").write_text(program.text)
    Path(folder, f"{program.kernel}.args").write_bytes(arguments(program))


def read(output):
    """Yields each step's case and Record. A step that has no result has the status None."""
    position = 0
    while match := RECORD.match(output, position):
        name, step, printed, status, message_bytes, array_bytes = match.groups(b"0")
        middle = match.end() + int(message_bytes)
        position = middle + int(array_bytes)
        message, lines = output[match.end() : middle].decode(errors="replace"), tuple(sorted(printed.splitlines()))
        yield (
            name.decode(),
            Record(step.decode(), match[4] and status.decode(), message, lines, output[middle:position]),
        )


def run_written(names, steps, folder, command):
    # Nothing is compiled twice, so the cache would only grow.
    process = subprocess.run(
        [*command, ",".join(steps), *names],
        cwd=folder,
        capture_output=True,
        env=os.environ | {"KILN_CACHE_DIR": folder},
    )
    records, name, last = {name: [] for name in [*names, "*"]}, "*", Record("start", None)
    for name, last in read(process.stdout):
        records[name] += [last] * bool(last.status)
    shared = records.pop("*")
    if process.returncode:
        cause = signal.Signals(-process.returncode).name if process.returncode < 0 else f"status {process.returncode}"
        shared = [Record(last.step, "crash", f"{cause} {process.stderr.decode(errors='replace')[-2000:]}")]
    if not shared:
        return records
    if len(names) == 1:
        return {names[0]: records[names[0]] + shared}
    # The guilty case is run alone. If it is not known, each half is tried.
    alone = [name] if process.returncode and name != "*" else names[: len(names) // 2]
    rest = [name for name in names if name not in alone]
    return run_written(alone, steps, folder, command) | run_written(rest, steps, folder, command)


def run(programs, steps, command=(RUNNER,)):
    """Gives a list of Records for each program. The first is the interpreter's, or the front end's error."""
    with tempfile.TemporaryDirectory() as folder:
        for program in programs:
            write(program, folder)
        records = run_written([program.kernel for program in programs], steps, folder, command)
    return [records[program.kernel] for program in programs]
