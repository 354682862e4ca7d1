"""How the time and memory of `kiln build` grow when a program is made ten times larger, in several ways."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KILN = os.environ.get("KILN", str(ROOT / "build/bin/kiln"))
LARGEST = (ROOT / "examples/attention_hog.tile").read_text().replace("64 | 128", "128").replace("false | true", "true")


def more_kernels(times: int) -> str:
    shared, _, kernel = LARGEST.partition("kernel attention_hog")
    return shared + "".join(f"kernel copy{n}{kernel}" for n in range(times))


def more_grids(times: int) -> str:
    start, _, rest = LARGEST.partition("  grid h in H, i in S")
    return start + f"  grid h in H, i in S{re.sub(r'}[^}]*$', '', rest)}" * times + "}"


def one_grid(statement: str) -> Callable[[int], str]:
    start = "kernel k(x: f32[M, N], out y: f32[M]) { grid i in M { var a = 0.0; "
    return lambda times: start + statement * times + "y[i] = a; } }"


WAYS = {
    "attention_hog, as more kernels": more_kernels,
    "attention_hog, as more grids": more_grids,
    "300 multiply-adds in one grid": one_grid("a = a * x[i, 0] + 1; " * 300),
    "3 dependent reductions in one grid": one_grid("a = max(x[i, j] - a for j in N); " * 3),
}


def cost(source: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.tile").write_text(source)
        with subprocess.Popen([KILN, "build", "k.tile"], cwd=folder) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("the build failed")
    return f"{usage.ru_utime + usage.ru_stime:.2f} s, {usage.ru_maxrss >> 10} MiB"


if __name__ == "__main__":
    for name, program in WAYS.items():
        print(f"| {name} | {cost(program(1))} | {cost(program(10))} |", flush=True)
