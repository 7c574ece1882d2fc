"""The commands that classify images as graphs, and `predict`."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tf_spline
from keras_models.recipes.grid import grid_batch
from keras_models.runs import new_run
from keras_models.splinecnn import graph_classifier, grid_classifier
from tests.support.commands import evaluate, predict, read_run, run
from tests.support.image_samples import stripes, write_mnist, write_pngs


@pytest.mark.parametrize("task", ["superpixels", "grid"])
def test_a_run_learns_and_predicts_from_files_what_it_scored(task, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    pixels, labels = stripes(46)
    pixels[labels == 1] //= 8  # Easy enough for a few steps.
    data, out = (
        write_mnist(tmp_path / "idx", (pixels[6:], labels[6:]), (pixels[:6], labels[:6])),
        tmp_path / "run",
    )
    assert run("train", task, "--data", data, "--out", out, "--train-size", 30, "--epochs", 15) == 0
    metrics = read_run(out)
    assert metrics["test_accuracy"] == 1 and metrics["recipe"]["train_size"] == 30
    assert len(list(tmp_path.glob("cache/tf-spline/*"))) == (2 if task == "superpixels" else 0)

    assert evaluate(out, "--data", data)["test_loss"] == pytest.approx(metrics["test_loss"], rel=1e-4)
    table = predict(out, *write_pngs(tmp_path, pixels[:6]))
    assert table["prediction"] == list(map(str, labels[:6]))
    assert -np.log(np.float64(table["probability"])).mean() == pytest.approx(metrics["test_loss"], abs=2e-3)


def test_the_grid_network_is_a_plain_convolutional_one(rng):
    images = rng.random((3, 10, 8, 1), "float32")
    grid = tf_spline.data.grid_graph((10, 8), radius=2, x=images[0].reshape(-1, 1))
    model, x = grid_classifier(grid, 4, filters=(3, 5)), images
    for conv in (layer for layer in model.layers if isinstance(layer, tf_spline.layers.SplineConv)):
        kernel, root_kernel, _ = conv.get_weights()
        side = conv.kernel_size
        kernel = kernel.reshape(side, side, *root_kernel.shape).swapaxes(0, 1)
        kernel[side // 2, side // 2] = root_kernel
        x = tf.nn.max_pool2d(tf.nn.elu(tf.nn.conv2d(x, kernel, 1, "SAME")), 2, 2, "SAME")
    expected = model.layers[-1](model.layers[-3](tf.reshape(x, [3, -1])))
    np.testing.assert_allclose(model(grid_batch(grid, images)), expected, atol=1e-5)


def test_the_superpixel_network_has_the_papers_weights():
    model = graph_classifier(tf_spline.data.grid_graph((2, 2), x=np.ones((4, 1))), 10)
    assert model.count_params() == 27 * 32 + (26 * 32 + 1) * 64 + 65 * 128 + 129 * 10


@pytest.fixture(scope="module")
def graph_run(tmp_path_factory):
    """An untrained run whose classes have names that look like formulas."""
    with new_run(tmp_path_factory.mktemp("run"), task="digit_graphs", seed=0) as folder:
        model = graph_classifier(tf_spline.data.grid_graph((2, 2), x=np.ones((4, 1))), 2, [2], pool_rounds=0)
        folder.save(model, {"history": {"loss": [1.0]}, "classes": ["=1+1", "@a,\nb"]})
    return folder.path


def test_names_stay_text_in_the_table(graph_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("+a,b.npz", edges=[[0, 1]], x=np.ones((2, 1)), positions=np.eye(2))
    table = predict(graph_run, "+a,b.npz", *write_pngs(Path(), stripes(1)[0]))
    assert table["file"] == ["'+a,b.npz", "0.png"] and set(table["prediction"]) <= {"'=1+1", "'@a,\nb"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing.png", "no file at"),
        ("text.png", "Cannot read the image"),
        ("text.npz", "Cannot read"),
        ("pickled.npz", "allow_pickle"),
        ("wide.npz", "needs `x` with 1 columns"),
        ("0.png", "without nodes"),
    ],
)
def test_a_bad_file_is_named_in_one_line(graph_run, tmp_path, capsys, name, message):
    (tmp_path / "text").with_suffix(Path(name).suffix).write_text("text")
    np.savez(tmp_path / "pickled.npz", edges=np.array([None]))
    np.savez(tmp_path / "wide.npz", edges=[[0, 1]], x=np.ones((2, 3)), positions=np.eye(2))
    write_pngs(tmp_path, np.zeros((1, 28, 28), np.uint8))
    assert run("predict", graph_run, tmp_path / name) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert name in line and message in line


def test_a_folder_gives_its_visible_files_of_the_runs_kinds(graph_run, tmp_path, capsys):
    for folder in ("B", "a/deeper", ".hidden"):
        (tmp_path / folder).mkdir(parents=True)
        write_pngs(tmp_path / folder, stripes(1)[0])
    np.savez(tmp_path / "c.npz", edges=[[0, 1]], x=np.ones((2, 1)), positions=np.eye(2))
    (tmp_path / "notes").mkdir()
    for name in ("B/._0.png", "notes/mesh.obj"):
        (tmp_path / name).write_text("text")
    names = "c.npz", "a/deeper/0.png", "B/0.png", "c.npz"
    assert predict(graph_run, tmp_path / "c.npz", tmp_path) == predict(
        graph_run, *map(tmp_path.joinpath, names)
    )
    assert run("predict", graph_run, tmp_path / "notes") == 1
    assert "notes holds no file that this run reads" in capsys.readouterr().err


def test_a_12_bit_digit_is_refused_and_stops_no_other(graph_run, tmp_path, capsys):
    pixels = stripes(1)[0][0]
    write_pngs(tmp_path, [pixels * np.uint16(16), pixels])
    assert run("predict", graph_run, tmp_path) == 1
    out, err = capsys.readouterr()
    assert "1.png" in out and "0.png" not in out and "1 of 2 files" in err and "0.png has 16-bit" in err


def test_only_finished_runs_of_a_known_format_are_applied(tmp_path, capsys):
    assert run("predict", tmp_path, __file__) == 1
    assert "not a finished run" in capsys.readouterr().err
    (tmp_path / "metrics.json").write_text(json.dumps({"task": "grid", "format_version": 99}))
    assert run("predict", tmp_path, __file__) == 1
    assert "format 99" in capsys.readouterr().err
