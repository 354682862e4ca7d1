"""split-reductions and batch-scans against NumPy, with the launches that they must and must not make."""

import unittest

import numpy as np
from harness import EXAMPLES, KilnError, run

RNG = np.random.default_rng(4)
NEARFIELD = EXAMPLES / "nearfield.tile"

ROW_SUM = "kernel k(x: f32[M, N], out y: f32[M]) { grid i in M { y[i] = sum(x[i, j] for j in N); } }"
SEGMENTS = """kernel k(x: f32[E], start: i32[B + 1], out y: f64[B], out at: i64[B]) {
  grid b in B {
    y[b] = sum(f64(x[j]) for j in start[b]..start[b + 1]);
    at[b] = argmax(x[j] for j in start[b]..start[b + 1]);
  }
}"""


def whole_numbers(*shape):
    """Their sums are exact, in any order."""
    return RNG.integers(-8, 9, shape).astype("f4")


def bodies(leaves, slots):
    lengths = RNG.integers(0, 4, leaves)
    lengths[[1, 2]] = leaves, 0
    row = np.concatenate([[0], np.cumsum(lengths)]).astype("i4")
    return {
        "body": RNG.random((leaves, slots, 4), "f4"),
        "count": RNG.integers(0, slots + 1, leaves).astype("i4"),
        "row": row,
        "neighbour": RNG.integers(0, leaves, row[-1]).astype("i4"),
        "eps2": 0.01,
    }


def near_field(body, count, row, neighbour, eps2):
    field = np.zeros(body.shape)
    for leaf, live in enumerate(count):
        targets = body[leaf, :live].astype("f8")
        for nth, other in enumerate([leaf, *neighbour[row[leaf] : row[leaf + 1]]]):
            sources = body[other, : count[other]].astype("f8")
            apart = sources[None, :, :3] - targets[:, None, :3]
            inverse = ((apart**2).sum(-1) + eps2) ** -0.5 * (1 if nth else 1 - np.eye(live))
            field[leaf, :live, :3] += ((sources[:, 3] * inverse**3)[..., None] * apart).sum(1)
            field[leaf, :live, 3] -= (sources[:, 3] * inverse).sum(1)
    return field


class Regular(unittest.TestCase):
    def test_few_long_rows_split_unasked(self):
        x = whole_numbers(2, 270001)
        out = run(ROW_SUM, "sim", "--stats", x=x)
        np.testing.assert_array_equal(out["y"], x.sum(1))
        self.assertEqual(out.stats["launches"], 2)
        self.assertLess(out.stats["global_read_bytes"], x.nbytes * 1.01)
        np.testing.assert_array_equal(run(ROW_SUM, "cpu", x=x)["y"], x.sum(1))

    def test_short_rows_and_chunk_0_do_not(self):
        for flags, shape in [((), (3, 5000)), (("--set", "j.chunk=0"), (1, 270001))]:
            stats = run(ROW_SUM, "sim", "--stats", *flags, x=whole_numbers(*shape)).stats
            self.assertEqual((stats["launches"], stats["workspace_bytes"]), (1, 0))

    def test_every_chunk_length_covers_the_range_once(self):
        for chunk, shape in [(1, (2, 9)), (7, (3, 50)), (64, (1, 320)), (16, (5, 17)), (4, (0, 9)), (4, (2, 0))]:
            x = whole_numbers(*shape)
            np.testing.assert_array_equal(run(ROW_SUM, "sim", "--set", f"j.chunk={chunk}", x=x)["y"], x.sum(1))

    def test_columns_of_a_tall_array(self):
        source = "kernel k(x: f32[M, N], out y: f32[N]) { grid j in N { y[j] = sum(x[i, j] for i in 3..M); } }"
        x = whole_numbers(4200, 12)
        out = run(source, "sim", "--stats", x=x)
        np.testing.assert_array_equal(out["y"], x[3:].sum(0))
        self.assertEqual(out.stats["launches"], 2)

    def test_a_short_outer_binder_leaves_the_split_to_the_inner_one(self):
        source = """kernel k(x: f32[M, N], out y: f32[2]) {
          grid {
            let top = max(sum(x[i, j] for j in N) for i in M);
            y[0] = top;
            y[1] = sum(x[i, j] - top for i in M, j in N);
          }
        }"""
        x = np.zeros((2, 70001), "f4")
        x[:, ::999] = whole_numbers(2, 71)
        out = run(source, "sim", "--stats", x=x)
        top = x.sum(1).max()
        np.testing.assert_allclose(out["y"], [top, (x.astype("f8") - top).sum()], rtol=1e-6)
        self.assertGreater(out.stats["workspace_bytes"], 2 * 2 * 16 * 4)

    def test_a_product_with_a_long_inner_side(self):
        a, b = whole_numbers(8, 2104), whole_numbers(2104, 8)
        out = run(EXAMPLES / "matmul.tile", "sim", "--stats", a=a, b=b)
        np.testing.assert_allclose(out["c"], a @ b, rtol=2**-8)
        self.assertEqual(out.stats["launches"], 2)

    def test_running_sums_merge_special_values_as_the_plain_loops_do(self):
        inf, nan = np.inf, np.nan
        x = np.array(
            [[-inf, -inf, -200, -200, -inf], [-inf] * 5, [1, 2, inf, 3, 4], [1, 2, 3, 4, nan], [90, 1, 2, 3, 89]]
        )
        for name in ("logsumexp", "softmax"):
            path, args = EXAMPLES / f"{name}.tile", {"x": x.astype("f4")}
            args |= {"scale": 1} if "scale" in path.read_text() else {}
            out = run(path, "sim", "--stats", "--set", "j.chunk=2", **args)
            np.testing.assert_allclose(out["y"], run(path, "interp", **args)["y"], rtol=1e-5, atol=1e-30)
            self.assertGreater(out.stats["launches"], 1)

    def test_attention_split_over_its_keys(self):
        q, k, v = (RNG.standard_normal((1, 9, 64), "f4") for _ in range(3))
        for causal in (False, True):
            args = {"q": q, "k": k, "v": v, "scale": 0.125, "CAUSAL": causal}
            out = run(EXAMPLES / "attention.tile", "sim", "--stats", "--set", "j.chunk=4", **args)
            for name, expected in run(EXAMPLES / "attention.tile", "interp", **args).items():
                np.testing.assert_allclose(out[name], expected, atol=0.02)
            self.assertGreater(out.stats["launches"], 1)

    def test_partials_keep_a_wide_type_and_a_branch_keeps_its_guard(self):
        source = """kernel k(x: f32[M, N], pick: i32[P], inout y: f64[P]) {
          grid p in P { if pick[p] >= 0 { y[p] += sum(f64(x[pick[p], j]) for j in N chunk 2); } }
        }"""
        x = np.array([[2.0**40, 1, 1, 1, -(2.0**40)]], "f4")
        out = run(source, "sim", "--strict", x=x, pick=np.array([0, -9], "i4"), y=np.array([1.0, 5.0]))
        np.testing.assert_array_equal(out["y"], [4, 5])


class Loaded(unittest.TestCase):
    def check_segments(self, target, x, start, *flags):
        out = run(SEGMENTS, target, *flags, x=x, start=np.array(start, "i4"))
        runs = [(lo, x[lo:hi]) for lo, hi in zip(start, start[1:], strict=False)]
        np.testing.assert_array_equal(out["y"], [values.sum() for _, values in runs])
        np.testing.assert_array_equal(out["at"], [lo + values.argmax() if values.size else -1 for lo, values in runs])
        return out

    def test_empty_decreasing_and_overlapping_ranges(self):
        for target, start in [("sim", [0, 0, 37, 5, 40, 0, 40, 40]), ("sim", [3]), ("cpu", [0, 1, 1, 40, 2, 39])]:
            self.check_segments(target, whole_numbers(40), start, "--set", "j.chunk=3")

    def test_a_long_array_splits_unasked_and_a_short_one_does_not(self):
        for size, launches in [(1 << 18, 4), (1000, 1)]:
            out = self.check_segments("sim", whole_numbers(size), [0, 3, size // 8, size // 8], "--stats")
            self.assertEqual(out.stats["launches"], launches)

    def test_offsets_outside_the_array_are_a_fault(self):
        for start in ([0, 5, 2**31 - 1], [-(2**31), 5, 9]):
            with self.assertRaisesRegex(KilnError, "index out of range on axis 0 of 'x'"):
                self.check_segments("sim", whole_numbers(9), start, "--set", "j.chunk=2")

    def test_a_ragged_grid_visits_each_point_once(self):
        source = """kernel k(start: i32[B + 1], inout y: i32[E]) {
          grid b in B, i in start[b]..start[b + 1] { y[i] += b + 1; }
        }"""
        start, y = np.array([2, 2, 9000, 9001, 20000], "i4"), np.zeros(1 << 18, "i4")
        out = run(source, "sim", "--stats", start=start, y=y)
        np.testing.assert_array_equal(out["y"][2:20000], np.repeat([1, 2, 3, 4], np.diff(start)))
        self.assertEqual((np.count_nonzero(out["y"]), out.stats["launches"]), (19998, 3))
        with self.assertRaisesRegex(KilnError, "index out of range"):
            run(source, "sim", start=np.array([0, 5, 1 << 30], "i4"), y=y)


class ManyRows(unittest.TestCase):
    """Past 33,792 rows, only the long ones are split."""

    ROWS, LENGTH = 34000, 1 << 19
    SOURCE = """kernel k(x: f32[E, 8], lo: i32[B], hi: i32[B], out y: f32[B, 8], out at: i64[B, 8]) {
      grid b in B, d in 8 {
        y[b, d] = sum(x[r, d] for r in lo[b]..hi[b]);
        at[b, d] = argmax(x[r, d] for r in lo[b]..hi[b]);
      }
    }"""

    def test_rows_on_both_sides_of_the_limit(self):
        ranges = {0: (9, 3), 5: (1, 5001), 77: (6000, 6064), 78: (7000, 7065), self.ROWS - 1: (9000, 9003)}
        x, (lo, hi) = whole_numbers(self.LENGTH, 8), np.zeros((2, self.ROWS), "i4")
        y, at = np.zeros((self.ROWS, 8)), np.full((self.ROWS, 8), -1)
        for row, bounds in ranges.items():
            lo[row], hi[row] = bounds
            if len(values := x[lo[row] : hi[row]]):
                y[row], at[row] = values.sum(0), lo[row] + values.argmax(0)
        out = run(self.SOURCE, "sim", "--stats", x=x, lo=lo, hi=hi)
        np.testing.assert_array_equal(out["y"], y)
        np.testing.assert_array_equal(out["at"], at)
        self.assertEqual(out.stats["launches"], 5)

    def test_overlapping_ranges_that_fill_the_list_are_each_visited_once(self):
        source = """kernel k(lo: i32[B], hi: i32[B], inout y: i32[E, 64]) {
          grid b in B, r in lo[b]..hi[b] { if r % 64 == 0 { each d in 64 { atomic y[r, d] += 1; } } }
        }"""
        for long_rows in (3, 1500):
            lo, hi = np.zeros((2, self.ROWS), "i4")
            hi[:long_rows] = 65
            out = run(source, "sim", "--stats", lo=lo, hi=hi, y=np.zeros((1 << 16, 64), "i4"))
            self.assertEqual((out["y"].sum(), out["y"][64, 63], out.stats["launches"]), (128 * long_rows, long_rows, 4))


class NearField(unittest.TestCase):
    def test_it_agrees_with_float64_at_every_chunk_and_batch(self):
        args = bodies(9, 5)
        source = NEARFIELD.read_text()
        wide = source.replace("(strength * dx, strength * dy,", "(f64(strength * dx), f64(strength * dy),")
        cases = [(source, "sim", 1, 1), (source, "sim", 2, 4), (source, "cpu", 3, 9), (wide, "sim", 4, 100)]
        for program, target, chunk, batch in cases:
            words = "--set", f"e.chunk={chunk}", "--set", f"leaf.batch={batch}"
            out = run(program, target, "--kernel", "nearfield", "--strict", *words, **args)
            np.testing.assert_allclose(out["field"], near_field(**args), rtol=1e-4, atol=1e-4)

    def test_chunk_0_gives_the_bits_of_no_split(self):
        args = bodies(70, 4)
        flags = [("--set", "e.chunk=0"), ("--disable", "split-reductions")]
        first, second = (run(NEARFIELD, "sim", "--kernel", "leaf_pairs", *each, **args)["field"] for each in flags)
        self.assertEqual(first.tobytes(), second.tobytes())

    def test_launches_of_the_self_term(self):
        args = bodies(70, 4)
        args = {name: args[name] for name in ("body", "count", "eps2")} | {"field": np.zeros((70, 4, 4), "f4")}
        flags = "--kernel", "leaf_self", "--stats", "--disable", "split-reductions"
        source = NEARFIELD.read_text()
        self.assertEqual(run(source, "sim", *flags, **args).stats["launches"], 3)
        self.assertEqual(run(source.replace(" batch 32 {", " {"), "sim", *flags, **args).stats["launches"], 1)
        self.assertEqual(run(source, "sim", *flags, "--disable", "batch-scans", **args).stats["launches"], 70)


if __name__ == "__main__":
    unittest.main()
