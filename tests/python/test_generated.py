"""Generated programs agree with the interpreter on every target. KILN_SEEDS=FIRST..END runs other seeds."""

import os
import tempfile
import unittest
from pathlib import Path

from harness import kiln
from programs import generate

SEEDS = range(*map(int, os.environ.get("KILN_SEEDS", "0..25").split("..")))
FLAGS = os.environ.get("KILN_VERIFY_FLAGS", "--target cpu,sim,cuda").split()


class Generated(unittest.TestCase):
    def test_targets_agree(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "generated.tile")
            for seed in SEEDS:
                source, rows, columns = generate(seed)
                path.write_text(source)
                with self.subTest(seed=seed):
                    process = kiln("verify", path, f"M={rows}", f"N={columns}", *FLAGS)
                    self.assertEqual(process.returncode, 0, f"\n{source}{process.stdout}{process.stderr}")


if __name__ == "__main__":
    unittest.main()
