"""The examples that are not row kernels, against float64 at small and ragged sizes."""

import unittest
from itertools import product

import numpy as np
from harness import EXAMPLES, TARGETS, run, to_bf16


def transposed(x):
    return np.swapaxes(x, -1, -2)


def row_sum(x):
    return x.sum(-1, keepdims=True)


def attention_weights(q, k, scale, causal):
    """The softmax of the scores, and their logsumexp."""
    scores = scale * q @ transposed(k)
    if causal:
        scores = np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)
    lse = np.logaddexp.reduce(scores, -1)
    return np.exp(scores - lse[..., None]), lse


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


def near_field(body, count, neighbours, eps2):
    field = np.zeros(body.shape)
    for leaf, near in enumerate(neighbours):
        for t in range(count[leaf]):
            own = np.delete(body[leaf, : count[leaf]], t, 0)
            sources = np.concatenate([own, *(body[other, : count[other]] for other in near)]).astype("f8")
            delta = sources[:, :3] - body[leaf, t, :3]
            inverse = ((delta**2).sum(1) + eps2) ** -0.5
            field[leaf, t] = [*(sources[:, 3] * inverse**3 @ delta), -sources[:, 3] @ inverse]
    return field


class Examples(unittest.TestCase):
    def setUp(self):
        self.rng = np.random.default_rng(0)

    def normal(self, *shape):
        return self.rng.standard_normal(shape, "f4")

    def check(self, example, args, expected, tolerance=0):
        """The tolerance is on each element, relative to the largest of its array. Outputs start as NaN or -1."""
        float_type = "f2" if args.get("T") == "f16" else "f4"
        poisoned = {
            name: np.full(x.shape, np.nan, float_type) if x.dtype.kind == "f" else np.full(x.shape, -1, "i4")
            for name, x in expected.items()
        }
        for target in TARGETS:
            with self.subTest(target=target, shapes={name: np.shape(x) or x for name, x in args.items()}):
                found = run(EXAMPLES / f"{example}.tile", target, **(poisoned | args))
                for name, right in expected.items():
                    bound = tolerance * np.abs(right).max(initial=0) if tolerance else 0
                    np.testing.assert_allclose(found[name], right, rtol=0, atol=bound, err_msg=name)

    def test_searchsorted(self):
        for n, right in ((1, False), (37, False), (37, True), (64, True)):
            table = np.sort(np.append(self.normal(n - 1).round(1), np.float32("nan")))
            query = np.concatenate([table, self.normal(300), np.array([-np.inf, np.inf, 0, -0.0], "f4")])
            index = np.searchsorted(table, query, "right" if right else "left")
            self.check("searchsorted", {"sorted": table, "query": query, "RIGHT": right}, {"index": index})

    def test_cumsum(self):
        for shape in ((70, 33), (1, 5001), (2, 0)):
            x = self.normal(*shape)
            self.check("cumsum", {"x": x}, {"y": x.astype("f8").cumsum(1)}, 1e-5)

    def test_ragged_copy(self):
        x, y = self.normal(100, 128), self.normal(70, 128)
        runs = {"from": [50, 3, 1000, 92], "to": [0, 41, -5, 33], "rows": [32, 24, 0, 8]}
        expected = y.copy()
        for start, end, rows in zip(*runs.values(), strict=True):
            expected[end : end + rows] = x[start : start + rows]
        self.check("ragged_copy", {"x": x, "y": y} | {k: np.array(v, "i4") for k, v in runs.items()}, {"y": expected})

    def test_segment_sum(self):
        x, offset = self.normal(120, 128), np.array([2, 3, 3, 19, 52, 120], "i4")
        sums = np.stack([part.sum(0, "f8") for part in np.split(x, offset)[1:-1]])
        self.check("segment_sum", {"x": x, "offset": offset}, {"y": sums}, 1e-5)

    def test_matmul(self):
        for (m, k, n), type_name in (((33, 70, 17), "bf16"), ((16, 64, 40), "f16")):
            a, b = (
                to_bf16(x) if type_name == "bf16" else x.astype("f2") for x in (self.normal(m, k), self.normal(k, n))
            )
            self.check("matmul", {"a": a, "b": b, "T": type_name}, {"c": a.astype("f8") @ b}, 4e-3)

    def test_attention(self):
        for d, causal in product((64, 128), (False, True)):
            q, k, v = to_bf16(self.normal(3, 2, 19, d))
            p, lse = attention_weights(q.astype("f8"), k, d**-0.5, causal)
            args = {"q": q, "k": k, "v": v, "scale": d**-0.5, "CAUSAL": causal}
            self.check("attention", args, {"o": p @ v, "lse": lse}, 1e-2)

    def test_attention_hog(self):
        for causal in (False, True):
            args = dict(
                zip(("q", "k", "v", "d_o", "ddq", "ddk", "ddv"), to_bf16(self.normal(7, 2, 9, 64)), strict=True)
            )
            p, lse = attention_weights(args["q"].astype("f8"), args["k"], 0.125, causal)
            expected = double_backward(p, 0.125, **args)
            args |= {"o": to_bf16(p @ args["v"]), "lse": lse.astype("f4"), "scale": 0.125, "CAUSAL": causal}
            self.check("attention_hog", args, expected, 2e-2)

    def test_nearfield(self):
        body, count = self.normal(70, 5, 4), self.rng.integers(6, size=70, dtype="i4")
        body[np.arange(5) >= count[:, None]] = np.nan
        neighbours = [range(1, 70), [], *([0, leaf - 1] for leaf in range(2, 70))]
        row = np.cumsum([0, *map(len, neighbours)], dtype="i4")
        flat = np.array([other for near in neighbours for other in near], "i4")
        args = {"body": body, "count": count, "row": row, "neighbour": flat, "eps2": 0.25}
        self.check("nearfield", args, {"field": near_field(body, count, neighbours, 0.25)}, 1e-5)


if __name__ == "__main__":
    unittest.main()
