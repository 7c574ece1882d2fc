import struct

import numpy as np
import pytest

from keras_models.datasets.files import data_files
from tf_spline.io import read_mesh, read_shape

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


def binary_off(order, colour=(1, 0, 0), keyword="OFF", after_position=(), faces=POLYGONS):
    values = [value for vertex in VERTICES for value in (*vertex, *after_position)]
    end = b"" if colour is None else struct.pack(f"{order}i{len(colour)}f", len(colour), *colour)
    rows = [struct.pack(f"{order}{len(face) + 1}i", len(face), *face) + end for face in faces]
    start = struct.pack(f"{order}3i{len(values)}f", 6, len(faces), 0, *values)
    return f"{keyword} BINARY\n".encode() + start + b"".join(rows)


def ply_with(encoding, kind, values, faces=POLYGONS):
    """With a property before the position, one after the corners, and an element between the two."""
    code = np.dtype(kind).char
    rows = [(f"{code}3d", [value, *vertex]) for value, vertex in zip(values, VERTICES, strict=True)]
    rows += [("B2h", [2, 7, 7]), ("B", [0])]
    rows += [(f"q{len(face)}Q{code}", [len(face), *face, values[0]]) for face in faces]
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex 6\nproperty {kind} label\n"
        "property double x\nproperty double y\nproperty float64 z\n"
        f"element path 2\nproperty list uchar short a\nelement face {len(faces)}\n"
        f"property list int64 uint64 vertex_indices\nproperty {kind} b\nend_header\n"
    )
    if encoding == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in rows)).encode()
    order = "<" if "little" in encoding else ">"
    return header.encode() + b"".join(
        struct.pack(order + codes.replace("l", "q").replace("L", "Q"), *row) for codes, row in rows
    )


DEGENERATE = [[], [4, 2, 1], [5], [0, 1, 2, 3], [0, 5], [3, 2, 1, 0, 4], [1, 2]]
DEGENERATE_ROWS = ROWS[: ROWS.index("3 4 2 1")] + "".join(
    f"{len(face)} {' '.join(map(str, face))}\n" for face in DEGENERATE
)
FREE_TEXT = "Property of a museum\nC:\\scans\\\ncomment end_header \\\nobj_info #1\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_mesh(tmp_path / name)

    return write_and_read


def assert_is_the_mesh(vertices, faces):
    assert (vertices.dtype, faces.dtype) == (np.float64, np.int32)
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
    "free_text.ply": PLY.replace("element vertex", FREE_TEXT + "element vertex"),
    "latin1.ply": PLY.encode("latin-1"),
    "upper_case.ply": PLY.replace("ply", "PLY").replace(" x", " X").replace(" y", " Y").replace(" z", " Z"),
    "real_corners.ply": PLY.replace("3 4 2 1", "3.0 4.0 +2 1e0"),
    "degenerate.ply": ply_header("ascii", 7) + DEGENERATE_ROWS,
    "degenerate_binary.ply": binary_ply(">", DEGENERATE),
    "windows_header.ply": binary_ply("<").replace(b"\n", b"\r\n"),
    "final_line_break.ply": binary_ply("<") + b"\r\n",
    "binary.off": binary_off(">"),
    "little.off": binary_off("<"),
    "empty_colours.off": binary_off(">", colour=(), faces=TRIANGLES),
    "big_without_colours.off": binary_off(">", colour=None),
    "little_without_colours.off": binary_off("<", colour=None),
    "binary_normals.off": b"# a remark\n" + binary_off("<", keyword="CNOFF", after_position=range(7)),
    "degenerate_binary.off": binary_off("<", faces=DEGENERATE),
    "degenerate.off": "OFF\n6 7 0\n" + DEGENERATE_ROWS,
    "free_text.off": OFF.replace("OFF\n", "A title\nOFF # C:\\\nMade in C:\\scans\\\n"),
    "wrapped_faces.off": OFF.replace("3 4 2 1", "3\n4\n# a remark\n2 1 0.5 0 0").replace("1 0 4", "1\n0 4 7"),
    "a_word_per_line.off": "OFF\n6 3 0\n" + ROWS.replace(" ", "\n"),
    "paths.obj": OBJ.replace("a.mtl", "C:\\scans\\").replace("a remark", "C:\\").replace("skin", "skin\\"),
    "degenerate.obj": OBJ + "f\nf 1\nf 1/1 2/1\nl 1 2\n",
    "joined.obj": OBJ.replace("v 9 9 9\n", "\ufeffV\xa09 9 9.#last\n\0"),
    "modelnet.off": OFF.replace("OFF\n", "OFF"),
    "bare.off": OFF.replace("OFF\n", "# no keyword\n"),
    "colours.off": "COFF\n6 3 0\n" + ROWS.replace("\n", " 1 0 0 1\n"),
}


@pytest.mark.parametrize("name", DIALECTS)
def test_dialects(read, name):
    assert_is_the_mesh(*read(name, DIALECTS[name]))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("faces", [POLYGONS, TRIANGLES], ids=["polygons", "triangles"])
@pytest.mark.parametrize(
    ("kind", "label"),
    [("int8", -7), ("uint16", 65_535), ("int64", -(2**53) - 1), ("uint64", 2**59 + 1), ("float16", 0.25)],
)
def test_ply_properties(read, tmp_path, encoding, faces, kind, label):
    labels = [label, 1, 2, 3, 4, 5]
    content = ply_with(encoding, kind, labels, faces)
    assert_is_the_mesh(*read("a.ply", content))
    shape = read_shape(tmp_path / "a.ply")
    assert {name: column.tolist() for name, column in shape.vertex_properties.items()} == {"label": labels}
    assert shape.face_properties["b"].tolist() == [label] * len(shape.faces)


def test_real_numbers_in_an_integer_property(read, tmp_path):
    labels = [255.0, 0.5, 2, 3, 4, 5]
    read("a.ply", ply_with("ascii", "uint8", labels))
    assert read_shape(tmp_path / "a.ply").vertex_properties["label"].tolist() == labels


def test_a_line_feed_as_the_first_byte_of_data(read):
    content = ply_with("binary_little_endian", "uint8", [10] * 6)
    assert_is_the_mesh(*read("a.ply", content))
    header, end, body = content.partition(b"end_header\n")
    assert_is_the_mesh(*read("a.ply", (header + end).replace(b"\n", b"\r") + body))


@pytest.mark.parametrize(
    "word", ["-1.#IND", "1.#QNAN0", "-1.#INF00e+000", "1.#SNAN", "1.#J", "-nan(ind)", "NaN", "-Infinity"]
)
def test_nan_and_infinity_are_refused_only_in_a_position(read, word):
    assert_is_the_mesh(*read("a.ply", ply_with("ascii", "float32", [word] * 6)))
    assert_is_the_mesh(*read("a.obj", OBJ.replace("0.5 0.5", f"{word} {word}").replace("vn 0", f"vn {word}")))
    assert_is_the_mesh(*read("a.off", "NOFF\n6 3 0\n" + ROWS.replace("\n", f" {word} 0 0\n", 6)))
    for name, text in (("a.ply", PLY), ("a.obj", OBJ), ("a.off", OFF)):
        with pytest.raises(ValueError, match=r"vertex 5 .* not finite"):
            read(name, text.replace("9 9 9", f"9 9 {word}"))


def test_a_face_with_a_repeated_corner_keeps_its_place(read):
    assert read("a.obj", OBJ + "f 1 1 2\nf 1 2 3")[1].tolist() == [*TRIANGLES, [0, 0, 1], [0, 1, 2]]


@pytest.mark.parametrize("suffix", ["ply", "obj", "off"])
def test_a_large_mesh_keeps_every_digit(read, suffix):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=36_000) * 10.0 ** rng.integers(-9, 9, 36_000)
    numbers[:3] = 500_000.001, 5_400_000.1, 9
    styles = rng.choice(["", ".3f", "+.18e", ".0f", "G"], len(numbers))
    words = np.reshape(
        [format(number, style) for number, style in zip(numbers, styles, strict=True)], (-1, 3)
    )
    polygons = [rng.integers(len(words), size=size).tolist() for size in rng.integers(3, 6, 10_000)]
    if suffix == "obj":
        lines = [["v", *row] for row in words] + [["f", *(f"{n + 1}//1" for n in face)] for face in polygons]
    else:
        header = ply_header("ascii", len(polygons)).replace("vertex 6", f"vertex {len(words)}")
        lines = [[header if suffix == "ply" else f"OFF {len(words)} {len(polygons)} 0"], *words]
        lines += [[len(face), *face] for face in polygons]
    vertices, faces = read(f"a.{suffix}", "\n".join(" ".join(map(str, line)) for line in lines))
    assert vertices.tolist() == [[float(word) for word in row] for row in words]
    assert faces.tolist() == [
        [face[0], *face[i : i + 2]] for face in polygons for i in range(1, len(face) - 1)
    ]


def test_a_point_cloud_has_no_faces(read):
    for name, content in (("a.obj", "v 1 2 3\n" * 6), ("a.ply", binary_ply("<", []))):
        vertices, faces = read(name, content)
        assert (vertices.shape, faces.shape) == ((6, 3), (0, 3))


BAD_FILES = {
    "short.off": (OFF[: OFF.index("5 3 2")], "promises 6 vertices and 3 faces, but 8 lines"),
    "long.off": (OFF + "3 0 1 2\n", "but 4 faces"),
    "cut.off": (OFF[:-3], "line 11 should hold a face of 5"),
    "short.ply": (PLY[: PLY.index("5 3 2")], "3 face rows, but 8 rows"),
    "cut.ply": (PLY[:-3], "line 19 should hold the face properties vertex_indices"),
    "surplus_values.ply": (PLY.replace("9 9 9", "9 9 9 9"), "line 16 should hold only the vertex properties"),
    "surplus_face.ply": (binary_ply("<").replace(b"face 3", b"face 2"), "take 102 bytes, but 123 follow"),
    "surplus_zeros.ply": (binary_ply("<") + bytes(12), "take 123 bytes, but 135 follow"),
    "surplus.off": (binary_off(">") + bytes(4), "not what the header promises"),
    "type.ply": (PLY.replace("float z", "real z"), "unknown type 'real'"),
    "twice.ply": (PLY.replace("float z", "float x"), "vertex property x 2 times"),
    "count.ply": (PLY.replace("face 3", "face -3"), "malformed .* 'element face -3'"),
    "unnamed.ply": (PLY.replace("vertex_indices", "corners"), "no list of integers"),
    "fraction.off": (OFF.replace("3 4 2 1", "3 4 2.5 1"), "line 9 should hold vertex numbers"),
    "lost_corner.off": (OFF.replace("3 4 2 1", "3 4 2"), "but 2 faces"),
    "lost_coordinate.off": (OFF.replace("9 9 9", "9 9"), "line 8 should hold three coordinates"),
    "miscounted.off": (OFF.replace("6 3 0", "7 2 0"), "line 9 should hold a vertex"),
    "four.off": ("4" + OFF, "4OFF file"),
    "overflow.obj": (OBJ + f"f 1 2 {2**64 + 3}", "line 18 should hold vertex numbers"),
    "before.obj": (OBJ + "f 1 2 -7", "face 3 uses vertex -1"),
    "huge.ply": (PLY.replace("face 3", "face 99999999999"), "promises .* 99999999999 face"),
    "axes.ply": (PLY.replace("float z", "float w"), "x, y and z"),
    "strips.ply": (PLY.replace("element face", "element tristrips"), "triangle strips"),
    "past.ply": (binary_ply("<", [[0, 1, 2], [0, 1, 6]]), "face 1 uses vertex 6 .* has 6 vertices"),
    "negative.off": (OFF.replace("3 4 2 1", "3 4 -1 1"), "face 0 uses vertex -1"),
    "past.obj": (OBJ + "f 1 2 7", "face 3 uses vertex 6"),
    "zero.obj": (OBJ + "f 0 1 2", "line 18 .* counts from 1"),
    "cut.obj": (OBJ + "f 1 2", "ends in the middle of a face"),
    "nan.obj": (OBJ.replace("v 9 9 9", "v 9 nan 9"), "vertex 5 .* not finite"),
    "nan.ply": (PLY.replace("1.5", "nan"), "vertex 2 .* not finite"),
    "comma.obj": (OBJ.replace("1.5e0", "1,5"), "line 4 .* decimal points"),
    "separator.obj": (OBJ.replace("v 9 9 9", "v,9,9,9"), "line 17 .* spaces between"),
    "utf16.obj": (OBJ.encode("utf-16"), "not ASCII or UTF-8"),
    "page.obj": ("<html>Not found</html>", "no vertices"),
    "empty.off": ("", "empty"),
    "other.fbx": ("solid", r"\.ply, \.obj, \.off"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(read, name):
    content, cause = BAD_FILES[name]
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(name, content)


@pytest.mark.parametrize("name", ["little.ply", "triangles.ply", "binary.off", "empty_colours.off"])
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
