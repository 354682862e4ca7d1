"""A few generated programs agree with the interpreter after every pass and on every target. See tests/generated/."""

import subprocess
import sys
import unittest

from command import KILN, ROOT, TARGETS

STEPS = {
    "interp": "passes",
    "cpu": "cpu",
    "sim": "sim-sm_90a,sim-sm_80",
    "metal": "metal",
    "cuda": "cuda-sm_90a,cuda-sm_80",
}


@unittest.skipUnless(KILN.with_name("run_cases").exists(), "the runner is built with the tests, and not installed")
class Generated(unittest.TestCase):
    def test_targets_agree(self):
        steps = ",".join(STEPS[target] for target in TARGETS)
        command = [sys.executable, ROOT / "tests/generated", "0..40", "--scale", "small", "--steps", steps]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(process.returncode, 0, process.stdout + process.stderr)
        self.assertRegex(process.stdout, r"\b(3\d|40) agreed")


if __name__ == "__main__":
    unittest.main()
