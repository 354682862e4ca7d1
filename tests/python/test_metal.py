"""What is special to Metal. The other tests run their kernels on it too."""

import ctypes
import os
import re
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from command import HAS_STAND_IN
from harness import EXAMPLES, ROOT, TARGETS, kiln, run
from shared_library import SharedLibrary, load_stand_in

KERNELS = ROOT / "tests/kernels"


class Kernel(ctypes.Structure):
    """The start of a kiln_kernel."""

    _fields_ = (
        ("abi_version", ctypes.c_int),
        ("code", ctypes.c_int),
        ("symbol", ctypes.c_char_p),
        ("description", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
    )


class Function(ctypes.Structure):
    """A kiln_function."""

    _fields_ = (
        ("earlier_fields", ctypes.c_char * 76),
        ("num_kernels", ctypes.c_int),
        ("kernels", ctypes.POINTER(ctypes.POINTER(Kernel))),
    )


def dispatches(program, *flags, **args):
    """What the stand-in counted in each dispatch of a run."""
    with mock.patch.dict(os.environ, KILN_STAND_IN="trace"):
        lines = re.findall(r"^kiln_\w+: .*", run(program, "metal", *flags, **args).stderr, re.MULTILINE)
    return [{key: int(count) for key, count in re.findall(r"(\w+)=(\d+)", line)} for line in lines]


@unittest.skipUnless("metal" in TARGETS, "Metal is not among the targets")
class Metal(unittest.TestCase):
    def verify_each(self, file, *sizes):
        for kernel in re.findall(r"^kernel (\w+)(?!.*f64)\(", (KERNELS / file).read_text(), re.MULTILINE):
            with self.subTest(kernel):
                process = kiln("verify", KERNELS / file, "--kernel", kernel, *sizes, "--target", "metal")
                self.assertEqual(process.returncode, 0, process.stdout + process.stderr)

    def test_schedules(self):
        self.verify_each("schedules.tile", "M=3", "N=2500")

    def test_long_scans(self):
        self.verify_each("scans.tile", "M=2", "N=9001", "--set", "j.tile=128")

    def test_the_c_interface_with_offsets_and_faults(self):
        source = """kernel k(x: f32[N], at: i32[M], out y: f32[M]) {
                      grid i in M { y[i] = x[at[i]]; }
                    }"""
        with SharedLibrary(source, "metal") as library:
            x, y = library.upload(np.arange(9, dtype="f4")), library.allocate(8)
            library.call("launch_k", x + 4, library.upload(np.array([8, 0], "i4")), y, 8, 2)
            with self.assertRaisesRegex(RuntimeError, r"test\.tile:2:"):
                library.call("kiln_sync")
            library.call("launch_k", x + 4, library.upload(np.array([7, 0], "i4")), y, 8, 2)
            self.assertEqual(library.download(y, np.empty(2, "f4")).tolist(), [8, 1])
        if HAS_STAND_IN:
            self.assertEqual(load_stand_in().kiln_stand_in_live_objects(), 0)

    def test_too_many_arrays(self):
        with tempfile.TemporaryDirectory() as folder:
            for count, error in ((28, ""), (29, "k.tile:2:6: error: this grid uses 30 arrays, and metal allows 29")):
                names = [f"a{i}" for i in range(count)]
                inputs, total = ", ".join(f"{a}: f32[N]" for a in names), " + ".join(f"{a}[i]" for a in names)
                Path(folder, "k.tile").write_text(
                    f"kernel k({inputs}, out y: f32[N]) {{\ngrid i in N {{ y[i] = {total}; }} }}"
                )
                process = kiln("verify", "k.tile", "--target", "metal", cwd=folder)
                self.assertEqual(process.returncode, bool(error), process.stderr)
                self.assertIn(error, process.stderr)

    def test_a_split_never_takes_a_grid_past_that_limit(self):
        x = np.arange(70_000, dtype="i4") % 7
        for count, loop in ((13, "N"), (30, "N"), (10, "ends[i]..ends[i + 1]"), (30, "ends[i]..ends[i + 1]")):
            sums = " ".join(f"y[i, {k}] = sum(x[j] ^ {k} for j in {loop});" for k in range(count))
            source = f"kernel k(x: i32[N], ends: i32[2], out y: i32[1, {count}]) {{ grid i in 1 {{ {sums} }} }}"
            y = run(source, "metal", x=x, ends=np.array([0, len(x)], "i4"))["y"]
            self.assertEqual(y[0].tolist(), [(x ^ k).sum() for k in range(count)])


@unittest.skipUnless("metal" in TARGETS and HAS_STAND_IN, "there is no stand-in")
class StandIn(unittest.TestCase):
    def test_rows_of_up_to_2048_take_a_simdgroup_and_no_barrier(self):
        alone = {"threadgroups": 2, "threads": 256, "threadgroup_bytes": 0, "barriers": 0, "matrix_products": 0}
        for n, type_name in ((1000, "f32"), (2047, "f16"), (2048, "f32"), (2048, "bf16")):
            with self.subTest(n=n, T=type_name):
                self.assertEqual(dispatches(EXAMPLES / "logsumexp.tile", x="random", M=16, N=n, T=type_name), [alone])
        (block,) = dispatches(EXAMPLES / "logsumexp.tile", x="random", M=16, N=8192)
        self.assertEqual((block["threadgroups"], block["barriers"]), (16, 16))

    def test_products_use_simdgroup_matrices(self):
        cases = {
            "matmul": {"a": "random", "b": "random", "M": 64, "N": 64, "K": 64},
            "attention": {
                "q": "random",
                "k": "random",
                "v": "random",
                "scale": 1,
                "H": 1,
                "S": 64,
                "D": 64,
                "CAUSAL": False,
            },
        }
        for products, (example, args) in enumerate(cases.items(), 1):
            with self.subTest(example):
                _layout_test, kernel = dispatches(EXAMPLES / f"{example}.tile", **args)
                self.assertGreaterEqual(kernel["matrix_products"], products * 8**3)

    def test_a_long_scan_reduces_and_then_scans(self):
        launches = dispatches(EXAMPLES / "cumsum.tile", x="random", M=1, N=40960)
        self.assertEqual([launch["threadgroups"] for launch in launches], [5, 1, 5])

    def test_a_removed_barrier_is_caught(self):
        with SharedLibrary(EXAMPLES / "logsumexp.tile", "metal", "-DT=f32", "-DN=8192") as library:
            function = Function.in_dll(library.dll, "kiln_function_launch_logsumexp_f32")
            kernels = [kernel.contents for kernel in function.kernels[: function.num_kernels]]
            for kernel in kernels:
                kernel.text = re.sub(rb"threadgroup_barrier.*", b"", kernel.text)
            x = library.upload(np.zeros((16, 8192), "f4"))
            library.call("launch_logsumexp_f32", x, library.allocate(64), 16, 8192)
            with self.assertRaisesRegex(RuntimeError, "races with thread"):
                library.call("kiln_sync")

    def test_the_output_says_that_it_is_a_stand_in(self):
        for command in ("run", "verify", "bench"):
            process = kiln(command, EXAMPLES / "logsumexp.tile", "x=[[1, 2]]", "--target", "metal")
            self.assertEqual(process.returncode, 0, process.stderr)
            self.assertIn("stand-in", process.stdout + process.stderr)

    def test_without_clang(self):
        options = {"env": os.environ | {"KILN_CLANG": "no-such-clang"}}
        process = kiln("run", EXAMPLES / "logsumexp.tile", "x=[[1, 2]]", "--target", "metal", **options)
        self.assertEqual(process.returncode, 1)
        self.assertIn("its stand-in needs clang-22", process.stderr)
        process = kiln("verify", EXAMPLES / "logsumexp.tile", **options)
        self.assertEqual(process.returncode, 0)
        self.assertIn("skipped: there is no Metal here", process.stdout)


if __name__ == "__main__":
    unittest.main()
