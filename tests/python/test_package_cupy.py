"""The Python package on CuPy's arrays."""

import unittest

from package import KERNELS, framework, kiln

cupy = framework("cupy")
same = cupy.testing.assert_array_equal


class Arrays(unittest.TestCase):
    def setUp(self):
        self.lib = kiln.compile(KERNELS)
        self.x = cupy.arange(15, dtype="f4").reshape(3, 5)

    def test_types_and_views(self):
        for x in (self.x, self.x.astype("f8"), self.x[:0]):
            same(self.lib.scale(x, 2), 2 * x)
        total = cupy.ones(3, "f4")
        self.lib.bump(self.x[::-1, 1], total)
        same(total, 1 + self.x[::-1, 1])

    def test_refusals_name_the_parameter(self):
        self.assertRaisesRegex(kiln.ArgumentError, "'x' is not contiguous", self.lib.scale, self.x.T, 1)
        self.assertRaisesRegex(kiln.ArgumentError, "'y' is a numpy", self.lib.scale, self.x, 1, y=self.x.get())

    def test_a_call_is_captured_from_the_current_stream(self):
        y = cupy.zeros_like(self.x)
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            self.lib.scale(self.x, 2, y=y)
            graph = stream.end_capture()
            self.assertFalse(y.any())
            graph.launch()
            same(y, 2 * self.x)

    def test_a_fault_outlives_its_stream(self):
        with cupy.cuda.Stream():
            self.lib.gather(self.x[0], cupy.array([5], "i4"))
        self.assertRaises(kiln.Fault, kiln.synchronize)


if __name__ == "__main__":
    unittest.main()
