"""Builds the examples, unchanged, into shared libraries, with one or several `kiln` commands."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KILN = os.environ.get("KILN", str(ROOT / "build/bin/kiln"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-bench"


@cache
def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def example_path(example: str) -> Path:
    """An example, or one of the benchmark's own kernels."""
    path = ROOT / "examples" / f"{example}.tile"
    return path if path.exists() else ROOT / "bench" / "kernels" / path.name


@dataclass(frozen=True)
class Compiler:
    """A `kiln` command, with its flags and environment, that races under a name."""

    name: str
    path: Path
    digest: str
    flags: tuple[str, ...]
    environment: tuple[tuple[str, str], ...]

    @staticmethod
    def parse(spec: str) -> "Compiler":
        """[LABEL=]PATH[,FLAGS][,VARIABLE=VALUE]…, which races as `kiln`, or as `kiln_LABEL`."""
        head, *extras = spec.split(",")
        label, _, command = head.rpartition("=")
        path = Path(shutil.which(command) or command).absolute()
        settings = [extra for extra in extras if re.match(r"\w+=", extra)]
        flags = tuple(flag for extra in extras if extra not in settings for flag in shlex.split(extra))
        environment = tuple((name, value) for name, _, value in (setting.partition("=") for setting in settings))
        return Compiler("kiln" if label in ("", "kiln") else f"kiln_{label}", path, digest(path), flags, environment)

    def run(self, *argv: str | Path) -> None:
        command = [self.path, *argv, *self.flags]
        process = subprocess.run(command, env=os.environ | dict(self.environment), capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(f"kiln {argv[0]}: status {process.returncode}: {process.stderr}")

    def library(self, example: str, without: str = "") -> Path:
        """Built on first use, and then cached under a hash of all that went into it. What `without` matches is cut."""
        source = example_path(example)
        if without:
            text = re.sub(without, "", source.read_text())
            source = CACHE / hashlib.sha256(text.encode()).hexdigest()[:24] / source.name
            source.parent.mkdir(parents=True, exist_ok=True)
            source.write_text(text)
        key = hashlib.sha256(repr((self.digest, self.flags, self.environment, digest(source))).encode()).hexdigest()
        folder = CACHE / key[:24]
        library = folder / f"lib{example}.so"
        if not library.exists():
            folder.mkdir(parents=True, exist_ok=True)
            self.run("build", source, "--target", "cuda", "--shared", "-o", folder / example)
        return library
