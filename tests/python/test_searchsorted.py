"""The binary search: NumPy's answers, in one launch."""

import unittest
from itertools import product

import numpy as np
from harness import EXAMPLES, TARGETS, KilnError, run

SEARCH = EXAMPLES / "searchsorted.tile"
RNG = np.random.default_rng(7)
SPECIAL = np.array([-np.inf, -np.inf, -1, -0.0, 0.0, 0.0, 2, 2, 2, np.inf, np.nan, np.nan], "f4")
GPUS = [target for target in TARGETS if target in ("sim", "cuda")]

TREE = """kernel k(x: f32[Q], cut: f32[C], step: i32[C], depth: i64, out y: i32[Q]) {
  grid q in 3..Q {
    var at = 0;
    var total = 0;
    scan level in depth {
      total += step[at];
      at = x[q] < cut[at] ? 2 * at + 1 : 2 * at + 2;
    }
    y[q] = total;
  }
}"""


class Search(unittest.TestCase):
    def check(self, target, table, query, right, *flags):
        out = run(SEARCH, target, *flags, sorted=table, query=query, RIGHT=right)
        np.testing.assert_array_equal(out["index"], np.searchsorted(table, query, "right" if right else "left"))
        return out

    def test_special_values_on_both_sides(self):
        query = np.concatenate([SPECIAL, np.array([-2, 1, 3], "f4")])
        for target, right, size in product(TARGETS, (False, True), (0, 1, len(SPECIAL))):
            with self.subTest(target=target, right=right, size=size):
                self.check(target, SPECIAL[:size], query, right)

    def test_launches(self):
        table, query = np.sort(RNG.random(1000, "f4")), RNG.random(100, "f4")
        self.assertEqual(self.check("sim", table, query, False, "--stats", "-O0").stats["launches"], 12)
        stats = self.check("sim", table, query, False, "--stats").stats
        self.assertEqual((stats["launches"], stats["workspace_bytes"], stats["shared_bytes"]), (1, 0, 0))

    def test_many_queries_read_a_table_on_chip(self):
        query = RNG.choice(SPECIAL, 270_401)
        stats = self.check("sim", SPECIAL, query, True, "--stats").stats
        self.assertEqual((stats["launches"], stats["workspace_bytes"]), (1, 0))
        self.assertLess(stats["global_read_bytes"], 1.1 * query.nbytes)

    def test_a_node_that_points_reach_must_exist(self):
        args = {"x": np.ones(140_000, "f4"), "cut": np.zeros(14, "f4"), "step": np.ones(14, "i4"), "depth": 4}
        with self.assertRaisesRegex(KilnError, "index out of range"):
            run(TREE, "sim", **args)

    def test_a_tree_whose_missing_nodes_no_point_reaches(self):
        x, cut, step = RNG.random(270_401, "f4"), RNG.random(23, "f4"), RNG.integers(0, 99, 23).astype("i4")
        cut[0] = 2
        at, total = np.zeros(len(x), int), 0
        for _ in range(5):
            total, at = total + step[at], 2 * at + 2 - (x < cut[at])
        for target in GPUS:
            out = run(TREE, target, x=x, cut=cut, step=step, depth=5)
            np.testing.assert_array_equal(out["y"][3:], total[3:])


if __name__ == "__main__":
    unittest.main()
