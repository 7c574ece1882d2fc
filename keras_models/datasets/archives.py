"""Unpacks tar and zip archives, and refuses damage, zip bombs and paths that lead outside."""

import bz2
import filecmp
import gzip
import lzma
import os
import shutil
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from tf_spline.storage import check_expansion, check_zip

_DECOMPRESSORS: dict[bytes, Callable] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)

_ZIP_DIRECTORY_ENTRY = b"PK\1\2"
_ZIP_UTF8_FLAG = 0x800
_ZIP_UNICODE_PATH = 0x7075  # The id of Info-ZIP's extra field.
_MAX_LINK_BYTES = 4096  # Linux's PATH_MAX.
_ENTRY_BYTES = 8 << 10  # What each file or folder adds to the unpacked size.
_MAX_DEPTH = 64


def unpack(archive: Path, folder: Path) -> None:
    """Writes the archive's files into `folder`, or raises a `ValueError` that names it."""
    try:
        with archive.open("rb") as file:
            magic = file.read(3)
        destination = _Destination(folder, archive.stat().st_size)
        if magic in (b"PK\3", b"PK\5"):
            with zipfile.ZipFile(archive) as zipped:
                check_zip(zipped, destination.archive_size)
                _check_zip_directory(zipped.infolist(), is_empty=magic == b"PK\5")
                _unpack_zip(zipped, destination)
        else:
            with _DECOMPRESSORS.get(magic, open)(archive, "rb") as stream:
                _unpack_tar(_BoundedStream(stream, destination.archive_size), destination)
        destination.copy_linked_files()
    except (ValueError, *_DAMAGED) as error:
        raise ValueError(f"Cannot unpack {archive}: {str(error) or 'it is truncated'}") from None


class _Destination:
    """The folder to unpack into. Links become copies, so that none can lead outside.

    This stands in for tarfile's extraction filters, which Debian 12's Python lacks.
    """

    def __init__(self, root: Path, archive_size: int) -> None:
        self.root, self.archive_size, self._size = root.resolve(), archive_size, 0
        self._folders: set[Path] = set()
        self._links: list[tuple[Path, Path]] = []

    def add_folder(self, name: str) -> None:
        self.reserve(name, 0).mkdir(parents=True, exist_ok=True)

    def add_file(self, name: str, size: int, content: IO[bytes]) -> None:
        """A name may repeat only with the same content."""
        path = self.reserve(name, size)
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
        path = self.reserve(name, 0)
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

    def reserve(self, name: str, size: int) -> Path:
        """Counts an entry towards the size limit, and returns its path."""
        parents = Path(name).parents
        if len(parents) > _MAX_DEPTH:
            raise ValueError(f"it has folders nested more than {_MAX_DEPTH} deep")
        self._size += size + _ENTRY_BYTES * (1 + len(set(parents) - self._folders))
        self._folders.update(parents)
        check_expansion(self._size, self.archive_size)
        if not (path := (self.root / name).resolve()).is_relative_to(self.root):
            raise ValueError(f"{name} would lie outside the archive's folder")
        return path


def _check_zip_directory(members: list[zipfile.ZipInfo], is_empty: bool) -> None:
    """A zip's central directory has no checksum, and zipfile does not count its entries.

    A wrong length makes an entry swallow the next ones. In a zip that is truncated, zipfile may
    find the directory of another zip inside it.
    """
    lists_the_first = is_empty or any(member.header_offset == 0 for member in members)
    if not lists_the_first or any(_ZIP_DIRECTORY_ENTRY in m.extra + m.comment for m in members):
        raise ValueError("it is damaged: its directory does not list all its files")


def _unpack_zip(zipped: zipfile.ZipFile, destination: _Destination) -> None:
    for member in zipped.infolist():
        parts = _zip_name(member).replace("\\", "/").split("/")
        name = "/".join(part for part in parts if part not in ("", ".", ".."))
        with zipped.open(member) as content:  # Also for a folder: this checks its local header.
            if not parts[-1] and not member.file_size:
                destination.add_folder(name)
            elif stat.S_ISLNK(member.external_attr >> 16):
                destination.add_link(name, os.fsdecode(content.read(_MAX_LINK_BYTES)), symbolic=True)
            else:
                destination.add_file(name, member.file_size, content)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """Without the UTF-8 flag, Linux and macOS still write UTF-8, and Windows its OEM code page."""
    if member.flag_bits & _ZIP_UTF8_FLAG:
        return member.orig_filename
    stored, extra = member.orig_filename.encode("cp437"), member.extra
    version_and_checksum = struct.pack("<BI", 1, zlib.crc32(stored))
    while len(extra) >= 4:
        field_id, length = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + length], extra[4 + length :]
        if field_id == _ZIP_UNICODE_PATH and field.startswith(version_and_checksum):
            stored = field.removeprefix(version_and_checksum) or stored
    try:
        return stored.decode()
    except UnicodeDecodeError:
        return stored.decode("cp850")  # Western Europe's. It has the accented letters of cp437 in place.


class _BoundedStream:
    """Limits reads and seeks, since tarfile trusts the declared sizes of long names and skipped members."""

    def __init__(self, stream: IO[bytes], archive_size: int) -> None:
        self.stream, self.archive_size, self.tell = stream, archive_size, stream.tell
        self.last_read = b""

    def read(self, size: int) -> bytes:
        check_expansion(self.tell() + size, self.archive_size)
        self.last_read = self.stream.read(size) if size >= 0 else b""
        return self.last_read

    def seek(self, position: int) -> int:
        check_expansion(position, self.archive_size)
        return self.stream.seek(position)


def _unpack_tar(stream: Any, destination: _Destination) -> None:
    try:
        tar = tarfile.TarFile(fileobj=stream)
    except tarfile.ReadError:
        raise ValueError("it is neither a folder nor a complete tar or zip archive.") from None
    for member in tar:
        if member.size < 0:
            raise ValueError(f"it is damaged: {member.name} has a negative size")
        if member.issym() or member.islnk():
            destination.add_link(member.name, member.linkname, member.issym())
        elif member.isdir():
            destination.add_folder(member.name)
        elif content := tar.extractfile(member):
            destination.add_file(member.name, member.size, content)
        else:  # A device or a pipe.
            destination.reserve(member.name, 0)
    _check_tar_end(stream, tar.offset)


def _check_tar_end(stream: _BoundedStream, end: int) -> None:
    """tarfile stops silently at an unreadable header, so check that only zeros follow the last member.

    Reading to the last byte also verifies a compressed stream's checksum.
    """
    chunk = stream.last_read
    while chunk:
        if chunk.count(0) < len(chunk):
            raise ValueError(f"it is damaged: the tar header at byte {end:,} cannot be read")
        chunk = stream.read(1 << 20)
    size = stream.tell()
    if size - end < tarfile.BLOCKSIZE:
        raise ValueError("it is truncated: the tar's end-of-archive blocks are missing")
    # Two blocks mark the end, and more fill the last record, whose size is tar's default or a power of two.
    if size - end >= 2 * tarfile.BLOCKSIZE + max(tarfile.RECORDSIZE, size & -size):
        raise ValueError(
            f"it holds only zeros from byte {end:,} on, as an unfinished download does. "
            "If it is complete, unpack it first"
        )
