"""Attention as a PyTorch function that can be differentiated twice, from three kernels.

Run it to compare the output, the gradients and the gradients of a gradient with those of PyTorch's plain attention.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import kiln
import torch
from torch import Tensor

HERE = Path(__file__).parent
FORWARD = kiln.load(HERE / "attention.tile").attention
BACKWARD = kiln.load(HERE / "attention_backward.tile").attention_backward
DOUBLE_BACKWARD = kiln.load(HERE / "attention_hog.tile").attention_hog


class Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Any:
        o, lse = FORWARD(q, k, v, scale, CAUSAL=causal)
        ctx.save_for_backward(q, k, v, o, lse)
        ctx.options = scale, causal
        return o

    @staticmethod
    def backward(ctx: Any, d_o: Tensor) -> Any:
        q, k, v, o, lse = ctx.saved_tensors
        # The second derivative accounts for how o and lse follow from q, k and v, so no gradient goes through them.
        return *AttentionBackward.apply(q, k, v, o.detach(), lse, d_o.contiguous(), *ctx.options), None, None


class AttentionBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *tensors, ctx.scale, ctx.causal = arguments
        ctx.save_for_backward(*tensors)
        return BACKWARD(*tensors, ctx.scale, CAUSAL=ctx.causal)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *weights: Tensor) -> Any:
        dense = [weight.contiguous() for weight in weights]
        dq, dk, dv, ddo = DOUBLE_BACKWARD(*ctx.saved_tensors, *dense, ctx.scale, CAUSAL=ctx.causal)
        return dq, dk, dv, None, None, ddo, None, None


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    """Takes contiguous bf16 tensors of shape (heads, length, 64 or 128)."""
    return Attention.apply(q, k, v, q.shape[-1] ** -0.5, causal)


def plain_attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)


def derivatives(function: Callable[..., Tensor], inputs: list[Tensor], causal: bool) -> dict[str, Tensor]:
    """The output, the gradients of a loss, and those of a penalty on the gradients."""
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    o = function(*inputs, causal)
    first = torch.autograd.grad(o.square().sum(), inputs, create_graph=True)
    second = torch.autograd.grad(sum(gradient.square().sum() for gradient in first), inputs)
    return dict(zip(["o", "dq", "dk", "dv", "dq2", "dk2", "dv2"], [o, *first, *second], strict=True))


def compare(device: str, causal: bool) -> dict[str, float]:
    """The relative error of each result, in the L2 norm, against float64."""
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2, 200, 64, generator=generator).to(device, torch.bfloat16) for _ in "qkv"]
    found = derivatives(attention, inputs, causal)
    exact = derivatives(plain_attention, [tensor.double() for tensor in inputs], causal)
    kiln.synchronize()
    return {name: ((found[name] - exact[name]).norm() / exact[name].norm()).item() for name in exact}


if __name__ == "__main__":
    for name, error in compare("cuda" if torch.cuda.is_available() else "cpu", causal=True).items():
        print(f"{name:4}relative error {error:.4f}")
