"""Unpacks tar and zip archives: as plain files, inside one folder, and to a size that their own bounds."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import IO, Any

_FREE_BYTES, _MOST_EXPANSION = 32 << 20, 200  # Cora's text, nearly all zeros, expands about 50 times.
_ENTRY_BYTES = 8 << 10  # What a file or a folder counts for, beside its contents.
_MOST_DEPTH = 64
_DECOMPRESSORS: dict[bytes, Callable] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


def unpack(archive: Path, folder: Path) -> None:
    """Writes the archive's files into `folder`, or raises a `ValueError` that names it."""
    try:
        with archive.open("rb") as file:
            start, size = file.read(3), archive.stat().st_size
        if start in (b"PK\3", b"PK\5"):
            with zipfile.ZipFile(archive) as zipped:
                checked_zip_size(zipped, size)
                zipped.extractall(folder)  # This strips ".." and roots from names, and makes no links.
        else:
            with _DECOMPRESSORS.get(start, open)(archive, "rb") as stream:
                _unpack_tar(stream, folder.resolve(), _Allowance(size))
    except (ValueError, *_DAMAGED) as error:
        raise ValueError(f"Cannot unpack {archive}: {error}") from None


def checked_zip_size(zipped: zipfile.ZipFile, archive_size: int) -> int:
    """The size of all members, having checked it. zipfile reads no more than a member claims."""
    allowance = _Allowance(archive_size)
    for member in zipped.infolist():
        # With the other methods, zipfile expands all that it has read before it looks at the size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is compressed by another method than zip's usual Deflate")
        allowance.admit(member.filename, member.file_size)
    return sum(member.file_size for member in zipped.infolist())


class _Allowance:
    """How much an archive may expand to."""

    def __init__(self, archive_size: int) -> None:
        self.most = _FREE_BYTES + _MOST_EXPANSION * archive_size
        self.used = 0
        self.entries: set[PurePath] = set()

    def admit(self, name: str, size: int) -> None:
        path = PurePath(name)
        if len(path.parts) > _MOST_DEPTH:
            raise ValueError(f"it has folders nested more than {_MOST_DEPTH} deep")
        new_folders = set(path.parents) - self.entries
        self.entries |= new_folders
        self.used += size + _ENTRY_BYTES * (1 + len(new_folders))
        self.check(self.used)

    def check(self, size: int) -> None:
        if size > self.most:
            raise ValueError(
                f"it expands to more than {self.most:,} bytes, the limit for an archive of its size"
            )


class _BoundedStream:
    """tarfile reads long names, and skips members, at whatever length their headers claim."""

    def __init__(self, stream: IO[bytes], allowance: _Allowance) -> None:
        self.stream, self.allowance, self.tell = stream, allowance, stream.tell

    def read(self, size: int) -> bytes:
        self.allowance.check(self.tell() + size)
        return self.stream.read(size) if size >= 0 else b""

    def seek(self, position: int) -> int:
        self.allowance.check(position)
        return self.stream.seek(position)


def _unpack_tar(stream: IO[bytes], folder: Path, allowance: _Allowance) -> None:
    """Writes plain files only, so no link can lead out. Debian 12's Python lacks tarfile's own filters."""
    bounded: Any = _BoundedStream(stream, allowance)
    try:
        tar = tarfile.TarFile(fileobj=bounded)
    except tarfile.ReadError:
        raise ValueError("it is neither a folder nor a complete tar or zip archive.") from None
    links = {}
    for member in tar:
        allowance.admit(member.name, max(member.size, 0))
        target = (folder / member.name).resolve()
        if not target.is_relative_to(folder):
            raise ValueError(f"{member.name} would lie outside the archive's folder")
        if member.issym() or member.islnk():
            links[target] = ((target.parent if member.issym() else folder) / member.linkname).resolve()
        elif member.isdir():
            target.mkdir(parents=True, exist_ok=True)
        elif content := tar.extractfile(member):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                shutil.copyfileobj(content, file)
    # tarfile may take damage for the archive's end. Reading on tests the checksum.
    while bounded.read(1 << 20):
        pass
    _copy_linked_files(links, folder, allowance)


def _copy_linked_files(links: dict[Path, Path], folder: Path, allowance: _Allowance) -> None:
    """A link to a file becomes a copy of it. One to a folder is left out."""
    for link, source in links.items():
        for _ in range(_MOST_DEPTH):
            source = links.get(source, source)
        name = str(link.relative_to(folder))
        if not source.is_relative_to(folder) or not source.exists():
            raise ValueError(f"{name} links to a file outside the archive")
        if source.is_file() and source != link:
            allowance.admit(name, source.stat().st_size)
            link.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, link)
