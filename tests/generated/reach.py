"""Prints the share of the compiler's lines that generated programs reach, by gcov, from a build in build-coverage/."""

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from cases import ROOT

BUILD = ROOT / "build-coverage"
RUNS = [
    "0..1000 --steps sim-sm_90a,sim-sm_80",
    "1000..1200 --steps passes,cpu,metal,ptx-sm_90a,ptx-sm_80",
    "0..40 --scale large --steps sim-sm_90a,metal",
]


def measure():
    flags = ["-DCMAKE_BUILD_TYPE=Coverage", "-DCMAKE_C_FLAGS=-Og --coverage", "-DCMAKE_EXE_LINKER_FLAGS=--coverage"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-DKILN_WERROR=OFF", "-DKILN_PYTHON=OFF", *flags], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", "run_cases"], check=True)
    for counts in BUILD.rglob("*.gcda"):
        counts.unlink()
    for run in RUNS:
        command = [sys.executable, Path(__file__).parent, *run.split()]
        subprocess.run(command, env=os.environ | {"KILN": str(BUILD / "bin/kiln")}, check=False)


def reached_lines():
    """For each C file of the compiler: whether each of its lines ran."""
    notes = [path for top in ("compiler", "codegen") for path in BUILD.glob(f"**/kiln_compiler.dir/{top}/**/*.gcno")]
    output = subprocess.run(["gcov", "--json-format", "--stdout", *notes], capture_output=True, check=True).stdout
    files = (file for line in output.splitlines() for file in json.loads(line)["files"] if file["file"].endswith(".c"))
    return {
        (BUILD / file["file"]).resolve().relative_to(ROOT): {
            line["line_number"]: line["count"] > 0 for line in file["lines"]
        }
        for file in files
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="report on the last run")
    parser.add_argument("--missed", metavar="FOLDER", help="also print the lines in there that did not run")
    options = parser.parse_args()
    if not options.again:
        measure()
    folders = defaultdict(list)
    for path, lines in sorted(reached_lines().items()):
        folders["/".join(path.parts[:2])] += lines.values()
        if options.missed and path.is_relative_to(options.missed):
            text = (ROOT / path).read_text().splitlines()
            print(*(f"{path}:{n}: {text[n - 1].strip()}\n" for n, ran in lines.items() if not ran), sep="", end="")
    folders["all"] = [ran for lines in folders.values() for ran in lines]
    for folder, lines in folders.items():
        print(f"{folder:20}{sum(lines):7} of {len(lines):6}  {sum(lines) / len(lines):4.0%}")


if __name__ == "__main__":
    main()
