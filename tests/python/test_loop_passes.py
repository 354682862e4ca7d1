"""Random programs of grids and host scans give the interpreter's results, however they are fused or batched."""

import random
import unittest

import numpy as np
from harness import run

PROGRAMS = 50
ROWS = ["t", "t", "t", "T - 1 - t", "t + 1", "0", "t % 2", "t / 2", "2 * t"]
COLUMNS = ["i", "i", "i", "i", "i + 1", "N - 1 - i", "2 * i", "(i + t) % N"]
FLAT = ["t * N + i", "t * N + i", "t * N + i + 1", "(t + 1) * N + i", "i * T + t", "t + i", "i"]
RANGES = ["N", "N", "N", "N", "1..N", "min(t + 1, N)"]
WORDS = ["", "", "", "batch 2", "unroll", "unroll 3"]


def element(rng, array):
    """For one t, a different one for each i."""
    return f"c[{rng.choice(FLAT)}]" if array == "c" else f"{array}[{rng.choice(ROWS)}, {rng.choice(COLUMNS)}]"


def grid(rng):
    written, read = rng.sample("abc", 2)
    statement = f"{element(rng, written)} {rng.choice(['=', '+='])} 3 * {element(rng, read)} + t;"
    text = f"grid i in {rng.choice(RANGES)} {{ {statement} }}"
    return f"if t != 1 {{ {text} }}" if rng.random() < 0.15 else text


def through_scratch(rng):
    first, second = (rng.choice(["i", "i", "N - 1 - i"]) for _ in range(2))
    return f"""scratch own: i64[N];
        grid i in N {{ own[{first}] = {element(rng, "a")}; }}
        grid i in N {{ {element(rng, "b")} += own[{second}]; }}"""


def block(rng):
    body = through_scratch(rng) if rng.random() < 0.25 else " ".join(grid(rng) for _ in range(rng.choice([1, 1, 2])))
    return (
        f"scan t in T {rng.choice(WORDS)} {{ {body} }}" if rng.random() < 0.8 else f"if T > 0 {{ let t = 0; {body} }}"
    )


class RandomPrograms(unittest.TestCase):
    def test_results_match_the_interpreter(self):
        fewer = 0
        for seed in range(PROGRAMS):
            rng, data = random.Random(seed), np.random.default_rng(seed)
            source = f"""kernel k(T: i64, N: i64, inout a: i64[R, C], inout b: i64[R, C], inout c: i64[F]) {{
              {block(rng)}
              {block(rng)}
            }}"""
            shapes = {"a": (10, 80), "b": (10, 80), "c": 250}
            args = {name: data.integers(0, 99, shape) for name, shape in shapes.items()} | {"T": 5, "N": 37}
            with self.subTest(seed=seed, source=source):
                out = run(source, "sim", "--stats", **args)
                for name, expected in run(source, "interp", **args).items():
                    np.testing.assert_array_equal(out[name], expected)
                fewer += out.stats["launches"] < 5
        self.assertGreater(fewer, PROGRAMS // 10)


if __name__ == "__main__":
    unittest.main()
