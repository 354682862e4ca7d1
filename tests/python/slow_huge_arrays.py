"""Arrays of more than 2³² elements, under each kind of schedule. It needs 9 GiB of the device's memory.

The input repeats with an odd period, so an index that wraps at 2³¹ or 2³² reads another value. Results are compared
with NumPy at both ends, and around those two places.
"""

import unittest

import numpy as np
from shared_library import COMPILED_TARGETS, SharedLibrary

PERIOD = 251
COUNT = 2**32 + 2**21
WINDOW = 300

PROGRAM = """
kernel fill(out x: u8[N]) { grid i in N { x[i] = i % 251; } }
kernel mirror(x: u8[N], out y: u8[N]) { grid i in N { y[i] = x[N - 1 - i] + x[i]; } }
kernel total(x: u8[N], out y: i64[2]) {
  grid { y[0] = sum(i64(x[i]) for i in N); y[1] = argmax(x[i] for i in N); }
}
kernel running(x: u8[N], out y: u8[N]) { grid { var t = 0; scan i in N { t += x[i]; y[i] = t; } } }
kernel rows(x: u8[M, N], out y: u8[M, N]) {
  grid i in M { let t = sum(x[i, j] for j in N); each j in N { y[i, j] = t + x[i, j]; } }
}
kernel columns(x: u8[M, N], out y: i64[N]) { grid j in N { y[j] = sum(i64(x[i, j]) for i in M); } }
kernel pack(x: strided u8[M, N], out y: u8[M, N]) { grid i in M, j in N { y[i, j] = x[i, j]; } }
kernel transfer(x: u8[M, 4096], out y: u8[M, 4096]) {
  grid b in M / 8 { dma x[8 * b +: 8] -> y[M - 8 - 8 * b +: 8]; }
}
kernel product(a: i8[M, K], b: i8[N, K], out c: i8[M, N]) {
  grid i in M, j in N { c[i, j] = sum(a[i, k] * b[j, k] for k in K); }
}
"""


def x_at(index):
    return index % PERIOD


def sum_below(index):
    rest = index % PERIOD
    return index // PERIOD * (PERIOD * (PERIOD - 1) // 2) + rest * (rest - 1) // 2


class HugeArrays(unittest.TestCase):
    def check(self, library, address, expected):
        for first in (0, 2**31 - WINDOW // 2, 2**32 - WINDOW // 2, COUNT - WINDOW):
            wanted = expected(np.arange(first, first + WINDOW)).astype("u1")
            np.testing.assert_array_equal(library.download(address + first, wanted), wanted, f"from {first}")

    def check_reductions(self, library, x, y):
        width = 1024
        library.call("launch_columns", x, y, COUNT // width, width)
        heights = (COUNT // width - np.arange(PERIOD) + PERIOD - 1) // PERIOD
        columns = heights @ x_at(width * np.arange(PERIOD)[:, None] + np.arange(width))
        np.testing.assert_array_equal(library.download(y, columns), columns)

        place = 2**32 + 5
        library.write(x + place, np.array([255], "u1"))
        library.call("launch_total", x, y, COUNT)
        totals = np.array([sum_below(COUNT) + 255 - x_at(place), place])
        np.testing.assert_array_equal(library.download(y, totals), totals)

    def check_target(self, library):
        x, y = library.allocate(COUNT), library.allocate(COUNT)
        library.call("launch_fill", x, COUNT)
        self.check(library, x, x_at)

        def row_sums(width):
            return lambda i: x_at(i) + sum_below(i - i % width + width) - sum_below(i - i % width)

        def product(i):
            k = np.arange(64)
            return (x_at((i - i % 64)[:, None] + k) * x_at(64 * (i % 64)[:, None] + k)).sum(1)

        tall = COUNT // 4096
        cases = [
            ("mirror", (x, y, COUNT), lambda i: x_at(COUNT - 1 - i) + x_at(i)),
            ("running", (x, y, COUNT), lambda i: sum_below(i + 1)),
            ("rows", (x, y, COUNT // 32, 32), row_sums(32)),
            ("rows", (x, y, 2, COUNT // 2), row_sums(COUNT // 2)),
            ("pack", (x + COUNT - 1, -4096, -1, y, tall, 4096), lambda i: x_at(COUNT - 1 - i)),
            ("transfer", (x, y, tall), lambda i: x_at(COUNT - 32768 - i + 2 * (i % 32768))),
            ("product", (x, x, y, COUNT // 64, 64, 64), product),
        ]
        for name, arguments, expected in cases:
            with self.subTest(name, sizes=arguments[-2:]):
                library.call(f"launch_{name}", *arguments)
                self.check(library, y, expected)
        self.check_reductions(library, x, y)

    def test_each_target(self):
        for target in COMPILED_TARGETS:
            with self.subTest(target), SharedLibrary(PROGRAM, target) as library:
                self.check_target(library)


if __name__ == "__main__":
    unittest.main()
