"""Which launches prefetch, and that they give the same. The simulator reports a prefetch that leaves its array."""

import unittest

import numpy as np
from harness import TARGETS, explained, run

GPU_TARGETS = [target for target in TARGETS if target in ("sim", "cuda")]

ROWS = """kernel k(x: i32[B, M, N], w: i32[B, M, N], out y: i32[B, M, N]) {
  grid b in B, i in M {
    let top = max(x[b, i, j] + w[b, i, j] for j in N);
    each j in N { y[b, i, j] = top - x[b, i, j]; }
  }
}"""

RECURRENCE = """kernel k(x: i32[B, T, D], gate: i32[B, T, 4], pair: i32[T, 2], out y: i32[B, T, D]) {
  grid b in B, d in D {
    var h: i32 = 1;
    scan t in T {
      h = (h * h + x[b, T - 1 - t, d] + sum(gate[b, t, s] for s in 4) + pair[t, 0] * pair[t, 1]) % 101;
      y[b, t, d] = h;
    }
  }
}"""

COLUMNS = """kernel k(x: i32[M, N], out y: i32[M, N]) {
  grid j in N {
    var total: i32 = 0;
    scan i in M { total += x[i, j]; y[i, j] = total; }
  }
}"""


class FetchAhead(unittest.TestCase):
    def integers(self, *shape):
        return np.random.default_rng(sum(shape)).integers(0, 50, shape, "i4")

    def check(self, program, expected, **arrays):
        for target in GPU_TARGETS:
            with self.subTest(target=target, shape=expected.shape):
                np.testing.assert_array_equal(run(program, target, **arrays)["y"], expected)

    def test_long_kept_rows(self):
        for shape in ((2, 41, 8192), (3, 1, 16387)):
            self.assertIn("fetches ahead", explained(ROWS, *map("{}={}".format, "BMN", shape)))
            x, w = self.integers(*shape), self.integers(*shape)[::-1].copy()
            self.check(ROWS, (x + w).max(-1, keepdims=True) - x, x=x, w=w)

    def test_only_rows_that_will_be_loaded(self):
        for program in (
            ROWS.replace("i in M", "i in M / 2"),
            ROWS.replace("b in B, i in M", "i in M / 2").replace("[b,", "[0,"),
            ROWS.replace("b in B, i in M", "i in M, b in B"),
            ROWS.replace("[b, i, j] + w[b, i, j] for", "[b, 0, j] for").replace("- x[b, i, j]", "- x[b, 0, j]"),
        ):
            self.assertNotIn("fetches ahead", explained(program, "B=64", "M=64", "N=8192"))
        self.assertNotIn("fetches ahead", explained(ROWS, "B=64", "M=64", "N=64"))
        self.assertNotIn("fetches ahead", explained(ROWS, "B=64", "M=64", "N=8192", "--arch", "sm_80"))

    def test_a_recurrence_that_reads_forward_and_backward(self):
        self.assertIn("fetches ahead", explained(RECURRENCE, "B=2", "T=67", "D=37"))
        self.assertNotIn("fetches ahead", explained(RECURRENCE, "B=64", "T=67", "D=4001"))
        x, gate, pair = self.integers(2, 67, 37), self.integers(2, 67, 4), self.integers(67, 2)
        expected, h = np.empty_like(x), 1
        for t in range(67):
            h = expected[:, t] = (h * h + x[:, 66 - t] + gate[:, t].sum(-1, keepdims=True) + pair[t].prod()) % 101
        self.check(RECURRENCE, expected, x=x, gate=gate, pair=pair)

    def test_not_where_a_thread_holds_several_recurrences(self):
        program = """kernel k(x: i32[T, D], out y: i32[D, D]) {
          grid a in D, d in a + 1 { var h: i32 = 1; scan t in T { h = (h * h + x[t, d]) % 101; } y[a, d] = h; }
        }"""
        self.assertNotIn("fetches ahead", explained(program, "T=40", "D=37"))

    def test_sums_down_columns(self):
        for m, n in ((1501, 64), (333, 37)):
            self.assertIn("fetches ahead", explained(COLUMNS, f"M={m}", f"N={n}"))
            x = self.integers(m, n)
            self.check(COLUMNS, x.cumsum(0), x=x)


if __name__ == "__main__":
    unittest.main()
