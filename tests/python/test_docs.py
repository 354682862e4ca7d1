"""The documentation is true: its links lead somewhere, and its commands work with an installed Kiln."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import KILN, ROOT, kiln

BUILD = KILN.parents[1]


def code_blocks(page):
    """(language, text) for each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


class Docs(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_links(self):
        for page in (ROOT / "README.md", ROOT / "bench/README.md", *ROOT.glob("docs/*.md")):
            prose = re.sub(r"```.*?```|`.*?`|^    .*?$", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
            for link in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
                with self.subTest(page.name, link=link):
                    self.assertTrue((page.parent / link).exists())

    def test_ir_example_reads_back(self):
        (text,) = (text for language, text in code_blocks("docs/ir.md") if language == "kir")
        (self.home / "example.kir").write_text(text, encoding="utf-8")
        self.assertEqual(kiln("opt", self.home / "example.kir").stdout, text)

    def test_translations_compile(self):
        kernels = [text for language, text in code_blocks("docs/from-triton.md") if language == "kiln"]
        (self.home / "translations.tile").write_text("".join(kernels), encoding="utf-8")
        process = kiln("check", self.home / "translations.tile", "--target", "interp")
        self.assertEqual((len(kernels), process.returncode), (3, 0), process.stderr)

    @unittest.skipUnless((BUILD / "cmake_install.cmake").exists(), "kiln is not in its build folder")
    def test_install_and_tutorial(self):
        prefix = self.home / ".local"
        subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True, capture_output=True)

        environment = os.environ | {"HOME": str(self.home), "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
        for language, text in code_blocks("docs/tutorial.md"):
            if language != "console":  # A file, which its first line names.
                (self.home / text.split()[1]).write_text(text, encoding="utf-8")
                continue
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                with self.subTest(command):
                    self.check_command(command, shown, environment)

    def check_command(self, command, shown, environment):
        """In what the page shows, `…` stands for any text."""
        process = subprocess.run(
            command,
            shell=True,
            cwd=self.home,
            env=environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.assertEqual(process.returncode, int("error:" in shown), process.stdout)
        self.assertRegex(process.stdout, r"(?s)\A" + re.escape(shown).replace("…", ".*") + r"\Z")


if __name__ == "__main__":
    unittest.main()
