"""Runs the `kiln` command, unless the cache holds its answer."""

import functools
import itertools
import json
import os
import platform
import subprocess
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from kiln import _cache, _native
from kiln._errors import CompileError, CompileWarning

COMMAND = Path(__file__).absolute().parent / "bin/kiln"
CPU = -1  # In place of a GPU's index.

# The lines of /proc/cpuinfo that decide what `--cpu native` means, on x86-64 and on AArch64.
_CPU_FIELDS = ("model name", "flags", "CPU implementer", "CPU part", "Features")


@functools.cache
def _cpu_model() -> list[str]:
    with open("/proc/cpuinfo", encoding="utf-8") as file:
        return [line for line in itertools.takewhile(str.strip, file) if line.startswith(_CPU_FIELDS)]


def _command_identity() -> tuple[int, int]:
    status = COMMAND.stat()
    return status.st_size, status.st_mtime_ns


def _target_flags(gpus: Sequence[int]) -> list[str]:
    devices = sorted({"cpu" if gpu == CPU else "cuda" for gpu in gpus})
    architectures = {_native.architecture(gpu) for gpu in gpus if gpu != CPU}
    only = [f"--arch={architectures.pop()}"] if len(architectures) == 1 else []
    return [f"--target={','.join(devices)}", "--cpu=native", *only]


def _is_unchanged(digests: dict[str, str | None]) -> bool:
    return all(_cache.file_digest(path) == digest for path, digest in digests.items())


def _with_rivals(files: list[str], include_dirs: list[str]) -> set[str]:
    """Adds the paths at which a new file would be imported in place of one that was found in an include folder."""
    folders = {*map(os.path.dirname, files), *include_dirs}
    names = {file[len(found) + 1 :] for file in files[1:] for found in include_dirs if file.startswith(f"{found}/")}
    return {*files, *(os.path.join(folder, name) for folder in folders for name in names)}


class Program:
    """A source file with its options, as it was when it was loaded. All paths are absolute."""

    def __init__(self, path: str, flags: list[str], include_dirs: list[str], tuning: str | None) -> None:
        self.path = path
        self._origin = path, flags, include_dirs, tuning
        self._flags = [*flags, *(f"-I{folder}" for folder in include_dirs), *([f"--tuning={tuning}"] if tuning else [])]
        self._cache = _cache.folder()
        request = _cache.digest(_command_identity(), path, self._flags)
        entry = self._cache / f"{request}.json"
        manifest = self._read_manifest(entry) or self._make_manifest(entry, include_dirs, tuning)
        self._digests: dict[str, str | None] = manifest["digests"]
        self._warned: set[str] = set()
        self.functions: list[dict[str, Any]] = manifest["functions"]
        self.key = _cache.digest(request, sorted(self._digests.items()))
        self._warn(manifest["warnings"])

    def __reduce__(self) -> tuple[object, ...]:
        """Whoever unpickles it loads the file again."""
        return Program, self._origin

    def _run(self, *words: str) -> tuple[str, str]:
        command = [str(COMMAND), *words, *self._flags, "--", self.path]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        messages = os.fsdecode(process.stderr).rstrip()
        if process.returncode:
            raise CompileError(messages or f"the compiler ended with status {process.returncode} on '{self.path}'")
        return os.fsdecode(process.stdout), messages

    def _warn(self, messages: str) -> None:
        if messages and messages not in self._warned:
            self._warned.add(messages)
            warnings.warn(messages, CompileWarning, stacklevel=4)

    @staticmethod
    def _read_manifest(entry: Path) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            manifest: dict[str, Any] = json.loads(entry.read_bytes())
            if _is_unchanged(manifest["digests"]):
                return manifest
        return None

    def _make_manifest(self, entry: Path, include_dirs: list[str], tuning: str | None) -> dict[str, Any]:
        start_ns = time.time_ns()
        output, messages = self._run("emit", "--as=interface")
        interface = json.loads(output)
        tunings = [tuning] if tuning else []
        digests = {
            path: _cache.file_digest(path) for path in [*_with_rivals(interface["files"], include_dirs), *tunings]
        }
        manifest = {"digests": digests, "functions": interface["functions"], "warnings": messages}
        # A file that was saved while the compiler ran may not be the one that it read.
        with suppress(OSError):
            if not any(start_ns < os.stat(path).st_mtime_ns <= time.time_ns() for path in interface["files"]):
                with _cache.staging(entry) as staged:
                    staged.write_text(json.dumps(manifest), encoding="ascii")
        return manifest

    def _require_unchanged(self) -> None:
        if not _is_unchanged(self._digests):
            raise CompileError(f"'{self.path}', or a file that it uses, has changed since it was loaded: load it again")

    def library_name(self, function: str, gpus: Sequence[int]) -> str:
        """For one C function with code for these devices. No other has it."""
        machine = platform.machine(), os.confstr("CS_GNU_LIBC_VERSION"), CPU in gpus and _cpu_model()
        return _cache.digest(self.key, function, _target_flags(gpus), machine, os.environ.get("CC"))

    def cached(self, function: str, library: str) -> dict[str, object]:
        """The builds that the cache holds, by label."""
        builds = {}
        for entry in sorted(self._cache.glob(f"{library}/*.so")):
            with suppress(OSError):
                builds[entry.stem] = _native.open_function(bytes(entry), f"kiln_function_launch_{function}")
        return builds

    def build(self, function: str, gpus: Sequence[int], label: str, sizes: Sequence[str]) -> object:
        """With the variants that a call with these NAME=VALUE words needs; with none, all variants."""
        entry = self._cache / self.library_name(function, gpus) / f"{label}.so"
        flags = [f"--function={function}", *_target_flags(gpus), *(f"--for={word}" for word in sizes)]
        self._require_unchanged()
        try:
            with _cache.staging(entry) as staged:
                _, messages = self._run("build", "--shared", *flags, "-o", str(staged.with_name("kernel")))
                self._require_unchanged()
                staged.with_name("libkernel.so").rename(staged)
            descriptor = _native.open_function(bytes(entry), f"kiln_function_launch_{function}")
        except OSError as error:
            raise CompileError(f"cannot keep or load the compiled kernel in '{self._cache}': {error}") from error
        self._warn(messages)
        return descriptor
