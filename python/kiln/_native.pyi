"""libkiln. A `gpu` is an index, or -1 for the CPU. python/native/values.h says what `values` may hold."""

from typing import Any

def open_function(path: bytes, symbol: str, /) -> object:
    """Raises OSError if the library does not load."""

def architecture(gpu: int, /) -> str:
    """The best `--arch` for a GPU."""

def missing_shapes(function: object, values: list[Any], /) -> dict[int, tuple[int, ...]]:
    """Checks the values, and gives the shape of each absent `out` array, by position."""

def call(builds: tuple[object, ...], values: list[Any], gpu: int, stream: int, /) -> bool:
    """Calls the first build of a function that has the variants for these values. False if none has."""

def synchronize() -> None: ...
def register_for_xla(function: object, key: int, /) -> None: ...
def xla_handlers() -> dict[str, object]:
    """A capsule for each of XLA's platforms."""
