"""The C that `kiln build` writes: it compiles cleanly, links with libkiln alone, and means what the source means."""

import ctypes
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness import EXAMPLES, KILN, ROOT, kiln, run

BUILD = KILN.parents[1]
LIBRARIES = [BUILD / "lib/libkiln.a", "-lm", "-ldl", "-lpthread"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
STRICT = [*WARNINGS, "-pedantic", "-std=c99"]
COMPILERS = [name for name in ("cc", "clang-22") if shutil.which(name)]
OK, REFUSED, FAULT, UNAVAILABLE = range(4)
CPU = 3


class Value(ctypes.Structure):
    _fields_ = [("kind", ctypes.c_int), ("bits", ctypes.c_int64)]


class Library:
    """A library from `kiln build --shared`, with a CPU stream."""

    def __init__(self, path):
        self.c = ctypes.CDLL(str(path))
        self.c.kiln_error.restype = ctypes.c_char_p
        self.stream = ctypes.c_void_p()
        assert self.c.kiln_open(CPU, 0, ctypes.byref(self.stream)) == OK

    def outcome(self, status):
        status = status or self.c.kiln_sync(self.stream)
        return status, self.c.kiln_error(self.stream).decode() if status else ""

    def launch(self, name, *args):
        """Integers pass as int64_t, and arrays by address."""
        passed = [ctypes.c_int64(arg.ctypes.data if isinstance(arg, np.ndarray) else arg) for arg in args]
        return self.outcome(self.c["launch_" + name](self.stream, *passed))

    def call(self, name, *args):
        """Through kiln_call, with NumPy's own DLPack tensors. None is an absent value."""
        pointer = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        held = [arg.__dlpack__() if isinstance(arg, np.ndarray) else arg for arg in args]
        values = [(0, 0) if v is None else (1, v) if isinstance(v, int) else (3, pointer(v, b"dltensor")) for v in held]
        function = self.c["kiln_function_launch_" + name]
        return self.outcome(self.c.kiln_call(self.stream, function, (Value * len(args))(*values), len(args)))


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def execute(self, *argv, **options):
        process = subprocess.run(argv, cwd=self.folder, capture_output=True, text=True, check=False, **options)
        self.assertEqual((process.returncode, process.stderr), (0, ""), process.stdout)
        return process.stdout

    def compile(self, compiler, *argv):
        self.execute(compiler, "-I.", "-I", ROOT / "runtime", *argv)

    def try_build(self, source, *flags, name="k", path="k.tile"):
        (self.folder / path).write_text(source)
        return kiln("build", path, "-o", name, *flags, cwd=self.folder)

    def build(self, source, *flags, name="k", path="k.tile"):
        process = self.try_build(source, *flags, name=name, path=path)
        self.assertEqual(process.returncode, 0, process.stderr)
        for compiler in COMPILERS:
            self.compile(compiler, *STRICT, "-O1", "-c", f"{name}.c")

    def load(self, source, *flags, **options):
        self.build(source, "--shared", "--target", "cpu", *flags, **options)
        library = Library(self.folder / "libk.so")
        self.addCleanup(library.c.kiln_close, library.stream)
        return library

    def assert_outcome(self, outcome, status, text=""):
        self.assertEqual(outcome[0], status, outcome[1])
        self.assertIn(text, outcome[1])


class Programs(InFolder):
    def test_the_example_and_the_benchmark_link_with_libkiln_alone(self):
        self.build((EXAMPLES / "logsumexp.tile").read_text(), name="logsumexp")
        objects = ["logsumexp.o", "logsumexp.cpu.o", *LIBRARIES]
        self.compile("cc", *STRICT, EXAMPLES / "logsumexp_main.c", *objects, "-o", "example")
        self.assertIn("300 of 300 rows are right on ", self.execute("./example"))
        self.compile("cc", *WARNINGS, ROOT / "bench/launch_overhead.c", *objects, "-o", "overhead")
        on_mock = os.environ | {"LD_LIBRARY_PATH": str(BUILD / "tests/mock")}
        self.assertEqual(json.loads(self.execute("./overhead", env=on_mock))["device"], "Mock 0")

    def test_two_builds_of_one_file_link_together(self):
        for number, prefix in enumerate(["a_", "b_"]):
            source = f"kernel put(out y: i32[N]) {{ grid i in N {{ y[i] = {number + 5}; }} }}"
            self.build(source, "--prefix", prefix, "--target", "cpu", name=f"{prefix}/k")
        (self.folder / "main.c").write_text("""
            #include "a_/k.h"
            #include "b_/k.h"
            int main(void) {
                kiln_stream *s;
                int32_t a = 0, b = 0;
                int failed = kiln_open(KILN_CPU, 0, &s) || a_put(s, &a, 1) || b_put(s, &b, 1) || kiln_sync(s);
                return failed || a != 5 || b != 6 || kiln_file_k.num_functions != 1;
            }""")
        self.compile("cc", *STRICT, "main.c", "a_/k.c", "a_/k.cpu.o", "b_/k.c", "b_/k.cpu.o", *LIBRARIES)
        self.execute("./a.out")

    def test_a_device_with_no_code_says_so(self):
        library = self.load("kernel k(out y: f32[1]) { grid { y[0] = 1; } }", "--target", "cuda")
        self.assert_outcome(library.launch("k", np.zeros(1, "f4")), UNAVAILABLE, "--target cpu")


class Names(InFolder):
    NAMES = (
        "int class new register errno I linux unix NULL EOF stdin stream status code arguments done stream_ int_ t0 t1"
        " int64_t INT64_MIN kiln_launch kiln_kernels KILN_OK i64_add _Bool __x v__x M_PI st_mtime exp bool launch_k"
        " y_stride0 kiln_sizes N_2"
    )

    def test_any_name_works(self):
        names = self.NAMES.split()
        parameters = ", ".join(f"{name}: i64" for name in names)
        total = " + ".join(f"{name} * {i + 1}" for i, name in enumerate(names))
        library = self.load(f"""kernel k(out y: strided i64[N + stream - errno], {parameters}) {{
            let int32_t = {total};
            scratch goto: i64[N];
            scan switch in 2 {{
                grid i in N {{ goto[i] = int32_t + i * switch; }}
                grid i in N {{ y[i] = goto[N - 1 - i]; }}
            }}
        }}""")
        y, values = np.zeros(3, "i8"), [7 if name in ("stream", "errno") else len(name) for name in names]
        self.assert_outcome(library.launch("k", y, 1, *values, 3), OK)
        np.testing.assert_array_equal(y, np.dot(values, range(1, len(values) + 1)) + np.array([2, 1, 0]))
        includes = "".join(f"#include <{name}.h>\n" for name in ("complex", "errno", "math", "stdio", "sys/stat"))
        (self.folder / "user.c").write_text(includes + '#include "k.h"\n')
        self.compile("cc", *WARNINGS, "-fsyntax-only", "user.c")
        self.compile("c++", *WARNINGS, "-pedantic", "-xc++", "-fsyntax-only", "user.c")

    def test_a_path_stays_text(self):
        path = 'é "%s%n" ??) \\\n#error.tile'
        library = self.load("kernel k(out y: f32[N]) {\n require N > 1;\n grid { y[2] = 0; } }", path=path)
        self.assert_outcome(library.launch("k", np.zeros(2, "f4"), 1), REFUSED, path + ":2:")
        self.assert_outcome(library.launch("k", np.zeros(2, "f4"), 2), FAULT, path + ":3:")

    def test_a_c_name_that_is_taken_is_an_error(self):
        cases = [
            ("kernel a<T: f32 | f64>(x: T[N]) {}\nkernel a_f32(x: f32[N]) {}", "launch_", "would both be named"),
            ("kernel int() {}", "", "cannot be named 'int'"),
            ("kernel free() {}", "", "cannot be named 'free'"),
            ("kernel sync() {}", "kiln_", "cannot be named 'kiln_sync'"),
        ]
        for source, prefix, message in cases:
            process = self.try_build(source, "--prefix", prefix)
            self.assertEqual(process.returncode, 1)
            self.assertIn(message, process.stderr)
            self.assertFalse((self.folder / "k.c").exists())

    def test_kernels_with_nothing_in_them_compile(self):
        library = self.load("kernel nothing() {}\nkernel unused(x: f32[N], a: f16, b: bool) {}")
        self.assert_outcome(library.launch("nothing"), OK)


class Calls(InFolder):
    SOURCE = """kernel pick<D: 2 | 3, NEGATE: false | true>(row: i32[L + 1], x: strided f32[R, D], out y: f32[L, D]) {
        require R != 5;
        grid i in L, d in D { y[i, d] = NEGATE ? -x[row[i + 1], d] : x[row[i + 1], d]; }
    }
    kernel flat(x: f32[M, N], out y: f32[M * N], out z: u8[16 * N]) { grid { z[0] = 1; } }"""

    def test_refusals_and_faults(self):
        library = self.load(self.SOURCE)
        row, x, y = np.array([0, 3, 1], "i4"), np.arange(12, dtype="f4"), np.zeros(6, "f4")

        def pick(y=y, rows=4, columns=3):
            return library.launch("pick", row, x, 3, 1, y, 2, rows, columns, 1)

        self.assert_outcome(pick(rows=5), REFUSED, "k.tile:2:")
        self.assert_outcome(pick(columns=4), REFUSED, "'D' is 4, but the kernel was built for 2 or 3")
        self.assert_outcome(pick(y=x[6:]), REFUSED, "'y' is written, but overlaps 'x'")
        self.assertFalse(y.any())
        self.assert_outcome(pick(rows=3), FAULT, "k.tile:3:")
        self.assert_outcome(pick(), OK)
        np.testing.assert_array_equal(y, [-9, -10, -11, -3, -4, -5])
        self.assert_outcome(library.launch("flat", x, y, row, 0, 2**60), REFUSED, "the size of 'z' overflows")

    def test_numpy_arrays_pass_through_dlpack(self):
        library = self.load(self.SOURCE)
        row = np.array([0, 3, 1], "i4")
        for columns in 2, 3:
            x, y = np.arange(4 * columns, dtype="f4").reshape(columns, 4).T[::-1], np.zeros((2, columns), "f4")
            self.assert_outcome(library.call("pick", row, x, None, None, y, None, None, None, 0), OK)
            np.testing.assert_array_equal(y, x[row[1:]])
        z = np.zeros(48, "u1")
        self.assert_outcome(library.call("flat", y, np.zeros(6, "f4"), z), OK)
        self.assert_outcome(library.call("flat", y, np.zeros(7, "f4"), z), REFUSED, "'y' has size 7 on axis 0")
        self.assert_outcome(library.call("flat", y, np.zeros(6), z), REFUSED, "'y' has f64 elements")

    def test_a_loop_shares_workspace_and_every_exit_frees_it(self):
        library = self.load("""kernel k(inout y: i64[N], divisor: i64) {
            scan t in 5 {
                scratch old: i64[N];
                grid i in N { old[i] = y[i]; }
                if 10 / (divisor - t) != 0 { grid i in N { y[i] = old[N - 1 - i] + 1; } }
            }
        }""")
        memory, log = np.zeros(128, "i8"), []
        address, size = ctypes.c_void_p, ctypes.c_size_t
        allocate = ctypes.CFUNCTYPE(address, address, address, size)(
            lambda _context, _stream, count: log.append(count) or (memory.ctypes.data + 255) & -256
        )
        release = ctypes.CFUNCTYPE(None, address, address, address, size)(lambda *args: log.append(-args[3]))
        hooks = (address * 3)(ctypes.cast(allocate, address), ctypes.cast(release, address))
        self.assertEqual(library.c.kiln_set_allocator(library.stream, hooks), OK)
        y = np.arange(3)
        self.assert_outcome(library.launch("k", y, 9, 3), OK)
        np.testing.assert_array_equal(y, [7, 6, 5])
        self.assert_outcome(library.launch("k", y, 2, 3), FAULT, "k.tile:5:")
        self.assertEqual(log, [24, -24, 24, -24])


class HostArithmetic(InFolder):
    """A kernel's own `let`s become C. Each must give what the interpreter gives."""

    INTEGER = (
        "a + b; a - b; a * b; b == 0 ? a : a / b; b == 0 ? a : a % b; min(a, b); max(a, b); -a; abs(a); a & b; a | b;"
        " a ^ b; ~a; a << b; a >> b; bit_width(a); popcount(a); a < b; a <= b || a == 3; !(a != b) && a > 0; i8(a);"
        " u16(a); f32(a); f16(a); bf16(b); bool(a)"
    )
    FLOAT = (
        "a + b; a - b; a * b; a / b; a % b; min(a, b); max(a, b); -a; abs(a); floor(a); ceil(a); round(a); sqrt(a);"
        " rsqrt(a); exp(a); exp2(a); expm1(a); log(a); log2(a); log1p(a); pow(a, b); sin(b); cos(b); tanh(a); erf(a);"
        " sigmoid(a); fma(a, b, b); isnan(a); isfinite(a); a < b; a != b; i8(a); u8(a); i32(a); u32(a); i64(a); u64(a);"
        " f16(a); bf16(a); bitcast(i16, f16(b)); a < b ? inf : -1.5"
    )

    def check(self, type_name, listed, pairs, functions=""):
        expressions = listed.split(";")
        lets = "".join(f"let v{i} = {expression};\n" for i, expression in enumerate(expressions))
        stores = "".join(f"y[{i}] = f64(v{i});\n" for i in range(len(expressions)))
        source = (
            f"kernel k(a: {type_name}, b: {type_name}, out y: f64[{len(expressions)}]) {{ {lets} grid {{ {stores} }} }}"
        )
        source += functions
        self.build(source, "--target", "cpu")
        for a, b in pairs:
            got, expected = (run(source, target, a=a, b=b)["y"] for target in ("cpu", "interp"))
            tolerance = 1e-6 if type_name.startswith("f") else 0
            wrong = ~np.isclose(got, expected, rtol=tolerance, atol=0, equal_nan=True)
            wrong |= (expected == 0) & (np.signbit(got) != np.signbit(expected))
            self.assertEqual([expressions[i] for i in np.flatnonzero(wrong)], [], f"a = {a}, b = {b}")

    def test_integers(self):
        for bits in 32, 64:
            top = 2 ** (bits - 1)
            pairs = [(-7, 2), (7, -2), (-top, -1), (top - 1, top - 1), (5, 0), (-5, bits), (3, bits - 1)]
            self.check(f"i{bits}", self.INTEGER, pairs)
            self.check(f"u{bits}", self.INTEGER, [(a % (2 * top), b % (2 * top)) for a, b in pairs])

    def test_floats(self):
        pairs = [(2.5, -2), (-7.5, 2), ("nan", 1), (1, "nan"), (-0.0, 0.0), ("inf", 3), (-1e30, 0.5), (3e9, 0.0)]
        for type_name in "f32", "f64":
            self.check(type_name, self.FLOAT, pairs)

    def test_loops_and_branches(self):
        functions = """
            fn gcd(x, y) { var (p, q) = (x, y); while q != 0 { (p, q) = (q, p % q); } return p; }
            fn swapped(x, y) { var (p, q, unused) = (x, y, 0); scan t in y { (p, q) = (q, p); unused += t; } return p; }
            fn first_square(x) { var s = 0; scan t in 2..x { s = t * t; if s > x { break; } } return s; }
            fn sign(x) { var s = 0; if x < 0 { s = -1; } else if x > 0 { assert x != 99; s = 10 / x; } return s; }"""
        self.check("i64", "gcd(a, b); swapped(a, b); first_square(a); sign(b)", [(84, 18), (7, 3), (0, -4)], functions)


if __name__ == "__main__":
    unittest.main()
