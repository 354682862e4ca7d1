#!/usr/bin/env python3
"""Builds the libFuzzer targets in build-fuzz/, seeds them from the project's files, and runs each in turn.

An input that fails is left in build-fuzz/work/, and `../bin/fuzz_READER FILE` there repeats the failure.
"""

import argparse
import io
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build-fuzz"
KILN = ROOT / "build/bin/kiln"
MAX_SEED_BYTES = 8192


def project_files(pattern):
    return [path.read_bytes() for top in ("examples", "tests") for path in sorted((ROOT / top).rglob(pattern))]


def ir_seeds():
    yield from project_files("*.kir")
    for example in [HERE / "arrays.tile", *sorted((ROOT / "examples").glob("*.tile"))]:
        for after in ("front", "choose-variants", "lower-tiles"):
            text = subprocess.run([KILN, "emit", example, "--after", after], capture_output=True, check=True).stdout
            yield text.partition(b"\n\n")[0]


def npy_seeds():
    for code in (
        "?",
        "i1",
        ">u2",
        "<i4",
        ">i8",
        "f2",
        "f4",
        ">f8",
        "c8",
        "f4,i1,>f8",
        np.dtype("f4,i1,f8", align=True),
    ):
        for version, shape, order in (((1, 0), (3,), "C"), ((2, 0), (2, 3), "F"), ((3, 0), (2, 0, 1), "C")):
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, code, order), version)
            yield file.getvalue()


def command_line_seeds():
    call = "values.tile x=[[1,2],[3,4]] n=1 scale=-1.5e3 on=true z=[0x1,2,3]"
    options = "-DSTEP=1 --set=j.tile=4 --target=sim --stats --arch=sm_80 --cpu=native --disable=fold -O0 -I. --strict"
    for option in ["", "T=i8 D=2 M=2 L=1", "--kernel values --save out", *options.split()]:
        yield f"{call} {option}".replace(" ", "\n").encode()
    yield b"values.tile\nx=random\nM=3\nD=3\nT=f16\nn=2\nscale=inf\non=0\nz=[]"


def tuning_seeds():
    command = [KILN, "tune", "values.tile", "--target=cpu", "--seconds=1", "T=f16", "D=2", "M=99", "L=1", "n=1"]
    subprocess.run(command, cwd=BUILD / "work", capture_output=True, check=True)
    text = (BUILD / "work/values.tuning").read_bytes()
    return [text, text.replace(b"\nset", b"\n# A comment\r\nset i.tile=4 j.chunk=0 j.stages=2 t.unroll")]


SEEDS = {
    "tile": lambda: project_files("*.tile"),
    "ir": ir_seeds,
    "npy": npy_seeds,
    "tuning": tuning_seeds,
    "command_line": command_line_seeds,
}


def build(readers):
    compilers = ["-DCMAKE_C_COMPILER=clang-22", "-DCMAKE_CXX_COMPILER=clang++-22"]
    settings = ["-DKILN_SANITIZE=ON", "-DKILN_FUZZ=ON", "-DKILN_WERROR=OFF"]
    subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *compilers, *settings], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", *(f"fuzz_{reader}" for reader in readers)], check=True)
    shutil.copytree(ROOT / "examples", BUILD / "work", dirs_exist_ok=True)  # For imports.
    for name in ("values.tile", "arrays.tile", "body.h"):
        shutil.copy(HERE / name, BUILD / "work")


def survives(reader, seconds):
    corpus = BUILD / "corpus" / reader
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[reader]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-max_len={MAX_SEED_BYTES}", f"-artifact_prefix={reader}-"]
    command = [BUILD / f"bin/fuzz_{reader}", corpus, "-timeout=60", "-print_final_stats=1", *flags]
    return subprocess.run(command, cwd=BUILD / "work", check=False).returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(SEEDS), help=f"among {', '.join(SEEDS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader (default: 600)")
    options = parser.parse_args()
    build(options.readers)
    failed = [reader for reader in options.readers if not survives(reader, options.seconds)]
    sys.exit(f"failed: {', '.join(failed)}" if failed else None)
