"""Every kind of schedule agrees with the interpreter, and is free of races, at sizes that reach each variant."""

import re
import unittest

from harness import ROOT, kiln

KERNELS = ROOT / "tests" / "kernels" / "schedules.tile"
SHAPES = [(0, 5), (3, 0), (1, 1), (37, 24), (70, 131), (5, 2048), (3, 9001)]


class Schedules(unittest.TestCase):
    def verify(self, kernel, rows, columns, *flags):
        with self.subTest(kernel=kernel, rows=rows, columns=columns):
            process = kiln("verify", KERNELS, "--kernel", kernel, f"M={rows}", f"N={columns}", *flags)
            self.assertEqual(process.returncode, 0, process.stdout + process.stderr)

    def kernels(self):
        return re.findall(r"^kernel (\w+)", KERNELS.read_text(), re.MULTILINE)

    def test_each_size_in_the_simulator(self):
        for kernel in self.kernels():
            for shape in SHAPES:
                self.verify(kernel, *shape, "--target", "sim", "--arch", "sm_90a")

    def test_every_target(self):
        for kernel in self.kernels():
            self.verify(kernel, 37, 131)

    def test_without_optional_passes(self):
        for kernel in self.kernels():
            self.verify(kernel, 9, 67, "--target", "sim", "-O0")


if __name__ == "__main__":
    unittest.main()
