"""Measures the f32 bounds of docs/math.md: over all 2³² arguments on a GPU, and every seventh on the CPU.

The reference is the target's own f64 function, which test_math.py holds to 4 ulp of NumPy's long double.
"""

import unittest

import numpy as np
from shared_library import COMPILED_TARGETS, SharedLibrary
from test_math import GPU_LOG_ABSOLUTE, MAX_ANGLE, REFERENCES, relative_bound

BLOCKS = 4096  # Each holds the numbers that share their first 12 bits.

# A result may fall on either side of the ends of the normal range, so both results are held within it.
ERRORS = """
const STEP = 1;
fn within_range(v: f64) = (v < 0 ? -1 : 1) * clamp(abs(v), 1.1754943508222875e-38, 3.4028234663852886e38);
fn errors(got: f32, exact: f64) {
  let both_tiny = abs(got) <= 1.17549435e-38 && abs(exact) <= 1.1754943508222875e-38;
  let gap = both_tiny || isnan(got) && isnan(exact) ? 0 : abs(within_range(got) - within_range(exact));
  return (gap == 0 ? 0 : gap / abs(within_range(exact)), gap);
}
"""
KERNEL = """
kernel every_FUNCTION(out relative: f64[B], out absolute: f64[B]) {
  grid b in B {
    let x(j) = bitcast(f32, u32(b << 20 | STEP * j));
    (relative[b], absolute[b]) = max(errors(FUNCTION(x(j)), FUNCTION(f64(x(j)))) for j in cdiv(1 << 20, STEP));
  }
}
"""


class EveryArgument(unittest.TestCase):
    def check(self, name, target, relative, absolute):
        with np.errstate(invalid="ignore"):
            x = (np.arange(BLOCKS, dtype="u4") << 20).view("f4").astype("f8")  # Each block's nearest to zero.
        promised = np.ones(BLOCKS, bool)
        if name in ("sin", "cos"):
            promised = ~(np.abs(x) > MAX_ANGLE)
        if name in ("log", "log2", "rsqrt") and target != "cpu":
            promised = ~(np.abs(x) < np.finfo("f4").tiny)
        if name in ("log", "log2") and target != "cpu":
            near_one = (x >= 0.5) & (x < 2)
            promised &= ~near_one
            print(f"{target} {name} near 1: {absolute[near_one].max():.2e} absolute")
            self.assertLessEqual(absolute[near_one].max(), GPU_LOG_ABSOLUTE)
        worst = np.where(promised, relative, 0).argmax()
        print(f"{target} {name}: {relative[worst]:.2e} near {x[worst]:.3g}", flush=True)
        self.assertLessEqual(relative[worst], relative_bound(name, target))

    def test_each_target(self):
        kernels = (KERNEL.replace("FUNCTION", name) for name in REFERENCES)
        program, like = ERRORS + "".join(kernels), np.empty((2, BLOCKS))
        for target in sorted(set(COMPILED_TARGETS) - {"metal"}):  # It has no f64.
            with SharedLibrary(program, target, "--cpu=native", f"-DSTEP={7 if target == 'cpu' else 1}") as library:
                errors = library.allocate(like.nbytes)
                for name in REFERENCES:
                    with self.subTest(name=name, target=target):
                        library.call(f"launch_every_{name}", errors, errors + like[0].nbytes, BLOCKS)
                        self.check(name, target, *library.download(errors, like))


if __name__ == "__main__":
    unittest.main()
