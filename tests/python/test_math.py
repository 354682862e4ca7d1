"""Measures the bounds of docs/math.md, against NumPy's long double."""

import math
import unittest

import numpy as np
from harness import TARGETS, run

COMPILED = [target for target in TARGETS if target != "interp"]
COUNT = 4000
WIDE = np.longdouble


def erf(x):
    """(2 / sqrt(pi)) e^(-x^2) times the sum of 2^n x^(2n+1) / (2n+1)!!, whose terms do not cancel."""
    x = np.clip(x, -7, 7)
    term, total = x.copy(), x.copy()
    for n in range(1, 200):
        term *= 2 * x * x / (2 * n + 1)
        total += term
    return np.clip(total * np.exp(-x * x) / np.sqrt(np.arctan(WIDE(1))), -1, 1)


REFERENCES = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log": np.log,
    "log2": np.log2,
    "log1p": np.log1p,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": erf,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
NAMES = [*REFERENCES, "pow"]

F64_ULPS = 4
F32_RELATIVE = {"sin": 3e-7, "cos": 3e-7, "pow": 3e-7, "erf": 3e-6}
CPU_F32_RELATIVE = 3e-7
GPU_F32_RELATIVE = {"rsqrt": 3e-7, "exp2": 3e-7, "log": 5e-7, "log2": 5e-7}
GPU_F32_RELATIVE_OTHERWISE = 5e-6
GPU_LOG_ABSOLUTE = 4e-7  # For x between 0.5 and 2.
MAX_ANGLE = 1e12

SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 4.0, -5.0, math.inf, -math.inf, math.nan]


def program(type_name):
    lines = [f"y[{row}, i] = {name}(x[i]);" for row, name in enumerate(REFERENCES)]
    return f"""
        kernel all(x: {type_name}[N], power: {type_name}[N], out y: {type_name}[{len(NAMES)}, N]) {{
          grid i in N {{ {" ".join(lines)} y[{len(REFERENCES)}, i] = pow(x[i], power[i]); }}
        }}"""


def arguments(dtype):
    """Every size of number, and more of those where a method changes or a result leaves the type's range."""
    rng, info = np.random.default_rng(7), np.finfo(dtype)
    signs = rng.choice([-1, 1], COUNT)
    edges = np.log([info.max, info.tiny, info.max**0.5, info.eps]).astype(dtype)
    edges = np.concatenate([edges, -edges, np.array([info.maxexp, info.minexp], dtype)])
    x = np.concatenate(
        [
            signs * np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 1e-3, COUNT)),
            signs * np.exp2(rng.uniform(-30, 40, COUNT)),
            rng.uniform(-1.1 * info.maxexp, 1.1 * info.maxexp, COUNT),
            rng.uniform(-7, 7, COUNT),
            rng.uniform(-1.1, 1.1, COUNT),
            signs + rng.normal(size=COUNT) * np.exp2(rng.uniform(-info.nmant, -2, COUNT)),
            rng.integers(1, 10**6, COUNT) * (np.pi / 2),
            np.concatenate([edges + step * np.spacing(edges) for step in range(-3, 4)]),
            [info.max, -info.max, info.tiny],
            np.repeat(SPECIALS, len(SPECIALS)),
        ]
    ).astype(dtype)
    # Powers whose results cover the whole range, whole ones among them; then each special value with each.
    power = rng.uniform(-1.05, 1.05, x.size) * info.maxexp / np.log2(np.abs(x).astype("f8"))
    power = np.where(x < 0, np.round(power), power).astype(dtype)
    power[-(len(SPECIALS) ** 2) :] = np.tile(SPECIALS, len(SPECIALS))
    return x, power


def relative_bound(name, target):
    if name in F32_RELATIVE:
        return F32_RELATIVE[name]
    return CPU_F32_RELATIVE if target == "cpu" else GPU_F32_RELATIVE.get(name, GPU_F32_RELATIVE_OTHERWISE)


class MathTest(unittest.TestCase):
    def check(self, name, target, x, got, exact):
        info = np.finfo(x.dtype)
        rounded = exact.astype(x.dtype)
        if x.dtype == np.float64:
            allowed = F64_ULPS * np.spacing(np.abs(rounded))
        else:
            allowed = relative_bound(name, target) * np.abs(exact)
            if name in ("log", "log2") and target != "cpu":
                allowed = np.where((x > 0.5) & (x < 2), GPU_LOG_ABSOLUTE, allowed)
        # Within the bound of either end of the range, a result may fall on the wrong side of it.
        good = (np.abs(got - exact) <= allowed) & np.isfinite(rounded)
        good |= (got == rounded) | np.isnan(got) & np.isnan(exact)
        good |= (np.abs(exact) < info.tiny + allowed) & (np.abs(got) <= info.tiny)
        good |= (
            (np.abs(np.abs(exact) - info.max) <= 1e-5 * info.max)
            & (np.abs(got) >= (1 - 1e-5) * info.max)
            & (x.dtype == np.float32)
        )
        if name in ("sin", "cos"):
            good |= (np.abs(x) > MAX_ANGLE) & np.isfinite(x) & (np.abs(got) <= 1)
        if name in ("log", "log2", "rsqrt") and target != "cpu" and x.dtype == np.float32:
            good |= (np.abs(x) < info.tiny) & (x != 0) & np.isinf(got)
        good &= (exact != 0) | (got == 0) & (np.signbit(got) == np.signbit(exact))
        if name in ("exp", "exp2", "cos", "sigmoid"):
            good &= (x != 0) | (got == rounded)
        wrong = np.flatnonzero(~good)[:4]
        self.assertTrue(good.all(), f"{(~good).sum()} wrong: {x[wrong]} gave {got[wrong]}, not {exact[wrong]}")

    def measure(self, type_name, dtype):
        with np.errstate(all="ignore"):
            x, power = arguments(dtype)
            exact = [reference(x.astype(WIDE)) for reference in REFERENCES.values()]
            exact.append(np.power(x.astype(WIDE), power.astype(WIDE)))
            for target in COMPILED:
                y = run(program(type_name), target, x=x, power=power)["y"]
                for row, name in enumerate(NAMES):
                    with self.subTest(name=name, target=target):
                        self.check(name, target, x, y[row], exact[row])

    def test_f32(self):
        self.measure("f32", np.float32)

    def test_f64(self):
        self.measure("f64", np.float64)

    def test_division(self):
        """Alone, by a constant, and many by one divisor, which may be huge or subnormal."""
        rows = 10
        body = " ".join(f"z[{row}, i] = x[{row}, i] / y[i];" for row in range(2, rows))
        source = f"""kernel k(x: f32[{rows}, N], y: f32[N], out z: f32[{rows}, N]) {{
                       grid i in N {{ z[0, i] = x[0, i] / x[1, i]; z[1, i] = x[1, i] / 7; {body} }}
                     }}"""
        rng = np.random.default_rng(3)
        with np.errstate(all="ignore"):
            y, _ = arguments(np.float32)
            x = np.stack([rng.permutation(y) for _ in range(rows)])
            exact = x / np.stack([x[1], np.full_like(y, 7), *[y] * (rows - 2)])
            for target in COMPILED:
                z = run(source, target, x=x, y=y)["z"]
                good = (
                    (z == exact) | np.isnan(z) & np.isnan(exact) | (np.abs(z - exact) <= 2 * np.spacing(np.abs(exact)))
                )
                self.assertTrue(good.all(), f"{target}: {z[~good][:4]}, not {exact[~good][:4]}")

    def test_exact_powers(self):
        source = "kernel k(x: f32[N], y: f32[N], out z: f32[N]) { grid i in N { z[i] = pow(x[i], y[i]); } }"
        x, y = np.array([[2, 3, -3, 10, 16, 7], [10, 4, 5, 6, 0.5, 1]], "f4")
        for target in COMPILED:
            np.testing.assert_array_equal(run(source, target, x=x, y=y)["z"], [1024, 81, -243, 1e6, 4, 7])


if __name__ == "__main__":
    unittest.main()
