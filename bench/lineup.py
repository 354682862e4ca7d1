"""Who races on what: the workloads, with the contenders that the command line chose."""

import importlib
import sys
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import framework_peers
import kiln_peer
import nearfield_race
import product_sweeps
import row_sweep
import wide
from kiln_build import Compiler
from workload import Add, Contender, Workload, is_kiln
from workloads import all_workloads


def family(workload: str) -> str:
    return workload.partition("/")[0]


def register_module(add: Add, path: Path, families: set[str]) -> None:
    """A module may define `register(add)`. Otherwise its functions are taken by name: in `acme_peers.py`, `matmul`
    or `matmul_plain` races on matmul/* as `acme`, and `matmul_tma` as `acme_tma`."""
    sys.path.append(str(path.parent))
    module = importlib.import_module(path.stem)
    if hasattr(module, "register"):
        module.register(add)
        return
    for name, function in vars(module).items():
        for prefix in families:
            if callable(function) and (name == prefix or name.startswith(f"{prefix}_")):
                variant = name.removeprefix(prefix).removesuffix("_plain")
                add(f"{prefix}/*", path.stem.partition("_")[0] + variant, function)


@dataclass(frozen=True)
class Lineup:
    """Small enough to send to a child process, which builds the workloads again."""

    compilers: tuple[Compiler, ...]
    modules: tuple[Path, ...]
    only: tuple[str, ...]  # Contenders' names; none means all. `kiln` stands for every compiler.

    def __reduce__(self) -> tuple[object, ...]:
        return Lineup, (self.compilers, self.modules, self.only)

    def includes(self, peer: str) -> bool:
        return not self.only or peer in self.only or (is_kiln(peer) and "kiln" in self.only)

    @cached_property
    def workloads(self) -> dict[str, Workload]:
        every = (
            *all_workloads(),
            *nearfield_race.workloads(),
            *wide.workloads(),
            *row_sweep.workloads(),
            *product_sweeps.workloads(),
        )
        workloads = {workload.name: workload for workload in every}

        def add(pattern: str, peer: str, contender: Contender) -> None:
            for workload in workloads.values():
                if fnmatchcase(workload.name, pattern) and self.includes(peer):
                    workload.peers[peer] = contender

        framework_peers.register(add)
        nearfield_race.register(add)
        wide.register(add, self.compilers)
        for path in self.modules:
            register_module(add, path, set(map(family, workloads)))
        for compiler in self.compilers:
            kiln_peer.register(add, compiler)
            row_sweep.register(add, compiler)
        product_sweeps.register(add, self.compilers)
        return workloads
