"""What the compiler emits for every example: IR that reads back, and PTX that assembles with no spill or remark."""

import re
import tempfile
import unittest
from itertools import product
from pathlib import Path

from assembler import HAS_PTXAS, complaints
from harness import EXAMPLES, kiln

SOURCES = sorted(EXAMPLES.glob("*.tile"))


class Emitted(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def output(self, *argv):
        process = kiln(*argv)
        self.assertEqual(process.returncode, 0, process.stderr)
        return process.stdout

    def test_ir_reads_back_after_every_pass(self):
        for source, target in product(SOURCES, ("cuda", "cpu")):
            with self.subTest(source.name, target=target):
                dumps = self.output("emit", source, "--as", "ir", "--after", "all", "--target", target)
                stages = [text.strip() for text in re.split(r"^// after .*\n", dumps, flags=re.MULTILINE)[1:]]
                self.assertIn("stage=thread", stages[-1])
                for text in dict.fromkeys(stages):
                    (self.folder / "dump.kir").write_text(text, encoding="utf-8")
                    again = self.output("opt", self.folder / "dump.kir").strip()
                    for line, line_again in zip(text.split("\n"), again.split("\n"), strict=True):
                        self.assertEqual(line, line_again)

    @unittest.skipUnless(HAS_PTXAS, "there is no ptxas")
    def test_ptx_assembles_with_no_spill_or_remark(self):
        for source, arch in product(SOURCES, ("sm_90a", "sm_80")):
            with self.subTest(source.name, arch=arch):
                # Types differ only in their conversions, and bf16 has the most values in a register.
                one_type = ["-D", "T=bf16"] if "<T:" in source.read_text(encoding="utf-8") else []
                self.assertEqual(complaints(source, arch, *one_type), [])


if __name__ == "__main__":
    unittest.main()
