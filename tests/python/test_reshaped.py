"""Schedules for arrays whose memory does not follow the loops, against NumPy, with the bytes that they read."""

import unittest
from itertools import product

import numpy as np
from harness import TARGETS, run

SCHEDULED = [target for target in TARGETS if target in ("sim", "metal", "cuda")]

COLUMN_SOFTMAX = """kernel k(x: f32[B, C, P], out y: f32[B, C, P]) {
  grid b in B, p in P {
    let top = max(x[b, c, p] for c in C);
    let total = sum(exp(x[b, c, p] - top) for c in C);
    each c in C { y[b, c, p] = exp(x[b, c, p] - top) / total; }
  }
}"""

CENTRE_GROUPS = """kernel k(x: i16[G, C, H, W], gain: i32[G, C], out y: i32[G, C, H, W]) {
  grid g in G {
    let top = max(x[g, c, h, w] * gain[g, c] for c in C, h in H, w in W);
    each c in C, h in H, w in W { y[g, c, h, w] = (x[g, c, h, w] - top) * gain[g, c] + i32(c); }
  }
}"""

RECORDS = """kernel k(x: T[B, F, P], out looped: T[B, P, F], out listed: T[B, P, 3], inout some: T[B, P, F]) {
  grid b in B, p in P { each f in F { looped[b, p, f] = x[b, f, p]; } }
  grid b in B, p in P { listed[b, p, 2] = x[b, 2, p]; listed[b, p, 0] = x[b, 0, p]; listed[b, p, 1] = x[b, 1, p]; }
  grid b in B, f in F, p in 1..P { if x[b, 0, p] > 40 { some[b, p, f] = x[b, f, p]; } }
}"""


def run_counted(program, target, **args):
    return run(program, target, *(["--stats"] if target == "sim" else []), **args)


class Reshaped(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def test_a_column_is_read_once(self):
        shapes = [(3, 516), (9, 260), (21, 132), (32, 131), (33, 68), (100, 37), (256, 20), (511, 36)]
        for columns, points in shapes:
            x = self.rng.standard_normal((2, columns, points), "f4")
            x[0, 1:, 0], x[0, :, 1], x[0, -1, 2], x[1, 0, -1] = -np.inf, -np.inf, np.nan, np.inf
            with np.errstate(invalid="ignore"):
                weights = np.exp(x.astype("f8") - x.max(1, keepdims=True))
            for target in SCHEDULED:
                with self.subTest(shape=x.shape, target=target):
                    outputs = run_counted(COLUMN_SOFTMAX, target, x=x)
                    np.testing.assert_allclose(outputs["y"], weights / weights.sum(1, keepdims=True), 2e-5)
                    if target == "sim":
                        self.assertEqual(outputs.stats["global_read_bytes"], x.nbytes)

    def test_a_row_of_several_axes_is_read_once(self):
        for shape in [(3, 5, 4, 6), (3, 8, 7, 7), (2, 3, 1, 1), (2, 4, 32, 40), (2, 0, 3, 3), (2, 3, 0, 8)]:
            x, gain = self.rng.integers(-99, 99, shape, "i2"), self.rng.integers(-9, 9, shape[:2], "i4")
            wide = gain[..., None, None]
            top = (x * wide).max((1, 2, 3), keepdims=True, initial=-(2**31))
            for target in SCHEDULED:
                with self.subTest(shape=shape, target=target):
                    outputs = run_counted(CENTRE_GROUPS, target, x=x, gain=gain)
                    np.testing.assert_array_equal(outputs["y"], (x - top) * wide + np.arange(shape[1])[:, None, None])
                    if target == "sim" and shape[2] * shape[3] % 8 == 0:
                        self.assertEqual(outputs.stats["global_read_bytes"], x.nbytes + x.size // 4 * gain.itemsize)

    def test_a_softmax_over_two_axes_is_read_once(self):
        program = """kernel k(x: f32[B, H, W], out y: f32[B, H, W]) {
          grid b in B {
            let top = max(x[b, i, j] for i in H, j in W);
            let total = sum(exp(x[b, i, j] - top) for i in H, j in W);
            each i in H, j in W { y[b, i, j] = exp(x[b, i, j] - top) / total; }
          }
        }"""
        for shape in [(4, 7, 9), (4, 50, 50), (4, 2, 1)]:
            x = self.rng.standard_normal(shape, "f4")
            x[0, 0], x[1], x[2, -1, -1] = -np.inf, -np.inf, np.nan
            with np.errstate(invalid="ignore"):
                weights = np.exp(x.astype("f8") - x.max((1, 2), keepdims=True))
            for target in SCHEDULED:
                with self.subTest(shape=shape, target=target):
                    outputs = run_counted(program, target, x=x)
                    np.testing.assert_allclose(outputs["y"], weights / weights.sum((1, 2), keepdims=True), 2e-5)
                    if target == "sim":
                        self.assertEqual(outputs.stats["global_read_bytes"], x.nbytes)

    def test_short_rows_under_a_short_axis(self):
        program = """kernel k(x: i32[S, H, D], gain: i32[H], inout y: i32[S, H]) {
          grid s in 1..S {
            let own = x[s, 0, 0];
            each h in 2..H { y[s, h] = own + gain[h] * sum(x[s, h, d] for d in D); }
          }
        }"""
        for shape, target in product([(50, 5, 16), (33, 7, 3), (9, 2, 8), (1, 4, 8), (70, 3, 37)], SCHEDULED):
            x, gain = self.rng.integers(-99, 99, shape, "i4"), self.rng.integers(-9, 9, shape[1], "i4")
            expected = np.zeros(shape[:2], "i4")
            expected[1:, 2:] = (x[:, :1, 0] + gain * x.sum(2))[1:, 2:]
            with self.subTest(shape=shape, target=target):
                np.testing.assert_array_equal(run(program, target, x=x, gain=gain, y=0 * expected)["y"], expected)

    def test_a_long_shared_row_beside_short_ones(self):
        program = """kernel k(x: i32[S, N], z: i32[S, H, K], out y: i32[S, H]) {
          grid s in S, h in H { y[s, h] = sum(max(x[s, j], i32(h)) for j in N) + sum(z[s, h, k] for k in K); }
        }"""
        x, z = self.rng.integers(-9, 9, (50, 100), "i4"), self.rng.integers(-9, 9, (50, 3, 8), "i4")
        expected = np.maximum(x[:, None], np.arange(3)[:, None]).sum(2) + z.sum(2)
        for target in SCHEDULED:
            with self.subTest(target=target):
                np.testing.assert_array_equal(run(program, target, x=x, z=z)["y"], expected)

    def test_a_few_long_rows(self):
        program = """kernel k(x: i16[M, N], bias: i16[N], out y: i32[M, N]) {
          grid i in M, j in N { y[i, j] = x[i, j] + bias[j]; }
        }"""
        for shape, target in product([(1, 9000), (5, 4099), (6, 1032)], SCHEDULED):
            x, bias = self.rng.integers(-99, 99, shape, "i2"), self.rng.integers(-99, 99, shape[1], "i2")
            with self.subTest(shape=shape, target=target):
                np.testing.assert_array_equal(run(program, target, x=x, bias=bias)["y"], x + bias)

    def test_a_transpose_with_a_short_or_odd_side(self):
        program = """kernel k(x: i16[B, M, N], out y: i16[B, N, M]) {
          grid b in B, i in M, j in N { y[b, j, i] = x[b, i, j]; }
        }"""
        for short, turns, target in product((1, 3, 4, 7, 65), (False, True), SCHEDULED):
            x = self.rng.integers(-999, 999, (2, 1031, short) if turns else (2, short, 1031), "i2")
            with self.subTest(shape=x.shape, target=target):
                np.testing.assert_array_equal(run(program, target, x=x)["y"], x.transpose(0, 2, 1))

    def test_windows_without_weights_and_backward(self):
        program = """kernel k(x: i16[C, T], out behind: i32[C, T], out ahead: i32[C, T - 32]) {
          grid c in C, t in T { behind[c, t] = sum(i32(k + 1) * x[c, t - k] for k in 4 if t >= k); }
          grid c in C, t in T - 32 { ahead[c, t] = sum(x[c, t + k] for k in 33); }
        }"""
        for shape, target in product([(3, 40), (3, 6001), (2, 9000)], SCHEDULED):
            x = self.rng.integers(-99, 99, shape, "i2")
            with self.subTest(shape=shape, target=target):
                outputs = run(program, target, x=x)
                np.testing.assert_array_equal(outputs["behind"], [np.convolve(r, [1, 2, 3, 4])[:-3] for r in x])
                np.testing.assert_array_equal(outputs["ahead"], [np.convolve(r, [1] * 33, "valid") for r in x])

    def test_a_row_in_pieces_is_read_once(self):
        program = """kernel k(x: i32[B, C, P], out y: i32[B, C, P]) {
          grid c in C {
            let total = sum(x[b, c, p] for b in 1..B, p in P);
            each b in 1..B, p in P { y[b, c, p] = x[b, c, p] - total + i32(b); }
          }
        }"""
        kept = [(9, 3, 8), (14, 2, 36)]  # The others are odd, split, or not in pieces.
        for shape in [*kept, (40, 2, 49), (70, 2, 100), (2, 3, 12), (1, 3, 4), (5, 2, 0)]:
            x = self.rng.integers(-99, 99, shape, "i4")
            expected = x[1:] - x[1:].sum((0, 2), keepdims=True) + np.arange(1, len(x))[:, None, None]
            for target in SCHEDULED:
                with self.subTest(shape=shape, target=target):
                    outputs = run_counted(program, target, x=x)
                    np.testing.assert_array_equal(outputs["y"][1:], expected)
                    if target == "sim" and shape in kept:
                        self.assertEqual(outputs.stats["global_read_bytes"], x[1:].nbytes)

    def test_records(self):
        for name, dtype, fields in [("f32", "f4", 3), ("u8", "u1", 5), ("i64", "i8", 7), ("f16", "f2", 6)]:
            x = self.rng.integers(0, 100, (2, fields, 333)).astype(dtype)
            records = x.transpose(0, 2, 1)
            is_set = (records[..., :1] > 40) & (np.arange(333) > 0)[:, None]
            program = f"const F = {fields};" + RECORDS.replace("T[", f"{name}[")
            for target in SCHEDULED:
                with self.subTest(type=name, target=target):
                    outputs = run(program, target, "--disable", "fuse-grids", x=x, some=np.ones(records.shape, dtype))
                    np.testing.assert_array_equal(outputs["looped"], records)
                    np.testing.assert_array_equal(outputs["listed"], records[..., :3])
                    np.testing.assert_array_equal(outputs["some"], np.where(is_set, records, 1))

    def test_quotients_of_the_index(self):
        program = """kernel k(x: i16[N], size: i64, out y: i32[2, N]) {
          grid j in N { y[0, j] = x[j] + i32(j / size); y[1, j] = x[j] + i32(j % size); }
        }"""
        x = self.rng.integers(-99, 99, 400, "i2")
        for size in (1, 3, 4, 24, -8):
            for target in SCHEDULED:
                with self.subTest(size=size, target=target):
                    np.testing.assert_array_equal(
                        run(program, target, x=x, size=size)["y"], x + divmod(np.arange(400), size)
                    )


if __name__ == "__main__":
    unittest.main()
