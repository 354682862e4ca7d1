"""Checks that folders depend one way: each may include only itself and what is listed for it, at any remove.

A folder that is not listed belongs to the nearest one around it that is. docs/architecture.md lists the folders in
the same order, with what each holds.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
USES = {
    "support": [],
    "system": ["support"],
    "runtime": [],
    "python": ["runtime"],
    "stand_in": ["system"],
    "grammar": ["support"],
    "compiler/ir": ["grammar"],
    "compiler/front": ["compiler/ir"],
    "compiler/passes": ["compiler/ir"],
    "compiler/interp": ["compiler/ir"],
    "codegen/target": ["compiler/ir"],
    "codegen/schedule": ["codegen/target", "compiler/passes"],
    "codegen/schedule/survey": ["codegen/schedule"],
    "codegen/schedule/variants": ["codegen/schedule/survey"],
    "codegen/schedule/reshape": ["codegen/schedule/variants"],
    "codegen/schedule/scans": ["codegen/schedule/survey"],
    "codegen/schedule/split": ["codegen/schedule/survey"],
    "codegen/schedule/transfers": ["codegen/schedule/reshape", "codegen/schedule/scans", "codegen/schedule/split"],
    "codegen/schedule/matrix": ["codegen/schedule/variants"],
    "codegen/schedule/blocked": ["codegen/schedule/variants"],
    "codegen/schedule/plans": ["codegen/schedule/transfers", "codegen/schedule/matrix", "codegen/schedule/blocked"],
    "codegen/schedule/on_chip": ["codegen/schedule/plans"],
    "codegen/lower": ["codegen/schedule/plans"],
    "codegen/lower/matrix": ["codegen/lower"],
    "codegen/lower/lower_tiles.c": ["codegen/lower/matrix"],
    "codegen/finish": ["codegen/target", "compiler/passes", "compiler/front"],
    "codegen/llvm": ["codegen/target"],
    "codegen/ptx": ["codegen/llvm"],
    "codegen/cpu": ["codegen/llvm"],
    "codegen/host": ["codegen/target"],
    "codegen/metal": ["codegen/host"],
    "codegen/sim": ["codegen/target", "compiler/interp"],
    "cli/job": ["codegen/lower", "codegen/finish", "codegen/cpu", "compiler/interp"],
    "cli/call": ["cli/job"],
    "cli/compile": ["cli/call", "codegen/ptx", "codegen/metal", "runtime", "system"],
    "cli/devices": ["cli/compile", "codegen/sim"],
    "cli/commands": ["cli/devices"],
    "cli/main.c": ["cli/commands"],
}
USERS = ("bench", "examples", "tests")  # They may use any folder, and none may use them.
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.*?)[">]', re.MULTILINE)


def layer_of(path: str) -> str | None:
    return max((layer for layer in USES if f"{path}/".startswith(f"{layer}/")), key=len, default=None)


def reachable(layer: str) -> set[str]:
    return {layer}.union(*map(reachable, USES[layer]))


def order_problems() -> Iterator[str]:
    order = list(USES)
    for layer, used in USES.items():
        if any(order.index(other) >= order.index(layer) for other in used):
            yield f"{layer} may use only folders that are listed before it"
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    if re.findall(r"^\| `([\w/.]+?)/?` \|", page, re.MULTILINE) != order:
        yield "docs/architecture.md does not list the folders of .ci/check_layers.py in their order"


def sources() -> Iterator[Path]:
    for top in sorted(ROOT.iterdir()):
        is_generated = top.name.startswith((".", "build", "gen")) or (top / "pyvenv.cfg").exists()
        if top.name not in USERS and not is_generated:
            yield from (file for file in sorted(top.rglob("*")) if file.suffix in (".c", ".h", ".def", ".re", ".y"))


def include_problems(file: Path) -> Iterator[str]:
    path = file.relative_to(ROOT).as_posix()
    layer = layer_of(path)
    if not layer:
        yield f"{path}: its folder is not listed in .ci/check_layers.py"
        return
    for included in INCLUDE.findall(file.read_text(encoding="utf-8")):
        is_ours = "/" in included and (ROOT / included.partition("/")[0]).is_dir()
        if ".." in included or (is_ours and layer_of(included) not in reachable(layer)):
            yield f"{path}: {layer} may not include {included}"


if __name__ == "__main__":
    problems = list(order_problems()) or [problem for file in sources() for problem in include_problems(file)]
    sys.exit("\n".join(problems) or None)
