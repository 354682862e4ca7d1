"""What a workload and a contender are.

A contender is a function of a workload's inputs (torch CUDA tensors) and of its options, as keywords. It does its
untimed set-up and returns either a callable that runs the work once and returns the result (anything DLPack can
export), or {config label: such a callable}, of which the fastest correct one races. Work must go on torch's current
stream, unless the callable is wrapped in OwnStream.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

DEVICE = "cuda"

Run = Callable[[], Any]
Contender = Callable[..., Run | dict[str, Run]]
Add = Callable[[str, str, Contender], None]  # (workload pattern, contender's name, contender)
Result = dict[str, Any]  # One entry of the JSON's "results".


@dataclass
class Workload:
    name: str
    inputs: Callable[[], tuple[torch.Tensor, ...]]
    reference: Callable[..., torch.Tensor]  # Of the inputs: the right answer, in float64 where rounding matters.
    work: Callable[..., int]  # Of the inputs: the fewest bytes moved, or FLOPs if the ceiling is "matmul".
    ceiling: str  # "read", "copy" or "matmul"; or "pairs", which `work` then counts.
    tolerance: float  # On |out - ref| / |ref|; 0 asks for equality.
    target: float | None = None  # The best peer's time over Kiln's, at least.
    options: dict[str, Any] = field(default_factory=dict)
    peers: dict[str, Contender] = field(default_factory=dict)
    target_us: float | None = None  # Kiln's time on an H100, at most, where no peer races.
    sample: Callable[[Any], torch.Tensor] | None = None  # Of a result: the part that the reference gives.

    def configs(self, peer: str, inputs: tuple[torch.Tensor, ...]) -> dict[str, Run]:
        built = self.peers[peer](*inputs, **self.options)
        return built if isinstance(built, dict) else {"default": built}


@dataclass
class OwnStream:
    """Work that torch's events cannot see. It is timed back to back only; wait(result) blocks."""

    run: Run
    wait: Callable[[Any], object]

    def __call__(self) -> Any:
        return self.run()


@dataclass
class MayFault:
    """Work whose faults torch cannot see. sync() waits, and raises if there was one."""

    run: Run
    sync: Callable[[], None]

    def __call__(self) -> Any:
        return self.run()


def wait_for(run: Run, result: Any) -> None:
    if isinstance(run, OwnStream):
        run.wait(result)
    elif isinstance(run, MayFault):
        run.sync()
    else:
        torch.cuda.synchronize()


def is_yardstick(peer: str) -> bool:
    """A name in (brackets) does other work, for scale: it is unchecked, and never the best."""
    return peer.startswith("(")


def is_kiln(peer: str) -> bool:
    return peer.partition("_")[0] == "kiln"


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"[:600]
