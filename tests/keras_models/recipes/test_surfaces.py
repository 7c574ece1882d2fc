import shutil

import numpy as np
import pytest
import tensorflow as tf

from keras_models import scores
from keras_models.datasets.shapes import PoolStore
from keras_models.datasets.surfaces import point_pool, read_surface
from keras_models.recipes.correspondence.reference import Reference
from keras_models.recipes.surfaces import training, views
from tests.support.commands import evaluate, predict, read_run, run
from tests.support.shape_samples import club, moved, with_seams, write_shape, write_shape_classes
from tf_spline.io import read_shape


def train(task, data, out, *options):
    assert run("train", task, "--data", data, "--out", out, "--points", 64, *options) == 0


def test_shapes_are_classified_however_they_are_given(tmp_path):
    data, out = write_shape_classes(tmp_path / "data"), tmp_path / "run"
    train("shapes", data, out, "--epochs", 5)
    metrics = read_run(out, "confusion.png")
    assert metrics["test_accuracy"] == metrics["per_class"]["hook"]["recall"] == 1

    vertices, faces, _ = club(20, hook=True)
    write_shape(tmp_path / "new/a.ply", vertices, faces)
    write_shape(tmp_path / "new/b.ply", *with_seams(moved(vertices), faces))
    write_shape(tmp_path / "new/c.ply", cloud := moved(club(21, rings=40, around=20)[0]))
    table = predict(out, tmp_path / "new")
    assert table["prediction"] == ["hook", "hook", "club"]
    assert float(table["probability"][0]) == pytest.approx(float(table["probability"][1]), abs=0.01)
    served = tf.saved_model.load(out / "saved_model").signatures["serving_default"]
    [logits] = served(positions=tf.constant(cloud, tf.float32), node_counts=tf.constant([800])).values()
    assert logits.numpy().argmax() == 0


def test_segmentation_learns_face_labels_and_writes_them(tmp_path):
    for seed in range(6):
        vertices, faces, is_thick = club(seed)
        labels = np.where(is_thick[faces[:, 2]], 7, 3)
        labels[:20] = -1
        file = write_shape(
            tmp_path / f"data/{'test' if seed > 4 else 'train'}/{seed}.ply", moved(vertices, seed), faces
        )
        np.savetxt(file.with_suffix(".seg"), labels, "%d")
    train("segmentation", tmp_path / "data", out := tmp_path / "run", "--epochs", 6)
    metrics = read_run(out, "confusion.png")
    assert metrics["test_accuracy"] > 0.9 and metrics["classes"] == [3, 7]
    assert len(metrics["history"]["val_accuracy"]) == 6
    again = evaluate(out, "--data", file.parent)
    assert (again["test_miou"], again["training_examples"]) == (metrics["test_miou"], 0)

    predicted = np.int64(predict(out, file, "--out", tmp_path / "coloured")["prediction"])
    assert np.mean(predicted[20:] == labels[20:]) == metrics["test_accuracy"]
    written = read_shape(tmp_path / "coloured/5.ply")
    np.testing.assert_array_equal(written.face_labels, predicted)
    assert len(np.unique(written.colors, axis=0)) == 2
    assert run("predict", out, file, "--out", file.parent) == 1
    shutil.copy(file, tmp_path / "coloured")
    assert run("predict", out, file, "--out", tmp_path / "coloured") == 1


def test_robust_correspondence_matches_a_rotated_cloud(tmp_path):
    for seed in range(5):
        write_shape(tmp_path / f"data/{seed}.ply", *club(seed)[:2])
    train("correspondence", tmp_path / "data", out := tmp_path / "run", "--recipe", "robust", "--epochs", 12)
    scan = write_shape(tmp_path / "scan.ply", moved(club(9, rings=27, around=12)[0]))
    rings = np.int64(predict(out, scan)["prediction"]) // 8
    assert np.abs(rings - np.arange(27 * 12) // 12 / 2).mean() < 1.5  # Chance is 4.6.


def test_a_part_that_is_matched_to_a_distant_patch_is_corrected():
    vertices, faces, _ = club(0, rings=40)
    reference = Reference(vertices, faces)
    true = np.eye(reference.num_patches)[reference.patches]
    confused = np.r_[0.01 * true[:24] + 0.99 * true[160:184], true[24:]]
    points = (vertices - vertices.mean(axis=0)) / np.sqrt(vertices.var(axis=0).sum())
    assert reference.decode(confused)[0][:24].tolist() == list(range(160, 184))
    assert reference.decode(reference.make_continuous(points, confused))[0].tolist() == list(range(320))


def test_a_batch_depends_only_on_its_number_so_that_training_resumes(tmp_path):
    with PoolStore.temporary() as pools:
        pools.append(point_pool(read_surface(write_shape(tmp_path / "a.ply", *club(0)[:2])), 256))
        examples = training.Examples(pools, 64, 1, views.Augmentation(0.1))
        rows = tf.data.Dataset.from_tensors([0]).repeat(3).enumerate()
        whole, resumed = (
            [x["positions"] for x, *_ in examples.batches(each, 0)] for each in (rows, rows.skip(2))
        )
    np.testing.assert_array_equal(whole[2], resumed[0])
    assert not np.allclose(whole[1], whole[2])


def test_the_mean_iou_leaves_out_classes_that_are_neither_present_nor_predicted():
    result = scores.segmentation_scores(np.array([[6, 2, 0], [1, 1, 0], [0, 0, 0]]), [1, 2, 5])
    assert result["test_miou"] == pytest.approx((6 / 9 + 1 / 4) / 2)
    assert result["per_class"]["2"]["iou"] == 0.25
