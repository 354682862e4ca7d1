"""The examples that are neither row kernels nor matrix products, against float64 at small and ragged sizes."""

import unittest

import numpy as np
from harness import EXAMPLES, ROOT, TARGETS, kiln, run


def near_field(body, count, neighbours, eps2):
    field = np.zeros(body.shape)
    for leaf, near in enumerate(neighbours):
        for t in range(count[leaf]):
            own = np.delete(body[leaf, : count[leaf]], t, 0)
            sources = np.concatenate([own, *(body[other, : count[other]] for other in near)]).astype("f8")
            delta = sources[:, :3] - body[leaf, t, :3]
            inverse = ((delta**2).sum(1) + eps2) ** -0.5
            field[leaf, t] = [*(sources[:, 3] * inverse**3 @ delta), -sources[:, 3] @ inverse]
    return field


class Examples(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, "f4")

    def check(self, example, args, expected, tolerance=0):
        """The tolerance is on each element, relative to the largest of its array. Outputs start as NaN or -1."""
        poisoned = {
            name: np.full(x.shape, np.nan, "f4") if x.dtype.kind == "f" else np.full(x.shape, -1, "i4")
            for name, x in expected.items()
        }
        for target in TARGETS:
            with self.subTest(target=target, shapes={name: np.shape(x) or x for name, x in args.items()}):
                found = run(EXAMPLES / f"{example}.tile", target, **(poisoned | args))
                for name, right in expected.items():
                    bound = tolerance * np.abs(right).max(initial=0) if tolerance else 0
                    np.testing.assert_allclose(found[name], right, rtol=0, atol=bound, err_msg=name)

    def test_searchsorted(self):
        for n, right in ((1, False), (37, False), (37, True), (64, True)):
            table = np.sort(np.append(self.normal(n - 1).round(1), np.float32("nan")))
            query = np.concatenate([table, self.normal(300), np.array([-np.inf, np.inf, 0, -0.0], "f4")])
            index = np.searchsorted(table, query, "right" if right else "left")
            self.check("searchsorted", {"sorted": table, "query": query, "RIGHT": right}, {"index": index})

    def test_cumsum(self):
        for shape in ((70, 33), (1, 5001), (2, 0)):
            x = self.normal(*shape)
            self.check("cumsum", {"x": x}, {"y": x.astype("f8").cumsum(1)}, 1e-5)

    def test_ragged_copy(self):
        x, y = self.normal(100, 128), self.normal(70, 128)
        runs = {"from": [50, 3, 1000, 92], "to": [0, 41, -5, 33], "rows": [32, 24, 0, 8]}
        expected = y.copy()
        for start, end, rows in zip(*runs.values(), strict=True):
            expected[end : end + rows] = x[start : start + rows]
        self.check("ragged_copy", {"x": x, "y": y} | {k: np.array(v, "i4") for k, v in runs.items()}, {"y": expected})

    def test_segment_sum(self):
        x, offset = self.normal(120, 128), np.array([2, 3, 3, 19, 52, 120], "i4")
        sums = np.stack([part.sum(0, "f8") for part in np.split(x, offset)[1:-1]])
        self.check("segment_sum", {"x": x, "offset": offset}, {"y": sums}, 1e-5)

    def test_nearfield(self):
        body, count = self.normal(70, 5, 4), self.rng.integers(6, size=70, dtype="i4")
        body[np.arange(5) >= count[:, None]] = np.nan
        neighbours = [range(1, 70), [], *([0, leaf - 1] for leaf in range(2, 70))]
        row = np.cumsum([0, *map(len, neighbours)], dtype="i4")
        flat = np.array([other for near in neighbours for other in near], "i4")
        args = {"body": body, "count": count, "row": row, "neighbour": flat, "eps2": 0.25}
        self.check("nearfield", args, {"field": near_field(body, count, neighbours, 0.25)}, 1e-5)

    def test_kernels_of_the_benchmark_are_valid(self):
        sources = list(ROOT.glob("bench/*/*.tile"))
        self.assertTrue(sources)
        for source in sources:
            process = kiln("check", source, "--target", "interp", "--strict")
            self.assertEqual(process.returncode, 0, process.stderr)


if __name__ == "__main__":
    unittest.main()
