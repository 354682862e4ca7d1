"""Every exact elementwise op and every cast, on edge values: each compiled target gives the interpreter's bits."""

import itertools
import unittest

import numpy as np
from harness import TARGETS, run, to_bf16

COMPILED = [target for target in TARGETS if target != "interp"]
INTEGERS = {f"{sign}{bits}": np.dtype(f"{sign}{bits // 8}") for sign in "iu" for bits in (8, 16, 32, 64)}
FLOATS = {"f16": np.dtype("f2"), "bf16": np.dtype("f4"), "f32": np.dtype("f4"), "f64": np.dtype("f8")}
TYPES = {"bool": np.dtype("?"), **INTEGERS, **FLOATS}

COMPARISONS = ["a == b", "a != b", "a < b", "a <= b"]
NUMBER_OPS = ["a + b", "a - b", "a * b", "min(a, b)", "max(a, b)", "-a", "abs(a)", *COMPARISONS]
INTEGER_OPS = [
    *NUMBER_OPS,
    *["b == 0 ? 0 : a / b", "b == 0 ? 0 : a % b", "a / 8", "a % 8", "a / 7", "a % 7"],
    *["a & b", "a | b", "a ^ b", "~a", "a << b", "a >> b", "bit_width(a)", "popcount(a)"],
]
FLOAT_OPS = [*NUMBER_OPS, "a % b", "floor(a / b)", "fma(a, b, a)", "floor(a)", "ceil(a)", "round(a)", "sqrt(a)"]


def edge_values(name):
    dtype = TYPES[name]
    if name == "bool":
        return np.array([False, True])
    if name in INTEGERS:
        # Just beside a tie of bf16 or f32, so that rounding in two steps goes wrong.
        ties = [
            (1 << top) + (1 << top - digits) + step for top in (30, 62) for digits in (8, 24) for step in (-1, 0, 1)
        ]
        sizes = [0, 1, 2, 7, 31, 32, 63, 64, 127, 128, 2049, 65519, 65520, 2**31 - 1, 2**31, 2**63 - 1, 2**63, *ties]
        return np.unique(np.array([sign * n % 2**64 for n in sizes for sign in (1, -1)], "u8").astype(dtype))
    ties = [1 + 2.0**-digits + step for digits in (8, 11) for step in (-(2.0**-40), 0, 2.0**-40)]
    info = np.finfo(dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 127.9, 255.5, 65519.99, 2.0**31, 2.0**32, 2.0**63, 2.0**64, 3.4e38, *ties]
    sizes += [2.0**-25, 2.0**-134 + 2.0**-170, info.smallest_subnormal, info.tiny, info.max, np.inf, np.nan]
    with np.errstate(over="ignore"):
        values = np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(dtype)
    return to_bf16(values) if name == "bf16" else values


def comparable(array):
    """Bits, with one NaN for all."""
    if array.dtype.kind != "f":
        return array
    return np.where(np.isnan(array), array.dtype.type(np.nan), array).view(f"u{array.itemsize}")


class ElementwiseTest(unittest.TestCase):
    def compare(self, source, rows, **args):
        expected = run(source, "interp", **args)
        for target in COMPILED:
            outputs = run(source, target, **args)
            for name, labels in rows.items():
                for label, got, wanted in zip(labels, outputs[name], expected[name], strict=True):
                    with self.subTest(target=target, output=name, row=label):
                        np.testing.assert_array_equal(comparable(got), comparable(wanted))

    def test_arithmetic(self):
        for name in ("i32", "i64", "u32", "u64", "f32", "f64"):
            ops = FLOAT_OPS if name in FLOATS else INTEGER_OPS
            body = " ".join(f"z[{row}, i] = {name}({op});" for row, op in enumerate(ops))
            source = f"""kernel k(x: {name}[N], y: {name}[N], out z: {name}[{len(ops)}, N]) {{
                           grid i in N {{ let (a, b) = (x[i], y[i]); {body} }}
                         }}"""
            x, y = np.array(list(itertools.product(edge_values(name), repeat=2)), TYPES[name]).T.copy()
            with self.subTest(type=name):
                self.compare(source, {"z": ops}, x=x, y=y)

    def test_casts(self):
        self.compare_casts(TYPES)

    @unittest.skipUnless("metal" in TARGETS, "only Metal lacks f64")
    def test_casts_without_f64(self):
        self.compare_casts([name for name in TYPES if name != "f64"])

    def compare_casts(self, types):
        inputs = ", ".join(f"from_{name}: {name}[N]" for name in types)
        outputs = ", ".join(f"out to_{name}: {name}[{len(types)}, N]" for name in types)
        body = " ".join(f"to_{to}[{row}, i] = {to}(from_{name}[i]);" for to in types for row, name in enumerate(types))
        values = {f"from_{name}": np.resize(edge_values(name), 64) for name in types}
        source = f"kernel k({inputs}, {outputs}) {{ grid i in N {{ {body} }} }}"
        self.compare(source, {f"to_{name}": list(types) for name in types}, **values)


if __name__ == "__main__":
    unittest.main()
