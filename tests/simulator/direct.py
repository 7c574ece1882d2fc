"""Runs single kernels on NumPy arrays, without TensorFlow or any host code."""

import ctypes
import re

import numpy as np


class Fault(Exception):
    pass


class _LaunchShape(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint32) for name in ("blocks", "threads", "shared"))


class Module:
    def __init__(self, simulator, ptx):
        self.ptx = ptx
        self._text = ptx.encode()
        self._simulate = ctypes.CDLL(str(simulator.folder / "direct.so")).simulate
        self._simulate.restype = ctypes.c_char_p

    def kernels(self):
        return kernels_in(self.ptx)

    def decode(self, kernel):
        self.run(kernel, blocks=0)

    def run(self, kernel, *arrays, blocks=1, threads=32, shared=0, reverse=False, sample=False):
        """The kernel takes a pointer to each array. Returns how many bytes it stored."""
        pointers = np.array([array.ctypes.data for array in arrays], np.uintp)
        sizes, stored = np.array([array.nbytes for array in arrays], np.uint64), ctypes.c_int64()
        launch = self._text, kernel.encode(), _LaunchShape(blocks, threads, shared), reverse, sample
        if fault := self._simulate(*launch, len(arrays), pointers.ctypes, sizes.ctypes, ctypes.byref(stored)):
            raise Fault(fault.decode())
        return stored.value


def kernels_in(ptx):
    """The mangled names of a module's kernels."""
    return re.findall(r"\.entry (\S+)\(", ptx)
