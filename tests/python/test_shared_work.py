"""Attention in f32, which no tensor core takes: the outputs of a point share each score."""

import unittest

import numpy as np
from harness import TARGETS
from products import ProductTest, transposed

SOURCE = """fn dot(a, b) = sum(a[e] * b[e] for e in len(a));
kernel attend(q: f32[H, S, E], k: f32[H, T, E], v: f32[H, T, D], out o: f32[H, S, D], out top: f32[H, S]) {
  grid h in H, i in S {
    let score(j) = dot(q[h, i], k[h, j]);
    let m = max(score(j) for j in T);
    let total = sum(exp(score(j) - m) for j in T);
    each d in D { o[h, i, d] = sum(exp(score(j) - m) * v[h, j, d] for j in T) / total; }
    top[h, i] = m;
  }
}"""


class SharedWork(ProductTest):
    def attend(self, source, heads, queries, keys, depth, width, *flags):
        q, k, v = self.normal(heads, queries, depth), self.normal(heads, keys, depth), self.normal(heads, keys, width)
        scores = q.astype("f8") @ transposed(k)
        p = np.exp(scores - scores.max(-1, keepdims=True))
        expected = {"o": p @ v / p.sum(-1, keepdims=True), "top": scores.max(-1)}
        self.check(source, {"q": q, "k": k, "v": v}, expected, 1e-5, [(target,) for target in TARGETS], flags)

    def test_a_warp_to_a_point(self):
        self.attend(SOURCE, 2, 5, 37, 12, 80, "-D", "D=80")

    def test_odd_widths(self):
        self.attend(SOURCE, 2, 5, 37, 11, 13, "-D", "D=13")

    def test_a_width_known_at_launch(self):
        self.attend(SOURCE, 2, 5, 37, 12, 70)

    def test_a_thread_to_a_point(self):
        self.attend(SOURCE, 2, 4301, 3, 12, 12, "-D", "D=12")

    def test_a_block_to_a_point(self):
        self.attend(SOURCE.replace("k[h, j]", "k[h + i, j]"), 2, 1, 1100, 12, 20, "-D", "D=20")


if __name__ == "__main__":
    unittest.main()
