#!/usr/bin/env python3
"""Runs the .tile and .kir files that state their own expectations. docs/testing.md lists the directives."""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

sys.path.append(str(Path(__file__).parent / "python"))
from command import ROOT, TARGETS, kiln, kiln_where_possible

DIRECTIVE = re.compile(r"\s*// (run|status|check|check-not|count):(.*)")
MARK = re.compile(r"// (error|warning): (.*?)\s*(?=// (?:error|warning): |$)")
DIAGNOSTIC = re.compile(r"^(\S.*?):(\d+)(?::\d+)?: (error|warning): (.*)", re.MULTILINE)
SANITIZER_REPORT = re.compile(r"^SUMMARY: \w+Sanitizer|: runtime error: ", re.MULTILINE)


Message = tuple[int, str, str]  # Line, severity and text.


@dataclass
class Run:
    path: Path
    line: int
    argv: list[str]
    marks: list[Message]  # Of the whole file.
    status: int | None = None
    expectations: list[tuple[str, str]] = field(default_factory=list)  # (directive, text)


def parse(path: Path) -> list[Run]:
    runs: list[Run] = []
    marks: list[Message] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        match = DIRECTIVE.match(line)
        if not match:
            marks += [(number, severity, text) for severity, text in MARK.findall(line)]
            continue
        directive, text = match[1], match[2].strip()
        if directive == "run" and text.startswith("kiln "):
            runs.append(Run(path, number, shlex.split(text)[1:], marks))
        elif directive == "run" or not runs or not text:
            sys.exit(f"{path}:{number}: expected `run: kiln ARGS`, or an expectation after one")
        elif directive == "status":
            runs[-1].status = int(text)
        else:
            runs[-1].expectations.append((directive, text))
    return runs


def command_lines(run: Run) -> list[list[str]]:
    """The run's arguments, once for each target if it names `%targets`."""
    argv = [run.argv[0], run.path.name, *run.argv[1:]]
    if "%targets" not in argv:
        return [argv]
    choices = [["--target", target] for target in TARGETS]
    if "sim" in TARGETS:
        choices.append(["--target", "sim", "--arch", "sm_80"])
    at = argv.index("%targets")
    return [argv[:at] + choice + argv[at + 1 :] for choice in choices]


def unmet_expectations(run: Run, output: str) -> Iterator[str]:
    position = 0
    for directive, text in run.expectations:
        if directive == "check":
            found = output.find(text, position)
            if found < 0:
                yield f"missing{' after the previous check' if text in output else ''}: {text}"
            else:
                position = found + len(text)
        elif directive == "check-not":
            if text in output:
                yield f"unwanted: {text}"
        else:
            needle, wanted = text.rsplit(None, 1)
            if output.count(needle) != int(wanted):
                yield f"found {output.count(needle)} times, not {wanted}: {needle}"


def unmet_marks(run: Run, output: str) -> Iterator[str]:
    """A run that is to succeed ignores the `error:` marks. One that reads them may print no other error."""
    marks = [
        (line, "error" if "--strict" in run.argv else severity, text)
        for line, severity, text in run.marks
        if severity == "warning" or run.status != 0
    ]
    printed = [
        (int(line), severity, message)
        for path, line, severity, message in DIAGNOSTIC.findall(output)
        if Path(path).name == run.path.name
    ]

    def matches(mark: Message, diagnostic: Message) -> bool:
        return mark[:2] == diagnostic[:2] and mark[2] in diagnostic[2]

    for mark in marks:
        if not any(matches(mark, diagnostic) for diagnostic in printed):
            yield "line {} has no {}: {}".format(*mark)
    if any(severity == "error" for _, severity, _ in marks):
        for diagnostic in printed:
            if diagnostic[1] == "error" and not any(matches(mark, diagnostic) for mark in marks):
                yield "line {} has an unmarked {}: {}".format(*diagnostic)


def failure(run: Run, argv: list[str]) -> str | None:
    """A report of what went wrong, or None."""
    heading = f"FAIL {run.path}:{run.line}: kiln {shlex.join(argv)}"
    with tempfile.TemporaryDirectory() as folder:
        try:
            command = kiln_where_possible if "%targets" in run.argv else kiln
            process = command(*(arg.replace("%tmp", folder) for arg in argv), cwd=run.path.parent)
        except subprocess.TimeoutExpired:
            return f"{heading}\n  timed out"
    output = process.stdout + process.stderr
    status = run.status if run.status is not None else int(any(mark[1] == "error" for mark in run.marks))
    problems = [*unmet_expectations(run, output), *unmet_marks(run, output)]
    if process.returncode != status:
        problems.append(f"status {process.returncode}, not {status}")
    if SANITIZER_REPORT.search(process.stderr):
        problems.append("a sanitizer reported")
    if not problems:
        return None
    return "\n".join(
        [heading, *(f"  {problem}" for problem in problems), *(f"  | {x}" for x in output.splitlines()[:200])]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT / "tests/files"], help="files or folders")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="commands to run at once")
    options = parser.parse_args()
    files = [
        file
        for path in options.paths
        for file in (sorted([*path.rglob("*.tile"), *path.rglob("*.kir")]) if path.is_dir() else [path])
    ]
    cases = [(run, argv) for file in files for run in parse(file) for argv in command_lines(run)]
    failed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for report in filter(None, pool.map(lambda case: failure(*case), cases)):
            print(report, flush=True)
            failed += 1
    print(f"{len(cases) - failed} of {len(cases)} runs passed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
