"""All-pairs schedules and joined accesses: the choices made, and the interpreter's answers."""

import unittest

import numpy as np
from harness import EXAMPLES, ROOT, kiln, run

KERNELS = ROOT / "tests" / "kernels" / "pairs.tile"
MANY = 17_000  # Targets, which then take a thread each.


def explain(file, kernel, *sizes):
    return kiln("explain", file, "--kernel", kernel, "--arch", "sm_90a", *sizes).stdout


class Pairs(unittest.TestCase):
    def verify(self, kernel, targets, sources):
        with self.subTest(kernel=kernel, targets=targets, sources=sources):
            sizes = f"M={targets}", f"N={sources}"
            process = kiln("verify", KERNELS, "--kernel", kernel, *sizes, "--target", "sim", "--arch", "sm_90a")
            self.assertEqual(process.returncode, 0, process.stdout + process.stderr)

    def test_each_schedule(self):
        for kernel in "gravity", "nearest", "convolve", "nested", "fields":
            for sizes in (5, 0), (2200, 35), (MANY, 19):
                self.verify(kernel, *sizes)

    def test_several_targets_to_a_thread(self):
        self.assertIn("2 targets to a thread", explain(KERNELS, "convolve", "M=540700", "N=17"))
        self.verify("convolve", 540_700, 17)

    def test_sources_pass_through_a_stage(self):
        self.verify("mixed", MANY, 148)
        args = {"x": np.ones((134, 4), "i4"), "M": MANY}
        stats = run(KERNELS, "sim", "--kernel", "nested", "--stats", **args).stats
        self.assertLess(stats["global_read_bytes"], MANY * 134 * 4 / 16)

    def test_a_filter_still_excuses_an_index(self):
        program = """kernel k(x: i32[N], skip: i64[M], n: i64, out y: i32[M]) {
          grid t in M { y[t] = sum(x[s] for s in n if s != skip[t]); }
        }"""
        x, skip = np.arange(1, 4, dtype="i4"), np.full(MANY, 3)
        np.testing.assert_array_equal(run(program, "sim", x=x, skip=skip, n=4)["y"], 6)
        skip[-1] = 0
        np.testing.assert_array_equal(run(program, "sim", x=x, skip=skip, n=3)["y"][-2:], [6, 5])
        with self.assertRaisesRegex(AssertionError, "index out of range"):
            run(program, "sim", x=x, skip=skip, n=4)

    def test_the_near_field_shares_its_sources(self):
        text = explain(EXAMPLES / "nearfield.tile", "leaf_pairs", "L=782", "W=256", "E=100000")
        self.assertRegex(text, r"targets? to a thread, along 't'.*16-byte accesses")

    def test_four_fields_are_one_load(self):
        program = (
            "kernel k(x: f32[N, 4], out y: f32[N]) { grid i in N { y[i] = x[i, 3] * x[i, 0] + x[i, 1] * x[i, 2]; } }"
        )
        x = np.arange(40, dtype="f4").reshape(10, 4)
        np.testing.assert_array_equal(run(program, "sim", x=x)["y"], x[:, 3] * x[:, 0] + x[:, 1] * x[:, 2])
        self.assertIn(
            "adjacent=4",
            kiln("emit", KERNELS, "--kernel", "gravity", "--as", "ir", "--after", "choose-variants").stdout,
        )


if __name__ == "__main__":
    unittest.main()
