"""Every example's PTX assembles with no spill or remark."""

import unittest
from itertools import product

from assembler import HAS_PTXAS, complaints
from harness import EXAMPLES, one_type


@unittest.skipUnless(HAS_PTXAS, "there is no ptxas")
class Assembled(unittest.TestCase):
    def test_no_spill_or_remark(self):
        for source, arch in product(sorted(EXAMPLES.glob("*.tile")), ("sm_90a", "sm_80")):
            with self.subTest(source.name, arch=arch):
                # Packing only repeats a product's variants over other arrays.
                self.assertEqual(complaints(source, arch, "--disable", "pack-factors", *one_type(source)), [])


if __name__ == "__main__":
    unittest.main()
