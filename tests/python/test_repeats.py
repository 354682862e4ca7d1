"""A race in a pipeline may show only on a real GPU, with a full grid, and only now and then."""

import unittest

import numpy as np
from harness import EXAMPLES, TARGETS, to_bf16
from shared_library import SharedLibrary

RUNS = 1000
HEADS, LENGTH = 24, 1000
# It stays on the device, and spoils what it has compared, so that the next run must write every element again.
COMPARE = """kernel compare(first: u16[N], inout again: u16[N], inout changes: i64[1]) {
  grid n in N { if first[n] != again[n] { atomic changes[0] += 1; } again[n] = 0xffff; }
}"""


@unittest.skipUnless("cuda" in TARGETS, "there is no GPU")
class SameBits(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def bf16(self, *shape):
        return (to_bf16(self.rng.standard_normal(shape, "f4")).view("u4") >> 16).astype("u2")

    def repeat(self, example, function, inputs, outputs, *sizes):
        """`inputs` are arrays and scalars, and `outputs` arrays of the right shapes. Returns the outputs' values."""
        source = (EXAMPLES / f"{example}.tile").read_text(encoding="utf-8") + COMPARE
        for arch in ("sm_90a", "sm_80"):
            with self.subTest(arch=arch), SharedLibrary(source, "cuda", "--arch", arch) as library:
                given = [library.upload(x) if isinstance(x, np.ndarray) else x for x in inputs]
                first, again = ([library.upload(np.zeros_like(x)) for x in outputs] for _ in range(2))
                changes = library.upload(np.zeros(1, "i8"))
                library.call(function, *given, *first, *sizes)
                for _ in range(RUNS):
                    library.call(function, *given, *again, *sizes)
                    for expected, found, like in zip(first, again, outputs, strict=True):
                        library.call("launch_compare", expected, found, changes, like.nbytes // 2)
                library.call("kiln_sync")
                self.assertEqual(library.download(changes, np.zeros(1, "i8")), 0)
                values = list(map(library.download, first, outputs))
                self.assertTrue(all(x.any() for x in values))
        return values

    def test_matmul(self):
        """Pairs of blocks over two rounds, and then packed factors."""
        for m, k, n in ((4000, 520, 2040), (1001, 521, 1003)):
            a, b = self.bf16(m, k), self.bf16(k, n)
            self.repeat("matmul", "launch_matmul_bf16", [a, b], [np.empty((m, n), "u2")], m, k, n)

    def test_linear_gelu(self):
        inputs = [self.bf16(2000, 520), self.bf16(2200, 520), self.bf16(2200)]
        self.repeat("linear_gelu", "launch_linear_gelu", inputs, [np.empty((2000, 2200), "u2")], 2000, 520, 2200)

    def test_window_attention(self):
        q, (k, v) = self.bf16(HEADS, LENGTH, 128), self.bf16(2, 4, LENGTH, 128)
        self.repeat("window_attention", "launch_window_attention", [q, k, v, 0.1, 300], [q], HEADS, LENGTH, 128, 4)

    def test_attention_in_three_warpgroups(self):
        q, k, v = self.bf16(3, 44, 1100, 64)
        outputs = [q, np.empty((44, 1100), "f4")]
        self.repeat("attention", "launch_attention", [q, k, v, 0.125], outputs, 44, 1100, 64, False)

    def test_attention_and_its_derivatives(self):
        q, k, v, d_o, *weights = self.bf16(7, HEADS, LENGTH, 64)
        sizes, rows = (HEADS, LENGTH, 64, True), np.empty((HEADS, LENGTH), "f4")
        saved = [q, k, v, *self.repeat("attention", "launch_attention", [q, k, v, 0.125], [q, rows], *sizes), d_o]
        self.repeat("attention_backward", "launch_attention_backward", [*saved, 0.125], [q] * 3, *sizes)
        self.repeat("attention_hog", "launch_attention_hog", [*saved, *weights, 0.125], [q] * 4, *sizes)


if __name__ == "__main__":
    unittest.main()
