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
    shared, _, rest = LARGEST.partition("kernel attention_hog")
    return shared + "".join(f"kernel copy{n}{rest}" for n in range(times))


def more_grids(times: int) -> str:
    start, _, rest = LARGEST.partition("  grid h in H, i in S")
    return start + f"  grid h in H, i in S{re.sub(r'}[^}]*$', '', rest)}" * times + "}"


def numbered(text: str, count: int) -> str:
    """Copies of the text, in which @ counts from 0."""
    return "".join(text.replace("@", str(n)) for n in range(count))


def kernel(statements: str, parameters: str = "") -> str:
    signature = f"kernel k({parameters}x: f32[M, N], out y: f32[M, N])"
    return f"{signature} {{ grid i in M {{ var a = 0.0; {statements} y[i, 0] = a; }} }}"


def one_grid(count: int, statement: str) -> Callable[[int], str]:
    return lambda times: kernel(numbered(statement, count * times))


def more_parameters(times: int) -> str:
    return kernel(numbered("a += v@[i];", 20 * times), numbered("v@: f32[M], ", 20 * times))


def deeper_calls(times: int) -> str:
    calls = "".join(f"fn f{n + 1}(a) = f{n}(a) * a + 1;" for n in range(20 * times))
    return "fn f0(a) = a;" + calls + kernel(f"a = f{20 * times}(x[i, 0]);")


def more_arms(times: int) -> str:
    return kernel(numbered("if x[i, 0] == @ { y[i, 1] = x[i, @]; } else ", 20 * times) + "{ }")


WAYS = {
    "`attention_hog`, as more kernels": more_kernels,
    "`attention_hog`, as more grids": more_grids,
    "300 multiply-adds": one_grid(300, "a = a * x[i, 0] + 1;"),
    "30 loads": one_grid(30, "a = a * x[i, @] + 1;"),
    "30 stores": one_grid(30, "y[i, @ + 1] = x[i, @] + 1;"),
    "30 `if`s": one_grid(30, "if x[i, @] > a { a = a * 2 + x[i, @ + 1]; }"),
    "3 dependent reductions": one_grid(3, "a = max(x[i, j] - a for j in N);"),
    "3 parallel scans": one_grid(3, "scan t in N { a = a * x[i, t] + 1; y[i, t] = a; }"),
    "5 scratch arrays": one_grid(5, "scratch s@: f32[8]; each j in 8 { s@[j] = x[i, j] + a; } a = s@[(i + @) % 8];"),
    "20 array parameters": more_parameters,
    "Calls 20 deep": deeper_calls,
    "20 arms of `else if`": more_arms,
    "30 loads, each at an index from the last": one_grid(30, "a += x[i, i64(a)];"),
}
TARGETS = {"`sm_90a`": ["--target=cuda", "--arch=sm_90a"], "CPU": ["--target=cpu"], "Metal": ["--target=metal"]}


def cost(source: str, flags: list[str]) -> tuple[float, int] | None:
    """Seconds and MiB; None if the target lacks something that the program needs."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.tile").write_text(source)
        with subprocess.Popen([KILN, "build", "k.tile", *flags], cwd=folder, stderr=subprocess.PIPE) as process:
            messages = process.stderr.read().decode() if process.stderr else ""
            _, status, usage = os.wait4(process.pid, 0)
    if status and "metal allows" not in messages:
        raise RuntimeError(messages)
    return None if status else (usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def growth(program: Callable[[int], str], flags: list[str]) -> str:
    once, tenfold = cost(program(1), flags), cost(program(10), flags)
    if not once or not tenfold:
        return "refused"
    return f"{once[0]:.2f} → {tenfold[0]:.2f} s, {once[1]} → {tenfold[1]} MiB"


if __name__ == "__main__":
    print("| program |", " | ".join(TARGETS), "|")
    for name, program in WAYS.items():
        print(f"| {name} |", " | ".join(growth(program, flags) for flags in TARGETS.values()), "|", flush=True)
