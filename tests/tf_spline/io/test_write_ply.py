import numpy as np
import pytest
import trimesh

from tf_spline.io import label_colors, position_colors, read_shape, write_ply

VERTICES, FACES = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1.5]]), [[0, 2, 1], [0, 1, 3]]
LABELS = np.array([2, 0, -1, 70_000])


def test_another_library_reads_it(tmp_path):
    write_ply(
        tmp_path / "a.ply", VERTICES, FACES, colors=label_colors(LABELS), vertex_properties={"a": LABELS}
    )
    mesh = trimesh.load(tmp_path / "a.ply", process=False)
    assert (mesh.vertices.tolist(), mesh.faces.tolist()) == (VERTICES.tolist(), FACES)
    assert mesh.visual.vertex_colors[:, :3].tolist() == label_colors(LABELS).tolist()
    assert mesh.metadata["_ply_raw"]["vertex"]["data"]["a"].tolist() == LABELS.tolist()


def test_everything_is_read_back(tmp_path):
    scores = np.arange(8, dtype=">f4").reshape(4, 2)
    write_ply(
        tmp_path / "a.ply",
        VERTICES,
        FACES,
        normals=-VERTICES,
        colors=VERTICES / 1.5,
        face_colors=[[1, 2, 3], [4, 5, 6]],
        vertex_properties={"Label": LABELS, "p": scores, "id": LABELS << 33, "right": LABELS > 0},
        face_properties={"part": [5, 6]},
    )
    shape = read_shape(tmp_path / "a.ply")
    assert shape.normals.tolist() == (-VERTICES).tolist()
    assert shape.colors.tolist() == (170 * VERTICES).tolist()
    assert (shape.labels.tolist(), shape.face_labels.tolist()) == (LABELS.tolist(), [5, 6])
    assert shape.face_properties["green"].tolist() == [2, 5]
    expected = {
        "Label": LABELS,
        "p_0": scores[:, 0],
        "p_1": scores[:, 1],
        "id": LABELS << 33,
        "right": LABELS > 0,
    }
    np.testing.assert_equal(shape.vertex_properties, expected)


def test_far_coordinates_stay_exact(tmp_path):
    cloud = VERTICES / 1000 + [512_345.678, 5_412_345.678, 300]
    write_ply(tmp_path / "a.ply", cloud)
    shape = read_shape(tmp_path / "a.ply")
    assert (shape.vertices.tolist(), shape.faces.shape) == (cloud.tolist(), (0, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colors": VERTICES * 100}, "floats from 0 to 1"),
        ({"normals": VERTICES[:3]}, r"shape \[4, 3\]"),
        ({"face_properties": {"label": LABELS}}, r"shape \[2\]"),
        ({"vertex_properties": {"a\nend_header": LABELS}}, "one word"),
        ({"vertex_properties": {"x": LABELS}}, "'x' is given twice"),
        ({"vertex_properties": {"id": LABELS << 40}}, "exactly only up to"),
    ],
)
def test_bad_arguments_leave_the_old_file(tmp_path, options, message):
    (tmp_path / "a.ply").write_text("old")
    with pytest.raises(ValueError, match=message):
        write_ply(tmp_path / "a.ply", VERTICES, FACES, **options)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_colors():
    colors = label_colors(np.arange(-1, 200))
    assert len(np.unique(colors, axis=0)) == 201
    assert label_colors([[150, 3]]).tolist() == [colors[[151, 4]].tolist()]
    assert position_colors(VERTICES + 1e7).tolist() == [[0, 0, 0], [255, 0, 0], [0, 255, 0], [0, 0, 255]]
