"""Files that are whole even after a power cut, and digests that tell whether data is still the same."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def write_whole(file: Path, content: bytes) -> None:
    """At any moment, `file` holds either what it held before or all of `content`."""
    draft = file.with_suffix(".draft")
    draft.write_bytes(content)
    publish(draft, file)


def publish(draft: Path, final: Path) -> None:
    """Renames a file or a folder, once all of it has reached the disk."""
    for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with path.open("rb") as stream:
            os.fsync(stream.fileno())
    draft.replace(final)


def digest(parts: Iterable[Any]) -> str:
    """Of bytes and NumPy arrays, in this order."""
    return hashlib.sha256(
        b"".join(hashlib.sha256(memoryview(part).tobytes()).digest() for part in parts)
    ).hexdigest()
