"""Small inputs on which kernel compilers are known to go wrong. Outputs start as NaN.

The command line cannot give strides: tests/unit/strides_test.c has those cases for the interpreter and simulator.
"""

import unittest

import numpy as np
from harness import EXAMPLES, TARGETS, run
from shared_library import DEVICES, SharedLibrary

INF, NAN = np.inf, np.nan
LIBRARY_TARGETS = [target for target in TARGETS if target in DEVICES]


def f32(*values):
    return np.array(values, "f4")


def of_row(body, size="1"):
    """One point, which reads x and writes y."""
    return f"kernel k(x: f32[N], out y: f32[{size}]) {{ grid {{ {body} }} }}"


def softmax_at(tile):
    return of_row(
        f"""let top = max(x[j] for j in N tile {tile});
            let total = sum(exp(x[j] - top) for j in N tile {tile});
            each j in N tile {tile} {{ y[j] = exp(x[j] - top) / total; }}""",
        "N",
    )


VARIANCE = of_row("""let mean = sum(x[j] for j in N tile 4) / N;
                     y[0] = sum((x[j] - mean) * (x[j] - mean) for j in N tile 4) / N;""")

# Every score is the same, so the result is the mean of the live values.
ATTENTION = """kernel k(score: f32[N], v: f32[N], live: i32[1], out y: f32[1]) {
  grid {
    let top = max(score[j] for j in live[0] tile 4);
    let total = sum(exp(score[j] - top) for j in live[0] tile 4);
    y[0] = sum(exp(score[j] - top) * v[j] for j in live[0] tile 4) / total;
  }
}"""


class Pitfalls(unittest.TestCase):
    def check(self, program, expected, output="y", **args):
        args.setdefault(output, np.full(np.shape(expected), NAN, "f4"))
        for target in TARGETS:
            with self.subTest(target=target):
                np.testing.assert_allclose(run(program, target, **args)[output], expected, rtol=1e-6)

    def test_offset_past_32_bits(self):
        program = "kernel k(x: strided u8[M, N], out y: i32[1]) { grid { y[0] = sum(x[i, j] for i in M, j in N); } }"
        for target in LIBRARY_TARGETS:
            with self.subTest(target=target), SharedLibrary(program, target) as library:
                x, y = library.allocate(2**31 + 1), library.allocate(4)
                for row in range(3):
                    library.write(x + row * 2**30, np.array([row + 1], "u1"))
                for first, stride in ((x, 2**30), (x + 2**31, -(2**30))):
                    library.write(y, np.zeros(1, "i4"))
                    library.call("launch_k", first, stride, 1, y, 3, 1)
                    self.assertEqual(library.download(y, np.zeros(1, "i4")), 6)

    def test_grid_axis_over_65535(self):
        self.check("kernel k(out y: f32[M, N]) { grid i in M, j in N { y[i, j] = j; } }", [np.arange(65537)])
        self.check("kernel k(out y: f32[M]) { grid i in M tile 4 { y[i] = i; } }", np.arange(262144))

    def test_leftover_tiles(self):
        program = "kernel k(inout y: f32[M, N]) { grid i in M tile 8, j in N tile 8 { y[i, j] += 1; } }"
        for shape in ((4, 9), (4 * 8, 9 * 8)):
            self.check(program, np.ones(shape), y=np.zeros(shape, "f4"))

    def test_leftover_tiles_of_a_product(self):
        program = """kernel k(a: bf16[M, K], b: bf16[K, N], inout y: f32[M, N]) {
          grid i in M tile 64, j in N tile 16 { y[i, j] += sum(a[i, k] * b[k, j] for k in K) / K; }
        }"""
        for rows, columns in ((4 * 64, 9 * 16), (9 * 64, 4 * 16)):
            ones = np.ones((rows, columns), "f4")
            self.check(program, ones, a=ones[:, :16], b=ones[:16], y=0 * ones)

    def test_count_is_no_power_of_two(self):
        self.check(of_row("y[0] = sum(x[j] for j in N);"), [1176], x=f32(*range(1, 49)))
        self.check(of_row("y[0] = sum(x[j] for j in 48);"), [1176], x=f32(*range(1, 49), NAN))

    def test_padding_stays_out_of_a_later_pass(self):
        self.check(VARIANCE, [2 / 3], x=f32(1, 2, 3))

    def test_padding_is_the_identity(self):
        self.check(of_row("y[0] = max(x[j] for j in N tile 4);"), [-2], x=f32(-3, -2, -5))

    def test_tile_does_not_divide_the_keys(self):
        self.check(ATTENTION, [3], score=f32(5, 5, 5), v=f32(1, 2, 6), live=np.array([3], "i4"))
        zeros, v = np.zeros((1, 3, 64), "f4"), np.repeat(f32(1, 2, 6), 64).reshape(1, 3, 64)
        self.check(EXAMPLES / "attention.tile", zeros + 3, "o", q=zeros, k=zeros, v=v, scale=1, CAUSAL=False)

    def test_ragged_tile_stays_in_its_segment(self):
        program = """kernel k(x: f32[N], offset: i32[B + 1], out y: f32[B]) {
          grid b in B { y[b] = sum(x[j] for j in offset[b]..offset[b + 1] tile 4); }
        }"""
        self.check(program, [6, 30], x=f32(1, 2, 3, 10, 20), offset=np.array([0, 3, 5], "i4"))

    def test_unused_slots_do_not_leak(self):
        self.check(ATTENTION, [2], score=f32(5, 5, 5, 5), v=f32(1, 3, NAN, NAN), live=np.array([2], "i4"))

    def test_dead_keys_on_tensor_cores(self):
        """A whole tile of -inf before the live keys, and NaN after them."""
        program = """kernel k(q: bf16[M, 16], key: bf16[N, 16], v: bf16[N, 16], bias: f32[N], live: i32,
                              out y: f32[M, 16]) {
          grid i in M {
            let score(j) = sum(q[i, e] * key[j, e] for e in 16) + bias[j];
            let top = max(score(j) for j in live);
            let total = sum(exp(score(j) - top) for j in live);
            each d in 16 { y[i, d] = sum(bf16(exp(score(j) - top)) * v[j, d] for j in live) / total; }
          }
        }"""
        v = np.repeat(f32(*[7] * 256, 1, 3, NAN, NAN), 16).reshape(-1, 16)
        bias = f32(*[-INF] * 256, -300, -300, NAN, NAN)
        self.check(program, np.full((8, 16), 2), q=np.ones((8, 16), "f4"), key=0 * v, v=v, bias=bias, live=258)

    def test_empty_operands(self):
        for m, k in ((2, 0), (0, 2)):
            a, b = np.ones((m, k), "f4"), np.ones((k, 2), "f4")
            self.check(EXAMPLES / "matmul.tile", np.zeros((m, 2)), "c", T="bf16", a=a, b=b)

    def test_rows_less_aligned_than_the_base(self):
        expected = [1, 1, 1, 1, 0, 1, 1, 1, 1]
        flat = "kernel k(inout y: f32[9]) { grid i in 2, j in 4 { y[5 * i + j] = 1; } }"
        self.check(flat, expected, y=np.zeros(9, "f4"))
        strided = "kernel k(out y: strided f32[M, N]) { grid i in M, j in N { y[i, j] = 1; } }"
        for target in LIBRARY_TARGETS:
            with self.subTest(target=target), SharedLibrary(strided, target) as library:
                y = library.upload(np.zeros(9, "f4"))
                library.call("launch_k", y, 5, 1, 2, 4)
                self.assertEqual(library.download(y, np.zeros(9, "f4")).tolist(), expected)

    def test_division_rounds_down(self):
        program = """kernel k(x: i32[4], out y: f32[9]) {
          grid {
            (y[0], y[1], y[2]) = (x[0] / x[1], x[0] % x[1], cdiv(x[2], x[3]));
            (y[3], y[4], y[5]) = (x[0] / 2, x[0] % 2, cdiv(x[2], 5));
            (y[6], y[7], y[8]) = (-7 / 2, -7 % 2, cdiv(-36, 5));
          }
        }"""
        self.check(program, [-4, 1, -7] * 3, x=np.array([-7, 2, -36, 5], "i4"))

    def test_max_keeps_nan(self):
        self.check(of_row("y[0] = max(x[j] for j in N);"), [NAN], x=f32(1, NAN, 2), y=f32(0))
        running = of_row("var m = -inf; scan j in N { m = max(m, x[j]); y[j] = m; }", "N")
        self.check(running, [1, NAN, NAN], x=f32(1, NAN, 2), y=f32(0, 0, 0))

    def test_scan_keeps_its_order(self):
        self.check(of_row("var h = 0.0; scan j in N { h = x[j] * h + 1; y[j] = h; }", "N"), [1, 4, 17], x=f32(2, 3, 4))

    def test_prefetch_leaves_an_unread_buffer(self):
        body = """scratch s: f32[1];
                  s[0] = 100;
                  var total = 0.0;
                  scan j in N stages 2 { total += s[0]; s[0] = x[j]; }
                  y[0] = total;"""
        self.check(of_row(body), [103], x=f32(1, 2, 3))

    def test_pipeline_of_one_step(self):
        program = """kernel k(a: bf16[N, N], out y: f32[N, N]) {
          grid i in N, j in N { y[i, j] = sum(a[i, k] * a[k, j] for k in N tile 64); }
        }"""
        self.check(program, np.full((64, 64), 64), a=np.ones((64, 64), "f4"))

    def test_empty_last_split(self):
        self.check(of_row("y[0] = sum(x[j] * x[j] for j in N tile 64 chunk 80);"), [320], x=np.ones(320, "f4"))

    def test_tile_of_only_minus_infinity(self):
        x, expected = f32(*[-INF] * 4096, 0, 0), [0] * 4096 + [0.5, 0.5]
        self.check(EXAMPLES / "softmax.tile", [expected], x=x[None])
        self.check(softmax_at(256), expected, x=x)

    def test_guard_is_applied_once(self):
        self.check(softmax_at(2), [0, 0, 0.5, 0.5], x=f32(-INF, -INF, -200, -200))

    def test_whole_row_of_minus_infinity(self):
        x = np.full((1, 5), -INF, "f4")
        self.check(EXAMPLES / "softmax.tile", [[NAN] * 5], x=x, y=np.zeros_like(x))
        self.check(EXAMPLES / "logsumexp.tile", [-INF], x=x)

    def test_variance_does_not_cancel(self):
        self.check(VARIANCE, [2 / 3], x=f32(10000, 10001, 10002))

    def test_factor_stays_inside_rounding(self):
        body = "let top = max(x[j] for j in N); y[0] = sum(floor(x[j] / top) for j in N);"
        self.check(of_row(body), [1], x=f32(1, 1, 1, 2))
        self.check(of_row(body), [1], x=f32(1, 1, 1, 41))  # 41 * (1 / 41) is below 1 in f32.

    def test_atomic_max_ends_on_nan(self):
        program = "kernel k(x: f32[N], inout y: f32[1]) { grid i in N { atomic y[0] max= x[i]; } }"
        self.check(program, [NAN], x=f32(*range(100), NAN, *range(100)), y=f32(0))


if __name__ == "__main__":
    unittest.main()
