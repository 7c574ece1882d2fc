"""Unpacks tar and zip archives, and refuses those that are damaged or would lose a file."""

import bz2
import gzip
import lzma
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from keras_models.datasets.archive_folder import Allowance, ArchiveFolder

_DECOMPRESSORS: dict[bytes, Callable] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)

_ZIP_DIRECTORY_ENTRY = b"PK\1\2"
_ZIP_UTF8_FLAG = 0x800
_ZIP_UNICODE_PATH = 0x7075  # The id of Info-ZIP's extra field.
_MAX_LINK_BYTES = 4096  # Linux's PATH_MAX.


def unpack(archive: Path, folder: Path) -> None:
    """Writes the archive's files into `folder`, or raises a `ValueError` that names it."""
    try:
        with archive.open("rb") as file:
            start, size = file.read(3), archive.stat().st_size
        destination = ArchiveFolder(folder, Allowance(size))
        if start in (b"PK\3", b"PK\5"):
            with zipfile.ZipFile(archive) as zipped:
                checked_zip_size(zipped, size)
                _check_zip_directory(zipped.infolist(), is_empty=start == b"PK\5")
                _unpack_zip(zipped, destination)
        else:
            with _DECOMPRESSORS.get(start, open)(archive, "rb") as stream:
                _unpack_tar(_BoundedStream(stream, destination.allowance), destination)
        destination.copy_linked_files()
    except (ValueError, *_DAMAGED) as error:
        raise ValueError(f"Cannot unpack {archive}: {str(error) or 'it is cut short'}") from None


def checked_zip_size(zipped: zipfile.ZipFile, archive_size: int) -> int:
    """The size of all members, having checked it. zipfile reads no more than a member claims."""
    allowance = Allowance(archive_size)
    for member in zipped.infolist():
        # With the other methods, zipfile expands all that it has read before it looks at the size.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{member.filename} is compressed by another method than zip's usual Deflate")
        allowance.admit(member.filename, member.file_size)
    return sum(member.file_size for member in zipped.infolist())


def _check_zip_directory(members: list[zipfile.ZipInfo], is_empty: bool) -> None:
    """A zip's directory has no checksum, and zipfile does not count its entries.

    A wrong length makes an entry swallow the next ones. In a zip that is cut short, zipfile may
    find the directory of another zip inside it.
    """
    lists_the_first = is_empty or any(member.header_offset == 0 for member in members)
    if not lists_the_first or any(_ZIP_DIRECTORY_ENTRY in m.extra + m.comment for m in members):
        raise ValueError("it is damaged: its directory does not list all its files")


def _unpack_zip(zipped: zipfile.ZipFile, destination: ArchiveFolder) -> None:
    for member in zipped.infolist():
        parts = _zip_name(member).replace("\\", "/").split("/")
        name = "/".join(part for part in parts if part not in ("", ".", ".."))
        with zipped.open(member) as content:  # Also for a folder, since it checks the name's second copy.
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
    """tarfile reads long names, and skips members, at whatever length their headers claim."""

    def __init__(self, stream: IO[bytes], allowance: Allowance) -> None:
        self.stream, self.allowance, self.tell = stream, allowance, stream.tell
        self.last_read = b""

    def read(self, size: int) -> bytes:
        self.allowance.check(self.tell() + size)
        self.last_read = self.stream.read(size) if size >= 0 else b""
        return self.last_read

    def seek(self, position: int) -> int:
        self.allowance.check(position)
        return self.stream.seek(position)


def _unpack_tar(stream: Any, destination: ArchiveFolder) -> None:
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
            destination.allowance.admit(member.name, 0)
    _check_tar_end(stream, tar.offset)


def _check_tar_end(stream: _BoundedStream, end: int) -> None:
    """tarfile takes any header that it cannot read for the end. The true end is zeros, and nothing after.

    Reading to the last byte also verifies a compressed stream's checksum.
    """
    chunk = stream.last_read
    while chunk:
        if chunk.count(0) < len(chunk):
            raise ValueError(f"it is damaged: the tar header at byte {end:,} cannot be read")
        chunk = stream.read(1 << 20)
    size = stream.tell()
    if size - end < tarfile.BLOCKSIZE:
        raise ValueError("it is cut short: the tar's end-of-archive blocks are missing")
    # Two blocks mark the end, and more fill the last record, whose size is tar's default or a power of two.
    if size - end >= 2 * tarfile.BLOCKSIZE + max(tarfile.RECORDSIZE, size & -size):
        raise ValueError(
            f"it holds only zeros from byte {end:,} on, as an unfinished download does. "
            "If it is complete, unpack it first"
        )
