"""Associative scans give the serial scan's answers on every schedule, and other scans are left alone."""

import re
import unittest

import numpy as np
from harness import EXAMPLES, ROOT, TARGETS, explained, kiln, run

KERNELS = ROOT / "tests" / "kernels" / "scans.tile"
SIM = "--target", "sim", "--arch", "sm_90a"


def row_scan(start, step):
    return f"kernel k(x: f32[N], out y: f32[N]) {{ grid {{ var h = {start}; scan j in N {{ {step}; y[j] = h; }} }} }}"


class Schedules(unittest.TestCase):
    def verify(self, kernel, rows, columns, *flags):
        with self.subTest(kernel=kernel, rows=rows, columns=columns):
            process = kiln("verify", KERNELS, "--kernel", kernel, f"M={rows}", f"N={columns}", *flags)
            self.assertEqual(process.returncode, 0, process.stdout + process.stderr)

    def test_lanes_warps_and_chains(self):
        for kernel in re.findall(r"^kernel (\w+)", KERNELS.read_text(), re.MULTILINE):
            for shape in (3, 0), (37, 24), (70, 131), (2, 4100), (2, 17001):
                self.verify(kernel, *shape, *SIM)

    def test_three_levels_of_totals(self):
        self.verify("hashes", 1, 1100 * 128, "--set", "j.tile=128", *SIM)

    def test_every_target(self):
        self.verify("backwards", 2, 17000)

    def test_a_long_row_is_read_once(self):
        x = np.random.default_rng(0).integers(0, 9, (1, 40_000)).astype("f4")
        out = run(EXAMPLES / "cumsum.tile", "sim", "--stats", x=x)
        np.testing.assert_array_equal(out["y"], x.cumsum(1))
        self.assertEqual(out.stats["launches"], 2)
        self.assertLess(out.stats["global_read_bytes"], 1.01 * x.nbytes)


class SpecialValues(unittest.TestCase):
    def check(self, program, expected, **args):
        for target in TARGETS:
            with self.subTest(target=target):
                y = run(program, target, **{name: np.asarray(x, "f4") for name, x in args.items()})["y"]
                np.testing.assert_array_equal(y, expected)
                np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(np.asarray(expected)[y == 0]))

    def test_a_running_max_keeps_nan(self):
        x = np.arange(300.0)
        x[130] = np.nan
        self.check(row_scan("-inf", "h = max(h, x[j])"), np.maximum.accumulate(x), x=x)

    def test_a_comparison_ignores_nan_and_keeps_the_first_zero(self):
        program = row_scan("-inf", "if x[j] > h { h = x[j]; }")
        self.check(program, [-1, -1, -0.0, -0.0] + [-0.0] * 40, x=[-1, np.nan, -0.0, 0.0] + [np.nan, 0.0] * 20)

    def test_a_reset_forgets_nan_and_inf(self):
        program = row_scan("0.0", "h = x[j] == 0 ? 0 : 0.5 * h + x[j]")
        self.check(program, [np.inf, np.nan, 0, 4, 3] * 50, x=[np.inf, np.nan, 0, 4, 1] * 50)


class SerialRows(unittest.TestCase):
    PROGRAM = """kernel k(x: i16[M, N], inout y: i32[M, N]) {
      grid i in M {
        var h: i32 = 1;
        scan k in N { let j = STEP; h = (h * h + x[i, j] + y[i, j]) % 101; y[i, j] = h; }
      }
    }"""

    def test_neighbouring_steps_move_as_vectors(self):
        for step, order in (("k", 1), ("N - 1 - k", -1)):
            program = self.PROGRAM.replace("STEP", step)
            self.assertIn("16-byte accesses", explained(program, "M=70", "N=72"))
            self.assertNotIn("-byte accesses", explained(program, "M=70", "N=71"))
            for n in (8, 72, 71, 76):
                x, y = np.random.default_rng(n).integers(0, 99, (2, 70, n), "i4")
                expected, h = np.empty_like(y), 1
                for j in range(n)[::order]:
                    h = expected[:, j] = (h * h + x[:, j] + y[:, j]) % 101
                for target in TARGETS:
                    with self.subTest(step=step, n=n, target=target):
                        np.testing.assert_array_equal(run(program, target, x=x.astype("i2"), y=y)["y"], expected)

    def test_what_points_share_does_not_cost_them_their_vectors(self):
        program = """kernel k(x: f32[B, T, D], g: f32[B, T], out y: f32[B, T, D]) {
          grid b in B, d in D { var h = 0.0; scan t in T { h = max(h * g[b, t], x[b, t, d] * h); y[b, t, d] = h; } }
        }"""
        self.assertIn("16-byte accesses", explained(program, "B=64", "T=1023", "D=8192"))


class Refusals(unittest.TestCase):
    def test_the_reason_is_given(self):
        steps = {
            "h = tanh(h + x[j]); y[j] = h;": "'h' is not updated associatively",
            "h = h * h + x[j]; y[j] = h;": "'h' is not updated associatively",
            "h = max(h + x[j], 0); y[j] = h;": "'h' is not updated associatively",
            "h = h > x[j] ? h : x[j]; y[j] = h;": "'h' is not updated associatively",
            "(h, g) = (g + x[j], h); y[j] = h;": "needs carries that need one another",
            "h += x[j]; y[j] = h; if h > 9 { break; }": "it may break",
            "h += x[j]; y[j / 2] = h;": "an element of 'y' that another writes",
            "y[j + 1] = y[j / 2] + x[j];": "an element of 'y' that another writes",
            "if x[j] > 0 { n += 1; } y[n] = x[j];": "an element of 'y' that another writes",
        }
        for step, reason in steps.items():
            with self.subTest(step):
                program = (
                    "kernel k(x: f32[N], inout y: f32[N + 1]) {"
                    f" grid {{ var (h, g, n) = (0.0, 1.0, 0); scan j in N {{ {step} }} }} }}"
                )
                self.assertRegex(explained(program, "N=99"), f"runs a step at a time: .*{reason}")


if __name__ == "__main__":
    unittest.main()
