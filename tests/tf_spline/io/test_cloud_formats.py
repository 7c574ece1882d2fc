"""PCD, LAS and XYZ point clouds."""

import io
import struct

import laspy
import lzf
import numpy as np
import pytest

POINTS = np.array([[512345.125, 5412345.5, 3.25], [-1.5, 2, 0], [0.5, 0.25, 1e3], [7, 8, 9]])
COLORS, LABELS = np.array([[255, 0, 1], [2, 3, 4], [5, 6, 7], [8, 9, 10]]), np.array([2, 6, 2, 9])
XYZ = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS)


def assert_is_the_cloud(shape):
    assert (shape.vertices.tolist(), shape.faces.shape) == (POINTS.tolist(), (0, 3))


def pcd(encoding, points=POINTS):
    """As PCL lays it out, with a packed colour and a field of two values."""
    rgb = (COLORS @ [1 << 16, 1 << 8, 1]).astype("<u4")
    fields = [*points.T.astype("<f4"), rgb, LABELS.astype("<u4"), np.arange(8, dtype="<f4").reshape(4, 2)]
    header = (
        f"# .PCD\nVERSION .7\nFIELDS x y z rgb label pair\nSIZE 4 4 4 4 4 4\n"
        f"TYPE F F F {'U' if encoding == 'ascii' else 'F'} U F\nCOUNT 1 1 1 1 1 2\n"
        f"WIDTH 2\nHEIGHT 2\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 4\nDATA {encoding}\n"
    ).encode()
    if encoding == "ascii":
        return (
            header
            + "".join(
                " ".join(f"{v:.12g}" for v in row) + " \r\n" for row in np.column_stack(fields)
            ).encode()
        )
    if encoding == "binary":
        return header + b"".join(field[row].tobytes() for row in range(4) for field in fields)
    packed = lzf.compress(b"".join(field.tobytes() for field in fields), 999)
    return header + struct.pack("<II", len(packed), 4 * 28) + packed


def las(compress, point_format=7):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.125), np.array([5e5, 5e6, 0])
    data, stream = laspy.LasData(header), io.BytesIO()
    data.x, data.y, data.z = POINTS.T
    data.red, data.green, data.blue = COLORS.T * 257
    data.classification = LABELS
    data.write(stream, do_compress=compress)
    return stream.getvalue()


WHOLE = {f"{encoding}.pcd": pcd(encoding) for encoding in ("ascii", "binary", "binary_compressed")}
WHOLE |= {"a.las": las(False), "old.las": las(False, 3), "a.laz": las(True), "old.laz": las(True, 3)}


@pytest.mark.parametrize("name", WHOLE)
def test_positions_colors_and_labels(read, name):
    shape = read(name, WHOLE[name])
    assert_is_the_cloud(shape)
    assert (shape.colors.tolist(), shape.labels.tolist()) == (COLORS.tolist(), LABELS.tolist())
    if name.endswith("pcd"):
        assert shape.vertex_properties["pair"].tolist() == np.arange(8).reshape(4, 2).tolist()


@pytest.mark.parametrize("name", WHOLE)
def test_truncated_files_are_refused(read, name):
    for length in range(len(WHOLE[name]) - 9, 0, -23):
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            read(name, WHOLE[name][:length])


def test_pcd_drops_the_points_that_were_not_measured(read):
    shape = read("a.pcd", pcd("binary", POINTS * [[1], [np.nan], [1], [1]]) + bytes(100))
    assert shape.vertices.tolist() == POINTS[[0, 2, 3]].tolist()
    assert (shape.labels.tolist(), shape.vertex_properties["point_index"].tolist()) == ([2, 2, 9], [0, 2, 3])


@pytest.mark.parametrize(
    "text",
    [
        XYZ,
        "\ufeff" + XYZ.replace("\n", "\r\n\r\n"),
        XYZ.replace(" ", ", "),
        "Scan 3 of the north wall\n,,\nX (m),Y (m),Z (m)\n" + XYZ.replace(" ", ",") + ",,\n",
        "x;y;z;\n" + XYZ.replace(" ", ";").replace(".", ",").replace("\n", ";\n"),
        XYZ.replace(" ", "\t").replace(".", ","),
        "4\n" + XYZ,
        "# made 2020 01 02\n//X Y Z\n" + XYZ + "# end",
        ",z,name,x,y\n" + "".join(f'{n},"{z}","a, b",{x},{y}\n' for n, (x, y, z) in enumerate(POINTS)),
        "4\nmethane\n" + "".join(f"C {line}\n" for line in XYZ.splitlines()),
    ],
    ids=range(10),
)
def test_xyz_as_users_save_it(read, text):
    assert_is_the_cloud(read("a.xyz", text))


def test_xyz_columns(read):
    def table(*columns):
        return "".join(" ".join(map(str, row)) + "\n" for row in np.column_stack([POINTS, *columns]))

    normals = np.tile([0, 0.6, -0.8], (4, 1))
    named = read("a.txt", "# x y z R G B Nx Ny Nz Label\n" + table(COLORS, normals, LABELS))
    for shape in (named, read("a.xyz", table(COLORS, normals))):
        np.testing.assert_allclose(shape.normals, normals)
        assert shape.colors.tolist() == COLORS.tolist()
    assert named.labels.tolist() == LABELS.tolist()
    assert read("a.pts", "4\n" + table(-LABELS, COLORS)).colors.tolist() == COLORS.tolist()
    assert read("a.xyz", table(LABELS)).vertex_properties["column_3"].tolist() == LABELS.tolist()
    with pytest.raises(ValueError, match=r"integer labels, but row 3 is 4\.5"):
        _ = read("a.xyz", "x y z label\n" + table(LABELS / 2)).labels


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xyz", "5\n" + XYZ, "promise 5 points, but 4 follow"),
        ("a.xyz", XYZ + "1 2", "line 5 should hold 3 numbers"),
        ("a.xyz", "1 2 3x\n" + XYZ, "line 1 should hold 3 numbers"),
        ("a.csv", "x,y,z\n#N/A,2,3\n4,5,6\n", "line 2 should hold 3 numbers"),
        ("a.xyz", XYZ + "1,234 5 6\n", "line 5 .* thousands separators"),
        ("a.xyz", "x y z\n1 0.5 0.5 0.5\n", "names 3 columns, but its rows have 4"),
        ("a.xyz", "1 2\n3 4\n", "three columns"),
        ("a.xyz", XYZ + "1 2 nan", "not finite"),
        ("a.txt", "1\n2\n", "no line of three coordinates"),
        ("a.pcd", pcd("binary").replace(b"POINTS 4", b"POINTS 2000000000"), "promises"),
        ("a.pcd", pcd("binary").replace(b"POINTS 4", b"POINTS 3"), "promises"),
        ("a.pcd", pcd("ascii").replace(b"1 1 2", b"1 1 2000000000"), "at most"),
        ("a.las", las(False)[:100] + b"\xff" * 4 + las(False)[104:], "promises"),
        ("a.laz", las(True, 3)[:107] + b"\xff" * 4 + las(True, 3)[111:], "expands to more than"),
    ],
    ids=range(14),
)
def test_malformed_files_are_refused(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content)
