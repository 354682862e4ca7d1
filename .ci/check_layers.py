"""Checks that folders depend one way: each may include only itself and what is listed for it, at any remove."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USES = {
    "support": [],
    "system": ["support"],
    "stand_in": ["system"],
    "runtime": [],
    "python": ["runtime"],
    "grammar": ["support"],
    "compiler/ir": ["grammar"],
    "compiler/front": ["compiler/ir"],
    "compiler/interp": ["compiler/ir"],
    "compiler/passes": ["compiler/ir"],
    "codegen/target": ["compiler/ir"],
    "codegen/schedule": ["codegen/target", "compiler/passes"],
    "codegen/lower": ["codegen/schedule"],
    "codegen/finish": ["codegen/target", "compiler/passes", "compiler/front"],
    "codegen/llvm": ["codegen/target"],
    "codegen/ptx": ["codegen/llvm"],
    "codegen/cpu": ["codegen/llvm"],
    "codegen/sim": ["codegen/target", "compiler/interp"],
    "codegen/host": ["codegen/target", "runtime"],
    "codegen/metal": ["codegen/host"],
    "cli": ["codegen/lower", "codegen/finish", "codegen/ptx", "codegen/cpu", "codegen/sim", "codegen/metal", "system"],
}


def layer_of(path: str) -> str | None:
    return next((layer for layer in USES if path.startswith(f"{layer}/")), None)


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, USES[layer]))


def problems() -> Iterator[str]:
    for top in sorted({layer.partition("/")[0] for layer in USES}):
        for file in sorted((ROOT / top).rglob("*")):
            if file.suffix not in (".c", ".h", ".def", ".re", ".y"):
                continue
            path = file.relative_to(ROOT).as_posix()
            layer = layer_of(path)
            if not layer:
                yield f"{path}: its folder is not listed in .ci/check_layers.py"
                continue
            for included in re.findall(r'^#include "(.*)"', file.read_text(encoding="utf-8"), re.MULTILINE):
                used = layer_of(included)
                if included.startswith("..") or (used and used not in reachable(layer)):
                    yield f"{path}: {layer} may not include {included}"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or None)
