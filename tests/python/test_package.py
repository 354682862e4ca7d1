"""The Python package on NumPy arrays: calls, errors and the cache."""

import copy
import os
import pickle
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import harness
import numpy as np
from numpy.testing import assert_array_equal
from package import KERNELS, kiln, start_python


class Calls(unittest.TestCase):
    def setUp(self):
        self.lib = kiln.compile(KERNELS)
        self.x = np.arange(15, dtype="f4").reshape(3, 5)

    def test_out_arrays_are_allocated_or_given(self):
        for x in (self.x, self.x.astype("f8"), self.x[:0]):
            y = self.lib.scale(x, 2)
            assert_array_equal(y, 2 * x, strict=True)
            self.assertIs(self.lib.scale(a=np.float32(3), x=x, y=y), y)
            assert_array_equal(y, 3 * x)

    def test_views_are_used_in_place(self):
        total = np.ones(5, "f4")
        assert_array_equal(self.lib.bump(self.x[::-1, 1], total[1:4]), [1, 1, 1])
        assert_array_equal(total, [1, 12, 7, 2, 1])

    def test_generics_and_dimensions_by_keyword(self):
        gap, rises = self.lib.gaps(np.array([1, 4, 2], "f4"), SIGNED=np.True_)
        assert_array_equal(gap, [3, -2])
        assert_array_equal(rises, np.array([True, False]), strict=True)
        assert_array_equal(self.lib.count_up(2**64 - 1, N=3, T=np.int64), np.array([-1, 0, 1]), strict=True)
        assert_array_equal(self.lib.count_up(7, N=1, T="i32"), np.array([7], "i4"), strict=True)

    def test_refusals_name_the_parameter(self):
        lib, x, row = self.lib, self.x, self.x[0]
        for call, message in [
            (lambda: lib.scale(x.astype("i4"), 1), "'x' has i32 elements, but the kernel expects f32 or f64 or bf16"),
            (lambda: lib.scale(x.astype(">f4"), 1), "'x' has >f4 elements"),
            (lambda: lib.scale(x, 1, y=x.astype("f8")), "'y' has f64 elements, but the kernel expects f32"),
            (lambda: lib.scale(row, 1), "'x' has rank 1"),
            (lambda: lib.scale(x.T, 1), "'x' is not contiguous"),
            (lambda: lib.scale(x, 1, y=x[1:].copy()), "'y' has size 2 on axis 0"),
            (lambda: lib.scale(x, 1, y=x), "'y' is written, but overlaps 'x'"),
            (lambda: lib.scale(x, 1, y=np.frombuffer(bytes(60), "f4").reshape(3, 5)), "'y' .*read-?only"),
            (lambda: lib.scale([[1.0]], 1), "'x' is a list"),
            (lambda: lib.scale(x), "'a' was not given"),
            (lambda: lib.scale(x, row), "'a' is a scalar, but was given a ndarray"),
            (lambda: lib.scale(x, 1, a=1), "'a' was given twice"),
            (lambda: lib.scale(x, 1, x), r"takes \(x, a\) by position, but was given 3"),
            (lambda: lib.scale(x, 1, b=1), "no parameter 'b'"),
            (lambda: lib.gaps(row), "'SIGNED' does not follow"),
            (lambda: lib.count_up(0, N=1), "'T' does not follow"),
            (lambda: lib.count_up(-1, N=1, T="i32"), "'first' .* range"),
            (lambda: lib.count_up(0.5, N=1, T="i32"), "'first' .* a float"),
            (lambda: lib.count_up(0, N=100, T="i32"), "require N < 100;"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(kiln.ArgumentError, message):
                call()

    def test_a_fault_shows_its_line_and_passes(self):
        with self.assertRaisesRegex(kiln.Fault, r"y\[i\] = x\[at\[i\]\]") as caught:
            self.lib.gather(self.x[0], np.array([5], "i4"))
        self.assertIn("x[at[i]]", KERNELS.split("\n")[caught.exception.line - 1])
        assert_array_equal(self.lib.gather(self.x[0], np.array([4], "i4")), [4])

    def test_threads_keep_their_own_faults(self):
        def attempt(at):
            try:
                return self.lib.gather(self.x[0], np.full(1000, at, "i4"))[0]
            except kiln.Fault:
                return None

        attempt(0)
        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(attempt, [1, 9] * 50)), [1, None] * 50)

    def test_kernels_can_be_copied_and_pickled(self):
        self.lib.scale(self.x, 2)
        self.assertIs(copy.deepcopy({"held": self.lib})["held"].scale, self.lib.scale)
        script = f"import numpy, pickle; print(pickle.loads({pickle.dumps(self.lib)!r}).scale(numpy.ones((1, 1)), 3))"
        self.assertEqual(start_python(script).communicate()[0], "[[3.]]\n")

    def test_a_library_lists_its_kernels(self):
        self.assertEqual(list(self.lib)[:2], ["scale", "bump"])
        self.assertIs(self.lib["bump"], self.lib.bump)
        self.assertRaisesRegex(AttributeError, "no kernel 'scal' .* scale, bump", lambda: self.lib.scal)


class Loading(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="a b'$é")))
        self.enterContext(mock.patch.dict(os.environ, KILN_CACHE_DIR=str(self.folder / "cache")))
        self.main = self.write("main.tile", 'import "part.tile"; kernel k(out y: i32[1]) { grid { y[0] = V; } }')
        self.write("include/part.tile", "const V = 1;")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def load(self, **options):
        return kiln.load(self.main, include_dirs=[self.folder / "include"], **options)

    def start(self, before="pass"):
        load = f"kiln.load({str(self.main)!r}, include_dirs=[{str(self.folder / 'include')!r}])"
        return start_python(f"import kiln, os, subprocess; {before}; print({load}.k()[0])")

    def libraries(self):
        return list(self.folder.glob("cache/*/*/*.so"))

    def test_compile_errors_show_the_line(self):
        with self.assertRaisesRegex(kiln.CompileError, r"y\[0\] = nothing") as caught:
            kiln.compile("kernel k(out y: i32[1]) {\n  grid { y[0] = nothing; }\n}")
        self.assertEqual((caught.exception.line, caught.exception.column), (2, 17))
        self.assertRaisesRegex(kiln.CompileError, "cannot read", kiln.load, self.folder / "absent.tile")
        self.assertRaisesRegex(kiln.CompileError, "unknown option", self.load, flags=["--fast"])
        self.assertRaisesRegex(kiln.CompileError, "absent.tuning", self.load, tuning=self.folder / "absent.tuning")

    def test_warnings_are_issued_or_made_errors(self):
        text = "kernel k(out y: i32[N]) { scan i in N batch 2 { grid { y[i] = i > 0 ? y[i - 1] + 1 : 0; } } }"
        with self.assertWarnsRegex(kiln.CompileWarning, "batch"):
            assert_array_equal(kiln.compile(text).k(N=3), [0, 1, 2])
        self.assertRaisesRegex(kiln.CompileError, "batch", lambda: kiln.compile(text, flags=["--strict"]).k(N=3))

    def test_only_what_a_call_needs_is_compiled(self):
        lib = kiln.compile(KERNELS)
        self.assertEqual(self.libraries(), [])
        lib.scale(np.ones((1, 1)), 2)
        (library,) = self.libraries()
        self.assertNotIn(b"launch_scale_f32", library.read_bytes())

    def test_each_variant_is_compiled_when_a_call_first_needs_it(self):
        text = """kernel k<S: 1 | 2>(inout y: i32[N]) {
          grid i in N { y[i] += 1; }
          if N > 4 { grid i in N { y[i] += 10 * S; } } else { grid i in N { y[i] += 100 * y[i]; } }
        }"""
        k = kiln.compile(text, flags=["-O0"]).k
        for size, scale, expected, builds in [
            (5, 1, 11, 1),
            (9, 1, 11, 1),
            (3, 1, 101, 2),
            (6, 2, 21, 3),
            (4, 1, 101, 3),
        ]:
            y = np.zeros(size, "i4")
            k(y, S=scale)
            assert_array_equal(y, [expected] * size)  # A refused call has added nothing.
            self.assertEqual(len(self.libraries()), builds)
        self.assertRaisesRegex(kiln.ArgumentError, "'S' does not follow", k, y)

    def test_changes_are_noticed(self):
        first = self.load()
        self.assertEqual(first.k(), 1)
        self.assertEqual(self.load(defines={"V": 2}).k(), 2)
        self.write("include/part.tile", "const V = 3;")
        stale = self.load()
        self.write("part.tile", "const V = 4;")
        self.assertEqual(self.load().k(), 4)
        self.assertRaisesRegex(kiln.CompileError, "load it again", stale.k)
        self.assertEqual(first.k(), 1)

    def test_a_tuning_file_is_applied_until_it_is_stale(self):
        source = self.write(
            "s.tile", "kernel k(out y: i32[4]) { scan i in 4 { grid { y[i] = i > 0 ? y[i - 1] : 7; } } }"
        )
        tuning = self.folder / "s.tuning"
        words = ["tune", source, "--target=cpu", "--seconds=1e-9", "--set", "i.batch=2", "-o", tuning]
        self.assertEqual(harness.kiln(*words).returncode, 0)
        with self.assertWarnsRegex(kiln.CompileWarning, "batch"):  # The word arrives, and cannot be honoured.
            assert_array_equal(kiln.load(source, tuning=tuning).k(), [7] * 4)
        self.write("s.tile", source.read_text().replace("7", "8"))
        with self.assertWarnsRegex(kiln.CompileWarning, "stale"):
            assert_array_equal(kiln.load(source, tuning=tuning).k(), [8] * 4)
        tuning.write_text(tuning.read_text()[:-4])
        self.assertRaisesRegex(kiln.CompileError, "damaged", kiln.load, source, tuning=tuning)

    def test_another_compiler_has_other_entries(self):
        self.load().k()
        with mock.patch("kiln._compiler._command_identity", return_value=(0, 0)):
            self.load().k()
        self.assertEqual(len(self.libraries()), 2)

    def test_rival_and_killed_writers(self):
        killed = self.start("os.fsync = lambda file: os.kill(os.getpid(), 9)")
        self.assertEqual(killed.communicate()[0], "")
        for rival in [self.start() for _ in range(3)]:
            self.assertEqual(rival.communicate()[0], "1\n")
        self.assertEqual(self.start("subprocess.run = None").communicate()[0], "1\n")

    def test_damaged_entries_are_made_again(self):
        self.start().communicate()
        for entry in self.folder.glob("cache/*/*.*"):
            entry.write_bytes(b"")
        self.assertEqual(self.load().k(), 1)

    def test_a_cache_that_cannot_be_written_is_not_needed(self):
        self.write("cache", "A file, not a folder.")
        self.assertEqual(self.load().k(), 1)


if __name__ == "__main__":
    unittest.main()
