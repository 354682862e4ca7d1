"""Kernels from across the field, written plainly in kernels/, each beside the same formula in PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import framework_peers
import kiln_peer
import torch
import torch.nn.functional as F
from kiln_build import Compiler
from torch import Tensor
from workload import DEVICE, Add, MayFault, Run, Workload
from workloads import BF16, F32, in_float64, randn

ROWS, COLUMNS = 32768, 4096
TABLE_ROWS = 2**17


@dataclass
class Case:
    name: str
    inputs: Callable[[], tuple[Tensor, ...]]
    formula: Callable[..., Tensor]  # In the inputs' types, as a PyTorch user would write it.
    dimensions: tuple[int, ...]
    tolerance: float = 1e-2
    adds_to_output: bool = False


def half(*shape: int) -> Tensor:
    return randn(*shape, dtype=BF16)


def below(limit: int, *shape: int, dtype: torch.dtype = torch.int64) -> Tensor:
    return torch.randint(limit, shape, device=DEVICE, dtype=dtype)


def wide(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (BF16, torch.int8) else x


def layernorm_dx(x: Tensor, dy: Tensor, gain: Tensor) -> Tensor:
    variance, mean = torch.var_mean(wide(x), -1, correction=0, keepdim=True)
    scale, g = torch.rsqrt(variance + 1e-5), wide(dy) * gain
    normal = (x - mean) * scale
    return (scale * (g - g.mean(-1, keepdim=True) - normal * (g * normal).mean(-1, keepdim=True))).to(x.dtype)


def rotary(x: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    a, b, cosine, sine = x[..., 0::2], x[..., 1::2], cosine[:, None], sine[:, None]
    return torch.stack([a * cosine - b * sine, a * sine + b * cosine], -1).flatten(-2).to(x.dtype)


def sparse_inputs(rows: int) -> tuple[Tensor, ...]:
    """Rows of 0 to 63 entries, which lie within 4096 columns of the diagonal."""
    lengths = below(64, rows)
    row = torch.arange(rows, device=DEVICE).repeat_interleave(lengths)
    column = (row + below(4096, len(row))) % rows
    return F.pad(lengths.cumsum(0), (1, 0)).int(), column.int(), randn(len(row)), randn(rows)


def sparse_matvec(start: Tensor, column: Tensor, value: Tensor, x: Tensor) -> Tensor:
    return torch.sparse_csr_tensor(start, column, value, (len(x), len(x)), check_invariants=False) @ x


def quantise_rows(x: Tensor) -> Tensor:
    return (wide(x) / (wide(x).abs().amax(-1, keepdim=True) / 127)).round().to(torch.int8)


def decay(a: Tensor, x: Tensor) -> Tensor:
    later = F.pad(a[:, 1:], (0, 0, 0, 1), value=1).flip(1).cumprod(1).flip(1)
    return (later * x).sum(1)


MATRIX = (ROWS, COLUMNS)
CASES = [
    Case(
        "rmsnorm",
        lambda: (half(*MATRIX), half(*MATRIX), half(COLUMNS)),
        lambda x, residual, gain: F.rms_norm(x + residual, gain.shape, gain, 1e-5),
        MATRIX,
    ),
    Case("layernorm_dx", lambda: (half(*MATRIX), half(*MATRIX), half(COLUMNS)), layernorm_dx, MATRIX),
    Case(
        "layernorm_dgain",
        lambda: (half(*MATRIX), half(*MATRIX), randn(ROWS), randn(ROWS)),
        lambda x, dy, mean, scale: (dy * ((x - mean[:, None]) * scale[:, None])).sum(0),
        MATRIX,
    ),
    Case(
        "softmax_dx",
        lambda: (half(*MATRIX).softmax(-1), half(*MATRIX)),
        lambda y, dy: torch._softmax_backward_data(dy, y, -1, y.dtype),
        MATRIX,
    ),
    Case(
        "groupnorm",
        lambda: (half(256, 32, 16, 1024), half(32, 16)),
        lambda x, gain: F.group_norm(x.flatten(1, 2), 32, gain.flatten()).view_as(x),
        (256, 32, 16, 1024),
    ),
    Case("channel_mean", lambda: (randn(128, 256, 56, 56),), lambda x: x.mean((0, 2, 3)), (128, 256, 56, 56), 1e-4),
    Case("column_softmax", lambda: (randn(16, 21, 2**18),), lambda x: x.softmax(1), (16, 21, 2**18), 1e-5),
    Case("swiglu", lambda: (half(ROWS, 2, COLUMNS),), lambda x: F.silu(x[:, 0]) * x[:, 1], MATRIX),
    Case("bias_gelu", lambda: (half(*MATRIX), half(COLUMNS)), lambda x, bias: F.gelu(x + bias), MATRIX),
    Case("rotary", lambda: (half(ROWS, 32, 128), randn(ROWS, 64), randn(ROWS, 64)), rotary, (ROWS, 32)),
    Case("transpose", lambda: (half(*MATRIX),), lambda x: x.T.contiguous(), MATRIX, 0),
    Case("channels_last", lambda: (randn(64, 3, 2**18),), lambda x: x.transpose(1, 2).contiguous(), (64, 2**18), 0),
    Case(
        "embedding",
        lambda: (half(TABLE_ROWS, 1024), below(TABLE_ROWS, TABLE_ROWS)),
        lambda table, token: F.embedding(token, table),
        (TABLE_ROWS, 1024, TABLE_ROWS),
        0,
    ),
    Case(
        "embedding_bag",
        lambda: (randn(2**20, 128), below(2**20, ROWS, 32)),
        lambda table, token: F.embedding_bag(token, table, mode="sum"),
        (2**20, 128, ROWS, 32),
        1e-5,
    ),
    Case(
        "scatter_add",
        lambda: (randn(2**18, 256), below(ROWS, 2**18)),
        lambda x, row: x.new_zeros(ROWS, 256).index_add_(0, row, x),
        (2**18, 256, ROWS),
        1e-5,
        adds_to_output=True,
    ),
    Case(
        "histogram",
        lambda: (below(256, 2**27, dtype=torch.uint8),),
        lambda x: torch.bincount(x, minlength=256).int(),
        (2**27,),
        0,
        adds_to_output=True,
    ),
    Case("sparse_matvec", partial(sparse_inputs, 2**21), sparse_matvec, (), 1e-5),
    Case(
        "laplacian",
        lambda: (randn(8194, 8194),),
        lambda x: x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1],
        (8192, 8192),
        1e-5,
    ),
    Case(
        "depthwise_conv",
        lambda: (half(64, 256, 56, 56), half(256, 3, 3)),
        lambda x, weight: F.conv2d(x, weight[:, None], padding=1, groups=256),
        (64, 256, 56, 56),
    ),
    Case("max_pool", lambda: (randn(8192, 112, 112),), lambda x: F.max_pool2d(x, 2), (8192, 56, 56), 0),
    Case(
        "quantised_matvec",
        lambda: (below(127, ROWS, 128, 128, dtype=torch.int8), randn(ROWS, 128), half(128, 128)),
        lambda weight, scale, x: ((wide(weight) * x).sum(-1) * scale).sum(-1),
        (ROWS, 128),
        1e-4,
    ),
    Case("quantise_rows", lambda: (half(*MATRIX),), quantise_rows, MATRIX),
    Case(
        "decay",
        lambda: (torch.rand(16, 2048, 2048, device=DEVICE), randn(16, 2048, 2048)),
        decay,
        (16, 2048, 2048),
        1e-5,
    ),
    Case("row_argmax", lambda: (half(2048, 128256),), lambda x: x.argmax(-1), (2048, 128256), 0),
    Case(
        "nearest_centre",
        lambda: (randn(2**20, 4), randn(256, 4)),
        lambda p, centre: (p[:, None] - centre).square().sum(-1).amin(-1),
        (2**20, 256),
        1e-5,
    ),
]


def reference(case: Case, *inputs: Tensor) -> Tensor:
    expected = (case.formula if case.tolerance == 0 else in_float64(case.formula))(*inputs)
    return expected if case.tolerance == 0 else expected.to(F32)


def fewest_bytes(case: Case, *inputs: Tensor) -> int:
    """Of the arrays, each counted once."""
    return int(sum(t.nbytes for t in (*inputs, case.formula(*inputs))))


def workloads() -> Iterator[Workload]:
    for case in CASES:
        yield Workload(
            f"{case.name}/wide",
            case.inputs,
            partial(reference, case),
            partial(fewest_bytes, case),
            "copy",
            case.tolerance,
        )


def kiln_contender(compiler: Compiler, case: Case, *inputs: Tensor) -> Run:
    library, like = kiln_peer.load(compiler, case.name, ""), case.formula(*inputs)
    dimensions = case.dimensions or (len(like), len(inputs[1]), len(like))

    def run() -> Tensor:
        out = (torch.zeros if case.adds_to_output else torch.empty)(like.shape, dtype=like.dtype, device=DEVICE)
        library.launch(case.name, *inputs, out, *dimensions)
        return out

    return MayFault(run, library.sync)


def register(add: Add, compilers: tuple[Compiler, ...]) -> None:
    for case in CASES:
        name = f"{case.name}/wide"
        add(name, "torch", framework_peers.eager(case.formula))
        add(name, "compile", framework_peers.compiled(case.formula))
        add(name, "compile_max", framework_peers.compiled(case.formula, "max-autotune-no-cudagraphs"))
        for compiler in compilers:
            add(name, compiler.name, partial(kiln_contender, compiler, case))
