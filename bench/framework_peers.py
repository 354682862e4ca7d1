"""The peers from PyTorch, JAX, CuPy and Triton. Each framework is imported only when one of its peers races."""

import importlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from workload import DEVICE, Add, Contender, OwnStream, Run
from workloads import EPSILON, ROW_OPS, attend_pages, linear_gelu, sum_segments

Function = Callable[..., Any]


def eager(fn: Function) -> Callable[..., Run]:
    return lambda *inputs, **options: partial(fn, *inputs, **options)


def compiled(fn: Function, mode: str | None = None) -> Callable[..., Run]:
    """torch.compile with static shapes."""
    return lambda *inputs: partial(torch.compile(lambda *a: fn(*a), dynamic=False, fullgraph=True, mode=mode), *inputs)


def uses_inductor(peer: str) -> bool:
    return peer.startswith(("compile", "flex"))


def reset_inductor() -> None:
    """Its tuning choices are not kept on disk, since they may have been made on a shared GPU."""
    importlib.import_module("torch._inductor.config").autotune_local_cache = False  # type: ignore[attr-defined]
    torch.compiler.reset()


def by_triton(name: str) -> Function:
    return lambda *inputs: getattr(importlib.import_module("triton_peers"), name)(*inputs)


def by_jax(fn: Function) -> Callable[..., Run]:
    """fn(jax, *arrays) under jax.jit, on the same device memory."""

    def build(*inputs: Tensor) -> Run:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax = importlib.import_module("jax")
        narrowed = [t if t.is_floating_point() else t.int() for t in inputs]
        torch.cuda.synchronize()
        arrays = map(jax.numpy.from_dlpack, narrowed)
        return OwnStream(partial(jax.jit(lambda *a: fn(jax, *a)), *arrays), lambda out: out.block_until_ready())

    return build


def by_cupy(fn: Function) -> Contender:
    """fn(cupy, *arrays) on the same device memory."""

    def build(*inputs: Tensor) -> Run:
        cupy = importlib.import_module("cupy")
        return partial(fn, cupy, *map(cupy.from_dlpack, inputs))

    return build


def jax_layernorm(jax: Any, x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + EPSILON) * gain + bias


def jax_cross_entropy(jax: Any, x: Any, label: Any) -> Any:
    return jax.nn.logsumexp(x, axis=-1) - jax.numpy.take_along_axis(x, label[:, None], axis=-1)[:, 0]


JAX_ROW_OPS: dict[str, Function] = {
    "logsumexp": lambda jax, x: jax.nn.logsumexp(x, axis=-1),
    "softmax": lambda jax, x: jax.nn.softmax(x, axis=-1),
    "layernorm": jax_layernorm,
    "cross_entropy": jax_cross_entropy,
}


def jax_row_op(op: str) -> Contender:
    """It computes in float32, as the compiled peers do, and gives the input's type."""
    return by_jax(lambda jax, x, *rest: JAX_ROW_OPS[op](jax, x.astype("float32"), *rest).astype(x.dtype))


def jax_searchsorted(method: str) -> Contender:
    return by_jax(lambda jax, table, queries: jax.numpy.searchsorted(table, queries, method=method))


def cublas(a: Tensor, b: Tensor) -> Run:
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
    return partial(torch.matmul, a, b)


def sdpa(backend: str) -> Callable[..., Run]:
    def run(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        with torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend)):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return eager(run)


def flex(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Run:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    length = q.shape[-2]
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, length, length, device=DEVICE) if causal else None
    return compiled(lambda q, k, v: flex_attention(q, k, v, block_mask=mask))(q, k, v)


def sdpa_backward(backend: str) -> Contender:
    """Only the backward pass is timed."""

    def build(q: Tensor, k: Tensor, v: Tensor, o: Tensor, lse: Tensor, d_o: Tensor, causal: bool) -> Run:
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        out = sdpa(backend)(*(x[None] for x in leaves), causal=causal)()
        return partial(torch.autograd.grad, out, leaves, d_o[None], retain_graph=True)

    return build


def flex_window(q: Tensor, k: Tensor, v: Tensor, window: int) -> Run:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    length = q.shape[-2]
    mask = create_block_mask(lambda b, h, i, j: (j <= i) & (i - j < window), None, None, length, length, device=DEVICE)
    return compiled(lambda *x: flex_attention(*(t[None] for t in x), block_mask=mask, enable_gqa=True)[0])(q, k, v)


def flash_window(q: Tensor, k: Tensor, v: Tensor, window: int) -> Any:
    """Only this operator, which `scaled_dot_product_attention` calls, takes a window."""
    by_token = [x.transpose(0, 1)[None] for x in (q, k, v)]
    length = q.shape[-2]
    out, *_ = torch.ops.aten._flash_attention_forward(
        *by_token, None, None, length, length, 0.0, True, False, window_size_left=window - 1, window_size_right=0
    )
    return out[0].transpose(0, 1)


def cublas_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Any:
    """cuBLASLt's fused epilogue, which has the tanh form of GELU."""
    return torch._addmm_activation(bias, x, w.T, use_gelu=True)


def register(add: Add) -> None:
    add("ceiling/copy", "torch", eager(torch.clone))
    add("ceiling/copy", "triton", by_triton("copy"))
    add("ceiling/read", "torch", eager(torch.sum))
    add("ceiling/read", "triton", by_triton("total"))
    add("ceiling/read", "jax", by_jax(lambda jax, x: x.sum()))
    add("ceiling/read", "cupy", by_cupy(lambda cupy, x: x.sum()))

    for op, fn in ROW_OPS.items():
        add(f"{op}/*", "torch", eager(fn))
        add(f"{op}/*", "compile", compiled(fn))
        add(f"{op}/*", "compile_max", compiled(fn, "max-autotune-no-cudagraphs"))
        add(f"{op}/*", "triton", by_triton(op))
        add(f"{op}/*", "jax", jax_row_op(op))

    add("searchsorted/*", "torch", eager(partial(torch.searchsorted, out_int32=True)))
    add("searchsorted/*", "cupy", by_cupy(lambda cupy, t, q: cupy.searchsorted(t, q)))  # It can write only int64.
    add("searchsorted/*", "jax_scan", jax_searchsorted("scan"))
    add("searchsorted/*", "jax_unrolled", jax_searchsorted("scan_unrolled"))
    add("searchsorted/*", "triton", by_triton("searchsorted"))

    add("cumsum/*", "torch", eager(partial(torch.cumsum, dim=-1)))
    add("cumsum/*", "cupy", by_cupy(lambda cupy, x: cupy.cumsum(x, axis=1 if x.ndim == 2 else None)))
    add("cumsum/*/rows*", "triton", by_triton("cumsum_rows"))

    add("ragged_copy/*", "torch", eager(lambda x, src, dst, count, rows: x.index_select(0, rows)))
    add("ragged_copy/f32/128", "triton", by_triton("ragged_copy"))
    add("ragged_copy/*", "(contiguous)", eager(lambda x, src, dst, count, rows: x[: len(rows)].clone()))
    add("segment_sum/*", "torch", eager(sum_segments))
    add("paged_decode/*", "torch", eager(attend_pages))

    add("matmul/*", "cublas", cublas)
    add("attention/*", "flash", sdpa("FLASH_ATTENTION"))
    add("attention/*", "cudnn", sdpa("CUDNN_ATTENTION"))
    add("attention/*", "flex", flex)
    add("attention_backward/*", "flash", sdpa_backward("FLASH_ATTENTION"))
    add("attention_backward/*", "cudnn", sdpa_backward("CUDNN_ATTENTION"))
    add("window_attention/*", "flash", eager(flash_window))
    add("window_attention/*", "flex", flex_window)
    add("linear_gelu/*", "torch", eager(linear_gelu))
    add("linear_gelu/*", "cublas", eager(cublas_gelu))
