"""A glTF or GLB file as pygltflib parses it, and its accessors as arrays."""

import base64
import urllib.parse
from pathlib import Path
from typing import Any

import numpy as np

from tf_spline.extras import needs_extra
from tf_spline.io import bounded
from tf_spline.io.mesh_elements import MAX_FILE_BYTES, library_errors
from tf_spline.storage import check_expansion

_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT2": 4, "MAT3": 9, "MAT4": 16}
# Required extensions that only concern the look, or that `accessor` handles.
_HARMLESS_EXTENSIONS = ("texture", "materials", "lights", "KHR_mesh_quantization")


class Document:
    """Reads buffers when they are needed, and only from the model's own folder.

    Attributes:
        gltf: the `pygltflib.GLTF2`.
    """

    def __init__(self, path: Path) -> None:
        with needs_extra("mesh"):
            from pygltflib import GLTF2

        content = path.read_bytes()
        is_binary, declared = content.startswith(b"glTF"), int.from_bytes(content[8:12], "little")
        if is_binary and declared > len(content):
            raise ValueError(f"the header promises {declared} bytes, but the file has {len(content)}")
        with library_errors("glTF"):
            self.gltf = GLTF2.load_from_bytes(content) if is_binary else GLTF2.gltf_from_json(content)
            for name in self.gltf.extensionsRequired or ():
                if not any(word in name for word in _HARMLESS_EXTENSIONS):
                    raise ValueError(f"it needs the extension {name}; export it without that")
        self._folder = path.parent.resolve()
        self._buffers: dict[str | Path, bytes] = {}
        self._stored_bytes, self._decoded_bytes = len(content), 0

    def accessor(self, number: int) -> np.ndarray:
        """Returns `[count, width]` values. Each call counts against the limit on expansion."""
        accessor = item(self.gltf.accessors, number)
        dtype, shape = np.dtype(_DTYPES[accessor.componentType]), (accessor.count, _WIDTHS[accessor.type])
        stored = None if accessor.bufferView is None else self._view(accessor, dtype, shape)
        if stored is None and accessor.sparse is None:
            raise ValueError(f"accessor {number} has no data")
        self._decoded_bytes += shape[0] * shape[1] * dtype.itemsize
        check_expansion(self._decoded_bytes, self._stored_bytes)  # A mesh may have any number of instances.
        values = np.zeros(shape, dtype) if stored is None else stored.copy()
        if sparse := accessor.sparse:
            rows = self._view(
                sparse.indices, np.dtype(_DTYPES[sparse.indices.componentType]), (sparse.count, 1)
            )
            values[rows[:, 0]] = self._view(sparse.values, dtype, (sparse.count, shape[1]))
        return np.maximum(values / np.iinfo(dtype).max, -1) if accessor.normalized else values

    def _view(self, source: Any, dtype: np.dtype, shape: tuple[int, int]) -> np.ndarray:
        view = item(self.gltf.bufferViews, source.bufferView)
        start, offset, row_bytes = view.byteOffset or 0, source.byteOffset or 0, shape[1] * dtype.itemsize
        data, stride = (
            memoryview(self._buffer(view.buffer))[start:][: view.byteLength],
            view.byteStride or row_bytes,
        )
        if min(start, offset, stride - row_bytes) < 0 or offset + (shape[0] - 1) * stride + row_bytes > len(
            data
        ):
            raise ValueError(f"buffer view {source.bufferView} does not hold the {shape[0]} rows declared")
        return np.ndarray(shape, dtype, data, offset, (stride, dtype.itemsize))

    def _buffer(self, number: int) -> bytes:
        uri = item(self.gltf.buffers, number).uri
        if uri is None:
            return self.gltf.binary_blob() or b""
        source = uri if uri.startswith("data:") else self._local_file(uri)
        if source not in self._buffers:
            if isinstance(source, Path):
                self._buffers[source] = bounded.read_bytes(source, MAX_FILE_BYTES)
                self._stored_bytes += len(self._buffers[source])
            else:
                self._buffers[source] = base64.b64decode(uri.partition(",")[2])
        return self._buffers[source]

    def _local_file(self, uri: str) -> Path:
        file = (self._folder / urllib.parse.unquote(uri)).resolve()
        if urllib.parse.urlsplit(uri).scheme or not file.is_relative_to(self._folder):
            raise ValueError(f"its buffer {uri[:80]!r} is outside the model's folder")
        if not file.is_file():
            raise ValueError(f"its buffer {uri[:80]!r} is missing")
        return file


def item(items: list[Any], number: int) -> Any:
    if number not in range(len(items)):
        raise ValueError(f"it refers to item {number!r} of a list of {len(items)}")
    return items[number]
