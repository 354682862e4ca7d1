"""The Python package on JAX's arrays: on the GPU if there is one."""

import unittest

import numpy as np
from numpy.testing import assert_array_equal
from package import KERNELS, framework, kiln

jax = framework("jax")
jnp = jax.numpy


class Arrays(unittest.TestCase):
    def setUp(self):
        self.lib = kiln.compile(KERNELS)
        self.x = jnp.arange(15.0).reshape(3, 5)

    def test_with_and_without_jit(self):
        def step(x):
            return self.lib.scale(x + 1, 2) - 1

        for x in (self.x, self.x.astype(jnp.bfloat16), jax.device_put(self.x, jax.devices("cpu")[0]), self.x[:0]):
            for function in (step, jax.jit(step)):
                assert_array_equal(function(x), 2 * x + 1, strict=True)

    def test_written_arrays_are_returned_and_the_given_ones_stay(self):
        total = jnp.ones(5)
        for bump in (self.lib.bump, jax.jit(self.lib.bump)):
            after, before = bump(self.x[1], total)
            assert_array_equal(after, 1 + self.x[1])
            assert_array_equal(before, np.ones(5))
            assert_array_equal(total, np.ones(5))

    def test_generics_workspace_and_transformations(self):
        gap, rises = jax.jit(jax.vmap(lambda row: self.lib.gaps(-row, SIGNED=True)))(self.x)
        assert_array_equal(gap, -np.ones((3, 4)))
        self.assertFalse(rises.any())
        assert_array_equal(jax.lax.fori_loop(0, 3, lambda _, x: self.lib.reverse(x), self.x[0]), 8 * self.x[0, ::-1])

    def test_refusals_name_the_parameter(self):
        self.assertRaisesRegex(
            kiln.ArgumentError, "'x' has rank 1", jax.jit(self.lib.scale, static_argnums=1), self.x[0], 1
        )
        self.assertRaisesRegex(kiln.ArgumentError, "'a' .* make it static", jax.jit(self.lib.scale), self.x, 1)
        self.assertRaisesRegex(kiln.ArgumentError, "'total' is a numpy", self.lib.bump, self.x[0], np.ones(5, "f4"))

    def test_a_fault_has_its_place(self):
        with self.assertRaisesRegex((jax.errors.JaxRuntimeError, kiln.Fault), r"source\.tile:12:"):
            self.lib.gather(self.x[0], jnp.array([5])).block_until_ready()
            kiln.synchronize()

    def test_numpy_has_bf16_from_the_same_package_as_jax(self):
        x = np.asarray(self.x).astype(jnp.bfloat16)
        assert_array_equal(self.lib.scale(x, 2), x + x, strict=True)


if __name__ == "__main__":
    unittest.main()
