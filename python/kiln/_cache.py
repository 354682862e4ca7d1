"""The cache on disk. An entry is named by a hash of all that went into it, and appears whole or not at all."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


def file_digest(path: str) -> str | None:
    """None for a file that cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@functools.cache
def _temporary_folder() -> Path:
    path, owner = tempfile.mkdtemp(prefix="kiln-"), os.getpid()
    atexit.register(lambda: shutil.rmtree(path, ignore_errors=True) if os.getpid() == owner else None)
    return Path(path)


def folder() -> Path:
    """Inside the command's cache, or a temporary one if that cannot be written. The name holds the format's version."""
    with suppress(OSError, RuntimeError):
        root = os.environ.get("KILN_CACHE_DIR") or Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiln"
        )
        path = Path(root, "python-1").absolute()
        path.mkdir(parents=True, exist_ok=True)
        if os.access(path, os.W_OK):
            return path
    return _temporary_folder()


@contextmanager
def staging(entry: Path) -> Iterator[Path]:
    """Gives a path in a private folder. The file that is made there becomes the entry."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".kiln-", dir=entry.parent) as private:
        staged = Path(private, entry.name)
        yield staged
        with staged.open("rb") as file:
            os.fsync(file.fileno())  # Else a power cut could leave half a library under the entry's name.
        staged.replace(entry)
