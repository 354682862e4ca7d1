"""The CPU's blocked schedules: thin products, transposed panels and dependent products, on ragged sizes."""

import unittest

import numpy as np
from harness import TARGETS, run

PRODUCTS = """kernel products(a: f32[M, K], at: f32[K, M], b: f32[K, N], bt: f32[N, K], x: f32[K],
    out nn: f32[M, N], out tt: f32[M, N], out xb: f32[N]) {
  grid i in M, j in N { nn[i, j] = sum(a[i, k] * b[k, j] for k in K); }
  grid i in M, j in N { tt[i, j] = sum(at[k, i] * bt[j, k] for k in K); }
  grid j in N { xb[j] = sum(x[k] * b[k, j] for k in K); }
}"""

PATHS = """kernel paths(a: i8[H, M, K], b: i8[H, K, N], bias: i32[N], out c: i32[H, M, N]) {
  grid h in H, i in 1..M, j in 2..N {
    let least = min(i32(a[h, i, k]) + i32(b[h, k, j]) for k in 3..K if k != 9);
    c[h, i, j] = least + bias[j] + sum(i32(b[h, k, j]) for k in 3..K);
  }
}"""

WINDOW = """kernel window(q: f32[H, S, 20], k: f32[H, S, 20], v: f32[H, S, 23], bias: f32[S], width: i32,
    out o: f32[H, S, 23]) {
  grid h in H, i in S {
    let first = max(i + 1 - width, 0);
    let score(j) = sum(q[h, i, e] * k[h, j, e] for e in 20) + bias[i - j];
    let top = max(score(j) for j in first..i + 1);
    let total = sum(exp(score(j) - top) for j in first..i + 1);
    each d in 23 { o[h, i, d] = sum(exp(score(j) - top) * v[h, j, d] for j in first..i + 1) / total; }
  }
}"""

FILTERED = """kernel filtered(q: i32[S, 12], k: i32[T, 12], v: i32[T, 17], out o: i32[S, 17], out norm: i32[S]) {
  grid i in 3..S {
    let own = sum(q[i, e] * q[i, e] for e in 12);
    norm[i] = own;
    let score(j) = sum(q[i, e] * k[j, e] for e in 12);
    each d in 17 { o[i, d] = max(score(j) * v[j, d] - own for j in T if score(j) > 0); }
  }
}"""


@unittest.skipUnless("cpu" in TARGETS, "the CPU is not under test")
class Blocked(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def integers(self, dtype, *shape):
        return self.rng.integers(-9, 9, shape).astype(dtype)

    def test_products_of_each_shape(self):
        for m, n, k in ((1, 2100, 131), (7, 333, 1100), (333, 7, 1100), (31, 1000, 21), (70, 67, 131), (0, 300, 130)):
            a, b, x = self.integers("f4", m, k), self.integers("f4", k, n), self.integers("f4", k)
            with self.subTest(shape=(m, n, k)):
                out = run(PRODUCTS, "cpu", "--disable", "fuse-grids", a=a, at=a.T.copy(), b=b, bt=b.T.copy(), x=x)
                np.testing.assert_array_equal(out["nn"], a @ b)
                np.testing.assert_array_equal(out["tt"], a @ b)
                np.testing.assert_array_equal(out["xb"], x @ b)

    def test_thin_reductions_with_filters_and_offsets(self):
        for m, n in ((6, 77), (77, 7)):
            a, b, bias = self.integers("i1", 2, m, 140), self.integers("i1", 2, 140, n), self.integers("i4", n)
            a[..., 9] = -99
            left, right = a[:, 1:, 3:, None].astype("i4"), b[:, None, 3:, 2:].astype("i4")
            expected = np.delete(left + right, 9 - 3, 2).min(2) + bias[2:] + right.sum(2)
            out = run(PATHS, "cpu", "--cpu", "portable", a=a, b=b, bias=bias)
            np.testing.assert_array_equal(out["c"][:, 1:, 2:], expected)

    def test_windows_keep_out_what_lies_outside_them(self):
        q, k, v = (self.rng.normal(size=(2, 141, d)).astype("f4") for d in (20, 20, 23))
        bias = self.rng.normal(size=141).astype("f4")
        k[1, 70], v[0, 50, 3], bias[0] = np.nan, np.inf, -np.inf
        for width, cpu in ((0, "native"), (5, "native"), (130, "native"), (130, "portable")):
            args = {"q": q, "k": k, "v": v, "bias": bias, "width": width}
            with self.subTest(width=width, cpu=cpu):
                actual, expected = run(WINDOW, "cpu", "--cpu", cpu, **args), run(WINDOW, "interp", "-O0", **args)
                np.testing.assert_allclose(actual["o"], expected["o"], atol=1e-4)

    def test_dependent_products_with_a_filter(self):
        q, k, v = self.integers("i4", 45, 12), self.integers("i4", 101, 12), self.integers("i4", 101, 17)
        score, own = (q @ k.T)[..., None], (q * q).sum(1)
        out = run(FILTERED, "cpu", q=q, k=k, v=v)
        expected = np.where(score > 0, score * v - own[:, None, None], np.iinfo("i4").min).max(1)
        np.testing.assert_array_equal(out["o"][3:], expected[3:])
        np.testing.assert_array_equal(out["norm"][3:], own[3:])


if __name__ == "__main__":
    unittest.main()
