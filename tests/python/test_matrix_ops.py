"""The thread ops of tensor cores and tensor maps, in hand-made kernels, against NumPy."""

import subprocess
import tempfile
import unittest
from itertools import count, product
from pathlib import Path

import numpy as np
from assembler import HAS_PTXAS, complaints
from harness import ROOT, TARGETS, KilnError, kiln, run

GPU_TARGETS = [target for target in TARGETS if target in ("sim", "cuda")]
BYTES = {"i8": 1, "f16": 2, "bf16": 2, "f32": 4}
DTYPES = {"i8": "i1", "f16": "f2", "bf16": "f4", "f32": "f4"}
WARPGROUPS = (ROOT / "tests/kernels/warpgroups.kir").read_text(encoding="utf-8")


def spell(name, operands):
    words = [f"i32({x})" if isinstance(x, int) else x for x in operands]
    if not name.startswith(("read", "write", "load_", "store_", "mbarrier_", "tensor_load", "tensor_store")):
        return f"{name} {', '.join(words)}"
    array, predicate, offset, *rest = words
    return f"{name} {array}[{offset}] {'= ' * bool(rest)}{', '.join(rest)} if {predicate}"


class Kernel:
    """Writes a kernel of one block. A Python integer is an i32."""

    def __init__(self, threads):
        self.lines, self.numbers, self.positions = ["kernel k stage=thread {"], count(), count()
        self.threads = threads

    def op(self, types, name, *operands, attrs=""):
        results = [f"%{next(self.numbers)}" for _ in types]
        left = ", ".join(f"{result}: {kind}" for result, kind in zip(results, types, strict=True))
        self.lines.append(f"{left}{' = ' if left else ''}{spell(name, operands)} {attrs}")
        return results

    def value(self, kind, name, *operands, attrs=""):
        return self.op([kind], name, *operands, attrs=attrs)[0]

    def array(self, name, kind, shape, access):
        sizes = ", ".join(map(str, shape))
        self.lines.append(f"%{name}: {kind} = array {sizes} position={next(self.positions)} access={access}")
        return f"%{name}"

    def launch(self):
        self.lines.append(f"launch 1 threads={self.threads} {{")
        self.thread = self.value("i32", "thread_id")
        self.leads = self.value("bool", "eq", self.thread, 0)

    def shared(self, kind, size):
        return self.value(kind, "scratch", str(size), attrs="space=shared align=1024")

    def index(self, *fields):
        """The sum of (thread // step % size) * scale, over fields (step, size, scale)."""
        total = 0
        for step, size, scale in fields:
            field = self.value("i32", "mod", self.value("i32", "div", self.thread, step), size)
            total = self.value("i32", "add", total, self.value("i32", "mul", field, scale))
        return total

    def plus(self, offset, constant):
        return self.value("i32", "add", offset, constant)

    def copy(self, kind, source, destination, size):
        self.op([], "barrier")
        for first in range(0, size, self.threads):
            at = self.plus(self.thread, first)
            inside = self.value("bool", "lt", at, size)
            self.op([], "write", destination, inside, at, self.value(kind, "read", source, inside, at))
        self.op([], "barrier")

    def load_boxes(self, boxes, total_bytes):
        """Each box is a shared array, an offset, a map and coordinates."""
        barrier = self.shared("u64", 1)
        self.op([], "mbarrier_init", barrier, self.leads, 0, 1)
        self.op([], "barrier")
        self.op([], "mbarrier_arrive", barrier, self.leads, 0, total_bytes)
        for shared, *rest in boxes:
            self.op([], "tensor_load", shared, self.leads, *rest, barrier, 0)
        self.op([], "mbarrier_wait", barrier, "true", 0, 0)

    def write_sums(self, sums, columns):
        corner = self.index((32, 4, 16 * columns), (4, 8, columns), (1, 4, 2))
        for i, value in enumerate(sums):
            self.op([], "write", "%d", "true", self.plus(corner, i // 2 % 2 * 8 * columns + i // 4 * 8 + i % 2), value)

    def text(self):
        return "\n".join([*self.lines, "}", "}", ""])


def sum_type(kind):
    return "i32" if kind == "i8" else "f32"


def mma_kernel(kind, transposed):
    """d[m, n] = 3 + sum of a[m, k] * b[n, k]. If transposed, k comes first in both."""
    k, depth = Kernel(32), 32 // BYTES[kind]
    k.array("a", kind, (depth, 16) if transposed else (16, depth), "in")
    k.array("b", kind, (depth, 8) if transposed else (8, depth), "in")
    k.array("d", sum_type(kind), (16, 8), "out")
    k.launch()
    a, b = k.shared(kind, 16 * depth), k.shared(kind, 8 * depth)
    k.copy(kind, "%a", a, 16 * depth)
    k.copy(kind, "%b", b, 8 * depth)
    if transposed:
        a_row, b_row = k.index((1, 8, 16), (8, 2, 8), (16, 2, 128)), k.index((1, 16, 8))
    else:
        a_row, b_row = k.index((1, 16, depth), (16, 2, depth // 2)), k.index((1, 8, depth), (8, 2, depth // 2))
    attrs = "transposed" * transposed
    words = k.op(["u32"] * 4, "load_matrix", a, "true", a_row, attrs=attrs)
    words += k.op(["u32"] * 2, "load_matrix", b, "true", b_row, attrs=attrs)
    k.write_sums(k.op([sum_type(kind)] * 4, "mma", *words, *[f"{sum_type(kind)}(3)"] * 4, attrs=f"element={kind}"), 8)
    return k.text()


class Tile:
    """An operand of a wgmma that is `width` long in m or n, and one swizzled row deep."""

    def __init__(self, k, name, kind, width, swizzle, transposed):
        self.depth = swizzle // BYTES[kind]
        self.panels = range(0, width, self.depth) if transposed else [0]
        self.box = (self.depth if transposed else width, self.depth)
        self.size = len(self.panels) * self.box[0] * self.depth
        array = k.array(name, kind, (self.depth, width) if transposed else (width, self.depth), "in")
        self.map = k.value("u64", "tensor_map", array, *self.box, attrs=f"swizzle={swizzle}")
        self.attrs = f"{name}_swizzle={swizzle} " + f"{name}_panel={self.depth * swizzle} " * transposed
        self.step = 32 // BYTES[kind] * (self.depth if transposed else 1)

    def boxes(self, shared):
        return [(shared, first * self.depth, self.map, 0, first) for first in self.panels]


def wgmma_kernel(kind, columns, swizzle, a_form, b_transposed, attrs="", skipped=0):
    """d[m, n] = sum of a[m, k] * b[skipped + n, k]. A run-time flag has the first step ignore its accumulators."""
    k, sums = Kernel(128), [f"{sum_type(kind)}(7)"] * (columns // 2)
    types = [sum_type(kind)] * len(sums)
    a = Tile(k, "a", kind, 64, swizzle, a_form == "transposed")
    b = Tile(k, "b", kind, skipped + columns, swizzle, b_transposed)
    k.array("d", sum_type(kind), (64, columns), "out")
    k.launch()
    a_shared, b_shared = k.shared(kind, a.size), k.shared(kind, b.size)
    k.load_boxes(a.boxes(a_shared) + b.boxes(b_shared), (a.size + b.size) * BYTES[kind])
    steps, chunk = range(swizzle // 32), 16 // BYTES[kind]
    if a_form == "words":
        row = k.index((32, 4, 16 * a.depth), (1, 16, a.depth), (16, 2, chunk))
        line = k.index((128 // swizzle, swizzle // 16, chunk))
        rows = [k.value("i32", "xor", k.plus(row, step * a.step), line) for step in steps]
        words = [word for row in rows for word in k.op(["u32"] * 4, "load_matrix", a_shared, "true", row)]
    else:
        words, attrs = [], a.attrs + attrs
    never = k.value("bool", "lt", "0", k.value("i64", "block_id"))
    fenced = k.op(types + ["u32"] * len(words), "wgmma_fence", *sums, *words)
    sums, words = fenced[: len(sums)], fenced[len(sums) :]
    for step in steps:
        left = words[4 * step : 4 * step + 4] or (a_shared, step * a.step)
        adds = "true" if step else never
        sums = k.op(types, "wgmma", adds, b_shared, skipped + step * b.step, *left, *sums, attrs=b.attrs + attrs)
    k.op([], "wgmma_commit")
    k.write_sums(k.op(types, "wgmma_wait", 0, *sums), columns)
    return k.text()


def store_matrix_kernel(num_words, transposed):
    """Lane l's word i is x[i, l], taken apart and put together with its halves swapped."""
    k = Kernel(32)
    k.array("x", "u32", (num_words, 32), "in")
    k.array("y", "u16", (num_words, 8, 8), "out")
    k.launch()
    shared = k.shared("u16", 64 * num_words)
    words = [k.value("u32", "read", "%x", "true", k.plus(k.thread, 32 * i)) for i in range(num_words)]
    words = [k.value("u32", "pack", *reversed(k.op(["u16"] * 2, "unpack", word))) for word in words]
    k.op([], "store_matrix", shared, "true", k.index((1, 32, 8)), *words, attrs="transposed" * transposed)
    k.copy("u16", shared, "%y", 64 * num_words)
    return k.text()


def box_kernel(kind, shape, box, swizzle, source, destination):
    """Moves a box of x to y, and shows in `seen` how it lay in shared memory."""
    k, size = Kernel(128), int(np.prod(box))
    arrays = k.array("x", kind, shape, "in"), k.array("y", kind, shape, "inout")
    k.array("seen", kind, (size,), "out")
    x_map, y_map = (k.value("u64", "tensor_map", array, *box, attrs=f"swizzle={swizzle}") for array in arrays)
    k.launch()
    shared = k.shared(kind, size)
    k.load_boxes([(shared, 0, x_map, *source)], size * BYTES[kind])
    k.op([], "tensor_store", shared, k.leads, 0, y_map, *destination)
    k.op([], "commit", attrs="queue=bulk")
    k.op([], "wait_group", 0, attrs="queue=bulk sources")
    k.copy(kind, shared, "%seen", size)
    return k.text()


class MatrixOps(unittest.TestCase):
    def setUp(self):
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "test.kir"
        self.random = np.random.default_rng(3)

    def numbers(self, kind, *shape):
        """Integers, whose products and sums are exact."""
        return self.random.integers(*(-128, 128) if kind == "i8" else (-9, 10), shape).astype(DTYPES[kind])

    def expect(self, text, arguments, expected, arch="sm_90a", flops=0):
        self.path.write_text(text, encoding="utf-8")
        for target in GPU_TARGETS:
            outputs = run(self.path, target, "--arch", arch, *["--stats"] * (target == "sim"), **arguments)
            for name, value in expected.items():
                np.testing.assert_array_equal(outputs[name], value, f"{name} on {target}")
            if target == "sim":
                self.assertEqual(outputs.stats["mma_flops"], flops)
        if HAS_PTXAS:
            self.assertEqual(complaints(self.path, arch), [])

    def expect_product(self, text, a, b, transposed, scale=1, plus=0, arch="sm_90a"):
        d = scale * (a.astype("f8") @ b.astype("f8").T) + plus
        a_in, b_in = (np.ascontiguousarray(x.T if flip else x) for x, flip in zip((a, b), transposed, strict=True))
        self.expect(text, {"a": a_in, "b": b_in}, {"d": d}, arch, 2 * a.size * len(b))

    def test_mma(self):
        forms = [("i8", False), *product(("f16", "bf16"), (False, True))]
        for (kind, transposed), arch in product(forms, ("sm_80", "sm_90a")):
            with self.subTest(kind, transposed=transposed, arch=arch):
                a, b = (self.numbers(kind, width, 32 // BYTES[kind]) for width in (16, 8))
                self.expect_product(mma_kernel(kind, transposed), a, b, [transposed] * 2, plus=3, arch=arch)

    @unittest.skipUnless("metal" in TARGETS, "Metal is not among the targets")
    def test_mma_on_simdgroup_matrices(self):
        for kind, transposed in [("i8", False), ("f16", False), ("bf16", True)]:
            with self.subTest(kind, transposed=transposed):
                a, b = (self.numbers(kind, width, 32 // BYTES[kind]) for width in (16, 8))
                self.path.write_text(mma_kernel(kind, transposed), encoding="utf-8")
                a_in, b_in = (np.ascontiguousarray(x.T if transposed else x) for x in (a, b))
                found = run(self.path, "metal", a=a_in, b=b_in)["d"]
                np.testing.assert_array_equal(found, a.astype("f8") @ b.astype("f8").T + 3)

    def test_wgmma(self):
        forms = [
            ("bf16", 128, *form) for form in product((128, 64, 32), ("rows", "transposed", "words"), (False, True))
        ]
        forms += [("i8", 48, swizzle, a_form, False) for swizzle in (128, 64, 32) for a_form in ("rows", "words")]
        forms += [
            ("f16", 8, 128, "rows", True),
            ("f16", 256, 128, "words", True),
            ("f16", 72, 128, "rows", True, "negated"),
        ]
        for form in forms:
            with self.subTest(form):
                kind, columns, swizzle, a_form, b_transposed, *negated = form
                a, b = (self.numbers(kind, width, swizzle // BYTES[kind]) for width in (64, columns))
                transposed = a_form == "transposed", b_transposed
                self.expect_product(wgmma_kernel(*form), a, b, transposed, scale=-1 if negated else 1)

    def test_wgmma_starts_inside_a_panel(self):
        a, b = self.numbers("f16", 64, 64), self.numbers("f16", 64, 64)
        text = wgmma_kernel("f16", 32, 128, "rows", True, skipped=32)
        self.expect(text, {"a": a, "b": b}, {"d": a.astype("f8") @ b[:, 32:]}, flops=2 * 64 * 32 * 64)

    def test_store_matrix(self):
        for num_words, transposed in product((1, 2, 4), (False, True)):
            with self.subTest(num_words=num_words, transposed=transposed):
                x = self.random.integers(0, 1 << 32, (num_words, 32), "u4")
                y = x.view("u2").reshape(-1, 2)[:, ::-1].reshape(num_words, 8, 8)
                y = y.transpose(0, 2, 1) if transposed else y
                self.expect(store_matrix_kernel(num_words, transposed), {"x": x}, {"y": y})

    def test_boxes_are_swizzled_filled_and_clipped(self):
        for case in [
            ("f16", (21,), (32,), 0, (-8,), (8,)),
            ("f16", (1, 21), (2, 16), 32, (0, 8), (0, 8)),
            ("f16", (13, 72), (16, 64), 128, (-2, 16), (1, 24)),
            ("i8", (3, 11, 80), (2, 8, 64), 64, (2, 5, -16), (1, 6, 32)),
            ("f32", (2, 1, 5, 12), (1, 1, 8, 8), 32, (1, 0, 0, 8), (0, 0, 2, 4)),
            ("f16", (2, 2, 3, 3, 8), (1, 2, 2, 4, 8), 0, (1, 0, 2, -1, 0), (1, 1, 0, 1, 0)),
        ]:
            with self.subTest(case):
                kind, shape, box, swizzle, source, destination = case
                x, y = self.numbers(kind, *shape), self.numbers(kind, *shape)
                margins, inside = [(size, size) for size in box], tuple(slice(size, -size) for size in box)
                taken, given = (
                    tuple(slice(at + size, at + 2 * size) for at, size in zip(corner, box, strict=True))
                    for corner in (source, destination)
                )
                moved, after = np.pad(x, margins)[taken], np.pad(y, margins)
                after[given] = moved
                chunks = moved.reshape(-1, 16 // BYTES[kind])
                places = np.arange(len(chunks))
                seen = chunks[places ^ places // 8 % max(swizzle // 16, 1)].ravel()
                self.expect(box_kernel(*case), {"x": x, "y": y}, {"y": after[inside], "seen": seen})

    def factors(self, rows, depth):
        return {"a": self.numbers("f16", rows, depth), "b": self.numbers("f16", 16, depth)}

    def test_a_producer_and_a_consumer(self):
        for rows, depth in (150, 88), (1, 8), (70, 0):
            with self.subTest(rows=rows, depth=depth):
                factors = self.factors(rows, depth)
                c = factors["a"].astype("f8") @ factors["b"].astype("f8").T
                self.expect(WARPGROUPS, factors, {"c": c}, flops=-(-rows // 64) * -(-depth // 16) * 2 * 64 * 16 * 16)

    def test_the_simulator_finds_mistakes(self):
        for old, new, message in [
            ("wgmma_wait 1", "wgmma_wait 2", "writes a_ring[0] before the wait"),
            ("[%previous] = i32(0) if %frees", "[%stage] = i32(0) if %leads", "race on a_ring"),
            ("= %parity", "= %parity if %leads", "race on b_ring"),
            ("wgmma_wait 0", "wgmma_wait 1", "ends without a wait for this product"),
            ("cast %e0", "cast %d0", "still in flight"),
            ("%a_at, %f0", "%a_at, 1.0", "no 'wgmma_fence'"),
            ("      async_fence\n", "", "async_fence"),
            ("      named_barrier i32(1), 128\n", "", "race on result"),
            ("i32(1), 128", "i32(1), 160", "too few threads"),
            ("i32(1), 128", "%t, 128", "no named barrier"),
            ("claim_registers 216", "claim_registers 224", "more registers than"),
            ("release_registers 40", "release_registers 136", "cannot go from 128"),
            ("lt %warp, i32(4)", "lt %warp, i32(3)", "rest of its warpgroup"),
            ("2048 space=shared align=256", "2048 space=shared", "misaligned in shared memory"),
            ("%b_at: i32 = mul %stage, i32(256)", "%b_at: i32 = mul %stage, i32(16)", "does not suit a swizzle"),
            ("%k: i32 = mul %j, i32(16)", "%k: i32 = mul %j, i32(4)", "along the last axis"),
            ("%c_map, %m, i32(0)", "%c_map, i32(-1), i32(0)", "negative coordinate"),
        ]:
            with self.subTest(old=old, new=new):
                self.assertIn(old, WARPGROUPS)
                self.path.write_text(WARPGROUPS.replace(old, new), encoding="utf-8")
                with self.assertRaises(KilnError) as caught:
                    run(self.path, "sim", **self.factors(64, 96))
                self.assertIn(message, caught.exception.stderr.splitlines()[0])

    def test_the_verifier_refuses_what_has_no_instruction(self):
        for old, new, message in [
            ("%a, 64, 16 swizzle=32", "%a, 64, 32 swizzle=32", "as long as its swizzle"),
            ("%c, 64, 16 swizzle=0", "%c, 512, 16 swizzle=0", "up to 256"),
            ("%c_map, %m, i32(0)", "%a_map, %m, i32(0)", "read-only"),
            ("%c_map, %m, i32(0)", "%c_map, %m", "needs 6 operands"),
            ("%c_map, %m, i32(0)", "%m, %m, i32(0)", "needs a tensor map"),
            ("cast %wide_block", "cast %a_map", "cannot take a tensor map"),
            ("b_swizzle=32", "b_swizzle=16", "32, 64 or 128"),
            ("b_swizzle=32", "b_swizzle=32 b_panel=32", "panels of 8 rows"),
            ("%a_at, %f0, ", "%a_at, ", "needs 7 results"),
            ("%w0, %w1, %w2, %w3", "%w0, %w1, %w2", "1, 2 or 4 words"),
            ("pack %h0, %h1", "pack %e0, %e1", "fill a word"),
            ("i32(1), 128", "i32(16), 128", "up to 15"),
            ("claim_registers 216", "claim_registers 100", "multiple of 8"),
            ("= %last_parity", "= %last_parity if %elected", "whole warp"),
            ("align=128", "align=2048", "align=2048"),
        ]:
            with self.subTest(old=old, new=new):
                self.assertIn(old, WARPGROUPS)
                self.path.write_text(WARPGROUPS.replace(old, new), encoding="utf-8")
                self.assertRegex(kiln("opt", self.path).stderr, f"invalid IR.*{message}")

    def test_the_launcher_compiles(self):
        self.path.write_text(
            WARPGROUPS.replace("%M, %K position=0", "%M, %K, %K, 1 strided position=0"), encoding="utf-8"
        )
        process = kiln("build", self.path, "--target", "cuda", "--arch", "sm_90a", "-o", self.path.with_name("k"))
        self.assertEqual(process.returncode, 0, process.stderr)
        launcher = self.path.with_name("k.c")
        self.assertIn("{a, 2, 2, {M, K}, (const int64_t[]){K, 1}, {64, 16}, 32}", launcher.read_text(encoding="utf-8"))
        subprocess.run(
            ["cc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-I", ROOT / "runtime", launcher], check=True
        )

    def test_the_simulator_refuses_what_the_machine_would(self):
        self.path.write_text(WARPGROUPS, encoding="utf-8")
        with self.assertRaisesRegex(KilnError, "a cannot have a tensor map"):
            run(self.path, "sim", **self.factors(64, 20))
        with self.assertRaisesRegex(KilnError, "sm_80 has no"):
            run(self.path, "sim", "--arch", "sm_80", **self.factors(64, 16))


if __name__ == "__main__":
    unittest.main()
