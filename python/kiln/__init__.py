"""Kiln's kernels on NumPy, PyTorch, JAX and CuPy arrays.

lib = kiln.load("softmax.tile")
y = lib.softmax(x)
"""

from kiln._errors import ArgumentError, CompileError, CompileWarning, DeviceError, Error, Fault
from kiln._kernel import Kernel
from kiln._library import Library, compile, load, synchronize

__all__ = [
    "ArgumentError",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "Error",
    "Fault",
    "Kernel",
    "Library",
    "compile",
    "load",
    "synchronize",
]
