"""Sums of products as users write them, against float64. On a GPU each must also use the tensor cores."""

import math
import unittest

import numpy as np
from harness import EXAMPLES, to_bf16
from products import COMPILED, GPUS, ProductTest, transposed


def kernel(parameters, body):
    return f"kernel contraction({parameters}) {{ {body} }}"


class ContractionTest(ProductTest):
    def on_tensor_cores(self, *arguments, devices=GPUS, **options):
        for flops in self.check(*arguments, devices=devices, **options):
            self.assertGreater(flops, 0)


class Examples(ContractionTest):
    def test_matmul(self):
        # Rows of whole vectors, then misaligned ones.
        for m, k, n in ((141, 72, 88), (33, 71, 17)):
            a, b = self.normal(m, k), self.normal(k, n)
            args = {"a": a, "b": b, "T": "bf16"}
            self.on_tensor_cores(EXAMPLES / "matmul.tile", args, {"c": a.astype("f8") @ b}, devices=COMPILED)

    def test_linear_gelu(self):
        x, w, bias = self.normal(67, 72), self.normal(56, 72) / 8, self.normal(56)
        y = x.astype("f8") @ w.T + bias
        y *= 0.5 + 0.5 * np.vectorize(math.erf)(y / math.sqrt(2))
        self.on_tensor_cores(EXAMPLES / "linear_gelu.tile", {"x": x, "w": w, "bias": bias}, {"y": y}, devices=COMPILED)


class Forms(ContractionTest):
    def test_casts_several_products_and_an_accumulating_epilogue(self):
        source = kernel(
            "a: f32[M, K], b: bf16[K, N], u: bf16[M, K], w: i8[N, K], alpha: f32, inout c: f32[M, N]",
            """grid i in M, j in N {
                 c[i, j] += sum(bf16(max(a[i, k], 0)) * b[k, j] - u[i, k] * bf16(w[j, k]) for k in K) * alpha;
               }""",
        )
        a, c = self.rng.standard_normal((37, 80), "f4"), self.normal(37, 24)
        b, u, w = self.normal(80, 24), self.normal(37, 80), self.rng.integers(-4, 4, (24, 80), dtype="i1")
        expected = c + 0.5 * (to_bf16(np.maximum(a, 0)).astype("f8") @ b - u.astype("f8") @ transposed(w))
        self.on_tensor_cores(source, {"a": a, "b": b, "u": u, "w": w, "alpha": 0.5, "c": c}, {"c": expected}, 1e-6)

    def test_loaded_depths_keep_padding_out(self):
        source = kernel(
            "a: bf16[B, M, K], b: bf16[B, K, N], depth: i32[B], out c: f32[B, M, N]",
            "grid n in B, i in M, j in N { c[n, i, j] = sum(2 * a[n, i, k] * b[n, k, j] for k in depth[n]); }",
        )
        a, b, depth = self.normal(3, 20, 136), self.normal(3, 136, 24), np.array([69, 0, 136], "i4")
        expected = np.stack([2 * a[n, :, :k].astype("f8") @ b[n, :k] for n, k in enumerate(depth)])
        for n, k in enumerate(depth):
            a[n, :, k:] = b[n, k:] = np.nan
        self.on_tensor_cores(source, {"a": a, "b": b, "depth": depth}, {"c": expected}, 1e-6)

    def test_single_precision_stays_off_them(self):
        source = kernel(
            "a: f32[M, K], b: f32[K, N], out c: f32[M, N]",
            "grid i in M, j in N { c[i, j] = sum(a[i, k] * b[k, j] for k in K); }",
        )
        a, b = self.rng.standard_normal((2, 64, 64), "f4")
        self.assertFalse(any(self.check(source, {"a": a, "b": b}, {"c": a.astype("f8") @ b}, 1e-6, GPUS)))


if __name__ == "__main__":
    unittest.main()
