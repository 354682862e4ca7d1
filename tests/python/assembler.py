"""Asks ptxas what it makes of a program's PTX."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from command import kiln

HAS_PTXAS = shutil.which("ptxas") is not None


def complaints(source: Path, arch: str, *flags: str) -> list[str]:
    """The lines in which ptxas says that it spills, or that it has changed the order of tensor-core work."""
    process = kiln("emit", source, "--as", "ptx", "--arch", arch, *flags)
    modules = re.split(r"^(?=\.version )", process.stdout, flags=re.MULTILINE)[1:]
    assert modules, process.stderr
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for module in modules:
            Path(folder, "a.ptx").write_text(module, encoding="utf-8")
            command = ["ptxas", "-v", f"-arch={arch}", "a.ptx", "-o", "a.cubin"]
            process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            spills = re.search(r"properties for (\w+)\n.* (\d+) bytes spill stores", process.stderr)
            assert process.returncode == 0 and spills, process.stderr
            if spills[2] != "0":
                found.append(f"{spills[1]} spills {spills[2]} bytes")
            found += re.findall(r".*\(C75.*", process.stderr)
    return found
