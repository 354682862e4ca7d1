"""From a source file to its kernels."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from kiln import _cache, _native
from kiln._compiler import Program
from kiln._errors import CompileError
from kiln._kernel import Kernel, type_name

StrPath = str | os.PathLike[str]


class Library:
    """A file's kernels, as attributes and by name: `lib.softmax`, `lib["softmax"]`. Iterating gives the names."""

    # It has no other attributes, so that a kernel may have any name.
    def __init__(self, kernels: Mapping[str, Kernel]) -> None:
        self.__dict__.update(kernels)

    def __getattr__(self, name: str) -> Kernel:
        raise AttributeError(f"there is no kernel '{name}' in {self!r}")

    def __getitem__(self, name: str) -> Kernel:
        kernel: Kernel = self.__dict__[name]
        return kernel

    def __iter__(self) -> Iterator[str]:
        return iter(self.__dict__)

    def __repr__(self) -> str:
        return f"<kiln.Library of {', '.join(self) or 'no kernels'}>"


def _spell(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else type_name(value)


def _strings(argument: str, items: Iterable[StrPath]) -> list[str]:
    if isinstance(items, str | os.PathLike):
        raise TypeError(f"'{argument}' must be a list, not one {type(items).__name__}")
    return [os.fspath(item) for item in items]


def _absolute(path: StrPath) -> str:
    """Keeps any `..`, which may follow a symbolic link."""
    return os.path.join(os.getcwd(), path)


def load(
    path: StrPath,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[StrPath] = (),
    tuning: StrPath | None = None,
    flags: Iterable[str] = (),
) -> Library:
    """Checks a .tile file and returns its kernels. Each is compiled when a call first needs it, and cached on disk.

    `defines`, `include_dirs` and `tuning` are the command's `-D`, `-I` and `--tuning`. `flags` are its other options,
    such as `["--unchecked", "--set", "j.tile=256"]`.
    """
    flags = _strings("flags", flags)
    if any(flag.partition("=")[0] == "--for" for flag in flags):
        raise CompileError("'--for' is not for `flags`: each call chooses its own variants")
    program = Program(
        _absolute(path),
        [*flags, *(f"-D{name}={_spell(value)}" for name, value in (defines or {}).items())],
        [_absolute(folder) for folder in _strings("include_dirs", include_dirs)],
        None if tuning is None else _absolute(tuning),
    )
    names = dict.fromkeys(function["kernel"] for function in program.functions)
    return Library({name: Kernel.of(program, name) for name in names})


def compile(
    text: str,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: Iterable[StrPath] = (),
    tuning: StrPath | None = None,
    flags: Iterable[str] = (),
) -> Library:
    """The same as `load`, for source text. Imports are looked for in `include_dirs`, then in the current folder."""
    source, path = text.encode(), _cache.folder() / _cache.digest(text) / "source.tile"
    if not path.is_file() or path.read_bytes() != source:
        with _cache.staging(path) as staged:
            staged.write_bytes(source)
    folders = [*_strings("include_dirs", include_dirs), *(["."] if "import" in text else [])]
    return load(path, defines=defines, include_dirs=folders, tuning=tuning, flags=flags)


def synchronize() -> None:
    """Waits for every GPU that has run a kernel, and raises a `Fault` if one of those kernels had one."""
    _native.synchronize()
