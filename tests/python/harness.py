"""Runs kernels on NumPy arrays, through the `kiln` command."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from command import KILN, ROOT, TARGETS, Process, kiln, kiln_where_possible
from numpy.typing import ArrayLike, NDArray

__all__ = [
    "EXAMPLES",
    "KILN",
    "ROOT",
    "TARGETS",
    "KilnError",
    "Outputs",
    "explained",
    "kiln",
    "one_type",
    "run",
    "to_bf16",
]

EXAMPLES = ROOT / "examples"


class KilnError(AssertionError):
    """The command failed. The message holds what it printed."""

    def __init__(self, process: Process) -> None:
        super().__init__(f"{' '.join(map(str, process.args))}: status {process.returncode}\n{process.stderr}")
        self.status = process.returncode
        self.stderr = process.stderr


class Outputs(dict[str, NDArray[Any]]):
    """The `out` and `inout` arrays by name, with what the run printed."""

    stdout = ""
    stderr = ""

    @property
    def stats(self) -> dict[str, int]:
        """The counts of a run with `--stats`."""
        return dict(json.loads(self.stdout.splitlines()[-1]))


def _spell(name: str, value: object, folder: Path) -> object:
    if isinstance(value, np.ndarray):
        np.save(folder / f"{name}.npy", value)
        return folder / f"{name}.npy"
    return json.dumps(bool(value)) if isinstance(value, bool | np.bool_) else value


def run(program: str | Path, target: str, /, *flags: object, **args: object) -> Outputs:
    """Runs a Path, a file's name, or source text. `flags` go to `kiln run`, and each keyword becomes NAME=VALUE.

    run("kernel k(x: f32[N], out y: f32[N]) { … }", "sim", "--stats", x=np.ones(3, "f4"))["y"]
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(program, str) and "{" in program:
            (folder / "test.tile").write_text(program, encoding="utf-8")
            program = folder / "test.tile"
        bindings = [f"{key}={_spell(key, value, folder)}" for key, value in args.items()]
        process = kiln_where_possible("run", program, "--target", target, "--save", folder / "out", *flags, *bindings)
        if process.returncode:
            raise KilnError(process)
        outputs = Outputs({path.stem: np.load(path) for path in folder.glob("out/*.npy")})
        outputs.stdout, outputs.stderr = process.stdout, process.stderr
        return outputs


def explained(program: str, *words: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.tile").write_text(program)
        return kiln("explain", Path(folder, "k.tile"), *words).stdout


def one_type(source: Path) -> list[str]:
    """Flags that leave one of an example's types. They differ only in conversions, and bf16 fills registers most."""
    return ["-D", "T=bf16"] if "<T:" in source.read_text(encoding="utf-8") else []


def to_bf16(values: ArrayLike) -> NDArray[np.float32]:
    """The nearest bf16 values, ties to even, as float32."""
    values = np.asarray(values, np.float32)
    bits = values.view(np.uint32)
    rounded = (bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) & np.uint32(0xFFFF0000)
    return np.where(np.isnan(values), values, rounded.astype(np.uint32).view(np.float32))
