"""The four row examples against float64, in each type, on each target, at the lengths where their schedules change."""

import unittest
from itertools import product

import numpy as np
from harness import EXAMPLES, TARGETS, KilnError, run, to_bf16
from shared_library import COMPILED_TARGETS, SharedLibrary

KERNELS = ("logsumexp", "softmax", "layernorm", "cross_entropy")
TOLERANCE = {"f32": 2e-5, "f16": 1e-3, "bf16": 8e-3}  # One step of a 16-bit result.
EPSILON = 1e-5
EXECUTED_TARGETS = [target for target in TARGETS if target not in COMPILED_TARGETS]

# (rows, length). Compiled code is cheap to call, so it meets every power of two and its neighbours.
SHAPES = [(0, 5), (3, 0), (9, 1), (37, 7), (70, 32), (11, 257), (9, 1000), (9, 4096), (2, 100003)]
BF16_SHAPES = [(9, 2048), (9, 8191), (4, 32768), (2, 131072)]
COMPILED_SHAPES = [*SHAPES, *((9, 2**k + d) for k in range(1, 18) for d in (-1, 0, 1, 8)), (1031, 768), (9, 300001)]


def rounded(values, type_name):
    return to_bf16(values) if type_name == "bf16" else values.astype({"f16": "f2", "f32": "f4"}[type_name])


def make_rows(m, n, rng):
    """Random rows, of which the second to the eighth hold special values."""
    x = 3 * rng.standard_normal((m, n))
    if n:
        at = rng.integers(n)
        edits = [
            (slice(n * 2 // 3), -np.inf),
            (at, np.nan),
            (at, np.inf),
            (slice(None), -np.inf),
            (slice(None), np.resize([-np.inf, -200], n)),
            ([0, -1], [np.inf, -np.inf]),
            (-1, 1000),
        ]
        for row, (where, value) in zip(x[1:], edits, strict=False):
            row[where] = value
    return x


def make_case(kernel, type_name, m, n):
    """The arguments in the kernel's order, with the output last and full of NaN, and the right output."""
    rng = np.random.default_rng(n)
    x, gain, bias = (rounded(a, type_name) for a in (make_rows(m, n, rng), *rng.standard_normal((2, n))))
    label = rng.integers(max(n, 1), size=m)
    wide = x.astype("f8")
    with np.errstate(all="ignore"):
        top = wide.max(1, keepdims=True, initial=-np.inf)
        shift = np.where(np.isfinite(top), top, 0) if kernel == "logsumexp" else top
        total = np.exp(wide - shift).sum(1, keepdims=True)
        if kernel == "logsumexp":
            args, expected = {"x": x}, (shift + np.log(total))[:, 0]
        elif kernel == "softmax":
            args, expected = {"x": x}, np.exp(wide - top) / total
        elif kernel == "layernorm":
            centred = wide - wide.sum(1, keepdims=True) / n
            expected = centred / np.sqrt((centred**2).sum(1, keepdims=True) / n + EPSILON) * gain + bias
            args = {"x": x, "gain": gain, "bias": bias, "eps": EPSILON}
        else:
            expected = top[:, 0] - wide[np.arange(m), label] + np.log(total[:, 0])
            return {"logits": x, "label": label, "loss": np.full(m, np.nan, "f4")}, expected
    return args | {"y": np.full(expected.shape, np.nan, x.dtype)}, expected


def cases(kernel, type_name, shapes):
    for m, n in shapes:
        if n or kernel != "cross_entropy":
            yield m, n, *make_case(kernel, type_name, m, n)


def check(found, expected, kernel, type_name, target, n):
    # The interpreter adds in order, so its f32 sums drift with their length.
    relative = TOLERANCE["f32" if kernel == "cross_entropy" else type_name] + n * (3e-8 if target == "interp" else 1e-9)
    absolute = relative if kernel != "softmax" else 1e-7 if type_name == "f16" else 1e-30
    np.testing.assert_allclose(found, expected, relative, absolute)


def call(library, function, args, type_name, sizes, offset_elements):
    def stored(name, array):
        as_bf16 = type_name == "bf16" and array.dtype == "f4" and name != "loss"
        return (array.view("u4") >> 16).astype("u2") if as_bf16 else array

    values = [stored(name, x) if isinstance(x, np.ndarray) else x for name, x in args.items()]
    in_c = [library.upload(x, offset_elements) if isinstance(x, np.ndarray) else x for x in values]
    library.call(function, *in_c, *sizes)
    output = library.download(in_c[-1], values[-1])
    library.free_all()
    return (output.astype("u4") << 16).view("f4") if output.dtype == "u2" else output


class Rows(unittest.TestCase):
    def test_interpreted_and_simulated(self):
        for kernel, type_name, target in product(KERNELS, TOLERANCE, EXECUTED_TARGETS):
            shapes = SHAPES + BF16_SHAPES * (type_name == "bf16" and target == "sim")
            for m, n, args, expected in cases(kernel, type_name, shapes):
                with self.subTest(kernel, T=type_name, target=target, shape=(m, n)):
                    (found,) = run(EXAMPLES / f"{kernel}.tile", target, T=type_name, **args).values()
                    check(found, expected, kernel, type_name, target, n)

    def test_compiled(self):
        for kernel, target in product(KERNELS, COMPILED_TARGETS):
            with SharedLibrary(EXAMPLES / f"{kernel}.tile", target) as library:
                for type_name in TOLERANCE:
                    for (m, n, args, expected), offset in product(cases(kernel, type_name, COMPILED_SHAPES), (0, 1)):
                        with self.subTest(kernel, T=type_name, target=target, shape=(m, n), offset=offset):
                            found = call(library, f"launch_{kernel}_{type_name}", args, type_name, (m, n), offset)
                            check(found, expected, kernel, type_name, target, n)

    def test_a_label_out_of_range_faults(self):
        for target, (n, label) in product(TARGETS, ((0, 0), (5, 5), (5, -1))):
            with self.subTest(target=target, n=n, label=label), self.assertRaisesRegex(KilnError, r"\.tile:4:"):
                run(EXAMPLES / "cross_entropy.tile", target, logits=np.zeros((1, n), "f4"), label=np.array([label]))


@unittest.skipUnless("sim" in TARGETS, "the simulator does the counting")
class Counts(unittest.TestCase):
    def stats(self, m, n):
        return run(EXAMPLES / "logsumexp.tile", "sim", "--stats", T="bf16", M=m, N=n, x="random").stats

    def test_logsumexp_reads_its_input_once(self):
        for m, n in ((100, 1), (33, 100), (5, 2049), (3, 32768), (1, 100003), (1, 2**19)):
            with self.subTest(shape=(m, n)):
                stats = self.stats(m, n)
                self.assertEqual(stats["global_read_bytes"] - stats["workspace_bytes"], 2 * m * n)

    def test_short_rows_stay_in_a_warp(self):
        for n in (32, 129, 2047, 2048):
            with self.subTest(n=n):
                stats = self.stats(1024, n)
                self.assertEqual((stats["shared_bytes"], stats["barriers"], stats["launches"]), (0, 0, 1))


if __name__ == "__main__":
    unittest.main()
