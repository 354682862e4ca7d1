"""Sums of narrow products on the tensor cores, against float64, on sizes that no tile divides."""

import unittest

import numpy as np
from harness import EXAMPLES, TARGETS, kiln, run, to_bf16

GPUS = [target for target in ("sim", "cuda", "metal") if target in TARGETS]
DOT = "fn dot(a, b) = sum(a[d] * b[d] for d in len(a));\n"
RANDOM = np.random.default_rng(3)


def normal(*shape):
    return to_bf16(RANDOM.standard_normal(shape))


def softmax(scores, mask):
    """Zero in a row that has no key."""
    with np.errstate(invalid="ignore"):
        top = np.where(mask, scores, -np.inf).max(-1, keepdims=True)
        weights = np.where(mask, np.exp(np.where(mask, scores - top, 0)), 0)
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


class TensorCoreTest(unittest.TestCase):
    def check(self, program, expected, *flags, tolerance=1e-5, archs=("sm_90a", "sm_80"), **args):
        """Each output must be within `tolerance` of its largest element, and the products on the unit."""
        for target in GPUS:
            if target == "metal" and "--strict" in flags:  # Those schedule words need CUDA's shared memory.
                continue
            for arch in archs[:1] if target == "metal" else archs:
                with self.subTest(target=target, arch=arch):
                    stats = ["--stats"] if target == "sim" else []
                    outputs = run(program, target, "--arch", arch, *stats, *flags, **args)
                    for name, wanted in expected.items():
                        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                        np.testing.assert_allclose(outputs[name], wanted, rtol=0, atol=tolerance * scale)
                    if stats and all(np.size(value) for value in args.values()):
                        self.assertGreater(outputs.stats["mma_flops"], 0)


class Products(TensorCoreTest):
    def test_every_orientation(self):
        a, b = normal(136, 72), normal(72, 264)
        for left, right in [("a[i, k]", "b[k, j]"), ("a[k, i]", "b[j, k]")]:
            shapes = [f"bf16[{text[2:-1].upper()}]" for text in (left, right)]
            source = f"""kernel p(a: {shapes[0]}, b: {shapes[1]}, out c: f32[I, J]) {{
              grid i in I, j in J {{ c[i, j] = sum({left} * {right} for k in K); }} }}"""
            turn = (lambda x: x.T.copy()) if left == "a[k, i]" else (lambda x: x)
            self.check(source, {"c": a.astype("f8") @ b}, a=turn(a), b=turn(b))

    def test_shapes_aligned_odd_and_empty(self):
        for m, k, n in [(150, 200, 296), (37, 45, 51), (20, 0, 24), (0, 16, 8)]:
            a, b = normal(m, k).astype("f2"), normal(k, n).astype("f2")
            self.check(EXAMPLES / "matmul.tile", {"c": a.astype("f8") @ b}, tolerance=1e-3, a=a, b=b)

    def test_a_block_takes_several_tiles_of_a_batch(self):
        source = """kernel p(a: bf16[B, M, 16], b: bf16[B, 16, 24], bias: f32[24], out c: bf16[B, M, 24]) {
          grid n in B, i in M, j in 24 { c[n, i, j] = max(sum(a[n, i, k] * b[n, k, j] for k in 16) + bias[j], 0); } }"""
        a, b, bias = normal(140, 5, 16), normal(140, 16, 24), normal(24)
        expected = {"c": np.maximum(a.astype("f8") @ b + bias, 0)}
        self.check(source, expected, tolerance=5e-3, archs=["sm_90a"], a=a, b=b, bias=bias)

    def test_transposed_output_of_odd_width(self):
        source = """kernel p(a: bf16[M, K], b: bf16[N, K], out c: f32[N, M]) {
          grid i in M, j in N { c[j, i] = sum(a[i, k] * b[j, k] for k in K); } }"""
        a, b = normal(33, 40), normal(21, 40)
        self.check(source, {"c": b.astype("f8") @ a.T}, a=a, b=b)

    def test_i8(self):
        a, b = (RANDOM.integers(-128, 128, shape, dtype="i1") for shape in [(70, 176), (48, 176)])
        for shape, load, right in [("N, K", "j, k", b), ("K, N", "k, j", b.T.copy())]:
            source = f"""kernel p(a: i8[M, K], b: i8[{shape}], out c: i32[M, N]) {{
              grid i in M, j in N {{ c[i, j] = sum(a[i, k] * b[{load}] for k in K); }} }}"""
            self.check(source, {"c": a.astype("i8") @ b.T}, tolerance=0, a=a, b=right)

    def test_gathered_and_computed_factors(self):
        source = """kernel p(a: bf16[R, K], rows: i32[M], w: i8[K, N], s: f32[N], out c: f32[M, N]) {
          grid i in M, j in N { c[i, j] = sum(a[rows[i], k] * bf16(w[k, j] * s[j]) for k in K); } }"""
        a, rows, s = normal(30, 88), RANDOM.integers(0, 30, 45, dtype="i4"), normal(40)
        w = RANDOM.integers(-128, 128, (88, 40), dtype="i1")
        self.check(source, {"c": a[rows].astype("f8") @ to_bf16(w * s)}, a=a, rows=rows, w=w, s=s)
        rows[7] = 30
        with self.assertRaisesRegex(AssertionError, "index out of range"):
            run(source, "sim", a=a, rows=rows, w=w, s=s)

    def test_difference_of_products(self):
        source = """kernel p(a: bf16[2, M, K], b: bf16[2, K, N], out c: f32[M, N]) {
          grid i in M, j in N { c[i, j] = sum(a[0, i, k] * b[0, k, j] - a[1, i, k] * b[1, k, j] for k in K); } }"""
        a, b = normal(2, 20, 72), normal(2, 72, 24)
        self.check(source, {"c": np.subtract(*(a.astype("f8") @ b))}, a=a, b=b)

    def test_two_layers_with_a_row_statistic(self):
        source = """kernel p(x: bf16[M, K], u: bf16[K, H], v: bf16[H, 32], out y: f32[M, 32]) {
          grid i in M {
            let top = max(abs(x[i, k]) for k in K);
            let hidden(j) = max(sum(bf16(x[i, k] * (top > 2.5 ? 0.5 : 1.0)) * u[k, j] for k in K), 0);
            each n in 32 { y[i, n] = sum(bf16(hidden(j)) * v[j, n] for j in H); }
          } }"""
        x, u, v = normal(40, 72), normal(72, 136), normal(136, 32)
        scaled = x * np.where(np.abs(x).max(1, keepdims=True) > 2.5, 0.5, 1)
        self.check(source, {"y": np.maximum(scaled @ u, 0) @ v}, tolerance=5e-3, x=x, u=u, v=v)

    def test_nearest_neighbour(self):
        source = (
            DOT
            + """kernel p(x: bf16[M, 40], c: bf16[N, 40], out best: i64[M]) {
          grid i in M { best[i] = argmax(dot(x[i], c[j]) for j in N); } }"""
        )
        x, c = normal(50, 40), normal(150, 40)
        self.check(source, {"best": (x.astype("f8") @ c.T).argmax(1)}, tolerance=0, x=x, c=c)

    def test_ragged_groups_of_rows(self):
        source = """kernel p(x: bf16[M, K], start: i32[E + 1], w: bf16[E, K, N], out y: bf16[M, N]) {
          grid e in E, i in start[e]..start[e + 1], j in N { y[i, j] = sum(x[i, k] * w[e, k, j] for k in K); } }"""
        x, w, start = normal(160, 24), normal(3, 24, 16), np.array([0, 141, 141, 160], "i4")
        expected = np.concatenate([x[start[e] : start[e + 1]].astype("f8") @ w[e] for e in range(3)])
        self.check(source, {"y": expected}, tolerance=5e-3, x=x, start=start, w=w, E=3)

    def test_products_in_a_scan_and_a_branch(self):
        source = """kernel p(a: bf16[T, M, K], b: bf16[T, K, N], on: bool[T], out c: f32[M, N]) {
          grid i in M, j in N {
            var h = 0.0;
            scan t in T { h = tanh(h); if on[t] { h += sum(a[t, i, k] * b[t, k, j] for k in K); } }
            c[i, j] = h;
          } }"""
        a, b, on = normal(3, 20, 72), normal(3, 72, 24), np.array([True, False, True])
        terms = a.astype("f8") @ b
        self.check(source, {"c": np.tanh(np.tanh(terms[0])) + terms[2]}, a=a, b=b, on=on)


class Padding(TensorCoreTest):
    """What no row takes may hold anything."""

    def test_a_depth_that_ends_before_the_array(self):
        source = """kernel p(a: bf16[M, K], b: bf16[K, N], n: i64, out c: f32[M, N]) {
          grid i in M, j in N { c[i, j] = sum(a[i, k] * b[k, j] for k in n); } }"""
        a, b = normal(20, 136), normal(136, 24)
        expected = a[:, :77].astype("f8") @ b[:77]
        a[:, 77:], b[77:] = np.nan, np.inf
        self.check(source, {"c": expected}, a=a, b=b, n=77)

    def masked_attention(self, binder, mask, parameters, **args):
        source = f"""{DOT}kernel p(q: bf16[S, 32], k: bf16[T, 32], v: bf16[T, 32], {parameters}, out o: f32[S, 32]) {{
          grid i in S {{
            let top = max(dot(q[i], k[j]) for {binder});
            let total = sum(exp(dot(q[i], k[j]) - top) for {binder});
            each d in 32 {{
              o[i, d] = sum(bf16(exp(dot(q[i], k[j]) - top)) * v[j, d] for {binder}) / max(total, 1e-30);
            }} }} }}"""
        q, k, v = (normal(length, 32) for length in (mask.shape[0], mask.shape[1], mask.shape[1]))
        expected = softmax(q.astype("f8") @ k.T, mask) @ v
        k[~mask.any(0)] = v[~mask.any(0)] = np.nan
        self.check(source, {"o": expected}, tolerance=5e-3, q=q, k=k, v=v, **args)

    def test_loaded_lengths(self):
        lengths = RANDOM.integers(130, 171, 20, dtype="i4")
        self.masked_attention("j in n[i]", np.arange(200) < lengths[:, None], "n: i32[S]", n=lengths)

    def test_loaded_ranges_with_gaps_and_empty_rows(self):
        lo, hi = np.array([[3, 140, 60, 5] * 3, [20, 150, 60, 9] * 3], "i4")
        mask = (lo[:, None] <= np.arange(160)) & (np.arange(160) < hi[:, None])
        self.masked_attention("j in lo[i]..hi[i]", mask, "lo: i32[S], hi: i32[S]", lo=lo, hi=hi)

    def test_a_loaded_mask(self):
        mask = (RANDOM.random((12, 140)) < 0.5) & (np.arange(140) % 29 != 3)
        self.masked_attention("j in T if m[i, j]", mask, "m: bool[S, T]", m=mask)


class Exponentials(TensorCoreTest):
    def test_any_scale(self):
        q, k, v = (normal(1, 150, 64) for _ in range(3))
        for scale in (0.125, -0.125, 0.0, 2.0**80):
            scores = scale * (q.astype("f8") @ k.swapaxes(1, 2))
            expected = {"o": softmax(scores, np.tri(150, dtype=bool)) @ v}
            self.check(EXAMPLES / "attention.tile", expected, tolerance=8e-3, q=q, k=k, v=v, scale=scale, CAUSAL=True)

    def test_special_scores_give_what_plain_loops_give(self):
        source = (
            DOT
            + """kernel p(q: bf16[S, 16], k: bf16[T, 16], bias: f32[S, T], out lse: f32[S]) {
          grid i in S {
            let x(j) = 0.5 * (dot(q[i], k[j]) + bias[i, j]);
            let top = max(x(j) for j in T);
            let shift = isfinite(top) ? top : 0.0;
            lse[i] = shift + log(sum(exp(x(j) - shift) for j in T));
          } }"""
        )
        q, k, bias = normal(8, 16), normal(140, 16), np.zeros((8, 140), "f4")
        bias[0], bias[1, :135], bias[2, 9], bias[3, 139], bias[4] = -np.inf, -np.inf, np.inf, np.nan, -900
        self.check(source, {"lse": run(source, "interp", q=q, k=k, bias=bias)["lse"]}, q=q, k=k, bias=bias)


class Words(TensorCoreTest):
    def test_tiles_and_stages_are_followed(self):
        flags = ["--set", "i.tile=256", "--set", "j.tile=32", "--set", "k.tile=32", "--set", "k.stages=2", "--strict"]
        a, b = normal(270, 136).astype("f2"), normal(136, 40).astype("f2")
        self.check(EXAMPLES / "matmul.tile", {"c": a.astype("f8") @ b}, *flags, tolerance=1e-3, a=a, b=b)
        self.assertIn("i 256, j 32, k 32 in 2 stages", kiln("explain", EXAMPLES / "matmul.tile", *flags).stdout)

    def test_a_schedule_that_does_not_fit_is_replaced(self):
        a, b = normal(20, 40).astype("f2"), normal(40, 24).astype("f2")
        for word, other in [("i.tile=256", "j.tile=256"), ("k.tile=256", "k.stages=16")]:
            outputs = run(EXAMPLES / "matmul.tile", "sim", "--set", word, "--set", other, a=a, b=b)
            self.assertRegex(outputs.stderr, r"warning: this schedule does not fit.* \d+ registers.* \d+ bytes")
            np.testing.assert_allclose(outputs["c"], a.astype("f8") @ b, atol=0.02)


if __name__ == "__main__":
    unittest.main()
