"""The `kiln` command under test, and the targets that it can run here.

KILN names the binary; the default is build/bin/kiln. KILN_TEST_TARGETS, such as `cuda,sim`, replaces the targets.
"""

import ctypes
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KILN = Path(os.environ.get("KILN", ROOT / "build/bin/kiln")).absolute()


def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


TARGETS = os.environ.get("KILN_TEST_TARGETS", "").replace(",", " ").split() or (
    ["interp", "cpu", "sim"] + ["cuda"] * has_gpu()
)


def kiln(*argv, **options):
    """Runs the command and returns its CompletedProcess, whatever the status. Options go to subprocess.run."""
    defaults = {"capture_output": True, "text": True, "errors": "replace", "timeout": 300}
    return subprocess.run([KILN, *map(str, argv)], check=False, **(defaults | options))
