"""The `kiln` command under test, and the targets that it can run here.

KILN names the binary; the default is build/bin/kiln. KILN_TEST_TARGETS, such as `cuda,sim`, replaces the targets.
"""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

Process = subprocess.CompletedProcess[str]

ROOT = Path(__file__).resolve().parents[2]
KILN = Path(os.environ.get("KILN", ROOT / "build/bin/kiln")).absolute()
HAS_STAND_IN = sys.platform != "darwin"
METAL_LACKS = re.compile(r"^(\S.*?):\d+:\d+: \w+: (?:metal has no (?:64-bit )?(f64|atomic)|'(print)' is dropped)", re.M)


def has_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return not failed and count.value > 0


TARGETS = os.environ.get("KILN_TEST_TARGETS", "").replace(",", " ").split() or (
    ["interp", "cpu", "sim", "metal"] + ["cuda"] * has_gpu()
)


def kiln(*argv: object, **options: Any) -> Process:
    """Runs the command and returns its CompletedProcess, whatever the status. Options go to subprocess.run."""
    defaults: dict[str, Any] = {"capture_output": True, "text": True, "errors": "replace", "timeout": 300}
    return subprocess.run([KILN, *map(str, argv)], check=False, **(defaults | options))


def kiln_where_possible(*argv: object, cwd: str | Path = ".") -> Process:
    """The same, for a test that visits every target. If Metal reports that it lacks something, then the program must
    really use that, and the interpreter answers in its place."""
    process = kiln(*argv, cwd=cwd)
    lack = METAL_LACKS.search(process.stderr)
    if not lack:
        return process
    assert (lack[2] or lack[3]) in Path(cwd, lack[1]).read_text("utf-8"), process.stderr
    assert lack[3] or process.returncode == 1, process.stderr
    return kiln(*("interp" if word == "metal" else word for word in argv), cwd=cwd)
