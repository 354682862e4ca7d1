"""The target-free passes keep a program's meaning: the interpreter runs it as written, and as they leave it."""

import itertools
import random
import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness import KilnError, kiln, run

SPECIAL = [-np.inf, np.inf, np.nan, 3e38, -3e38, -200.0, 0.5]


class Optimised:
    """A program, and the file of its optimised IR."""

    def __init__(self, test, source):
        folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        self.source, self.ir = folder / "k.tile", folder / "k.kir"
        self.source.write_text(source, encoding="utf-8")
        emitted = kiln("emit", self.source, "--target", "interp")
        test.assertEqual(emitted.returncode, 0, source + emitted.stderr)
        self.text = emitted.stdout
        self.ir.write_text(self.text, encoding="utf-8")

    def outcomes(self, **args):
        """`y` before and after, or None for a fault. Anything else, such as a stray access, is raised."""
        for program in (self.source, self.ir):
            try:
                yield run(program, "interp", **args)["y"]
            except KilnError as error:
                if error.status != 1 or "out of range" not in error.stderr and "zero" not in error.stderr:
                    raise
                yield None


def all_rows(length, dtype):
    return np.array(list(itertools.product(SPECIAL, repeat=length)), dtype).reshape(len(SPECIAL) ** length, length)


class RunningRule(unittest.TestCase):
    def agree(self, body, reduces=1, dtype="f32", rtol=1e-5):
        source = f"kernel k(x: {dtype}[M, N], w: f32[N], out y: {dtype}[M]) {{ grid i in M {{ {body} }} }}"
        program = Optimised(self, source)
        self.assertEqual(program.text.count("= reduce"), reduces, program.text)
        for length in range(5):
            x, w = all_rows(length, f"f{int(dtype[1:]) // 8}"), np.array([2, 0.5, 3, 1][:length], "f4")
            plain, fused = program.outcomes(x=x, w=w)
            np.testing.assert_allclose(fused, plain, rtol=rtol, err_msg=f"rows of {length}")

    def test_shift_by_the_maximum(self):
        for dtype in ("f32", "f64"):
            self.agree("let m = max(x[i, j] for j in N); y[i] = sum(exp(x[i, j] - m) for j in N);", dtype=dtype)

    def test_shift_by_a_finite_maximum(self):
        for dtype, other in (("f32", "0"), ("f64", "0"), ("f32", "-7.5")):
            self.agree(
                f"""let m = max(x[i, j] for j in N); let s = isfinite(m) ? m : {other};
                    y[i] = s + log(sum(exp(x[i, j] - s) for j in N));""",
                dtype=dtype,
            )

    def test_weights_and_a_late_divisor(self):
        self.agree("""let m = max(x[i, j] for j in N); let t = sum(exp(x[i, j] - m) for j in N);
                      y[i] = sum(w[j] * (exp(x[i, j] - m) / t) for j in N);""")

    def test_negative_scale(self):
        self.agree("let m = max(-0.5 * x[i, j] for j in N); y[i] = sum(exp(x[i, j] * -0.5 - m) for j in N);")

    def test_filter(self):
        self.agree("""let m = max(x[i, j] for j in N if x[i, j] != 0.5);
                      y[i] = sum(exp(x[i, j] - m) * w[j] for j in N if x[i, j] != 0.5);""")

    def test_casts(self):
        for cast in ("f16", "bf16", "f64"):
            self.agree(f"let m = max(x[i, j] for j in N); y[i] = sum({cast}(exp(x[i, j] - m)) * w[j] for j in N);")

    def test_two_binders(self):
        for binders in ("a in N / 2, b in 2", "a in 2, b in (N + a) / 2 - a if x[i, a + b] != 0.5"):
            for shift in ("m", "(isfinite(m) ? m : 0)"):
                self.agree(
                    f"""let m = max(x[i, a + b] for {binders});
                        y[i] = sum(exp(x[i, a + b] - {shift}) for {binders});""",
                    reduces=2,
                )

    def test_an_empty_sum_stays_zero_under_any_factor(self):
        self.agree("let t = sum(w[j] for j in N if j > 1); y[i] = sum(w[j] * w[j] / t for j in N if j > 1);")


def random_index(rng, names, depth):
    if depth == 0:
        return rng.choice([*names, *names, "N", "K", "p", "i64(at[i])", "0", "1", "2"])
    a, b = random_index(rng, names, depth - 1), random_index(rng, names, rng.randrange(depth))
    c = rng.choice([1, 2, 3, 4])
    forms = [f"({a} + {b})", f"({a} - {b})", f"({a} - {c})", f"({a} * {c})", f"({a} * {b})", f"({a} / {c})"]
    forms += [f"({a} % {c})", f"({a} % N)", f"({a} / ({b} + K))", f"min({a}, N - 1)", f"max({a}, {b})", f"({a} & {b})"]
    forms += [
        f"clamp({a}, 0, N - 1)",
        f"({a} < {b} ? {a} : {b})",
        f"i64(i8({a}))",
        f"(({a} + i) << 62)",
        f"abs({a})",
        a,
    ]
    return rng.choice(forms)


def random_kernel(rng):
    def index(*names):
        return random_index(rng, names, rng.randrange(3))

    def guarded(subscript):
        guard = rng.choice([f"{index('i', 'j')} < {index('i', 'j')}", f"{subscript} >= 0 && {subscript} < N"])
        return rng.choice([f"x[{subscript}]", f"x[{subscript}]", f"({guard} ? x[{subscript}] : 7)"])

    span = rng.choice(["N", "K", "i + 1", "i..N", "1..N", "p..p + 2", "at[i]", "at[i]..K", "N / 2"])
    term = f"{guarded(index('j', 'i'))} * (j + 1)"
    loop = rng.choice(
        [
            f"y[i] = sum({term} for j in {span});",
            f"y[i] = sum({term} for j in {span} if j != {index('i')});",
            f"y[i] = sum({term} + sum(x[{index('i', 'k')}] for k in K) for j in {span});",
            f"y[i] = 0; scan j in {span} {{ y[i] += {term}; }}",
            f"var t = 0; scan j in {span} {{ t += {term}; if t > 9 {{ break; }} }} y[i] = t;",
        ]
    )
    return f"kernel k(x: i64[N], at: i32[M], z: u8[K], p: i64, out y: i64[M]) {{ grid i in M {{ {loop} }} }}"


class Checks(unittest.TestCase):
    NUM_KERNELS = 40

    def test_random_subscripts_give_the_same_values_and_no_new_fault(self):
        rng = random.Random(1)
        for _ in range(self.NUM_KERNELS):
            source = random_kernel(rng)
            program = Optimised(self, source)
            for n in (rng.randrange(3), 5, 9):
                at = np.array([rng.randrange(-1, 4) for _ in range(rng.randrange(4))], "i4")
                p = rng.choice([0, 1, -1, 2**63 - 2, -(2**63)])
                args = {"x": np.arange(1, n + 1), "at": at, "z": np.zeros(rng.randrange(4), "u1"), "p": p}
                with self.subTest(source=source, **args):
                    before, after = program.outcomes(**args)
                    if before is not None:
                        np.testing.assert_array_equal(after, before)
                    else:
                        self.assertIsNone(after)


def random_arithmetic(rng, depth):
    """An expression of type T, on small numbers and on a number `v` of any size."""
    if depth == 0:
        return rng.choice(["v", "T(i)", "T(u8(v))", "T(i8(v))", f"T({rng.choice([0, 1, 3, 8, 31, 255, -1, -8])})"])
    a, b, c = (random_arithmetic(rng, rng.randrange(depth)) for _ in range(3))
    forms = [f"({a} {op} {b})" for op in ("+", "-", "*", "&", "|", "^", "<<", ">>")]
    forms += [f"({a} {op} {n})" for op in ("/", "%", "<<", ">>", "+") for n in (rng.choice([2, 3, 16, 30]),)]
    forms += [f"({a} / ({b} | 1))", f"({a} % ({b} | 1))", f"min({a}, {b})", f"max({a}, {b})", f"abs({a})"]
    forms += [f"({a} < {b} ? {a} : {b})", f"(!({a} <= {b}) ? {c} : {a})", f"T({a} == {b} || {b} < {c})"]
    forms += [f"T({first}({second}({a})))" for first, second in (rng.sample(["i8", "u16", "i32", "u32", "u64"], 2),)]
    return rng.choice(forms)


class Folding(unittest.TestCase):
    NUM_EXPRESSIONS = 200

    def test_random_integer_arithmetic_keeps_its_value(self):
        rng = random.Random(2)
        for name, dtype in (("i32", "i4"), ("u32", "u4"), ("i64", "i8"), ("u64", "u8")):
            count = self.NUM_EXPRESSIONS
            lines = [f"y[{n}, i] = {random_arithmetic(rng, 5).replace('T(', name + '(')};" for n in range(count)]
            body = "\n".join(lines)
            source = (
                f"kernel k(x: {name}[10], out y: {name}[{count}, 10]) {{ grid i in 10 {{ let v = x[i]; {body} }} }}"
            )
            x = np.array([0, 1, -1, 7, -9, 200, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]).astype(dtype)
            before, after = Optimised(self, source).outcomes(x=x)
            for line, want, got in zip(lines, before, after, strict=True):
                np.testing.assert_array_equal(got, want, line)


if __name__ == "__main__":
    unittest.main()
