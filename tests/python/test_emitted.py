"""Every example's IR reads back, and prints the same, after every pass."""

import re
import tempfile
import unittest
from itertools import product
from pathlib import Path

from harness import EXAMPLES, kiln, one_type


class Emitted(unittest.TestCase):
    def output(self, *argv):
        process = kiln(*argv)
        self.assertEqual(process.returncode, 0, process.stderr)
        return process.stdout

    def test_ir_reads_back_after_every_pass(self):
        dump = Path(self.enterContext(tempfile.TemporaryDirectory()), "dump.kir")
        for source, target in product(sorted(EXAMPLES.glob("*.tile")), ("cuda", "cpu")):
            with self.subTest(source.name, target=target):
                dumps = self.output(
                    "emit", source, "--as", "ir", "--after", "all", "--target", target, *one_type(source)
                )
                stages = [text.strip() for text in re.split(r"\n// after .*\n", "\n" + dumps)[1:]]
                self.assertIn("stage=thread", stages[-1])
                for text in dict.fromkeys(stages):
                    dump.write_text(text, encoding="utf-8")
                    again = self.output("opt", dump).strip()
                    if again != text:  # A diff of the whole would take minutes.
                        self.fail(
                            next(
                                pair
                                for pair in zip(text.split("\n"), again.split("\n"), strict=True)
                                if pair[0] != pair[1]
                            )
                        )


if __name__ == "__main__":
    unittest.main()
