"""`argmax` and `argmin` give the first NaN, else the lowest index among equals, however a row is dealt out."""

import unittest
from itertools import product

import numpy as np
from harness import TARGETS, run

SOURCE = """kernel search(x: f32[M, N], out y: i64[M, 3]) {
  grid i in M {
    y[i, 0] = argmax(x[i, j] for j in N);
    y[i, 1] = argmin(x[i, j] for j in N);
    y[i, 2] = argmax(x[i, j] for j in N if j % 5 > 2);
  }
}"""


class Searches(unittest.TestCase):
    def test_ties_and_special_values(self):
        pools = [[0, 1], [0.0, -0.0], [-np.inf], [np.inf], [np.nan], [1] * 20 + [np.nan], [-np.inf, np.inf, 3]]
        for target, n in product(TARGETS, (3, 11, 64, 133, 5001)):
            rng = np.random.default_rng(n)
            x = np.array([*(rng.choice(pool, n) for pool in pools), rng.standard_normal(n)], "f4")
            kept = np.flatnonzero(np.arange(n) % 5 > 2)
            filtered = kept[x[:, kept].argmax(1)] if len(kept) else np.full(len(x), -1)
            with self.subTest(target=target, n=n):
                found = run(SOURCE, target, x=x)["y"]
                np.testing.assert_array_equal(found.T, [x.argmax(1), x.argmin(1), filtered])


if __name__ == "__main__":
    unittest.main()
