"""The workloads: their inputs, their references, and the speed that Kiln aims for on each."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from workload import DEVICE, Workload

ELEMENTS = 2**28
BF16, F32 = torch.bfloat16, torch.float32
TYPE_NAME = {BF16: "bf16", F32: "f32"}
TOLERANCE = {BF16: 1e-2, F32: 1e-5}
EPSILON = 1e-5

ROW_OPS: dict[str, Callable[..., Tensor]] = {
    "logsumexp": lambda x: torch.logsumexp(x, -1),
    "softmax": lambda x: torch.softmax(x, -1),
    "layernorm": lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias, EPSILON),
    "cross_entropy": lambda x, label: F.cross_entropy(x, label, reduction="none"),
}


def randn(*shape: int, dtype: torch.dtype = F32, scale: float = 1.0) -> Tensor:
    return torch.randn(shape, device=DEVICE, dtype=dtype).mul_(scale)


def in_float64(fn: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda *inputs: fn(*(t.double() if t.is_floating_point() else t for t in inputs))


def ceilings() -> Iterator[Workload]:
    yield Workload("ceiling/copy", lambda: (randn(ELEMENTS),), lambda x: x, lambda x: 2 * x.nbytes, "copy", 0)
    yield Workload(
        "ceiling/read",
        lambda: (torch.rand(ELEMENTS, device=DEVICE),),
        in_float64(torch.sum),
        lambda x: x.nbytes,
        "read",
        TOLERANCE[F32],
    )


def row_op(op: str, dtype: torch.dtype, n: int, target: float | None = 0.98, elements: int = ELEMENTS) -> Workload:
    m = elements // n
    ceiling = "copy" if op in ("softmax", "layernorm") else "read"

    def inputs() -> tuple[Tensor, ...]:
        x = randn(m, n, dtype=dtype, scale=3.0)
        if op == "layernorm":
            return x, randn(n, dtype=dtype), randn(n, dtype=dtype)
        return (x, torch.randint(n, (m,), device=DEVICE)) if op == "cross_entropy" else (x,)

    def moved(x: Tensor, *rest: Tensor) -> int:
        written = x.nbytes if ceiling == "copy" else x.nbytes // n
        return int(x.nbytes + written + sum(t.nbytes for t in rest))

    name = f"{op}/{TYPE_NAME[dtype]}/{n}"
    return Workload(name, inputs, in_float64(ROW_OPS[op]), moved, ceiling, TOLERANCE[dtype], target)


def searchsorted(n: int, target: float) -> Workload:
    return Workload(
        f"searchsorted/f32/{n}",
        lambda: (randn(n).sort().values, randn(ELEMENTS // 16)),
        in_float64(torch.searchsorted),
        lambda table, queries: table.nbytes + 2 * queries.nbytes,
        "copy",
        0,
        target,
    )


def cumsum(label: str, shape: tuple[int, ...], tolerance: float, target: float) -> Workload:
    reference = in_float64(partial(torch.cumsum, dim=-1))
    return Workload(
        f"cumsum/f32/{label}", lambda: (randn(*shape),), reference, lambda x: 2 * x.nbytes, "copy", tolerance, target
    )


def ragged_copy(segments: int = 4096, most: int = 1024, width: int = 128) -> Workload:
    """Each segment lies at a random place in its own slot of `most` rows, and the slots are shuffled.
    The last input, the source row of every output row, is made here, so that index_select gets it free."""

    def inputs() -> tuple[Tensor, ...]:
        count = 8 * torch.randint(1, most // 8 + 1, (segments,), device=DEVICE)
        slack = torch.randint(2**30, (segments,), device=DEVICE) % ((most - count) // 8 + 1) * 8
        src = torch.randperm(segments, device=DEVICE) * most + slack
        dst = count.cumsum(0) - count
        rows = (src - dst).repeat_interleave(count) + torch.arange(int(count.sum()), device=DEVICE)
        return randn(segments * most, width), src.int(), dst.int(), count.int(), rows

    def reference(x: Tensor, src: Tensor, dst: Tensor, count: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([x[s : s + c] for s, c in zip(src.tolist(), count.tolist(), strict=True)])

    return Workload(
        f"ragged_copy/f32/{width}", inputs, reference, lambda x, *rest: 2 * len(rest[-1]) * x[0].nbytes, "copy", 0, 0.98
    )


def skewed_copy() -> Workload:
    """As `ragged_copy`, but one run holds half of the bytes. It aims at 0.9 of the copy ceiling."""

    def inputs() -> tuple[Tensor, ...]:
        count = 8 * torch.randint(1, 65, (4096,), device=DEVICE)
        count[7] = count.sum() - count[7]
        dst = count.cumsum(0) - count
        rows = torch.arange(int(count.sum()), device=DEVICE) + 8
        return randn(len(rows) + 8, 128), (dst + 8).int(), dst.int(), count.int(), rows

    return replace(ragged_copy(), name="ragged_copy/f32/skewed", inputs=inputs, target=None)


def sum_segments(x: Tensor, offset: Tensor) -> Tensor:
    return torch.segment_reduce(x, "sum", offsets=offset, unsafe=True)


def segment_sum(segments: int = 4096) -> Workload:
    """About 1 GiB, in lengths uniform from 1 to 1023. It aims at 0.85 of the read ceiling."""

    def inputs() -> tuple[Tensor, ...]:
        offset = F.pad(torch.randint(1, 1024, (segments,), device=DEVICE).cumsum(0), (1, 0))
        return randn(int(offset[-1]), 128), offset.int()

    return Workload(
        "segment_sum/f32/128",
        inputs,
        lambda x, offset: sum_segments(x.double(), offset),
        lambda x, _: x.nbytes,
        "read",
        1e-5,
    )


def attend_pages(q: Tensor, keys: Tensor, values: Tensor, pages: Tensor, length: Tensor) -> Tensor:
    """For sequences that fill their pages."""
    k, v = (cache[pages].transpose(1, 2).flatten(2, 3) for cache in (keys, values))
    return F.scaled_dot_product_attention(q[:, :, None], k.to(q.dtype), v.to(q.dtype))[:, :, 0]


def paged_decode(batch: int, heads: int = 32, page: int = 16, d: int = 128) -> Workload:
    """A cache of 1 GiB, in shuffled pages. It aims at 0.8 of the read ceiling."""
    count = 2**30 // (4 * heads * page * d)

    def inputs() -> tuple[Tensor, ...]:
        keys, values = (randn(count, heads, page, d, dtype=BF16) for _ in "kv")
        pages = torch.randperm(count, device=DEVICE).view(batch, -1).int()
        length = torch.full((batch,), count // batch * page, device=DEVICE).int()
        return randn(batch, heads, d, dtype=BF16), keys, values, pages, length

    return Workload(
        f"paged_decode/bf16/{batch}x{heads}",
        inputs,
        lambda q, *rest: attend_pages(q.double(), *rest),
        lambda *_: 2**30,
        "read",
        TOLERANCE[BF16],
    )


def matmul(m: int, n: int, k: int, target: float) -> Workload:
    """Row-major A[m, k] times row-major B[k, n]."""
    return Workload(
        f"matmul/bf16/{m}x{n}x{k}",
        lambda: (randn(m, k, dtype=BF16), randn(k, n, dtype=BF16)),
        in_float64(torch.matmul),
        lambda a, b: 2 * m * n * k,
        "matmul",
        TOLERANCE[BF16],
        target,
    )


def masked_scores(q: Tensor, k: Tensor, window: int | None) -> Tensor:
    """With a window, each query sees that many keys, up to its own."""
    scores: Tensor = q @ k.mT * q.shape[-1] ** -0.5
    if window is None:
        return scores
    seen = torch.ones(scores.shape[-2:], dtype=torch.bool, device=DEVICE).tril().triu(1 - window)
    return scores.masked_fill(~seen, -torch.inf)


def attend(q: Tensor, k: Tensor, v: Tensor, window: int | None) -> Tensor:
    return masked_scores(q, k, window).softmax(-1) @ v


def mask_name(causal: bool) -> str:
    return "causal" if causal else "full"


def attention(d: int, causal: bool, target: float, batch: int = 4, heads: int = 16, length: int = 4096) -> Workload:
    """Contiguous [batch, heads, length, d]. Causal counts half the FLOPs."""
    one_batch = in_float64(partial(attend, window=length if causal else None))
    return Workload(
        f"attention/bf16/d{d}/{mask_name(causal)}",
        lambda: tuple(randn(batch, heads, length, d, dtype=BF16) for _ in "qkv"),
        lambda q, k, v: torch.stack(list(map(one_batch, q, k, v))),
        lambda q, k, v: (2 if causal else 4) * batch * heads * length * length * d,
        "matmul",
        TOLERANCE[BF16],
        target,
        {"causal": causal},
    )


def last_head(result: Tensor | tuple[Tensor, ...]) -> Tensor:
    return torch.stack([x[-1] for x in result]) if isinstance(result, tuple) else result[-1]


def window_attention(d: int, window: int = 1024, heads: int = 64, groups: int = 16, length: int = 4096) -> Workload:
    pairs = length * window - window * (window - 1) // 2
    return Workload(
        f"window_attention/bf16/d{d}/{window}",
        lambda: tuple(randn(n, length, d, dtype=BF16) for n in (heads, groups, groups)),
        lambda *qkv: in_float64(partial(attend, window=window))(*map(last_head, qkv)),
        lambda *_: 4 * heads * pairs * d,
        "matmul",
        TOLERANCE[BF16],
        0.8,
        {"window": window},
        sample=last_head,
    )


def attention_derivative(name: str, order: int, products: int, shape: tuple[int, int, int], causal: bool) -> Workload:
    """The first or second derivative of attention, from its saved outputs. The inputs are q, k, v, o, lse and d_o, and
    for the second also the weights of dq, dk and dv. Autograd checks the last head."""
    heads, length, d = shape
    window = length if causal else None

    def inputs() -> tuple[Tensor, ...]:
        q, k, v, *weights = (randn(*shape, dtype=BF16) for _ in range(4 if order == 1 else 7))
        o, lse = torch.empty_like(q), q.new_empty(heads, length, dtype=F32)
        for h in range(heads):
            scores = masked_scores(q[h].float(), k[h].float(), window)
            o[h], lse[h] = scores.softmax(-1) @ v[h].float(), scores.logsumexp(-1)
        return q, k, v, o, lse, *weights

    def reference(*arrays: Tensor) -> Tensor:
        q, k, v, _, _, d_o, *weights = (x[-1].double().requires_grad_() for x in arrays)
        first = torch.autograd.grad(attend(q, k, v, window), (q, k, v), d_o, create_graph=True)
        return torch.stack(first if order == 1 else torch.autograd.grad(first, (q, k, v, d_o), weights)).detach()

    flops = (1 if causal else 2) * products * heads * length * length * d
    return Workload(
        name, inputs, reference, lambda *_: flops, "matmul", 5e-3, options={"causal": causal}, sample=last_head
    )


def attention_backward(d: int, causal: bool) -> Workload:
    """It counts the five products that a kernel with atomics needs."""
    name = f"attention_backward/bf16/d{d}/{mask_name(causal)}"
    return replace(attention_derivative(name, 1, 5, (64, 4096, d), causal), target=0.8)


def attention_hog(length: int, d: int, causal: bool, target_us: float) -> Workload:
    name = f"attention_hog/bf16/{length}/d{d}/{mask_name(causal)}"
    return replace(attention_derivative(name, 2, 22, (16, length, d), causal), target_us=target_us)


def linear_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return F.gelu(F.linear(x, w, bias))


def linear_layer(m: int, n: int, k: int) -> Workload:
    return Workload(
        f"linear_gelu/bf16/{m}x{n}x{k}",
        lambda: (randn(m, k, dtype=BF16), randn(n, k, dtype=BF16, scale=k**-0.5), randn(n, dtype=BF16)),
        in_float64(linear_gelu),
        lambda *_: 2 * m * n * k,
        "matmul",
        TOLERANCE[BF16],
        0.8,
    )


def all_workloads() -> list[Workload]:
    return [
        *ceilings(),
        *(row_op("logsumexp", BF16, n) for n in (32, 128, 1000, 2048, 4096, 32768, 131072)),
        *(row_op("logsumexp", F32, n) for n in (128, 4096)),
        *(row_op("softmax", BF16, n) for n in (128, 4096, 32768)),
        row_op("softmax", BF16, 131072, target=1.15),
        *(row_op("layernorm", BF16, n) for n in (768, 8192)),
        row_op("cross_entropy", BF16, 128256),
        searchsorted(1024, 1.0),
        searchsorted(2**20, 1.4),
        searchsorted(2**26, 1.0),
        cumsum("rows4096", (ELEMENTS // 4096, 4096), 1e-5, 0.98),
        cumsum("1d", (ELEMENTS,), 1e-3, 1.15),
        ragged_copy(),
        skewed_copy(),
        segment_sum(),
        *map(paged_decode, (32, 128)),
        matmul(4096, 4096, 4096, 0.98),
        matmul(8192, 8192, 8192, 0.98),
        matmul(4000, 3000, 5000, 0.95),
        *(attention(d, causal, target) for d, target in ((64, 1.0), (128, 0.95)) for causal in (False, True)),
        *(attention_backward(d, causal) for d in (64, 128) for causal in (False, True)),
        attention_hog(4096, 64, True, 1140),
        attention_hog(8192, 64, True, 3800),
        attention_hog(8192, 64, False, 6500),
        attention_hog(8192, 128, True, 7000),
        *map(window_attention, (64, 128)),
        linear_layer(4096, 4096, 4096),
        linear_layer(4000, 3000, 5000),
    ]
