"""Products and attention over many shapes and forms, beside cuBLAS and cuDNN: `matmul/sweep/*`, `attention/sweep/*`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import framework_peers
import kiln_peer
import torch
from kiln_build import Compiler
from torch import Tensor
from workload import DEVICE, Add, MayFault, Run, Workload
from workloads import BF16, attend, in_float64, mask_name, randn

TARGET = 0.75
TOLERANCE = 1e-2
TYPES = {"bf16": BF16, "f16": torch.float16}


def with_flags(compiler: Compiler, *flags: str) -> Compiler:
    return replace(compiler, flags=(*compiler.flags, *flags))


@dataclass(frozen=True)
class Product:
    form: str  # A type, for examples/matmul.tile; or a kernel of kernels/products.tile.
    m: int
    n: int
    k: int
    count: int = 1  # Of batches, or of groups.
    view: str = ""  # "offset": `a` starts an element past an aligned address. "turned": `b` is a transpose.

    @property
    def name(self) -> str:
        form = f"{self.form}_{self.view}" if self.view else self.form
        return f"matmul/sweep/{form}/{f'{self.count}x' * (self.count > 1)}{self.m}x{self.n}x{self.k}"

    def operand(self, side: int, *shape: int) -> Tensor:
        """A transposed one is a view, so that every form has one formula."""
        if self.form[-2:] in ("nt", "tn", "tt") and self.form[side - 2] == "t":
            return replace(self, form=self.form[:-2] + "nn").operand(side, *reversed(shape)).T
        if self.form.startswith("i8") or (self.form.startswith("quantised") and side == 1):
            return torch.randint(-128, 128, shape, device=DEVICE, dtype=torch.int8)
        return randn(*shape, dtype=TYPES.get(self.form, BF16))

    def inputs(self) -> tuple[Tensor, ...]:
        batch = (self.count,) * (self.count > 1)
        a = self.operand(0, *batch * (self.form == "batched"), self.m, self.k)
        b = self.operand(1, *batch, self.k, self.n)
        if self.view == "offset":
            a = self.operand(0, self.m * self.k + 1)[1:].view_as(a)
        if self.view == "turned":
            b = b.T.contiguous().T
        if self.form == "grouped":
            start = torch.randint(self.m, (self.count + 1,), device=DEVICE).sort().values.int()
            start[0], start[-1] = 0, self.m
            return a, b, start
        return (a, b, torch.randperm(self.m, device=DEVICE).int()) if self.form == "gathered" else (a, b)

    def reference(self, a: Tensor, b: Tensor, *index: Tensor) -> Tensor:
        if self.form == "grouped":
            runs = a.split(index[0].diff().tolist())
            return torch.cat([run.double() @ weights.double() for run, weights in zip(runs, b, strict=True)])
        return (a[index[0]] if index else a).double() @ b.double()

    def workload(self) -> Workload:
        flops = 2 * self.m * self.n * self.k * (self.count if self.form == "batched" else 1)
        tolerance = 0 if self.form.startswith("i8") else TOLERANCE
        return Workload(self.name, self.inputs, self.reference, lambda *_: flops, "matmul", tolerance, TARGET)

    def cublas(self, a: Tensor, b: Tensor, *index: Tensor) -> Run:
        if self.form == "grouped":
            return partial(torch._grouped_mm, a, b, index[0][1:].clone())
        if self.form == "gathered":
            return lambda: a.index_select(0, index[0]) @ b
        if a.dtype != b.dtype:
            return lambda: a @ b.to(a.dtype)
        return partial(torch._int_mm, a, b) if a.dtype == torch.int8 else framework_peers.cublas(a, b)

    def kiln(self, compiler: Compiler, a: Tensor, b: Tensor, *index: Tensor) -> Run:
        if self.form in TYPES:
            library, kernel = kiln_peer.load(compiler, "matmul", ""), f"matmul_{self.form}"
        else:
            library, kernel = kiln_peer.load(with_flags(compiler, "--kernel", self.form), "products", ""), self.form
        sizes = (self.k, self.m) if self.form in ("tn", "tt") else tuple(a.shape)
        sizes += (self.count, self.n) if self.form == "grouped" else (self.n,)
        factors: tuple[Tensor | int, ...] = (a, *a.stride(), b, *b.stride()) if self.form == "strided" else (a, b)

        def run() -> Tensor:
            c = a.new_empty(*a.shape[:-1], self.n, dtype=torch.int32 if a.dtype == torch.int8 else a.dtype)
            library.launch(kernel, *factors, *index, c, *sizes)
            return c

        return MayFault(run, library.sync)


@dataclass(frozen=True)
class Attention:
    heads: int
    length: int
    d: int
    causal: bool = False
    keys: int = 0  # If not `length`.
    type: str = "bf16"
    is_fixed: bool = True  # Whether `d` is known at compile time.

    @property
    def name(self) -> str:
        shape = f"{self.heads}x{self.length}{f'x{self.keys}' * (self.keys > 0)}"
        return f"attention/sweep/{self.type}/{'d' if self.is_fixed else 'any'}{self.d}/{mask_name(self.causal)}/{shape}"

    def inputs(self) -> tuple[Tensor, ...]:
        lengths = self.length, self.keys or self.length, self.keys or self.length
        return tuple(randn(1, self.heads, n, self.d, dtype=TYPES[self.type]) for n in lengths)

    def workload(self) -> Workload:
        """The last head is compared."""
        formula: Callable[..., Tensor] = in_float64(partial(attend, window=self.length if self.causal else None))
        flops = (2 if self.causal else 4) * self.heads * self.length * (self.keys or self.length) * self.d
        return Workload(
            self.name,
            self.inputs,
            lambda *qkv: formula(*(x[0, -1] for x in qkv)),
            lambda *_: flops,
            "matmul",
            TOLERANCE,
            TARGET,
            {"causal": self.causal},
            sample=lambda o: o[0, -1],
        )

    def kiln(self, compiler: Compiler, q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Run:
        library = kiln_peer.load(
            with_flags(compiler, "-D", f"D={self.d}") if self.is_fixed else compiler, "cross_attention", ""
        )

        def run() -> Tensor:
            o = torch.empty_like(q)
            library.launch(f"cross_attention_{self.type}", q, k, v, self.d**-0.5, o, *q.shape[1:], k.shape[2], causal)
            return o

        return MayFault(run, library.sync)


PRODUCTS = [
    *(Product("bf16", n, n, n) for n in (512, 1024, 1536, 2048, 2304, 3072, 1023, 4095, 4097, 4104)),
    Product("bf16", 4099, 4093, 4091),
    Product("bf16", 4099, 4096, 4096),
    *(Product("bf16", m, 8192, 8192) for m in (1, 16, 128, 384)),
    *(Product("bf16", 8192, n, 8192) for n in (1, 16, 128)),
    *(Product("bf16", 8192, 8192, k) for k in (16, 64, 512)),
    Product("bf16", 262144, 64, 256),
    Product("bf16", 64, 64, 262144),
    Product("bf16", 256, 256, 65536),
    Product("bf16", 1024, 1024, 16384),
    *(Product(form, 4096, 4096, 4096) for form in ("f16", "nt", "tn", "tt", "i8_nn", "i8_nt", "gathered")),
    *(Product("strided", 4096, 4096, 4096, view=view) for view in ("", "turned")),
    Product("bf16", 4096, 4096, 4096, view="offset"),
    *(Product("quantised_nt", m, 8192, 8192) for m in (16, 128, 2048)),
    Product("bf16", 8192, 10, 8192),
    Product("bf16", 16, 8192, 8191),
    Product("bf16", 255, 255, 65537),
    Product("nt", 16, 4096, 4096),
    Product("nt", 2048, 50257, 768),
    Product("tn", 768, 768, 32768),
    Product("batched", 64, 64, 64, 4096),
    Product("batched", 197, 64, 200, 768),
    Product("batched", 512, 512, 512, 64),
    Product("grouped", 16384, 4096, 2048, 8),
    Product("grouped", 8192, 1024, 2048, 64),
]

ATTENTIONS = [
    *(Attention(2**17 // n, n, 64) for n in (64, 128, 197, 256, 512, 1024, 4097)),
    *(Attention(2**17 // n, n, 128, causal) for n in (128, 512, 1031, 16384) for causal in (False, True)),
    *(Attention(2**17 // n, n, 64, True) for n in (256, 1024, 16384)),
    *(Attention(32, 4096, d, causal) for d in (32, 80, 96, 256) for causal in (False, True)),
    Attention(32, 4096, 128, type="f16"),
    Attention(32, 4096, 128, is_fixed=False),
    Attention(8, 1024, 64),
    Attention(12, 2048, 128, True),
    Attention(1, 8192, 128),
    Attention(64, 4096, 64, keys=77),
    Attention(256, 1, 128, keys=4096),
    Attention(16, 16, 128, keys=32768),
]


def workloads() -> Iterator[Workload]:
    yield from map(Product.workload, PRODUCTS)
    yield from map(Attention.workload, ATTENTIONS)


def register(add: Add, compilers: tuple[Compiler, ...]) -> None:
    for product in PRODUCTS:
        add(product.name, "cublas", product.cublas)
    for compiler in compilers:
        for product in PRODUCTS:
            add(product.name, compiler.name, partial(product.kiln, compiler))
        for attention in ATTENTIONS:
            add(attention.name, compiler.name, partial(attention.kiln, compiler))
