"""Damaged archives, and the names that other systems write into them."""

import bz2
import contextlib
import gzip
import io
import lzma
import stat
import struct
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import pytest

from keras_models.datasets.archives import unpack

FILES = {"a/1.txt": b"one", "b/2.txt": b"", "c/3.txt": b"three" * 200}


@pytest.fixture
def unpacked(tmp_path):
    def unpacked(content):
        (tmp_path / "archive").write_bytes(content)
        with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
            unpack(tmp_path / "archive", Path(folder))
            files = [file for file in Path(folder).rglob("*") if file.is_file()]
            return {str(file.relative_to(folder)): file.read_bytes() for file in files}

    return unpacked


def tar_of(members, style=tarfile.GNU_FORMAT):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=style) as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 0.5  # The fraction needs a pax header.
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def zip_of(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as zipped:
        for name, content in members:
            zipped.writestr(name, content)
    return buffer.getvalue()


def flipped(content, at, bits=1):
    return content[:at] + bytes([content[at] ^ bits]) + content[at + 1 :]


TAR = tar_of(FILES.items())
END = 3072  # Of the last member.


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(("style", "end"), [(tarfile.GNU_FORMAT, END), (tarfile.PAX_FORMAT, END + 3 * 1024)])
def test_a_tar_cut_anywhere_is_refused(unpacked, compress, style, end):
    content = tar_of(FILES.items(), style)
    for length in range(0, end + 512, 128):
        with pytest.raises(ValueError, match="Cannot unpack"):
            unpacked(compress(content[:length]))
    assert unpacked(compress(content[: end + 512])) == FILES


@pytest.mark.parametrize("header", [1024, 1536])
def test_a_damaged_tar_header_is_refused(unpacked, header):
    damaged = [flipped(TAR, header + field) for field in (0, 130, 150, 156, 511)]
    for content in (*damaged, TAR[:header] + bytes(512) + TAR[header + 512 :]):
        with pytest.raises(ValueError, match=f"header at byte {header:,}"):
            unpacked(content)


def test_only_padding_may_follow_a_tar(unpacked):
    assert unpacked(TAR.ljust(2**16, b"\0")) == FILES
    with pytest.raises(ValueError, match="header at byte 3,072"):
        unpacked(TAR + TAR)
    with pytest.raises(ValueError, match="only zeros from byte 1,024"):
        unpacked(TAR[:1024].ljust(5 * len(TAR), b"\0"))


ARCHIVES = {
    "gzip": gzip.compress(TAR, mtime=0),
    "bzip2 in two streams": bz2.compress(TAR[:1024]) + bz2.compress(TAR[1024:]),
    "xz": lzma.compress(TAR, preset=0),
    "zip": zip_of(FILES.items(), zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_damage_is_refused_or_harmless(unpacked, name):
    content = ARCHIVES[name]
    assert unpacked(content) == FILES
    for length in range(len(content) - 1, 0, -20):
        with pytest.raises(ValueError, match="Cannot unpack"):
            unpacked(content[:length])
    for at in range(0, len(content), 1 if name == "zip" else 7):
        with contextlib.suppress(ValueError):
            assert unpacked(flipped(content, at, 0x80)) == FILES


def test_a_cut_zip_is_not_the_zip_inside_it(unpacked):
    content = zip_of([("inner.zip", ARCHIVES["zip"]), ("a.txt", b"text")])
    with pytest.raises(ValueError, match="does not list all its files"):
        unpacked(content[:-30])


def unicode_path(stored, name):
    field = struct.pack("<BI", 1, zlib.crc32(stored)) + name.encode()
    return struct.pack("<HHB", 0x5455, 1, 0) + struct.pack("<HH", 0x7075, len(field)) + field


@pytest.mark.parametrize(
    ("stored", "extra", "name"),
    [
        ("Käse/猫.txt".encode(), b"", "Käse/猫.txt"),
        ("Käse\\niño.txt".encode("cp437"), b"", "Käse/niño.txt"),
        ("Øl\\pão.txt".encode("cp850"), b"", "Øl/pão.txt"),
        ("кот\\1.txt".encode("cp866"), unicode_path("кот\\1.txt".encode("cp866"), "кот\\1.txt"), "кот/1.txt"),
        (b"renamed.txt", unicode_path(b"?.txt", "猫.txt"), "renamed.txt"),
        (b"\\..\\a\\1.txt", b"", "a/1.txt"),
    ],
    ids=["linux", "cp437", "cp850", "unicode-path", "stale-unicode-path", "root"],
)
def test_zip_names_without_the_utf8_flag(unpacked, stored, extra, name):
    member = zipfile.ZipInfo("X" * len(stored))
    member.extra = extra
    content = zip_of([("a\\", b""), (member, b"text"), ("é.txt", b"flagged")])
    assert unpacked(content.replace(member.filename.encode(), stored)) == {name: b"text", "é.txt": b"flagged"}


def test_a_link_in_a_zip_becomes_a_copy(unpacked):
    link = zipfile.ZipInfo("b/link")
    link.external_attr = stat.S_IFLNK << 16
    assert unpacked(zip_of([(link, b"../a"), ("a", b"text")])) == {"a": b"text", "b/link": b"text"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("pack", "name"),
    [(tar_of, "a/1"), (tar_of, "./a//1"), (zip_of, "a/1"), (zip_of, "a\\1"), (zip_of, "../a/1")],
)
def test_two_members_of_one_name_must_be_identical(unpacked, pack, name):
    assert unpacked(pack([("a/1", b"one"), (name, b"one")])) == {"a/1": b"one"}
    with pytest.raises(ValueError, match="two different files named a/1"):
        unpacked(pack([("a/1", b"one"), (name, b"two")]))


def test_a_link_replaces_no_file(unpacked):
    link = tarfile.TarInfo("a/1.txt")
    link.type, link.linkname = tarfile.LNKTYPE, "b/2.txt"
    with pytest.raises(ValueError, match=r"two different files named a/1\.txt"):
        unpacked(link.tobuf() + TAR)
