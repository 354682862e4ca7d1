"""Calls what `kiln build --shared` makes, as a C program would. One build serves many calls, with any strides."""

import ctypes
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from command import HAS_STAND_IN
from harness import KILN, TARGETS, KilnError, kiln
from numpy.typing import NDArray

DEVICES = {"cuda": 1, "metal": 2, "cpu": 3}
COMPILED_TARGETS = [target for target in TARGETS if target in DEVICES and not (target == "metal" and HAS_STAND_IN)]


def load_stand_in() -> ctypes.CDLL:
    """libkiln takes it for Metal from then on."""
    return ctypes.CDLL(str(KILN.parents[1] / "lib/libkiln_stand_in.so"), ctypes.RTLD_GLOBAL)


class SharedLibrary:
    """A context manager. Memory from `allocate` and `upload` lasts until `free_all`, or the end."""

    def __init__(self, program: str | Path, target: str, *flags: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if isinstance(program, str):
                Path(folder, "test.tile").write_text(program, encoding="utf-8")
                program = Path(folder, "test.tile")
            process = kiln("build", program, "--target", target, "--shared", *flags, "-o", Path(folder, "kernels"))
            if process.returncode:
                raise KilnError(process)
            self.dll = ctypes.CDLL(str(Path(folder, "libkernels.so")))
        if target == "metal" and HAS_STAND_IN:
            load_stand_in()
        self.dll.kiln_error.restype = ctypes.c_char_p
        self.stream = ctypes.c_void_p()
        self.blocks: list[int] = []
        self.check(self.dll.kiln_open(DEVICES[target], 0, ctypes.byref(self.stream)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.free_all()
        self.dll.kiln_close(self.stream)

    def check(self, status: int) -> None:
        if status:
            raise RuntimeError(self.dll.kiln_error(self.stream).decode())

    def call(self, function: str, *arguments: object) -> None:
        """The stream is passed first. An int is an address or an int64_t, and a float is a float."""
        in_c = (
            ctypes.c_int64(x) if isinstance(x, int) else ctypes.c_float(x) if isinstance(x, float) else x
            for x in arguments
        )
        self.check(getattr(self.dll, function)(self.stream, *in_c))

    def allocate(self, size: int) -> int:
        address = ctypes.c_uint64()
        self.call("kiln_alloc", size, ctypes.byref(address))
        self.blocks.append(address.value)
        return address.value

    def free_all(self) -> None:
        while self.blocks:
            self.call("kiln_free", self.blocks.pop())

    def write(self, address: int, array: NDArray[Any]) -> None:
        array = np.ascontiguousarray(array)
        self.call("kiln_upload", address, array.ctypes.data, array.nbytes)

    def upload(self, array: NDArray[Any], offset_elements: int = 0) -> int:
        address = self.allocate(array.nbytes + offset_elements * array.itemsize) + offset_elements * array.itemsize
        self.write(address, array)
        return address

    def download(self, address: int, like: NDArray[Any]) -> NDArray[Any]:
        array = np.empty(like.shape, like.dtype)
        self.call("kiln_download", array.ctypes.data, address, array.nbytes)
        return array
