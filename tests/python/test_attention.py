"""Attention, its derivatives and its variations, against float64 at sizes that no tile divides."""

import re
import unittest

import numpy as np
from harness import EXAMPLES, kiln, to_bf16
from products import GPUS, ProductTest, transposed

HOG = (EXAMPLES / "attention_hog.tile").read_text(encoding="utf-8")
RELAXED_SUM = "let b = relaxed sum(p(h, i, j) * dp2(h, i, j, delta, dd) for j in keys);"
SHORTER_SUM = """let r = sum(p(h, i, j) * dp2(h, i, j, 0, 0) for j in keys);
    let b = r - 2 * dd * delta;"""

VARIATION = """fn dot(a, b) = sum(a[e] * b[e] for e in len(a));
kernel variation(q: bf16[H, S, 64], k: bf16[H, T, 64], v: bf16[H, T, 32], bias: f32[S, T], live: i32[H], scale: f32,
                 out o: f32[H, S, 32]) {{ {} }}"""
# The division stands inside the cast, and `d` is a binder of the grid.
BIASED = VARIATION.format("""grid h in H, i in S, d in 32 {
    let score(j) = scale * dot(q[h, i], k[h, j]) + bias[i, j];
    let top = max(score(j) for j in T);
    let total = sum(exp(score(j) - top) for j in T);
    o[h, i, d] = sum(bf16(exp(score(j) - top) / total) * v[h, j, d] for j in T);
}""")
FILTERED = VARIATION.format("""grid h in H, i in S {
    let score(j) = dot(q[h, i], k[h, j]) * scale;
    let seen(j) = abs(i - j) < 9 || j == 0;
    let top = max(score(j) for j in live[h] if seen(j));
    let shift = isfinite(top) ? top : 0;
    let total = sum(exp(score(j) - shift) for j in live[h] if seen(j));
    each d in 32 { o[h, i, d] = sum(bf16(exp(score(j) - shift)) * v[h, j, d] / total for j in live[h] if seen(j)); }
}""")


def row_sum(x):
    return x.sum(-1, keepdims=True)


def softmax(scores, seen=True):
    """The weights, and the logsumexp."""
    scores = np.where(seen, scores, -np.inf)
    with np.errstate(invalid="ignore"):
        lse = np.logaddexp.reduce(scores, -1)
        return np.exp(scores - lse[..., None]), lse


def scores_of(q, k, scale):
    return scale * q.astype("f8") @ transposed(k)


def backward(p, scale, q, k, v, d_o):
    dp = d_o @ transposed(v)
    ds = scale * p * (dp - row_sum(p * dp))
    return {"dq": ds @ k, "dk": transposed(ds) @ q, "dv": transposed(p) @ d_o}


def double_backward(p, scale, q, k, v, d_o, ddq, ddk, ddv):
    """The gradient of <dq, ddq> + <dk, ddk> + <dv, ddv> with respect to q, k, v and d_o."""
    delta = row_sum(d_o * (p @ v))
    dds = scale * (ddq @ transposed(k) + q @ transposed(ddk))
    dd = row_sum(p * dds)
    dp = d_o @ transposed(v)
    dp2 = d_o @ transposed(ddv) - dp * dd + dds * (dp - delta)
    ds, ds2, ddp = scale * p * (dp - delta), scale * p * (dp2 - row_sum(p * dp2)), p * (dds - dd)
    return {
        "dq2": ds @ ddk + ds2 @ k,
        "dk2": transposed(ds) @ ddq + transposed(ds2) @ q,
        "dv2": transposed(ddp) @ d_o,
        "ddo": ddp @ v + p @ ddv,
    }


class AttentionTest(ProductTest):
    def forward(self, shape, causal):
        """The arguments of attention.tile, and its outputs."""
        q, k, v = self.normal(3, *shape)
        scale = shape[-1] ** -0.5
        p, lse = softmax(scores_of(q, k, scale), np.tri(shape[1], dtype=bool) | (not causal))
        return {"q": q, "k": k, "v": v, "scale": scale, "CAUSAL": causal}, {"o": p @ v, "lse": lse}, p

    def derivative(self, reference, weights, shape, causal):
        args, outputs, p = self.forward(shape, causal)
        args |= {name: self.normal(*shape) for name in weights}
        expected = reference(p, args["scale"], *(args[name].astype("f8") for name in ("q", "k", "v", *weights)))
        return args | {"o": to_bf16(outputs["o"]), "lse": outputs["lse"].astype("f4")}, expected

    def first_derivative(self, shape, causal):
        return self.derivative(backward, ["d_o"], shape, causal)

    def second_derivative(self, shape, causal):
        return self.derivative(double_backward, ["d_o", "ddq", "ddk", "ddv"], shape, causal)


class Examples(AttentionTest):
    def test_attention(self):
        for shape, causal in (((2, 75, 64), False), ((1, 139, 128), True)):
            self.check(EXAMPLES / "attention.tile", *self.forward(shape, causal)[:2])

    def test_backward(self):
        self.check(EXAMPLES / "attention_backward.tile", *self.first_derivative((2, 75, 64), True))

    def test_double_backward(self):
        for shape, causal in (((2, 75, 64), True), ((1, 37, 128), False)):
            self.check(HOG, *self.second_derivative(shape, causal))

    def test_shorter_double_backward(self):
        self.assertIn(RELAXED_SUM, HOG)
        self.check(HOG.replace(RELAXED_SUM, SHORTER_SUM), *self.second_derivative((1, 41, 64), True))

    def test_window_with_grouped_heads(self):
        q, (k, v) = self.normal(4, 83, 64), self.normal(2, 2, 83, 64)
        p, _ = softmax(scores_of(q, k.repeat(2, 0), 0.125), np.tri(83, dtype=bool) & ~np.tri(83, k=-21, dtype=bool))
        args = {"q": q, "k": k, "v": v, "scale": 0.125, "window": 21}
        self.check(EXAMPLES / "window_attention.tile", args, {"o": p @ v.repeat(2, 0)})


class Variations(AttentionTest):
    def setUp(self):
        super().setUp()
        self.args = {"q": self.normal(2, 21, 64), "k": self.normal(2, 77, 64), "v": self.normal(2, 77, 32)}
        self.args |= {"bias": self.normal(21, 77), "live": np.array([19, 0], "i4"), "scale": -0.25}
        self.scores = scores_of(self.args["q"], self.args["k"], -0.25)

    def test_special_scores_give_what_the_plain_loops_give(self):
        bias = self.args["bias"]
        bias[0, :70], bias[1], bias[2, 5], bias[3, 76], bias[4] = -np.inf, -np.inf, np.inf, np.nan, -200
        bias[4, :70] = -np.inf
        expected = softmax(self.scores + bias)[0] @ self.args["v"]
        self.check(BIASED, self.args, {"o": expected})

    def test_filters_and_loaded_lengths_keep_padding_out(self):
        i, j = np.ogrid[:21, :77]
        p, _ = softmax(self.scores[0], ((abs(i - j) < 9) | (j == 0)) & (j < 19))
        expected = np.stack([p @ self.args["v"][0], np.zeros((21, 32))])
        for name in "kv":
            self.args[name][0, 19:] = self.args[name][1] = np.nan
        self.check(FILTERED, self.args, {"o": expected})


class Work(AttentionTest):
    def test_explain_shows_the_merged_pass(self):
        text = kiln("explain", EXAMPLES / "attention_hog.tile", "D=64", "CAUSAL=false").stdout
        self.assertRegex(text, "'b' is linear in 'dd'.* 3 accumulators")

    def test_one_pass_over_the_keys(self):
        for example in ("attention", "window_attention"):
            text = kiln("emit", EXAMPLES / f"{example}.tile", "--target", "interp", "-D", "D=64").stdout
            self.assertEqual(len(re.findall("reduce %j", text)), text.count("kernel "))

    def products(self, program, args, expected):
        """As many as the simulated tensor cores did, in units of one S × S × D product."""
        heads, length, width = args["q"].shape
        return [flops / (2 * heads * length**2 * width) for flops in self.check(program, args, expected, devices=GPUS)]

    def test_attention_takes_two_products(self):
        for count in self.products(EXAMPLES / "attention.tile", *self.forward((1, 256, 64), False)[:2]):
            self.assertEqual(count, 2)

    def test_relaxed_saves_three_products(self):
        problem = self.second_derivative((1, 256, 64), False)
        for source, products in ((HOG, 22), (HOG.replace("relaxed", ""), 25)):
            for count in self.products(source, *problem):
                self.assertEqual(count, products)


if __name__ == "__main__":
    unittest.main()
