"""STL, glTF, VTK, FreeSurfer and GIFTI files, written by the libraries of their fields or by hand."""

import base64
import gzip
import json
import struct
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
import trimesh
from nibabel.gifti import GiftiDataArray, GiftiImage
from vtkmodules import vtkFiltersCore, vtkIOLegacy, vtkIOXML

from tf_spline.io import is_mesh_file, read_mesh, read_shape

VERTICES = np.array([[9, 9, 9], [0, 0, 0], [1, 0, 0], [0, 1.5, 0], [0, 0, 2]], np.float32)  # One is unused.
FACES = np.array([[4, 2, 3], [1, 3, 2], [1, 2, 4], [1, 4, 3]], np.int32)
LABELS = np.array([0, 5, 6, 7, 8], np.int32)
MESH = trimesh.Trimesh(VERTICES, FACES, process=False)


def words(array):
    return " ".join(map(str, np.ravel(array)))


VTK_HEAD = f"# vtk DataFile Version 3.0\ntitle\nASCII\nDATASET {{}}\nPOINTS 5 float\n{words(VERTICES)}\n"
VTK = VTK_HEAD.format("POLYDATA") + (
    f"LINES 1 3\n2 0 1\nPOLYGONS 4 16\n{words(np.insert(FACES, 0, 3, axis=1))}\n"
    "CELL_DATA 5\nSCALARS Part int\nLOOKUP_TABLE default\n9 1 2 3 4\n"
    f"POINT_DATA 5\nCOLOR_SCALARS paint 3\n{'1 0 0.2 ' * 5}\nNORMALS n float\n{'0 0 1 ' * 5}\n"
    f"SCALARS label int\nLOOKUP_TABLE default\n{words(LABELS)}\n"
)


def assert_is_the_mesh(shape):
    assert (shape.vertices.dtype, shape.faces.dtype) == (np.float64, np.int32)
    assert (shape.vertices.tolist(), shape.faces.tolist()) == (VERTICES.tolist(), FACES.tolist())


def gifti(encoding="B64GZ"):
    arrays = {"pointset": VERTICES, "triangle": FACES, "label": LABELS}
    return GiftiImage(
        darrays=[GiftiDataArray(a, kind, encoding=encoding) for kind, a in arrays.items()]
    ).to_bytes()


def freesurfer():
    return b"\xff\xff\xfeby hand\n\n" + struct.pack(">2i15f12i", 5, 4, *VERTICES.flat, *FACES.flat)


def gltf(uri=None, **changes):
    """Two primitives share interleaved vertices, and the second is a strip."""
    rows = np.column_stack([VERTICES, np.tile([1, 0, 0], (5, 1)), LABELS]).astype("<f4")
    data = rows.tobytes() + np.array([4, 2, 3, 1, 3, 2, 1, 2, 4, 3], "<u2").tobytes()
    floats, indices = (
        {"bufferView": 0, "componentType": 5126, "count": 5},
        {"bufferView": 1, "componentType": 5123},
    )
    attributes = {"POSITION": 0, "NORMAL": 1, "_LABEL": 2}
    document = {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": 160, "uri": uri or f"data:;base64,{base64.b64encode(data).decode()}"}],
        "bufferViews": [
            {"buffer": 0, "byteLength": 140, "byteStride": 28},
            {"buffer": 0, "byteOffset": 140, "byteLength": 20},
        ],
        "accessors": [
            floats | {"type": "VEC3"},
            floats | {"type": "VEC3", "byteOffset": 12},
            floats | {"type": "SCALAR", "byteOffset": 24},
            indices | {"type": "SCALAR", "count": 6},
            indices | {"type": "SCALAR", "count": 4, "byteOffset": 12},
        ],
        "meshes": [
            {"primitives": [{"attributes": attributes, "indices": 3 + n, "mode": 4 + n} for n in (0, 1)]}
        ],
        "nodes": [{"mesh": 0}],
        "scenes": [{"nodes": [0]}],
    }
    return json.dumps(document | changes), data


@pytest.mark.parametrize(
    "content",
    [MESH.export(file_type="stl"), b"solid".ljust(80) + MESH.export(file_type="stl")[80:]]
    + [
        MESH.export(file_type="stl_ascii").replace("solid", "solid vertex").upper().replace("\n", end)
        for end in ("\n", "\r")
    ],
    ids=["binary", "binary that starts as text", "text", "cr"],
)
def test_stl_corners_are_merged(read, content):
    shape = read("a.STL", content)
    assert len(shape.vertices) == 4
    assert shape.vertices[shape.faces].tolist() == VERTICES[FACES].tolist()


def test_stl_of_several_solids(read):
    assert (
        read("a.stl", MESH.export(file_type="stl_ascii") * 2).face_properties["solid"].tolist()
        == [0] * 4 + [1] * 4
    )


def test_glb(read):
    colors = np.arange(15, dtype=np.uint8).reshape(5, 3)
    shape = read(
        "a.glb", trimesh.Trimesh(VERTICES, FACES, vertex_colors=colors, process=False).export(file_type="glb")
    )
    assert_is_the_mesh(shape)
    assert shape.colors.tolist() == colors.tolist()


def test_gltf_node_transforms(read, tmp_path):
    nodes = [
        {"children": [1, 2], "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5e6, 0, 0, 1]},
        {"mesh": 0, "rotation": [0, 0, 0.5**0.5, 0.5**0.5], "scale": [2, 1, 1], "translation": [0, 0, 1]},
        {"mesh": 0, "scale": [-1, 1, 1]},
    ]
    text, data = gltf("the%20data.bin", nodes=nodes)
    (tmp_path / "the data.bin").write_bytes(data)
    shape, (x, y, z) = read("a.gltf", text), VERTICES.T.astype(float)
    np.testing.assert_allclose(
        shape.vertices.T, np.hstack([[5e6 - y, 2 * x, z + 1], [5e6 - x, y, z]]), rtol=0, atol=1e-8
    )
    faces = np.array([[4, 2, 3], [1, 3, 2], [1, 2, 4], [2, 3, 4]])
    assert shape.faces.tolist() == faces.tolist() + (faces[:, [0, 2, 1]] + 5).tolist()
    np.testing.assert_allclose(shape.normals, [[0, 1, 0]] * 5 + [[-1, 0, 0]] * 5, atol=1e-7)
    assert shape.labels.tolist() == LABELS.tolist() * 2


def test_gltf_sparse_accessor(read):
    accessors = json.loads(gltf()[0])["accessors"]
    indices = {"bufferView": 1, "componentType": 5123}
    accessors[0]["sparse"] = {"count": 1, "indices": indices, "values": {"bufferView": 0}}
    assert (
        read("a.gltf", gltf(accessors=accessors)[0]).vertices.tolist() == VERTICES[[0, 1, 2, 3, 0]].tolist()
    )


def test_gltf_reads_nothing_outside_its_folder(read, tmp_path):
    (tmp_path / "model").mkdir()
    (outside := tmp_path / "a.bin").write_bytes(gltf()[1])
    (tmp_path / "model/link.bin").symlink_to(outside)
    for uri in ("../a.bin", "%2e%2e/a.bin", str(outside), outside.as_uri(), "link.bin"):
        with pytest.raises(ValueError, match="outside the model's folder"):
            read("model/a.gltf", gltf(uri)[0])


@pytest.mark.parametrize(
    ("name", "is_grid", "writer"),
    [
        ("b.vtk", False, vtkIOLegacy.vtkPolyDataWriter),
        ("b.vtk", True, vtkIOLegacy.vtkUnstructuredGridWriter),
        ("b.vtp", False, vtkIOXML.vtkXMLPolyDataWriter),
        ("b.vtu", True, vtkIOXML.vtkXMLUnstructuredGridWriter),
    ],
)
def test_vtk(read, tmp_path, name, is_grid, writer):
    by_hand = read("a.vtk", VTK)
    source, grid, writer = vtkIOLegacy.vtkPolyDataReader(), vtkFiltersCore.vtkAppendFilter(), writer()
    source.SetFileName(str(tmp_path / "a.vtk"))
    source.ReadAllScalarsOn()
    grid.SetInputConnection(source.GetOutputPort())
    writer.SetInputConnection((grid if is_grid else source).GetOutputPort())
    writer.SetFileName(str(tmp_path / name))
    if name.endswith("vtk"):
        writer.SetFileTypeToBinary()
    writer.Write()
    for shape in (by_hand, read_shape(tmp_path / name)):
        assert_is_the_mesh(shape)
        assert (shape.labels.tolist(), shape.face_labels.tolist()) == (LABELS.tolist(), [1, 2, 3, 4])
        assert (shape.colors.tolist(), shape.normals.tolist()) == ([[255, 0, 51]] * 5, [[0, 0, 1]] * 5)
    content = (tmp_path / name).read_bytes()
    with pytest.raises(ValueError, match="Cannot read"):
        read(name, content[:-60])


def test_vtk_volumes_give_their_boundary_and_strips_their_triangles(read):
    solid = read("a.vtk", VTK_HEAD.format("UNSTRUCTURED_GRID") + "CELLS 1 5\n4 1 2 3 4\nCELL_TYPES 1\n10\n")
    assert solid.vertices.tolist() == VERTICES.tolist()
    assert trimesh.Trimesh(solid.vertices, solid.faces).volume == pytest.approx(0.5)
    strip = read("a.vtk", VTK_HEAD.format("POLYDATA") + "TRIANGLE_STRIPS 1 5\n4 1 2 3 4\n")
    assert np.sort(strip.faces).tolist() == [[1, 2, 3], [2, 3, 4]]
    assert read("a.vtk", VTK_HEAD.format("POLYDATA")).faces.shape == (0, 3)


def test_vtk_from_several_threads(read):
    with ThreadPoolExecutor(4) as pool:
        shapes = pool.map(lambda n: read(f"{n}.vtk", VTK.replace("9.0", f"{n}.0")), range(16))
    assert [shape.vertices[0, 0] for shape in shapes] == list(range(16))


@pytest.mark.parametrize("name", ["lh.pial", "rh.sphere.reg", "lh.pial.T1"])
def test_freesurfer(tmp_path, name):
    nibabel.freesurfer.write_geometry(tmp_path / name, VERTICES, FACES)
    assert_is_the_mesh(read_shape(tmp_path / name))


@pytest.mark.parametrize("encoding", ["ASCII", "B64BIN", "B64GZ"])
def test_gifti(read, encoding):
    for shape in (read("a.surf.gii", gifti(encoding)), read("a.gii.gz", gzip.compress(gifti(encoding)))):
        assert_is_the_mesh(shape)
        assert shape.labels.tolist() == LABELS.tolist()


def test_attributes_of_obj_and_off(read):
    obj = "v 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 0 1 0 0 0 .2\nv 1 1 0 0 0 0\n"
    shape = read("a.obj", obj + "vn 0 0 1\nvn 0 1 0\nf 1/1/2 2//1 3//-1\nf 2//2 3 4/1\n")
    assert shape.normals.tolist() == [[0, 1, 0], [0, 0.5, 0.5], [0, 1, 0], [0, 0, 0]]
    assert shape.colors.tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 51], [0, 0, 0]]
    shape = read("a.off", "CNOFF\n1 0 0\n1 2 3 0 1 0 10 20 30 255\n")
    assert (shape.normals.tolist(), shape.colors.tolist()) == ([[0, 1, 0]], [[10, 20, 30]])


def test_triangles_know_their_polygons(read):
    shape = read("a.off", "OFF\n4 3 0\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n4 0 1 2 3\n2 0 1\n3 0 1 2\n")
    assert (shape.polygon_index.tolist(), shape.num_polygons) == ([0, 0, 2], 3)


WHOLE = {
    "binary.stl": MESH.export(file_type="stl"),
    "text.stl": MESH.export(file_type="stl_ascii").encode() * 2,
    "a.glb": MESH.export(file_type="glb"),
    "a.gltf": gltf()[0].encode(),
    "lh.white": freesurfer(),
    "a.gii": gifti(),
}


@pytest.mark.parametrize("name", WHOLE)
def test_truncated_files_are_refused(read, name):
    assert len(read(name, WHOLE[name]).faces) >= 4
    for length in range(2, len(WHOLE[name]) - 9, len(WHOLE[name]) // 7):
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            read(name, WHOLE[name][:length])


def gifti_bomb():
    return GiftiImage(darrays=[GiftiDataArray(np.zeros((2**22, 3), np.float32), "pointset")]).to_bytes()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.stl", bytes(80) + b"\xff" * 4 + bytes(50), "promises 4294967295 triangles"),
        ("a.stl", MESH.export(file_type="stl_ascii").replace("vertex", "#", 3), "three vertices each"),
        ("lh.pial", freesurfer().replace(b"\0\0\0\5", b"\x7f\0\0\0", 1), "promises"),
        ("a.gltf", gltf()[0].replace('"count": 5', '"count": 2000000000'), "does not hold"),
        ("a.gltf", gltf()[0].replace('"count": 5', '"count": 4'), "uses the numbers 1 to 4"),
        ("a.gltf", gltf("b.bin")[0], "'b.bin' is missing"),
        ("a.gltf", gltf(nodes=[{"mesh": 0, "children": [0]}])[0], "occurs twice"),
        (
            "a.gltf",
            gltf(extensionsRequired=["KHR_draco_mesh_compression"])[0],
            "needs the extension KHR_draco",
        ),
        ("a.vtk", VTK.replace("POINTS 5", "POINTS 2000000000"), "VTK"),
        ("a.vtk", VTK.replace("3 4 2 3", "2000000000 4 2 3"), "VTK"),
        ("a.vtk", VTK.replace("3 4 2 3", "3 4 2 5"), "points 1 to 5, of 5"),
        ("a.vtk", VTK[: VTK.index("3 4 2 3") + 9], "VTK"),
        ("a.vtk", VTK[:-5], "VTK"),
        ("a.vtp", VTK, "VTK"),
        ("a.gii", GiftiImage(darrays=[GiftiDataArray(LABELS, "label")]).to_bytes(), "one POINTSET"),
        ("a.gii", gifti().replace(b"GZipBase64Binary", b"ExternalFileBinary"), "ExternalFileBinary"),
        ("a.gii", gifti_bomb, "expands to more than"),
    ],
    ids=range(17),
)
def test_malformed_files_are_refused(read, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(name, content() if callable(content) else content)


def test_is_mesh_file(tmp_path):
    assert all(map(is_mesh_file, ["a.GLB", "lh.orig", "a.surf.gii", "a.gii.gz", "a.pts"]))
    assert not any(map(is_mesh_file, ["a.obj.orig", "._a.ply", "a.func.gii.gz", "a.txt", "lh.curv"]))
    with pytest.raises(ValueError, match="must end in"):
        read_mesh(tmp_path / "lh.curv")
