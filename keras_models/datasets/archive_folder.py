"""The folder that an archive is unpacked into: plain files only, none outside it, and of bounded size."""

import filecmp
import shutil
import tempfile
from pathlib import Path, PurePath
from typing import IO

_FREE_BYTES, _MAX_EXPANSION = 32 << 20, 200  # Cora's text, nearly all zeros, expands about 50 times.
_ENTRY_BYTES = 8 << 10  # What a file or a folder counts for, beside its contents.
_MAX_DEPTH = 64


class Allowance:
    """How much an archive may expand to."""

    def __init__(self, archive_size: int) -> None:
        self.limit = _FREE_BYTES + _MAX_EXPANSION * archive_size
        self.used = 0
        self.entries: set[PurePath] = set()

    def admit(self, name: str, size: int) -> None:
        path = PurePath(name)
        if len(path.parts) > _MAX_DEPTH:
            raise ValueError(f"it has folders nested more than {_MAX_DEPTH} deep")
        new_folders = set(path.parents) - self.entries
        self.entries |= new_folders
        self.used += size + _ENTRY_BYTES * (1 + len(new_folders))
        self.check(self.used)

    def check(self, size: int) -> None:
        if size > self.limit:
            raise ValueError(
                f"it expands to more than {self.limit:,} bytes, the limit for an archive of its size"
            )


class ArchiveFolder:
    """Makes no links, so that none can lead out. Debian 12's Python lacks tarfile's own filters."""

    def __init__(self, root: Path, allowance: Allowance) -> None:
        self.root, self.allowance = root.resolve(), allowance
        self._links: list[tuple[Path, Path]] = []

    def add_folder(self, name: str) -> None:
        self._admit(name, 0).mkdir(parents=True, exist_ok=True)

    def add_file(self, name: str, size: int, content: IO[bytes]) -> None:
        """A name may repeat only with the same content."""
        path = self._admit(name, size)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            return
        with tempfile.NamedTemporaryFile() as repeat:
            shutil.copyfileobj(content, repeat)
            repeat.flush()
            if not filecmp.cmp(path, repeat.name, shallow=False):
                raise ValueError(f"it holds two different files named {path.relative_to(self.root)}")

    def add_link(self, name: str, source: str, symbolic: bool) -> None:
        """A symbolic link's `source` is relative to the link, and a hard link's to the root."""
        path = self._admit(name, 0)
        self._links.append((path, ((path.parent if symbolic else self.root) / source).resolve()))

    def copy_linked_files(self) -> None:
        """Call it last. A link to a file becomes a copy of it, and one to a folder is left out."""
        sources = dict(self._links)
        for link, source in self._links:
            for _ in range(_MAX_DEPTH):
                source = sources.get(source, source)
            name = str(link.relative_to(self.root))
            if not source.is_relative_to(self.root) or not source.exists():
                raise ValueError(f"{name} links to a file outside the archive")
            if source.is_file():
                with source.open("rb") as content:
                    self.add_file(name, source.stat().st_size, content)

    def _admit(self, name: str, size: int) -> Path:
        self.allowance.admit(name, size)
        path = (self.root / name).resolve()
        if not path.is_relative_to(self.root):
            raise ValueError(f"{name} would lie outside the archive's folder")
        return path
