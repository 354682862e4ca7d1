"""What the tests of matrix products share: both GPU architectures, and a comparison with float64."""

import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from harness import TARGETS, run, to_bf16
from numpy.typing import NDArray

GPU_TARGETS = [target for target in TARGETS if target in ("sim", "cuda")]
OLDER = ("--arch", "sm_80")
GPUS = [(target, *flags) for target in GPU_TARGETS for flags in ((), OLDER)]
COMPILED = [("cpu",)] * ("cpu" in TARGETS) + GPUS


def transposed(x: NDArray[Any]) -> NDArray[Any]:
    return np.swapaxes(x, -1, -2)


class ProductTest(unittest.TestCase):
    def setUp(self) -> None:
        self.rng = np.random.default_rng(0)

    def normal(self, *shape: int) -> NDArray[np.float32]:
        """Values that bf16 holds exactly, as float32."""
        return to_bf16(self.rng.standard_normal(shape, "f4"))

    def check(
        self,
        program: str | Path,
        args: dict[str, Any],
        expected: dict[str, NDArray[Any]],
        tolerance: float = 5e-3,
        devices: Sequence[tuple[str, ...]] = COMPILED,
        flags: Sequence[str] = (),
    ) -> list[int]:
        """Each output starts as NaN, unless it is given. Its relative L2 error must be within the tolerance, and no
        element's error may be ten times the tolerance of the largest. Returns each simulated run's `mma_flops`."""
        poisoned = {name: np.full(x.shape, np.nan, "f4") for name, x in expected.items() if x.dtype.kind == "f"}
        flops = []
        for target, *arch in devices:
            with self.subTest(target=target, arch=arch, sizes={name: np.shape(x) or x for name, x in args.items()}):
                found = run(program, target, *arch, *flags, *["--stats"] * (target == "sim"), **(poisoned | args))
                for name, right in expected.items():
                    finite = np.isfinite(right)
                    bound = 10 * tolerance * np.abs(right[finite]).max(initial=0)
                    np.testing.assert_allclose(found[name], right, rtol=0, atol=bound, err_msg=name)
                    error = np.linalg.norm(found[name][finite] - right[finite])
                    self.assertLessEqual(error, tolerance * np.linalg.norm(right[finite]), name)
                flops += [found.stats["mma_flops"]] if target == "sim" else []
        return flops
