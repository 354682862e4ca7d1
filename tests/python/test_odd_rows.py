"""Rows that do not fill whole vectors, against NumPy: runs of short ones, and long ones beside arrays out of step."""

import tempfile
import unittest
from itertools import product
from pathlib import Path

import numpy as np
from harness import TARGETS, KilnError, explained, run
from shared_library import COMPILED_TARGETS, SharedLibrary

SCHEDULED = [target for target in TARGETS if target in ("sim", "metal", "cuda")]
TYPES = {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}

CENTRE = """kernel k(x: T[M, N], gain: T[N], out y: T[M, N], out tops: T[M]) {
  grid i in M {
    let top = max(x[i, j] for j in N);
    tops[i] = T(top);
    each j in N { y[i, j] = T((x[i, j] - top) * gain[j]); }
  }
}"""

IN_PLACE = """kernel k(inout x: i16[B, M, N], label: i32[B, M], out sums: i64[B, M, N]) {
  grid b in B, i in M {
    var total: i64 = 0;
    scan j in N { total += x[b, i, j]; sums[b, i, j] = total; }
    x[b, i, label[b, i]] = 0;
  }
}"""

SOME_ROWS = """kernel k(x: i32[M, N], inout y: i32[M, N]) {
  grid i in M {
    let top = max(x[i, j] for j in N);
    each j in N { if x[i, j] == top { y[i, j] = top; } }
  }
}"""

OUT_OF_STEP = """kernel k(x: T[M, N], wide: T[M, N + 3], gain: T[N], out y: T[M, N]) {
  grid i in M {
    let top = max(wide[i, j + 2] * gain[N - 1 - j] for j in N);
    each j in N { y[i, j] = T(top + wide[i, j + 3] - (j > 8 ? x[i, j - 9] : 0) + x[i, j] * gain[j]); }
  }
}"""

COMPRESSED = """kernel k(start: i32[M + 1], column: i32[E], x: i32[N], out y: i32[M]) {
  grid i in M { y[i] = sum(x[column[e]] for e in start[i]..start[i + 1]); }
}"""


def out_of_step(x, wide, gain):
    n = x.shape[1]
    x, wide, gain = (a.astype("i8") for a in (x, wide, gain))
    top = (wide[:, 2 : n + 2] * gain[::-1]).max(1, keepdims=True)
    return top + wide[:, 3:] - np.pad(x, ((0, 0), (9, 0)))[:, :n] + x * gain


class OddRows(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def integers(self, dtype, *shape):
        return self.rng.integers(-11, 11, shape, dtype)

    def test_runs_of_short_rows(self):
        shapes = [("i32", 1), ("i32", 2), ("i16", 3), ("i64", 5), ("i16", 17), ("i32", 30), ("i8", 63)]
        for (name, n), is_fixed in product(shapes, (False, True)):
            m = 270 * (64 * n if n > 20 else 1280) // n + 1
            program, flags = CENTRE.replace("T", name), ["-D", f"N={n}"] * is_fixed
            x, gain = self.integers(TYPES[name], m, n), self.integers(TYPES[name], n)
            if n > 8 or not is_fixed:
                self.assertIn("in runs", explained(program, *flags, f"M={m}", f"N={n}"))
            for target in SCHEDULED:
                with self.subTest(name, n=n, is_fixed=is_fixed, target=target):
                    outputs = run(program, target, *flags, x=x, gain=gain)
                    np.testing.assert_array_equal(outputs["tops"], x.max(1))
                    np.testing.assert_array_equal(outputs["y"], (x - x.max(1, keepdims=True)) * gain)

    def test_a_run_is_changed_in_place(self):
        x, label = self.integers("i2", 3, 12001, 7), self.rng.integers(7, size=(3, 12001), dtype="i4")
        self.assertIn("in runs", explained(IN_PLACE, "B=3", "M=12001", "N=7"))
        for target in SCHEDULED:
            with self.subTest(target=target):
                outputs = run(IN_PLACE, target, x=x, label=label)
                np.testing.assert_array_equal(outputs["sums"], x.cumsum(2))
                np.testing.assert_array_equal(outputs["x"], x * (np.arange(7) != label[..., None]))
                with self.assertRaisesRegex(KilnError, r"\.tile:5:"):
                    run(IN_PLACE, target, x=x, label=label + 1)

    def test_rows_that_are_only_partly_written_take_no_runs(self):
        x, y = self.integers("i4", 2, 30000, 11)
        self.assertNotIn("in runs", explained(SOME_ROWS, "M=30000", "N=11"))
        for target in SCHEDULED:
            with self.subTest(target=target):
                found = run(SOME_ROWS, target, x=x, y=y)["y"]
                np.testing.assert_array_equal(found, np.where(x == x.max(1, keepdims=True), x, y))

    def test_rows_of_a_transposed_view(self):
        program = CENTRE.replace("x: T", "x: strided T").replace("T", "i16")
        for n, target in product((264, 301), SCHEDULED):
            x, gain = self.integers("i2", n, 1067).T, self.integers("i2", n)
            with self.subTest(n=n, target=target):
                outputs = run(program, target, x=x, gain=gain)
                np.testing.assert_array_equal(outputs["y"], (x - x.max(1, keepdims=True)) * gain)

    def test_explain_sees_a_transposed_file(self):
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "x.npy"), np.zeros((264, 1067), "i2").T)
            program = CENTRE.replace("x: T", "x: strided T").replace("T", "i16")
            self.assertIn("rows of a transposed array", explained(program, f"x={folder}/x.npy"))

    def test_very_many_compressed_rows(self):
        """The simulator would need a million, and Metal's stand-in has fewer processors to fill."""
        for target, m in (("metal", 140001), ("cuda", 1100001)):
            lengths = self.rng.integers(5, size=m)
            column, x = self.rng.integers(m, size=lengths.sum(), dtype="i4"), self.integers("i4", m)
            start = np.concatenate([[0], lengths.cumsum()]).astype("i4")
            if target in TARGETS:
                found = run(COMPRESSED, target, start=start, column=column, x=x)["y"]
                np.testing.assert_array_equal(found, np.bincount(np.arange(m).repeat(lengths), x[column], m))

    def out_of_step_arguments(self, dtype, m, n):
        return {
            "x": self.integers(dtype, m, n),
            "wide": self.integers(dtype, m, n + 3),
            "gain": self.integers(dtype, n),
        }

    def test_arrays_out_of_step(self):
        for (name, dtype), n, target in product(TYPES.items(), (513, 1031, 4096, 20001), SCHEDULED):
            with self.subTest(name, n=n, target=target):
                args = self.out_of_step_arguments(dtype, 17, n)
                found = run(OUT_OF_STEP.replace("T", name), target, **args)["y"]
                np.testing.assert_array_equal(found, out_of_step(**args).astype(dtype))

    def test_each_array_misaligned_in_its_own_way(self):
        for (name, dtype), target in product(TYPES.items(), COMPILED_TARGETS):
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "k.tile").write_text(OUT_OF_STEP.replace("T", name))
                with SharedLibrary(Path(folder, "k.tile"), target) as library:
                    for n, offset in product((100, 1024, 5001), (1, 2, 7, 13)):
                        args = self.out_of_step_arguments(dtype, 17, n)
                        arrays = [library.upload(a, offset + i) for i, a in enumerate(args.values())]
                        y = library.upload(np.zeros_like(args["x"]), 0)
                        library.call("launch_k", *arrays, y, 17, n)
                        with self.subTest(name, n=n, offset=offset, target=target):
                            found = library.download(y, args["x"])
                            np.testing.assert_array_equal(found, out_of_step(**args).astype(dtype))
                        library.free_all()


if __name__ == "__main__":
    unittest.main()
