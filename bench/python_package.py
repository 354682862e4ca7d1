"""The Python package's costs on the host, beside Triton's and PyTorch's. It needs a GPU, and `kiln` importable."""

import statistics
import time
from functools import partial

import kiln
import torch
from framework_peers import by_triton
from kiln_build import example_path
from overheads import python_launch

TINY = "kernel tiny(x: f32[N], out y: f32[N]) { grid i in N { y[i] = x[i] + 1; } }"


def cached_load_ms() -> float:
    samples = []
    for _ in range(21):
        start = time.perf_counter()
        kiln.load(example_path("attention"))
        samples.append((time.perf_counter() - start) * 1e3)
    return statistics.median(samples)


def main() -> None:
    tiny = kiln.compile(TINY).tiny
    contenders = {
        "kiln, output given": lambda x, y: partial(tiny, x, y=y),
        "kiln, output allocated": lambda x, y: partial(tiny, x),
        "triton, output given": by_triton("tiny"),
        "torch.add, output given": lambda x, y: partial(torch.add, x, 1, out=y),
    }
    for name, contender in contenders.items():
        print(f"{name:26}{python_launch(contender)['host_us']:6.2f} us")
    print(f"{'cached kiln.load':26}{cached_load_ms():6.2f} ms")


if __name__ == "__main__":
    main()
