import numpy as np
import pytest
from scipy.spatial import KDTree

from keras_models.datasets.part_labels import LabelFiles
from keras_models.datasets.surfaces import Labels, point_pool, read_surface
from keras_models.recipes import segmentation, shapes
from tests.support.shape_samples import club, moved, with_seams, write_shape, write_shape_classes

VERTICES, FACES, IS_THICK = club(0)


def read_labels(folder, file, per=None):
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    meshes = [path for path in files if path.suffix in (".ply", ".obj")]
    return LabelFiles(files, meshes, per).read(file, read_surface(file))


def test_a_pool_ignores_seams_and_moves_with_its_shape(tmp_path):
    plain = point_pool(read_surface(write_shape(tmp_path / "a.ply", VERTICES, FACES)), 300)
    other = point_pool(
        read_surface(write_shape(tmp_path / "b.ply", *with_seams(moved(VERTICES), FACES))), 300
    )
    np.testing.assert_allclose(other.points @ other.points.T, plain.points @ plain.points.T, atol=1e-6)


@pytest.mark.parametrize(("count", "expected"), [(60, 200), (300, 300), (5000, 400)])
def test_a_cloud_is_filled_in_or_thinned_without_its_outliers(tmp_path, rng, count, expected):
    sphere = rng.normal(size=(count, 3))
    sphere /= np.linalg.norm(sphere, axis=1)[:, None]
    cloud = np.r_[sphere, sphere[:20], [[90, 0, 0], [0, 7, 0]]]
    pool = point_pool(
        read_surface(write_shape(tmp_path / "a.ply", cloud)), 400, Labels(np.arange(len(cloud)))
    )
    points = pool.points * pool.radius + pool.centre
    assert len(np.unique(points, axis=0)) == len(points) == expected
    assert np.abs(np.linalg.norm(points, axis=1) - 0.9).max() < 0.15
    assert np.mean(KDTree(sphere).query(points)[1] == pool.labels) > 0.7


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "\ufeff" + "1\r\n\r\n2\r\n" * 56),
        ("A.SEG", "1.0e+00, 2," * 56),
        ("../gt/a.seg", "1 2 " * 56),
    ],
)
def test_label_files_are_found_and_read_as_users_save_them(tmp_path, name, text):
    file = write_shape(tmp_path / "shapes/a.ply", VERTICES, FACES)
    (tmp_path / "gt").mkdir()
    (file.parent / name).write_text(text, encoding="utf-8")
    values, per_face = read_labels(tmp_path, file)
    assert values.tolist() == [1, 2] * 56 and not per_face


def test_labels_of_polygons_go_to_their_triangles(tmp_path):
    (file := tmp_path / "a.obj").write_text(
        "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 2 0 0\nf 1 2 3 4\nf 2 5 3\n"
    )
    file.with_suffix(".txt").write_text("7 3")
    pool = point_pool(read_surface(file), 100, read_labels(tmp_path, file))
    np.testing.assert_array_equal(
        pool.labels, np.where(pool.points[:, 0] * pool.radius + pool.centre[0] < 1, 7, 3)
    )


def test_labels_that_fit_vertices_and_faces_alike_need_the_option(tmp_path):
    file = write_shape(tmp_path / "a.ply", VERTICES, FACES[: len(VERTICES)])
    np.savetxt(file.with_suffix(".txt"), IS_THICK)
    with pytest.raises(ValueError, match="--per vertex or --per face"):
        read_labels(tmp_path, file)
    assert read_labels(tmp_path, file, "face").per_face


def test_all_bad_files_are_named_before_training(tmp_path):
    texts = {
        "good": "1 " * 112,
        "short": "1 2",
        "fraction": "0.5 " * 112,
        "words": "head",
        "unset": "-1 " * 112,
    }
    for name, text in texts.items():
        write_shape(tmp_path / f"train/{name}.ply", VERTICES, FACES).with_suffix(".txt").write_text(text)
    write_shape(tmp_path / "test/good.ply", VERTICES, FACES)
    write_shape(tmp_path / "test/flat.ply", VERTICES * [1, 0, 0], FACES)
    write_shape(tmp_path / "test/few.ply", VERTICES[:3])
    (tmp_path / "test/cut.ply").write_text("ply\n")
    with (
        pytest.raises(ValueError, match="8 of 9 files") as error,
        segmentation.load(segmentation.Settings(data=tmp_path)),
    ):
        pass
    for cause in (
        "short.txt has 2 labels, but short.ply has 112 vertices and 208 faces",
        "fraction.txt holds 0.5",
        "words.txt as whole numbers",
        "unset.ply is -1",
        "test/good.ply has no labels",
        "flat.ply has no surface",
        "few.ply has no faces and 3 distinct points",
        "cut.ply",
    ):
        assert cause in str(error.value)


@pytest.mark.parametrize(("axes", "unscored"), [([], ["copy", "turned"]), ([1], ["turned"]), ([0, 1, 2], [])])
def test_a_rotated_copy_of_a_training_shape_is_not_scored(tmp_path, axes, unscored):
    write_shape_classes(tmp_path / "train", 2)
    write_shape(tmp_path / "test/club/copy.ply", *with_seams(moved(VERTICES), FACES[::-1]))
    write_shape(tmp_path / "test/club/turned.ply", VERTICES[:, ::-1] * [1, 1, -1], FACES)  # About y.
    for hook, name in enumerate(["club", "hook"]):
        write_shape(tmp_path / f"test/{name}/new.ply", *club(9, hook)[:2])
    with shapes.load(shapes.Settings(data=tmp_path, points=64)) as data:
        assert [data.folders.files[row].stem for row in data.split(0, axes).unscored] == unscored
