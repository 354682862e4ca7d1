"""The documentation is true: its links lead somewhere, and its code runs. docs/testing.md says what each block gets."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import NamedTuple

import harness
import numpy as np
from consumer import BUILD, MAIN
from harness import ROOT, kiln

PAGES = [ROOT / "README.md", ROOT / "bench/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n((?s:.*?))^```$|(?<=\n\n)((?:    .*\n|\n(?=    ))+)", re.MULTILINE)
RUNNABLE = re.compile(r"(kiln|build/bin/kiln|cc|\./a\.out|cmake --install) ")
SCRIPT = re.compile(r"(?<![\w/])(?:bench|tests|examples|\.ci)/[\w./-]+")
# These commands would take seconds each, so they get less to do.
QUICKER = {
    r"kiln tune": r"\g<0> --seconds 0.001",
    r"(kiln bench .*M=)\d+": r"\g<1>64",
    r"kiln build examples/(softmax|logsumexp)\.tile": r"\g<0> -D T=f32 --arch sm_90a",
    r"kiln build examples/matmul\.tile": r"\g<0> -D T=bf16 --target cpu",
}

# What the pages' fragments of C take for granted.
C_FRAGMENT = """#include <stdio.h>
%s
kiln_stream *stream;
float *input, *output;
size_t x_bytes, y_bytes;
int64_t rows, columns;
char dl_x, dl_y;
void fragment(void) {
%s
}
"""
TWICE = "kernel %s(x: f32[N], out y: f32[N]) { grid i in N { y[i] = 2 * x[i]; } }"


class Block(NamedTuple):
    language: str  # Empty for an indented one.
    text: str


def code_blocks(page: Path) -> list[Block]:
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [Block(language, fenced or textwrap.dedent(indented)) for language, fenced, indented in found]


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class References(unittest.TestCase):
    def test_links(self) -> None:
        for page in PAGES:
            text = re.sub(r"`[^`]*`", "", prose(page))
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
                with self.subTest(page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_lists_every_page(self) -> None:
        listed = re.findall(r"\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md"))
        self.assertEqual(set(listed), {page.name for page in ROOT.glob("docs/*.md")})

    def test_commands_name_files_that_exist(self) -> None:
        for page in PAGES:
            for path in (path for block in code_blocks(page) for path in SCRIPT.findall(block.text)):
                with self.subTest(page.name, path=path):
                    self.assertTrue((ROOT / path).exists())

    def test_every_option_and_pass_is_described(self) -> None:
        commands = re.findall(r"^  (\w+) ", kiln("--help").stdout, re.MULTILINE)
        helps = "".join(kiln(command, "--help").stdout for command in commands)
        options = set(re.findall(r"^  (-\S+)", helps, re.MULTILINE))
        passes = set(helps.partition("passes:\n")[2].partition("\n\n")[0].split())
        self.assertTrue(options and passes)
        text = "".join(map(prose, PAGES))
        self.assertEqual({name for name in options | passes if not re.search(rf"[` ]{name}[` ]", text)}, set())


@unittest.skipUnless((BUILD / "cmake_install.cmake").exists(), "kiln is not in its build folder")
class Code(unittest.TestCase):
    """A reader who has installed Kiln, and takes each page from its top in a checkout of its own."""

    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        prefix = self.home / ".local"
        subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)
        self.environment = os.environ | {
            "HOME": str(self.home),
            "PATH": f"{prefix}/bin:{os.environ['PATH']}",
            "CMAKE_PREFIX_PATH": str(prefix),
            "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
            "PYTHONPATH": os.pathsep.join([str(BUILD / "python"), *sys.path]),
        }

    def test_every_block(self) -> None:
        for number, page in enumerate(PAGES):
            self.folder = self.home / str(number)
            self.folder.mkdir()
            for name, target in (("examples", ROOT / "examples"), ("runtime", ROOT / "runtime"), ("build", BUILD)):
                (self.folder / name).symlink_to(target)
            for language, text in code_blocks(page):
                with self.subTest(page.name, block=text.partition("\n")[0]):
                    name = re.match(r"// (\w+\.\w+)\n", text)
                    if name:
                        self.write(name[1], text)
                    else:
                        getattr(self, f"try_{language or 'sh'}")(text)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text, encoding="utf-8")

    def shell(self, command: str, status: int = 0) -> str:
        process = subprocess.run(
            command,
            shell=True,
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        self.assertEqual(process.returncode, status, f"{command}\n{process.stdout}")
        return process.stdout

    def try_sh(self, text: str) -> None:
        self.assertNotRegex(text, r"\A(\$|kernel \w+[(<][^…]*\Z)", "this block needs a fence that names its language")
        for pattern, replacement in QUICKER.items():
            text = re.sub(pattern, replacement, text)
        for line in text.replace("\\\n", "").splitlines():
            if RUNNABLE.match(f"{line} "):
                self.shell(line)

    def try_console(self, text: str) -> None:
        for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
            printed = self.shell(command, status=int("error:" in shown))
            self.assertRegex(printed, r"(?s)\A" + re.escape(shown).replace("…", ".*") + r"\Z")

    def try_tile(self, text: str) -> None:
        self.write("block.tile", text)
        if "// run:" in text:
            self.shell(f"'{sys.executable}' '{ROOT}/tests/run_files.py' block.tile")
        else:
            self.shell("kiln check --strict block.tile")

    def try_kir(self, text: str) -> None:
        self.write("block.kir", text)
        self.assertEqual(self.shell("kiln opt block.kir"), text)

    def try_c(self, text: str) -> None:
        for source in self.folder.glob("*.tile"):
            self.shell(f"kiln build {source.name} --target cpu -o gen/")
        includes = "\n".join(f'#include "{header}"' for header in self.folder.glob("gen/*.h"))
        self.write("block.c", C_FRAGMENT % (includes, text))
        self.shell("cc -fsyntax-only -Wall -Werror $(pkg-config --cflags kiln) block.c")

    def try_python(self, text: str) -> None:
        code = compile(text, "block.py", "exec")
        if "TARGETS" in text:
            exec(code, vars(harness) | {"np": np})
        elif text.startswith("import kiln") and (BUILD / "python/kiln").exists():
            self.write("block.py", text)
            self.shell(f"'{sys.executable}' block.py")

    def write_project(self) -> None:
        """Small kernels stand in for the examples of these names, which take long to build for every target."""
        self.write("softmax.tile", TWICE % "twice")
        self.write("attention.tile", TWICE % "unused")
        self.write("main.c", MAIN.replace("twice.h", "softmax.h"))

    def try_cmake(self, text: str) -> None:
        if "FetchContent" in text:  # It builds Kiln again, so slow/install tests it.
            return
        self.write_project()
        self.write("CMakeLists.txt", text)
        self.shell("cmake -S . -B out -G Ninja && cmake --build out")
        self.assertEqual(self.shell("out/app"), "2 4\n")

    def try_make(self, text: str) -> None:
        if not shutil.which("make"):
            self.skipTest("make is not installed")
        self.write_project()
        self.write("Makefile", text)
        self.shell("make")
        self.assertEqual(self.shell("./app"), "2 4\n")


if __name__ == "__main__":
    unittest.main()
