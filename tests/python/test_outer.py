"""Products and distances that no tensor core takes, at sizes where a thread holds a square of results."""

import unittest

import numpy as np
from harness import TARGETS, run

GPU_TARGETS = [target for target in TARGETS if target in ("sim", "metal", "cuda")]
SOURCE = """kernel table(a: {t}[{a}], b: {t}[{b}], out c: {t}[M, N]) {{
  grid i in M, j in N {{ c[i, j] = {term}; }}
}}"""


class Squares(unittest.TestCase):
    def check(self, t, a_order, b_order, formula, reference, shape, targets):
        m, n, k = shape
        rng = np.random.default_rng(k)
        a, b = (rng.integers(-9, 9, (rows, k)).astype({"f32": "f4", "f64": "f8", "i32": "i4"}[t]) for rows in (m, n))
        term = formula.format(f"a[{a_order}]", f"b[{b_order}]")
        sizes = str.maketrans("ijk", "MNK")
        source = SOURCE.format(t=t, a=a_order.translate(sizes), b=b_order.translate(sizes), term=term)
        stored = {
            name: x.T.copy() if order[0] == "k" else x for name, x, order in (("a", a, a_order), ("b", b, b_order))
        }
        for target in targets:
            with self.subTest(source, target=target, shape=shape):
                np.testing.assert_array_equal(run(source, target, **stored)["c"], reference(a, b))

    def test_products_in_each_orientation(self):
        for a_order, b_order, shape in (
            ("i, k", "k, j", (1043, 1044, 18)),
            ("i, k", "j, k", (523, 521, 20)),
            ("k, i", "j, k", (524, 521, 17)),
            ("k, i", "k, j", (523, 521, 17)),
        ):
            targets = [target for target in GPU_TARGETS if target != "metal"]
            self.check("f32", a_order, b_order, "sum({} * {} for k in K)", lambda a, b: a @ b.T, shape, targets)

    def test_shortest_paths(self):
        def reference(a, b):
            return (a[:, None] + b).min(-1)

        self.check("i32", "i, k", "j, k", "min({} + {} for k in K)", reference, (523, 521, 19), GPU_TARGETS)

    def test_a_short_side(self):
        for shape in ((5, 901, 132), (1501, 3, 131), (1, 4301, 1028), (17, 301, 132)):
            self.check("f32", "i, k", "j, k", "sum({} * {} for k in K)", lambda a, b: a @ b.T, shape, GPU_TARGETS)
        for shape in ((5, 260, 132), (9, 37, 131)):
            self.check("f32", "i, k", "k, j", "sum({} * {} for k in K)", lambda a, b: a @ b.T, shape, GPU_TARGETS)

    def test_wide_products(self):
        self.check("f64", "i, k", "k, j", "sum({} * {} for k in K)", lambda a, b: a @ b.T, (523, 522, 17), GPU_TARGETS)


if __name__ == "__main__":
    unittest.main()
