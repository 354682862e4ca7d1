"""The command's dealings with files: .npy in and out, what `build` writes, and the cache."""

import ctypes
import io
import os
import shutil
import signal
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import EXAMPLES, KILN, TARGETS, KilnError, kiln, run, to_bf16

COMMANDS = ["build", "run", "emit", "opt", "check", "explain", "verify", "bench", "tune"]
DOUBLE = "kernel twice(x: f32[N], out y: f32[N]) {\n  grid i in N { y[i] = 2 * x[i]; } // Größe\n}\n"


def copy_kernel(types, layout=""):
    return f"""kernel copy<T: {types}>(x: {layout} T[M, N], out y: T[M, N]) {{
      grid i in M, j in N {{ y[i, j] = x[i, j]; }}
    }}"""


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kiln é $x "))
        self.addCleanup(shutil.rmtree, self.folder)
        (self.folder / "twice.tile").write_text(DOUBLE, encoding="utf-8")

    def kiln(self, *argv, status=0, **environment):
        process = kiln(*argv, cwd=self.folder, env=os.environ | environment)
        self.assertEqual(process.returncode, status, process.stderr)
        return process

    def names(self, folder):
        return sorted(path.name for path in (self.folder / folder).iterdir())


class Help(InFolder):
    def test_each_command_has_help(self):
        overview = self.kiln("--help").stdout
        for command in COMMANDS:
            self.assertIn(command, overview)
            self.assertIn(f"usage: kiln {command} FILE", self.kiln(command, "--help").stdout)
            self.assertIn("no file given", self.kiln(command, status=2).stderr)
            self.assertIn("cannot read 'gone.kir'", self.kiln(command, "gone.kir", status=1).stderr)

    def test_version(self):
        self.assertRegex(self.kiln("--version").stdout, r"^kiln \d+\.\d+\.\d+\n$")


class Verify(InFolder):
    def test_an_error_follows_its_own_kernel(self):
        racy = "kernel racy(out y: f32[1]) { grid i in 2 { y[0] = i; } }\n"
        (self.folder / "both.tile").write_text(racy + DOUBLE, encoding="utf-8")
        merged = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = kiln("verify", self.folder / "both.tile", "--target", "sim", **merged)
        self.assertRegex(process.stdout, r"(?s)^racy\n.*error: race.*\ntwice N=5\n  interp +ok\n")


class Limits(InFolder):
    def test_check_reports_more_arguments_than_a_gpu_takes(self):
        names = [f"a{i}" for i in range(510)]
        parameters = ", ".join(f"{name}: f32" for name in names)
        source = f"kernel k({parameters}, inout y: f32[1]) {{\n  grid {{ y[0] = y[0] + {' + '.join(names)}; }}\n}}"
        (self.folder / "k.tile").write_text(source, encoding="utf-8")
        for arch in ("sm_90a", "sm_80"):
            message = f"k.tile:2:3: error: this grid uses 514 arguments, and {arch} allows 512"
            self.assertIn(message, self.kiln("check", "k.tile", "--arch", arch, status=1).stderr)
        self.kiln("check", "k.tile", "--target", "cpu")


class Arrays(InFolder):
    def test_every_type_survives(self):
        names = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8"}
        names |= {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
        for code in names.values():
            x = (np.arange(6).reshape(2, 3) * 37 - 70).astype(code)
            for given in (x, np.asfortranarray(x), x.astype(x.dtype.newbyteorder(">"))):
                y = run(copy_kernel(" | ".join(names)), "interp", x=given)["y"]
                self.assertEqual(y.dtype, x.dtype)
                np.testing.assert_array_equal(y, x)

    def test_a_strided_parameter_takes_fortran_order(self):
        x = np.asfortranarray(np.arange(15, dtype="f4").reshape(3, 5))
        for target in TARGETS:
            np.testing.assert_array_equal(run(copy_kernel("f32", "strided"), target, x=x)["y"], x)

    def test_an_f32_file_means_f32_and_then_bf16(self):
        x = np.array([[1.001, 3e38]], "f4")
        np.testing.assert_array_equal(run(copy_kernel("bf16 | f32"), "interp", x=x)["y"], x)
        y = run(copy_kernel("f16 | bf16"), "interp", x=x)["y"]
        self.assertEqual(y.dtype, np.float32)
        np.testing.assert_array_equal(y, to_bf16(x))

    def test_numpys_default_types_are_converted(self):
        for x, expected in ((np.array([[0.1, -np.inf]]), "f4"), (np.array([[-5, 2**31 - 1]]), "i4")):
            y = run(copy_kernel("f16 | f32 | i32"), "interp", x=x)["y"]
            self.assertEqual(y.dtype, expected)
            np.testing.assert_array_equal(y, x.astype(expected))

    def test_values_keep_their_kind(self):
        cases = [
            ("i32", [[0.5]], "holds float64, not i32; save it with '.astype(\"int32\")'"),
            ("f32", [[1]], "holds int64, not f32"),
            ("i32", [[0, 2**31]], "2147483648 at [0, 1] does not fit i32"),
            ("u64", [[-1]], "-1 at [0, 0] does not fit u64"),
        ]
        for types, values, message in cases:
            with self.assertRaises(KilnError) as caught:
                run(copy_kernel(types), "interp", x=np.array(values))
            self.assertEqual(caught.exception.status, 1)
            self.assertIn(message, caught.exception.stderr)

    def test_header_versions(self):
        for version in ((1, 0), (2, 0), (3, 0)):
            with open(self.folder / "x.npy", "wb") as file:
                np.lib.format.write_array(file, np.array([1, 2], "f4"), version)
            self.assertEqual(self.kiln("run", "twice.tile", "--target=interp", "x=x.npy").stdout, "y = [2.0, 4.0]\n")

    def test_bad_files(self):
        whole, archive = io.BytesIO(), io.BytesIO()
        np.save(whole, np.ones(9, "f4"))
        np.savez(archive, x=np.ones(9, "f4"))
        cases = {b"": "empty", b"1,2\n": "not a .npy", whole.getvalue()[:-1]: "cut short", archive.getvalue(): "savez"}
        for content, message in cases.items():
            (self.folder / "x.npy").write_bytes(content)
            errors = self.kiln("run", "twice.tile", "x=x.npy", "--save", "out", status=1).stderr
            self.assertRegex(errors, f"^kiln: error: cannot read 'x.npy' for 'x': .*{message}.*\n$")
        self.assertFalse((self.folder / "out").exists())

    def test_random_arrays_are_normal_and_repeat(self):
        source = """kernel k(a: f64[N], b: f64[N], out y: f64[2, N]) {
          grid i in N { y[0, i] = a[i]; y[1, i] = b[i]; }
        }"""
        first, second = (run(source, "interp", a="random", b="random", N=20000)["y"] for _ in range(2))
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first.mean(1), 0, atol=0.03)
        np.testing.assert_allclose(np.cov(first), np.eye(2), atol=0.04)

    def test_outputs_start_as_given(self):
        source = "kernel k(inout a: i32[N], out b: i32[N], out c: i32[N]) { grid { a[0] += 1; b[0] = 9; } }"
        for target in TARGETS:
            outputs = run(source, target, a="[1,2]", b="[3,4]")
            self.assertEqual({name: list(y) for name, y in outputs.items()}, {"a": [2, 2], "b": [9, 4], "c": [0, 0]})

    def test_a_fault_saves_nothing(self):
        for target in TARGETS:
            argv = ["logits=[[1,2]]", "label=[2]", "--save=out", f"--target={target}"]
            errors = self.kiln("run", EXAMPLES / "cross_entropy.tile", *argv, status=1).stderr
            self.assertRegex(errors, r"cross_entropy.tile:4:\d+: error: ")
            self.assertFalse((self.folder / "out").exists())

    def test_source_as_editors_save_it(self):
        (self.folder / "my kérnel.tile").write_text("\ufeff" + DOUBLE.replace("\n", "\r\n").rstrip(), encoding="utf-8")
        self.assertEqual(self.kiln("run", "my kérnel.tile", "x=[4]").stdout, "y = [8.0]\n")


class Stages(InFolder):
    def test_ir_runs_from_every_point(self):
        dumps = self.kiln("emit", EXAMPLES / "cross_entropy.tile", "-DT=f32", "-DV=2", "--after=all").stdout
        stages = dict(reversed(dump.split("\n", 1)) for dump in dumps.split("// after ")[1:])
        self.assertGreater(len(stages), 3)
        for text, name in stages.items():
            with self.subTest(name):
                (self.folder / "k.kir").write_text(text)
                self.assertEqual(self.kiln("opt", "k.kir").stdout.strip(), text.strip())
                loss = run(self.folder / "k.kir", "sim", logits="[[3,3]]", label="[1]")["loss"]
                np.testing.assert_allclose(loss, [np.log(2)], rtol=1e-5)

    def test_sizes_leave_one_variant(self):
        general = self.kiln("explain", EXAMPLES / "softmax.tile", PATH="").stdout
        chosen = self.kiln("explain", EXAMPLES / "softmax.tile", "M=1000000", "N=1024", PATH="").stdout
        self.assertGreater(general.count("shared memory  "), 1)
        self.assertEqual(chosen.count("shared memory  "), 1)
        self.assertRegex(chosen, r"registers +about \d+ a thread \(an estimate")
        self.assertIn("launches   1\nworkspace  0 bytes\n", chosen)


class Build(InFolder):
    def test_default_names(self):
        self.kiln("build", "twice.tile")
        self.assertEqual(self.names("."), ["twice.c", "twice.cpu.o", "twice.h", "twice.tile"])
        self.kiln("build", "twice.tile", "--target", "cuda", "--arch", "sm_80", "-o", "a/b/")
        self.assertEqual(self.names("a/b"), ["twice.c", "twice.h"])
        self.assertIn(".target sm_90a", (self.folder / "twice.c").read_text())
        self.assertNotIn(".target sm_90a", (self.folder / "a/b/twice.c").read_text())

    def test_a_lone_binary_links_a_library_that_stands_alone(self):
        lone = shutil.copy(KILN, self.folder / "lone")
        argv = ["build", "twice.tile", "--shared", "--prefix=my_", "-o", "-gen/k"]
        subprocess.run([lone, *argv], cwd=self.folder, check=True)
        self.assertEqual(self.names("-gen"), ["k.c", "k.cpu.o", "k.h", "libk.so"])
        library, stream, cpu = ctypes.CDLL(str(self.folder / "-gen/libk.so")), ctypes.c_void_p(), 3
        x, y = (ctypes.c_float * 3)(1, 2, 3), (ctypes.c_float * 3)()
        self.assertEqual(library.kiln_open(cpu, 0, ctypes.byref(stream)), 0)
        self.assertEqual(library.my_twice(stream, x, y, ctypes.c_int64(3)) or library.kiln_sync(stream), 0)
        library.kiln_close(stream)
        self.assertEqual(list(y), [2, 4, 6])

    def test_a_failure_writes_nothing(self):
        (self.folder / "gen").mkdir()
        (self.folder / "gen/k.h").write_text("old")
        for compiler, message in (("false", "failed with status 1"), ("no-such-cc", "cannot run the C compiler")):
            self.assertIn(
                message, self.kiln("build", "twice.tile", "--shared", "-ogen/k", status=1, CC=compiler).stderr
            )
            self.assertEqual(self.names("gen"), ["k.h"])
        (self.folder / "gen/k.c").mkdir()
        self.assertIn("cannot write 'gen/k.c'", self.kiln("build", "twice.tile", "-ogen/k", status=1).stderr)
        self.assertEqual(self.names("gen"), ["k.c", "k.h"])
        self.assertEqual((self.folder / "gen/k.h").read_text(), "old")

    def test_no_output_replaces_or_hides_another_file(self):
        (self.folder / "other.c").write_text(DOUBLE, encoding="utf-8")
        for words, message in (
            (["twice.tile", "--depfile=./twice.tile"], "would replace the source"),
            (["other.c"], "would replace the source"),
            (["twice.tile", "-ogen/k", "--depfile=gen/../gen/k.h"], "is a name of the generated code"),
            (["twice.tile", "-ogen/kiln"], "would hide the <kiln.h>"),
            (["twice.tile", "-ogen/stdint"], "would hide the <stdint.h>"),
        ):
            self.assertIn(message, self.kiln("build", *words, status=1).stderr)
            self.assertEqual([path.read_text(encoding="utf-8") for path in self.folder.iterdir()], [DOUBLE] * 2)

    def test_a_depfile_quotes_its_paths(self):
        (self.folder / "twice.tile").rename(self.folder / "a: $b #.tile")
        self.kiln("build", "a: $b #.tile", "--target=cpu", "-ok", "--depfile=k.d")
        self.assertEqual((self.folder / "k.d").read_text(), "k.c: \\\n  a\\:\\ $$b\\ \\#.tile\n")


class Cache(InFolder):
    def check_run(self, cache="cache", **environment):
        process = self.kiln("run", "twice.tile", "--target=cpu", "x=[1]", KILN_CACHE_DIR=cache, **environment)
        self.assertEqual((process.stdout, process.stderr), ("y = [2.0]\n", ""))

    def test_rival_writers_leave_one_library_that_needs_no_compiler(self):
        with ThreadPoolExecutor() as pool:
            list(pool.map(self.check_run, ["cache"] * 4))
        self.assertEqual(len(self.names("cache")), 1)
        self.check_run(PATH="")

    def test_a_damaged_entry_is_replaced(self):
        self.check_run()
        entry = self.folder / "cache" / self.names("cache")[0]
        size = entry.stat().st_size
        for kept in (0, 5000):
            os.truncate(entry, kept)
            self.check_run()
            self.assertEqual(entry.stat().st_size, size)

    @unittest.skipUnless(shutil.which("prlimit"), "it needs prlimit")
    def test_a_writer_that_is_killed_leaves_no_entry(self):
        """A limit on the size of files kills it while it copies the library into the cache."""
        compiler = self.folder / "cc"
        compiler.write_text('#!/bin/sh\ncc "$@" && prlimit --pid $PPID --fsize=5000 --core=0\n')
        compiler.chmod(0o755)
        self.kiln(
            "run",
            "twice.tile",
            "--target=cpu",
            "x=[1]",
            status=-signal.SIGXFSZ,
            KILN_CACHE_DIR="cache",
            CC="./cc",
            TMPDIR=".",
        )
        self.assertEqual([name[:6] for name in self.names("cache")], [".kiln-"])
        self.check_run()

    def test_it_is_not_needed(self):
        self.check_run("twice.tile/cache")

    @unittest.skipIf("cuda" in TARGETS, "there is a GPU")
    def test_a_missing_gpu_is_named(self):
        errors = self.kiln("run", "twice.tile", "--target=cuda", "x=[1]", status=1, CUDA_VISIBLE_DEVICES="").stderr
        self.assertRegex(errors, "^kiln: error: .*CUDA.*'--target cpu'.*\n$")


if __name__ == "__main__":
    unittest.main()
