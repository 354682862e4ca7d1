"""A C function for some devices, whose variants are compiled as calls need them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kiln import _cache, _native
from kiln._compiler import Program
from kiln._errors import CompileError

_WHOLE = "whole"
_MAX_PARTIAL_BUILDS = 8  # A call tries each in turn.


class Function:
    """`dtypes` has the types of its `out` arrays, as one framework names them. `sizes_of` gives NAME=VALUE words for a
    call's values. They are only hints: a build refuses a call that it has no variant for, before it launches anything.
    """

    def __init__(
        self,
        program: Program,
        name: str,
        gpus: Sequence[int],
        dtypes: dict[int, Any],
        sizes_of: Callable[[list[Any]], list[str]],
    ) -> None:
        self.library, self.dtypes = program.library_name(name, gpus), dtypes
        self._program, self._name, self._gpus, self._sizes_of = program, name, gpus, sizes_of
        self._by_label: dict[str, object] = {}
        self._builds: tuple[object, ...] = ()
        self._add(program.cached(name, self.library))

    def _add(self, builds: dict[str, object]) -> None:
        self._by_label = by_label = builds | self._by_label
        self._builds = (by_label[_WHOLE],) if _WHOLE in by_label else tuple(by_label.values())

    def whole(self) -> object:
        """A build with every variant."""
        if _WHOLE not in self._by_label:
            self._add({_WHOLE: self._program.build(self._name, self._gpus, _WHOLE, ())})
        return self._by_label[_WHOLE]

    def _build_for(self, values: list[Any]) -> None:
        """Sizes that have a build already need the whole one, as do arrays that are not aligned. So do sizes that the
        compiler rejects, since the call itself says best what is wrong with them."""
        sizes = self._sizes_of(values)
        label = _cache.digest(sizes)
        if sizes and label not in self._by_label and len(self._by_label) < _MAX_PARTIAL_BUILDS:
            with suppress(CompileError):
                self._add({label: self._program.build(self._name, self._gpus, label, sizes)})
                return
        self.whole()

    def missing_shapes(self, values: list[Any], exported: list[Any]) -> dict[int, tuple[int, ...]]:
        """`exported` has the same values, as libkiln reads them."""
        if not self._builds:
            self._build_for(values)
        return _native.missing_shapes(self._builds[0], exported)

    def call(self, values: list[Any], exported: list[Any], gpu: int, stream: int) -> None:
        while not (self._builds and _native.call(self._builds, exported, gpu, stream)):
            self._build_for(values)
