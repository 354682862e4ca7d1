"""Constants and structs that are imported from C headers."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from harness import KILN, ROOT, TARGETS, kiln, run
from numpy.testing import assert_array_equal

HEADER = """\ufeff#pragma once\r
#include <stdbool.h>
#include <stdint.h>
#include "sizes.h"
#define WIDTH (BASE << 1)
#define THIRD (1.0 / 3)
#define MASK 0xffffffffffffffffull
#define N 3
#define name "a string"
#define SQUARE(x) ((x) * (x))
#define BRACE }
#define stream 7
enum Kind { GAS = -2, STAR };
typedef struct { char tag; double mass; bool live; float x; int16_t id; enum Kind kind; } Body;
typedef struct { float x, y, z, w; } Point;
struct Step { float dt; int8_t count; };
typedef struct { float weight; uint32_t hits; int64_t total; } Bin;
typedef struct __attribute__((packed)) { int16_t a; int32_t b; } Packed;
typedef struct { float *data; } Pointing;
typedef struct { float at[3]; } Listing;
typedef struct { int low : 3; } Bits;
typedef struct { Point p; } Nesting;
typedef union { int i; float f; } Either;
typedef struct Hidden Hidden;
typedef float real;
extern int counter;
static inline int twice(int x) { return 2 * x; }
"""
SOURCE = """import "bodies.h" (WIDTH, STAR, Body, Point);
import "bodies.h" (Step, Bin, Packed);
fn heavier(a: Body, b) = a.mass > b.mass ? a : b;
kernel drift(step: Step, from: strided Body[N], out to: Body[N], out top: Body[1]) {
  grid i in N {
    var b = from[i];
    scan t in step.count { if b.kind == STAR { b.x += step.dt; } }
    b.live = !b.live;
    to[i] = b;
    to[i].id += WIDTH;
  }
  grid { top[0] = reduce(heavier, Body(0, f64(-inf), false, 0, 0, 0), from[i] for i in N); }
}
kernel gather(points: Point[N], packed: Packed[N], inout bins: Bin[2], out near: Point[4], out sum: Point[1]) {
  grid i in N {
    atomic bins[packed[i].a % 2].hits += u32(packed[i].b);
    atomic sum[0].w += points[i].x;
  }
  grid {
    scratch held: Point[4];
    dma points[1 +: 4] -> held;
    each j in 4 { let (x, y, _, w) = held[j]; near[j] = (y, x, len(points), w); }
  }
}
"""
PROGRAM = r"""
#include "gen/bodies.h"
int main(void) {
    Body from[4] = {{'a', 1e100, true, 1, -300, STAR}}, to[2], top;
    Body third = {'c', 2e100, false, 5, 7, GAS};
    struct Step step = {0.25f, 2};
    kiln_stream *queue;
    from[2] = third;
    return kiln_open(KILN_CPU, 0, &queue) || launch_drift(queue, step, from, 2, to, &top, 2) || kiln_sync(queue) ||
           to[0].x != 1.5f || to[0].id != WIDTH - 300 || to[0].live || to[1].mass != 2e100 || top.tag != 'c';
}
"""
BODY = np.dtype([("tag", "i1"), ("mass", "f8"), ("live", "?"), ("x", "f4"), ("id", "i2"), ("kind", "i4")], align=True)


def bodies_and_drifted():
    rng, bodies = np.random.default_rng(1), np.zeros(37, BODY)
    for field in ("tag", "mass", "x", "id"):
        bodies[field] = rng.uniform(-100, 100, 37).round(0 if field == "x" else 9)
    bodies["live"], bodies["kind"] = rng.random(37) < 0.5, rng.integers(-2, 0, 37)
    drifted = bodies.copy()
    drifted["x"] += 1.5 * (bodies["kind"] == -1)
    drifted["live"] ^= True
    drifted["id"] += 64
    return bodies, drifted


class Headers(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("include/sizes.h", "#define BASE 32")
        self.write("bodies.h", HEADER)
        self.source, self.include = self.write("bodies.tile", SOURCE), f"-I{self.folder / 'include'}"

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")
        return self.folder / name

    def kiln(self, *words):
        return kiln(*words, self.include, cwd=self.folder)

    def test_numbers(self):
        self.write("more.tile", 'import "bodies.h" (WIDTH);')
        self.write("rest.tile", 'import "bodies.h" (WIDTH, THIRD, MASK, GAS);')
        text = """import "more.tile"; import "rest.tile";
          kernel k(out a: i32[2], out b: f64[1], out c: u64[1]) {
            grid { (a[0], a[1], b[0], c[0]) = (WIDTH, GAS, THIRD, MASK); } }"""
        out = run(self.write("k.tile", text), "interp", self.include, "-DGAS=5")
        self.assertEqual([*out["a"], *out["b"], *out["c"]], [64, 5, 1 / 3, 2**64 - 1])

    def test_mixed_fields_on_every_target(self):
        bodies, drifted = bodies_and_drifted()
        for target in TARGETS:
            with self.subTest(target):
                values = {"from": bodies, "step.dt": 0.5, "step.count": 3}
                out = run(self.source, target, self.include, "--kernel=drift", **values)
                assert_array_equal(out["to"], drifted, strict=True)
                self.assertEqual(out["top"][0], bodies[bodies["mass"].argmax()])

    def test_atomics_scratch_and_transfers(self):
        points = np.arange(24, dtype="f4").reshape(6, 4)
        packed = "[[0, 70000], [1, 2], [2, 3], [3, 4], [4, 5], [5, 6]]"
        for target in TARGETS:
            with self.subTest(target):
                values = {"points": points, "packed": packed, "bins": "[[0.5, 1, -9], [1.5, 2, 9]]"}
                out = run(self.source, target, self.include, "--kernel=gather", **values)
                self.assertEqual(out["bins"].tolist(), [(0.5, 70009, -9), (1.5, 14, 9)])
                self.assertEqual(out["near"].tolist(), [(y, x, 6, w) for x, y, _, w in points[1:5]])
                self.assertEqual(out["sum"]["w"], points[:, 0].sum())

    def test_verify_makes_and_compares_structs(self):
        process = self.kiln("verify", "bodies.tile", "--kernel=drift", "--target=cpu", "N=9", "step.count=2")
        self.assertEqual(process.returncode, 0, process.stderr)

    def test_c_and_cpp_programs_pass_their_own_structs(self):
        self.assertIn("would replace the imported", self.kiln("build", "bodies.tile").stderr)
        self.assertEqual((self.folder / "bodies.h").read_bytes(), HEADER.encode())
        for flags in (["--depfile=gen/bodies.d"], ["--shared"]):  # The second meets a gen/bodies.h.
            process = self.kiln("build", "bodies.tile", "-o", "gen/bodies", "--target=cpu", *flags)
            self.assertEqual(process.returncode, 0, process.stderr)
        self.assertRegex((self.folder / "gen/bodies.d").read_text(), r"(?s)bodies\.h.*sizes\.h")
        self.write("main.c", PROGRAM)

        def compile_(compiler, *words):
            flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", self.include, f"-I{ROOT / 'runtime'}"]
            return subprocess.run([compiler, *flags, *words], cwd=self.folder, capture_output=True, text=True)

        libraries = [KILN.parents[1] / "lib/libkiln.a", "-lm", "-ldl", "-lpthread"]
        self.assertEqual(
            compile_("cc", "-std=c99", "main.c", "gen/bodies.c", "gen/bodies.cpu.o", *libraries).stderr, ""
        )
        self.assertEqual(subprocess.run([self.folder / "a.out"]).returncode, 0)
        self.assertEqual(compile_("c++", "-fsyntax-only", "-xc++", "main.c").stderr, "")
        self.assertIn("not laid out", compile_("cc", "-fsyntax-only", "-fpack-struct", "gen/bodies.c").stderr)

    def test_python_passes_records(self):
        from package import kiln as package

        bodies, drifted = bodies_and_drifted()
        drift = package.load(self.source, include_dirs=[self.folder / "include"]).drift
        for step in ({"dt": 0.5, "count": 3}, np.array([(0.5, 3)], [("dt", "f4"), ("count", "i1")])[0]):
            assert_array_equal(drift(step, bodies[::-2])[0], drifted[::-2], strict=True)
        self.assertRaisesRegex(package.ArgumentError, "'step.count' was not given", drift, {"dt": 1}, bodies)
        self.assertRaisesRegex(package.ArgumentError, "'from' has records of", drift, step, np.zeros(3, "f4, f4"))

    def test_what_cannot_be_imported_is_named(self):
        reasons = {
            "name": "string",
            "SQUARE": "function-like macro",
            "Pointing": "'data' is a pointer",
            "Listing": "'at' is an array",
            "Bits": "'low' is a bit-field",
            "Nesting": "'p' is a struct",
            "Either": "union",
            "Hidden": "incomplete",
            "Kind": "enum",
            "real": "typedef of 'float'",
            "counter": "variable",
            "twice": "function",
            "absent": "does not define it",
            "BRACE": "numeric constant",
        }
        process = self.kiln("check", self.write("k.tile", f'import "bodies.h" (WIDTH, {", ".join(reasons)});'))
        self.assertEqual((process.returncode, process.stderr.count("error:")), (1, len(reasons)))
        for name, reason in reasons.items():
            self.assertRegex(process.stderr, f"k.tile:1:.* cannot import '{name}' .*{reason}")

    def test_misuse_of_structs(self):
        statements = {
            "b[0].mas = 1;": "no field 'mas'; did you mean 'mass'",
            "b[0] = p[0];": "expected a struct 'Body', but this is a struct 'Point'",
            "p[0] = 1;": "expected a struct 'Point'",
            "p[0].x.y = 1;": "can be assigned",
            "let a = p.x;": "only a struct has fields",
            "let c = Point;": "expected a value",
            "let d = p[0] + 1;": "struct 'Point'",
            "let e = p[0, 0];": "too many indices",
            "let f = Point(1, 2);": "takes 4 arguments",
            "let g = p[0]; g.x = 1;": "immutable",
            "atomic b[0].x += 1;": "cannot update the f32 field 'x'",
            "dma p -> b;": "'p' holds Point and 'b' holds Body",
        }
        lines = ['import "bodies.h" (Body, Point); kernel k(inout b: Body[N], inout p: Point[N]) { grid {', *statements]
        errors = self.kiln("check", self.write("k.tile", "\n".join([*lines, "} }"]))).stderr
        for line, message in enumerate(statements.values(), 2):
            self.assertRegex(errors, f"k.tile:{line}:.*{message}")

    def test_typedefs_of_one_struct_are_one_type(self):
        self.write("pair.h", "struct Tag { int a, b; }; typedef struct Tag Pair; typedef Pair Alias;")
        text = """import "pair.h" (Tag, Pair, Alias);
          fn swap(p: Alias) = Tag(p.b, p.a);
          kernel k(x: Pair[N], out y: Alias[N]) { grid i in N { y[i] = swap(x[i]); } }"""
        self.assertEqual(run(self.write("k.tile", text), "cpu", x="[[1, 2]]")["y"].tolist(), [(2, 1)])

    def test_two_structs_of_one_name_cannot_share_a_launcher(self):
        self.write("a.h", "typedef struct { int a; } Cell;")
        self.write("b.h", "typedef struct { double a, b; } Cell;")
        self.write("b.tile", 'import "b.h" (Cell); kernel b(x: Cell[N]) {}')
        self.write("k.tile", 'import "a.h" (Cell); import "b.tile"; kernel a(x: Cell[N]) {}')
        self.assertIn("two different structs named 'Cell'", self.kiln("build", "k.tile").stderr)

    def test_a_folder_may_have_any_name(self):
        folder = 'é "a"\n#error b'
        self.write(f"{folder}/one.h", "#define ONE 1")
        text = 'import "one.h" (ONE); kernel k(out y: i32[1]) { grid { y[0] = ONE; } }'
        self.assertEqual(run(self.write(f"{folder}/k.tile", text), "interp")["y"], [1])
        self.write('a".h', "#define ONE 1")
        self.write("k.tile", r'import "a\".h" (ONE);')
        self.assertIn("cannot #include a file with a quote", self.kiln("check", "k.tile").stderr)

    def test_broken_headers_and_a_missing_library(self):
        self.write("k.tile", 'import "broken.h" (A);')
        for text, message in [
            ("#define A 1\nint x = ;", r"broken.h:2:9: error"),
            ('#include "absent.h"', "'absent.h' file not found"),
            ("#define A 1\nstruct S { int x;", "not valid C"),
        ]:
            self.write("broken.h", text)
            self.assertRegex(self.kiln("check", "k.tile").stderr, message)
        with mock.patch.dict(os.environ, KILN_LIBCLANG="/absent/libclang.so"):
            self.assertIn("needs libclang 22", self.kiln("check", "k.tile").stderr)


if __name__ == "__main__":
    unittest.main()
