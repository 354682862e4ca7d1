"""Runs tests/stress/stress.c on each device, and again with libkiln and the mock driver under ThreadSanitizer."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import KILN, ROOT, TARGETS

WRAPPED = ["malloc", "calloc", "posix_memalign", "free", "pthread_create"]
# The analysis of a race needs no more, and each call is slower under the sanitizer.
CALLS, SANITIZED_CALLS = 100_000, 1000


@unittest.skipIf(sys.platform != "linux", "it needs the GNU linker and C library")
class Stress(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run([KILN, "build", ROOT / "tests/stress/stress.tile", "--arch=sm_80"], cwd=cls.folder, check=True)

    def compile(self, *arguments):
        flags = ["-g", "-D_GNU_SOURCE", f"-I{ROOT}", f"-I{ROOT}/runtime"]
        subprocess.run(["cc", *flags, *arguments, "-lm", "-ldl", "-lpthread"], cwd=self.folder, check=True)

    def link(self, *runtime):
        wraps = [f"-Wl,--wrap={name}" for name in WRAPPED]
        self.compile(ROOT / "tests/stress/stress.c", "stress.c", "stress.cpu.o", *runtime, *wraps, "-o", "stress")

    def stress(self, device, calls):
        environment = os.environ | {"KILN_THREADS": "3", "TSAN_OPTIONS": "allocator_may_return_null=1"}
        if device == "mock":
            environment["LD_LIBRARY_PATH"] = str(self.folder)
        command = [self.folder / "stress", device, str(calls)]
        process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
        if "unexpected memory mapping" in process.stderr:
            self.skipTest("this ThreadSanitizer is older than the system's layout of addresses")
        self.assertEqual((process.returncode, process.stderr), (0, ""), device)
        print(device, process.stdout, end="")

    def build_mock(self, *flags):
        self.compile(*flags, "-shared", "-fPIC", ROOT / "tests/mock/cuda.c", "-o", "libcuda.so.1")

    def test_each_device(self):
        self.link(KILN.parents[1] / "lib/libkiln.a")
        self.build_mock()
        for device in ["mock", *(target for target in TARGETS if target in ("cpu", "cuda"))]:
            self.stress(device, CALLS)

    def test_no_data_race(self):
        self.link("-fsanitize=thread", *sorted((ROOT / "runtime").glob("*.c")))
        self.build_mock("-fsanitize=thread")
        for device in ("cpu", "mock"):
            self.stress(device, SANITIZED_CALLS)


if __name__ == "__main__":
    unittest.main()
