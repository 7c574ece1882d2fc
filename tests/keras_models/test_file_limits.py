"""The limits of the file readers in docs/limits.md: false headers, and files that expand without bound."""

import bz2
import gzip
import io
import pickle
import struct
import tarfile
import zipfile
import zlib

import nibabel
import numpy as np
import openpyxl
import pytest
import scipy.sparse

from keras_models.datasets.archives import unpack
from keras_models.datasets.cora import read_cora
from keras_models.datasets.images import read_image
from keras_models.datasets.mnist import read_idx
from keras_models.datasets.pickles import unpickle
from keras_models.prediction import _stored_graph
from keras_models.tables.sheet import read_sheet
from tests.support.capped import assert_refused, capped
from tests.support.graph_samples import citation_data, write_linqs
from tf_spline.data.graph_cache import read_graphs
from tf_spline.io import read_mesh, read_volume

# Both formats allow streams to be joined. These hold 1 GiB and 16 GiB of zeros.
GZIP_ZEROS, BZIP2_ZEROS = gzip.compress(bytes(2**22)) * 2**8, bz2.compress(bytes(2**22)) * 2**12
TAR_END = bytes(1024)


@pytest.fixture
def write(tmp_path):
    def write(name, content, size=None):
        with (tmp_path / name).open("wb") as file:
            file.write(content)
            file.truncate(size)  # The hole takes no room.
        return tmp_path / name

    return write


def tar_entry(name, kind=tarfile.REGTYPE, size=0, link=""):
    member = tarfile.TarInfo(name)
    member.type, member.size, member.linkname = kind, size, link
    return member.tobuf(tarfile.GNU_FORMAT)


def zip_of(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as zipped:
        for name, content in members.items():
            zipped.writestr(name, content)
    return buffer.getvalue()


def claiming(size, zipped):
    """With this size for the last member."""
    at = zipped.rindex(b"PK\1\2") + 24
    return zipped[:at] + struct.pack("<I", size) + zipped[at + 4 :]


def many_links():
    links = b"".join(tar_entry(f"{i}", tarfile.LNKTYPE, link="a") for i in range(1000))
    return gzip.compress(tar_entry("a", size=2**22) + bytes(2**22) + links + TAR_END)


ARCHIVES = {
    "one large file": lambda: gzip.compress(tar_entry("a", size=2**30)) + GZIP_ZEROS,
    "a long name": lambda: gzip.compress(tar_entry("a", tarfile.GNUTYPE_LONGNAME, 2**30)) + GZIP_ZEROS,
    "zeros past the end": lambda: bz2.compress(tar_entry("a")) + BZIP2_ZEROS[: len(BZIP2_ZEROS) // 8],
    "many links": many_links,
    "many folders": lambda: gzip.compress(b"".join(tar_entry(f"{i}" + "/a" * 40) for i in range(1000))),
    "deep folders": lambda: tar_entry("a/" * 1500 + "a"),
    "a large zip": lambda: claiming(2**32 - 2, zip_of({"a": "text"})),
    "a zip that claims too little": lambda: claiming(9, zip_of({"a": bytes(2**24)})),
    "bzip2 in a zip": lambda: zip_of({"a": "text"}, zipfile.ZIP_BZIP2),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archives(write, tmp_path, name):
    (folder := tmp_path / "unpacked").mkdir()
    cause = {"deep folders": "nested", "a zip that claims too little": "CRC", "bzip2 in a zip": "Deflate"}
    assert_refused(cause.get(name, "expands to more"), unpack, write("archive", ARCHIVES[name]()), folder)


def test_links_within_an_archive_become_files(write, tmp_path):
    entries = [
        tar_entry("b/early", tarfile.SYMTYPE, link="../hard"),
        tar_entry("a/file", size=4) + b"text".ljust(512, b"\0"),
        tar_entry("hard", tarfile.LNKTYPE, link="a/file"),
        tar_entry("folder", tarfile.SYMTYPE, link="a"),
    ]
    unpack(write("a.tar", b"".join(entries) + TAR_END), folder := tmp_path / "unpacked")
    files = {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("*") if f.is_file()}
    assert files == dict.fromkeys(["a/file", "b/early", "hard"], "text")
    assert not any(file.is_symlink() for file in folder.rglob("*"))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("link", ["../private", "{}/private", "a", "missing"])
def test_links_out_of_an_archive_are_refused(write, tmp_path, kind, link):
    write("private", b"text")
    archive = write("a.tar", tar_entry("a", kind, link=link.format(tmp_path)) + TAR_END)
    assert_refused("outside the archive", unpack, archive, tmp_path / "unpacked")


def ply(elements, body):
    return f"ply\nformat binary_little_endian 1.0\n{elements}end_header\n".encode() + body


@pytest.mark.parametrize(
    ("name", "content", "size", "message"),
    [
        ("a.obj", b"v 0 0 0\n", 2**30 + 1, "the limit is 1,073,741,824"),
        ("a.off", b"OFF\n2000000000 2000000000 0\n0 0 0\n", None, "promises"),
        ("a.off", b"OFF BINARY\n" + struct.pack(">3i", 2**31 - 1, 1, 0), None, "promises"),
        ("a.ply", ply("element vertex 2000000000\nproperty float x\n", b"text"), None, "promises"),
        ("a.ply", ply("element a 500000\n" + "property list int int a\n" * 999, b""), 10**6, "promises"),
        ("a.ply", ply("element a 1\nproperty list uint double a\n", b"\xff" * 12), None, "promises"),
    ],
    ids=range(6),
)
def test_meshes(write, name, content, size, message):
    assert_refused(message, read_mesh, write(name, content, size))


def nifti(**fields):
    header = nibabel.Nifti1Image(np.zeros((4, 4, 4), np.int16), np.eye(4)).header
    for name, value in ({"vox_offset": 352} | fields).items():
        header[name] = value
    return header.binaryblock


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("a.nii.gz", nifti(), "holds more than"),
        ("a.nii.gz", nifti(vox_offset=2**40) + struct.pack("<3i", 1, 2**30, 0), "holds more than"),
        ("a.nii.gz", nifti(dim=[3, 1025, 1024, 1024, 1, 1, 1, 1]), "absurd size"),
        ("a.nii.gz", nifti(dim=[4, 4, 4, 4, 30000, 1, 1, 1]), "series"),
        ("a.hdr.gz", nifti(magic=b"ni1"), "holds more than"),
        ("a.mgz", struct.pack(">6i", 1, *[2**20] * 3, 1, 3), "absurd size"),
    ],
    ids=range(6),
)
def test_volumes(write, name, start, message):
    assert_refused(message, read_volume, write(name, gzip.compress(start) + GZIP_ZEROS))


def test_the_sidecar_of_a_volume(write, tmp_path):
    nibabel.AnalyzeImage(np.zeros((4, 4, 4), np.int16), np.eye(4)).to_filename(tmp_path / "a.img")
    write("a.mat", b"", 2**20)
    assert_refused("a.mat holds more than", read_volume, tmp_path / "a.img")


@pytest.mark.parametrize(
    ("count", "rest", "message"),
    [(2**32 - 1, GZIP_ZEROS, "past the limit"), (1, GZIP_ZEROS, "holds more"), (10**6, b"", "truncated")],
    ids=range(3),
)
def test_idx_files(write, count, rest, message):
    file = write("a.gz", gzip.compress(struct.pack(">4I", 0x803, count, 28, 28)) + rest)
    assert_refused(message, read_idx, file, 3)


def sparse_rows(**changes):
    matrix = scipy.sparse.csr_matrix(np.eye(2))
    vars(matrix).update(changes)
    return pickle.dumps(matrix, 4)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (sparse_rows(_shape=(2, 2**28)), "past the limit"),
        (sparse_rows(indptr=np.array([0, 1, 2**31])), "do not add up"),
        (pickle.dumps(np.zeros((2**40, 0)), 4), "past the limit"),
        (pickle.dumps(dict.fromkeys(range(30_000), [0] * 30_000), 4), "more neighbours"),
        (b"Nr" + struct.pack("<I", 2**28) + b".", "268,435,456 objects"),
        (b"\x8e" + struct.pack("<Q", 2**40), "expected 1099511627776 bytes"),
    ],
    ids=range(6),
)
def test_planetoid_pickles(content, message):
    assert_refused(message, unpickle, content)


def test_cora_as_text(write, tmp_path):
    x, labels, citations = citation_data(2000)
    content = write_linqs(tmp_path, x, labels, citations) / "cora.content"
    content.write_text(content.read_text().replace("Theory", "T" * 10**6, 1))
    with capped():
        assert len(read_cora(tmp_path)[1]) == 4
    write("cora.content", b"", 2**28 + 1)
    assert_refused("cora.content.*the limit is", read_cora, tmp_path)


def test_images(write):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">2I5B", 13_400, 13_400, 8, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(bytes(9)))
    assert_refused("a.png.*limit of 178956970 pixels", read_image, write("a.png", png), 8)


def workbook(rows, prologue=""):
    openpyxl.Workbook().save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as zipped:
        members = {name: zipped.read(name) for name in zipped.namelist()}
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'{prologue}<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData></worksheet>'
    return zip_of(members | {"xl/worksheets/sheet1.xml": sheet})


ENTITIES = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(10))
TABLES = {
    "the limit is 67,108,864": lambda: ("a.csv", b"id\n", 2**26 + 1),
    "spans more than": lambda: ("a.csv", b"id" + b"," * 10_000 + b"\n7" * 10_000),
    "expands to more than": lambda: ("a.xlsx", claiming(2**31, workbook(""))),
    "past row 1,048,576": lambda: ("a.xlsx", workbook('<row r="2000000000"><c><v>1</v></c></row>')),
    "16,777,216 cells": lambda: ("a.xlsx", workbook('<row><c r="XFD1"><v>1</v></c></row>' * 10_000)),
    "amplification": lambda: ("a.xlsx", workbook("&e10;", f'<!DOCTYPE a [<!ENTITY e0 "text">{ENTITIES}]>')),
}


@pytest.mark.parametrize("message", TABLES)
def test_tables(write, message):
    assert_refused(message, read_sheet, write(*TABLES[message]()), [["id"]])


def test_graph_caches(write):
    header = {"descr": "<i8", "fortran_order": False, "shape": (2**30, 3)}
    np.lib.format.write_array_header_1_0(start := io.BytesIO(), header)
    for content, method in ((b"", zipfile.ZIP_STORED), (bytes(2**24), zipfile.ZIP_DEFLATED)):
        file = write("a.npz", zip_of({"ends.npy": start.getvalue() + content}, method))
        assert_refused("damaged.*Delete the file", read_graphs, file)


def test_a_graph_to_predict_that_expands_without_bound(write):
    file = write("graph.npz", claiming(2**32 - 2, zip_of({"edges.npy": bytes(100)})))
    assert_refused(r"graph\.npz.*expands to more than", _stored_graph, file)
