import struct

import numpy as np
import pytest

from keras_models.datasets.files import data_files
from tf_spline.io import read_mesh

# Vertex 4 repeats vertex 0, and no face uses the last one.
VERTICES = [[0, 0, 0], [1, 0, 0], [1, 1.5, 0], [0, 1, -2], [0, 0, 0], [9, 9, 9]]
POLYGONS = [[4, 2, 1], [0, 1, 2, 3], [3, 2, 1, 0, 4]]
TRIANGLES = [[4, 2, 1], [0, 1, 2], [0, 2, 3], [3, 2, 1], [3, 1, 0], [3, 0, 4]]

ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in VERTICES) + "3 4 2 1\n4 0 1 2 3\n5 3 2 1 0 4\n"
OFF = "OFF\n6 3 0\n" + ROWS
OBJ = """mtllib a.mtl
v 0 0 0
v 1 0 0 0.5 0.5 0.5
v 1 1.5e0 0 # a remark
v 0 1 -2 1.0
vt 0 0
vt 1 1
vn 0 0 1
v 0 0 0
usemtl skin
f -1/1 3/2 2/1
usemtl cloth
f 1/2/1 2/2/1 \\
  3/1/1 4/1/1
o other
f 4//1 3//1 2//1 1//1 5//1
v 9 9 9
"""


def ply_header(encoding, faces=3):
    return (
        f"ply\nformat {encoding} 1.0\ncomment TextureFile grün.png\nelement vertex 6\n"
        "property float x\nproperty float y\nproperty float z\n"
        f"element face {faces}\nproperty list uchar int vertex_indices\nend_header\n"
    )


def binary_ply(order, faces=POLYGONS):
    header = ply_header({"<": "binary_little_endian", ">": "binary_big_endian"}[order], len(faces))
    rows = [struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces]
    return header.encode() + np.array(VERTICES, f"{order}f4").tobytes() + b"".join(rows)


PLY = ply_header("ascii") + ROWS
BINARY_OFF = (
    b"OFF BINARY\n"
    + struct.pack(">3i18f", 6, 3, 0, *np.ravel(VERTICES))
    + b"".join(struct.pack(f">{len(face) + 2}i3f", len(face), *face, 3, 1, 0, 0) for face in POLYGONS)
)


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_mesh(tmp_path / name)

    return write_and_read


def assert_is_the_mesh(vertices, faces):
    assert (vertices.dtype, faces.dtype) == (np.float32, np.int32)
    assert (vertices.tolist(), faces.tolist()) == (VERTICES, TRIANGLES)


@pytest.mark.parametrize(
    ("name", "text"), [("a.obj", OBJ), ("a.OFF", OFF), ("a.ply", PLY)], ids=["obj", "off", "ply"]
)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", " \t").rstrip(),
        lambda text: text.replace("\\\n", "").replace("\n", " \n\n"),
    ],
    ids=["plain", "windows", "cr", "tabs", "empty-lines"],
)
def test_text_files_keep_their_vertices(read, name, text, resave):
    assert_is_the_mesh(*read(name, resave(text)))


DIALECTS = {
    "little.ply": binary_ply("<"),
    "big.ply": binary_ply(">"),
    "triangles.ply": binary_ply("<", TRIANGLES),
    "undeclared_colours.ply": PLY.replace("3 4 2 1\n", "3 4 2 1 255 0 0\n"),
    "singular.ply": PLY.replace("vertex_indices", "vertex_index"),
    "binary.off": BINARY_OFF,
    "modelnet.off": OFF.replace("OFF\n", "OFF"),
    "bare.off": OFF.replace("OFF\n", "# no keyword\n"),
    "colours.off": "COFF\n6 3 0\n" + ROWS.replace("\n", " 1 0 0 1\n"),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects(read, name):
    assert_is_the_mesh(*read(name, DIALECTS[name]))


def test_a_point_cloud_has_no_faces(read):
    for name, content in (("a.obj", "v 1 2 3\n" * 6), ("a.ply", binary_ply("<", []))):
        vertices, faces = read(name, content)
        assert (vertices.shape, faces.shape) == ((6, 3), (0, 3))


BAD_FILES = {
    "short.off": (OFF[: OFF.index("5 3 2")], "promises 6 vertices and 3 faces, but 8 lines"),
    "long.off": (OFF + "3 0 1 2\n", "but 10 lines"),
    "cut.off": (OFF[:-3], "line 11 should hold a face of 5"),
    "short.ply": (PLY[: PLY.index("5 3 2")], "3 face rows, but 8 rows"),
    "cut.ply": (PLY[:-3], "early end-of-line"),
    "huge.ply": (PLY.replace("face 3", "face 99999999999"), "promises .* 99999999999 face"),
    "axes.ply": (PLY.replace("float z", "float w"), "x, y and z"),
    "strips.ply": (PLY.replace("element face", "element tristrips"), "triangle strips"),
    "past.ply": (binary_ply("<", [[0, 1, 2], [0, 1, 6]]), "face 1 uses vertex 6 .* has 6 vertices"),
    "negative.off": (OFF.replace("3 4 2 1", "3 4 -1 1"), "face 0 uses vertex -1"),
    "past.obj": (OBJ + "f 1 2 7", "face 3 uses vertex 6"),
    "zero.obj": (OBJ + "f 0 1 2", "line 18 uses vertex 0"),
    "line.obj": (OBJ + "f 1 2", "2 corners"),
    "nan.obj": (OBJ.replace("v 9 9 9", "v 9 nan 9"), "vertex 5 .* not finite"),
    "nan.ply": (PLY.replace("1.5", "nan"), "vertex 2 .* not finite"),
    "comma.obj": (OBJ.replace("1.5e0", "1,5"), "line 4 .* decimal points"),
    "separator.obj": (OBJ.replace("v 9 9 9", "v,9,9,9"), "line 17 needs spaces"),
    "utf16.obj": (OBJ.encode("utf-16"), "not ASCII or UTF-8"),
    "page.obj": ("<html>Not found</html>", "no vertices"),
    "empty.off": ("", "empty"),
    "other.stl": ("solid", r"\.ply, \.obj, \.off"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(read, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("name", ["little.ply", "triangles.ply", "binary.off"])
def test_a_binary_file_cut_anywhere_is_refused(read, name):
    for length in range(len(DIALECTS[name])):
        with pytest.raises(ValueError, match=name):
            read(name, DIALECTS[name][:length])


def test_real_files(data_folder):
    with data_files(data_folder / "meshes/assorted.tar.xz") as files:
        meshes = {path.name: read_mesh(path) for path in files}
    assert {name: (len(vertices), len(faces)) for name, (vertices, faces) in meshes.items()} == {
        "ballA.off": (1900, 3796),
        "bunny.ply": (8171, 16301),
        "comments.off": (8, 12),
        "fuze.ply": (502, 1000),
        "fuze_ascii.ply": (502, 1000),
        "spot_control_mesh.obj": (188, 372),
        "spot_quadrangulated.obj": (2930, 5856),
        "spot_triangulated.obj": (2930, 5856),
        "suzanne.obj": (507, 968),
        "suzanne.ply": (1966, 968),
    }
    np.testing.assert_allclose(meshes["fuze.ply"][0], meshes["fuze_ascii.ply"][0], atol=1e-6)
    np.testing.assert_array_equal(meshes["fuze.ply"][1], meshes["fuze_ascii.ply"][1])
