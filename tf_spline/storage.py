"""Atomic writes, content digests, and reading `.npz` and zip files safely."""

import contextlib
import hashlib
import io
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_FREE_BYTES, _MAX_EXPANSION = 32 << 20, 200  # Cora's text, nearly all zeros, expands about 50 times.


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path for a file or a folder, which is synced to disk and then renamed to `path`.

    If the block fails, `path` stays as it was. Several processes may write the same file at once.
    """
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as folder:
        draft = Path(folder) / path.name
        yield draft
        for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
            with file.open("rb") as stream:
                os.fsync(stream.fileno())
        draft.replace(path)


def digest(*values: Any) -> str:
    """Returns the SHA-256, in hexadecimal, of the content of bytes, arrays, text and numbers.

    They may be nested in iterables, mappings and objects' attributes.
    """
    total = hashlib.sha256()
    for content in _contents(values):
        total.update(content)
    return total.hexdigest()


def _contents(value: Any) -> Iterator[Any]:
    if isinstance(value, bytes | np.ndarray):
        yield value if isinstance(value, bytes) else np.ascontiguousarray(value)
    elif isinstance(value, Iterable) and not isinstance(value, str):
        for each in value.items() if isinstance(value, Mapping) else value:
            yield from _contents(each)
    elif hasattr(value, "__dict__"):
        yield from _contents(vars(value))
    else:
        yield repr(value).encode()


def read_npz(file: Path | io.BytesIO) -> dict[str, np.ndarray]:
    """Returns the arrays of an `.npz` file. A damaged file, a zip bomb or a pickle raises `ValueError`."""
    size = file.stat().st_size if isinstance(file, Path) else file.getbuffer().nbytes
    try:
        with zipfile.ZipFile(file) as archive:
            check_zip(archive, size)
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name), allow_pickle=False)
                for name in archive.namelist()
            }
    except (EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(str(error) or "it is truncated") from None


def check_zip(archive: zipfile.ZipFile, archive_size: int) -> None:
    """Refuses a zip bomb. zipfile reads no more of a member than its declared size."""
    for member in archive.infolist():
        # With the other methods, zipfile expands all that it has read before it looks at the size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is compressed by another method than zip's usual Deflate")
    check_expansion(sum(member.file_size for member in archive.infolist()), archive_size)


def expansion_limit(archive_size: int) -> int:
    """Returns the most bytes that an archive of this size may plausibly expand to."""
    return _FREE_BYTES + _MAX_EXPANSION * archive_size


def check_expansion(size: int, archive_size: int) -> None:
    """Refuses `size` bytes as the content of an archive that is too small to hold them plausibly."""
    if size > (limit := expansion_limit(archive_size)):
        raise ValueError(f"it expands to more than {limit:,} bytes, the limit for an archive of its size")
