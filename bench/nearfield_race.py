"""The near field's workloads, and their peer: nearfield.cu, which needs nvcc."""

import ctypes
import subprocess
from functools import cache, partial
from pathlib import Path

import nearfield_problem
import torch
from kiln_build import CACHE, digest
from torch import Tensor
from workload import DEVICE, Add, Run, Workload

EPS2 = 1e-14
CHECKED_LEAVES = [0, 1, 390, 781]  # The last is partly filled.

problem_for = cache(lambda theta: nearfield_problem.generate(theta=theta, softening=EPS2**0.5))


def inputs(theta: float) -> tuple[Tensor, ...]:
    """The bodies, the leaves' counts, the rows' offsets and their entries."""
    problem = problem_for(theta)
    body = torch.cat([torch.from_numpy(problem.positions), torch.from_numpy(problem.masses)[..., None]], -1)
    integers = problem.mask.sum(1), problem.offsets, problem.neighbours
    return body.to(DEVICE), *(torch.from_numpy(array).int().to(DEVICE) for array in integers)


def reference(theta: float, *_: Tensor) -> Tensor:
    terms = nearfield_problem.leaf_pair_term, nearfield_problem.self_term
    return torch.from_numpy(sum(term(problem_for(theta), CHECKED_LEAVES) for term in terms)).to(DEVICE)


def sample(result: Tensor | tuple[Tensor, Tensor]) -> Tensor:
    """The peer leaves its two terms apart."""
    return (result[0] + result[1] if isinstance(result, tuple) else result)[CHECKED_LEAVES]


def workload(form: str, theta: float) -> Workload:
    return Workload(
        f"nearfield/{form}/{theta}",
        partial(inputs, theta),
        partial(reference, theta),
        lambda *_: sum(problem_for(theta).pair_counts()),
        "pairs",
        1e-4,
        0.95,
        sample=sample,
    )


def workloads() -> list[Workload]:
    return [workload(form, theta) for form in ("written", "plain") for theta in (1.0, 0.8, 0.4)]


@cache
def peer_library() -> ctypes.CDLL:
    source = Path(__file__).with_name("nearfield.cu")
    library = CACHE / f"nearfield-{digest(source)[:24]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", "-arch=native", "-ftz=true", "-shared", "-Xcompiler", "-fPIC"]
        subprocess.run(["nvcc", *flags, str(source), "-o", str(library)], check=True)
    return ctypes.CDLL(str(library))


def peer(targets: int, chunk: int, body: Tensor, count: Tensor, row: Tensor, neighbour: Tensor) -> Run:
    library, leaves, eps2 = peer_library(), len(body), ctypes.c_float(EPS2)
    mask = torch.arange(body.shape[1], device=DEVICE) < count[:, None]
    partials = body.new_empty(len(neighbour) // chunk + leaves + 1, *body.shape[1:])
    arrays = body[..., :3].contiguous(), body[..., 3].contiguous(), mask, row, neighbour, partials
    longest = int(row.diff().max())

    def run() -> tuple[Tensor, Tensor]:
        between, within = torch.empty_like(body), torch.empty_like(body)
        first, second = ((ctypes.c_void_p * 7)(*(t.data_ptr() for t in (*arrays, out))) for out in (between, within))
        status = library.leaf_pairs(first, leaves, longest, targets, chunk, eps2)
        if status := status or library.leaf_self(second, leaves, eps2):
            raise RuntimeError(f"CUDA error {status}")
        return between, within

    return run


def register(add: Add) -> None:
    add("nearfield/written/*", "cuda", partial(peer, 1, 64))
    add("nearfield/plain/*", "cuda", partial(peer, 2, 4))
