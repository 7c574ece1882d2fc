"""The pickles of the Planetoid files, read without running their code or trusting their sizes."""

import io
import math
import pickle
import pickletools
from collections.abc import Sequence
from typing import Any

import numpy as np

_MAX_VALUES = 2**27


def unpickle(content: bytes) -> np.ndarray | dict:
    """Returns a dense matrix, or a dict of lists. Anything else is a `ValueError`."""
    try:
        # Unlike the unpickler, genops does not trust declared lengths or memo indices.
        for opcode, index, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and (index or 0) > len(content):
                raise ValueError(f"it claims to hold {index:,} objects")
        value = _Unpickler(io.BytesIO(content), encoding="latin1").load()  # The files are from Python 2.
        if isinstance(value, _CsrMatrix):
            return value.dense()
        if isinstance(value, np.ndarray):
            check_shape(value.shape)
        elif not isinstance(value, dict):
            raise ValueError(f"it holds a {type(value).__name__}, not a matrix or a graph")
        elif sum(map(len, value.values())) > len(content):  # Many keys can share one list.
            raise ValueError("it lists more neighbours than it has bytes")
        return value
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(error) from None


def check_shape(shape: Sequence[int]) -> None:
    if math.prod(max(int(size), 1) for size in shape) > _MAX_VALUES:
        raise ValueError(f"it claims the shape {shape}, past the limit of {_MAX_VALUES:,} values")


class _CsrMatrix:
    """Receives the attributes of a pickled SciPy CSR matrix, whose C code would not check the indices."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    _shape: tuple[int, int]

    def dense(self) -> np.ndarray:
        check_shape(self._shape)
        lengths = np.diff(self.indptr)
        if lengths.sum(dtype=float) != len(self.indices):
            raise ValueError(f"its rows do not add up to its {len(self.indices):,} values")
        matrix = np.zeros(self._shape, np.float32)
        np.add.at(matrix, (np.repeat(np.arange(len(matrix)), lengths), self.indices), self.data)
        return matrix


class _Unpickler(pickle.Unpickler):
    """Builds arrays, lists and dicts, and refuses all else, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            ("numpy", "_reconstruct"): lambda *_: np.empty(0),  # The pickle then sets its state.
            ("numpy", "dtype"): _numeric_dtype,
            ("scipy", "csr_matrix"): _CsrMatrix,
            ("collections", "defaultdict"): lambda *_: {},
            # These are only ever arguments of the above.
            ("numpy", "ndarray"): None,
            ("__builtin__", "list"): None,
            ("builtins", "list"): None,
        }
        key = (module.partition(".")[0], name)
        if key not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which Planetoid data never needs")
        return allowed[key]


def _numeric_dtype(code: str, *_: Any) -> np.dtype:
    dtype = np.dtype(code, copy=True)
    if dtype.kind not in "biuf":
        raise pickle.UnpicklingError(f"it holds an array of dtype {dtype}, not of numbers")
    return dtype
