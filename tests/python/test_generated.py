"""A few generated programs agree with the interpreter after every pass and on every target. See tests/generated/."""

import subprocess
import sys
import unittest
from unittest import mock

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


class Shrinking(unittest.TestCase):
    def test_a_program_shrinks_to_what_makes_it_fail(self):
        with mock.patch.object(sys, "path", [str(ROOT / "tests/generated"), *sys.path]):
            import shrink
            from judge import Failure
        failure = Failure("cpu", "wrong", "")
        programs = (shrink.generate(seed, "k") for seed in range(100))
        program = next(p for p in programs if "sum(" in p.text and len(p.text) > 1000)
        with (
            mock.patch.object(shrink.cases, "run", lambda batch, *_: [[] for _ in batch]),
            mock.patch.object(shrink, "judge", lambda p, _: failure if "sum(" in p.text else None),
        ):
            small, found = shrink.shrink(program, failure, [])
        self.assertEqual(found, failure)
        self.assertIn("sum(", small.text)
        self.assertLess(len(small.text), len(program.text) / 3)


if __name__ == "__main__":
    unittest.main()
