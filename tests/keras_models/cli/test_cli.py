import itertools
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_spline
from keras_models.datasets.cora import read_cora
from keras_models.recipes import cora as cora_recipe
from keras_models.recipes.cora import split_nodes
from keras_models.recipes.trainer import Trainer
from tests.support.checks import ROOT
from tests.support.commands import evaluate, predict, read_run, run
from tests.support.graph_samples import bumpy_sheet, citation_data, write_linqs, write_obj

GEODESIC_PICTURES = "errors", "geodesic_curve.png", "reference.ply"


@pytest.fixture
def cora(tmp_path):
    return write_linqs(tmp_path / "cora", *citation_data())


@pytest.fixture
def sheets(tmp_path):
    for pose in range(10):
        write_obj(tmp_path / f"sheets/{pose}.obj", *bumpy_sheet(5, pose))
    return tmp_path / "sheets"


def test_cora_reports_the_saved_models_accuracy_on_its_test_nodes(cora, tmp_path):
    assert run("train", "cora", "--data", cora, "--out", tmp_path / "a", "--epochs", 30, "--splits", 2) == 0
    metrics = read_run(tmp_path / "a")
    assert metrics["test_accuracy"] > 0.9 and len(metrics["history"]["loss"]) == 30
    assert metrics["test_loss"] == pytest.approx(np.mean([split["test_loss"] for split in metrics["splits"]]))

    graph, _ = read_cora(cora)
    model = keras.saving.load_model(tmp_path / "a/model.keras")
    right = np.argmax(model.predict(tf_spline.data.graph_dataset(graph), verbose=0), 1) == graph.node_labels
    assert right[split_nodes(graph, seed=0).test].mean() == pytest.approx(
        metrics["splits"][0]["test_accuracy"]
    )

    np.savez(tmp_path / "papers.npz", edges=graph.edges, x=graph.x)
    named = np.array(metrics["classes"])[graph.node_labels]
    np.testing.assert_array_equal(
        predict(tmp_path / "a", tmp_path / "papers.npz")["prediction"] == named, right
    )

    scores = evaluate(tmp_path / "a", "--data", cora)
    assert scores["test_accuracy"] == metrics["splits"][0]["test_accuracy"] and scores["examples"] == 17
    x, labels, links = citation_data()
    assert (
        evaluate(tmp_path / "a", "--data", write_linqs(tmp_path / "b_", x, labels, links[1:]))["examples"]
        == 90
    )

    # A seed alone decides a split's result.
    assert run("train", "cora", "--data", cora, "--out", tmp_path / "b", "--epochs", 30, "--seed", 1) == 0
    assert read_run(tmp_path / "b")["splits"] == [pytest.approx(metrics["splits"][1], rel=1e-4)]


def test_running_out_of_memory_is_explained(cora, tmp_path, monkeypatch, capsys):
    def fit(*_, **__):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating a tensor")

    monkeypatch.setattr(Trainer, "fit", fit)
    assert run("train", "cora", "--data", cora, "--out", tmp_path / "run") == 1
    assert "smaller --batch-size" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_cora_splits_have_the_papers_sizes_and_do_not_overlap():
    split = split_nodes(tf_spline.Graph([], node_labels=np.zeros(2708)), seed=3)
    assert list(map(len, split)) == [1708, 500, 500, 0]
    assert sorted(np.concatenate(split)) == list(range(2708))


def test_cora_in_batches_of_nodes_takes_a_step_for_each(cora):
    settings = cora_recipe.Settings(data=cora, epochs=6, batch_size=10, learning_rate=0.02)
    model, metrics = cora_recipe.train(cora_recipe.load(settings), settings)
    assert int(model.optimizer.iterations) == 6 * 6 and metrics["test_accuracy"] > 0.9


def test_correspondence_learns_and_exports_a_model_of_raw_meshes(sheets, tmp_path):
    assert run("train", "correspondence", "--data", sheets, "--out", tmp_path / "run", "--epochs", 8) == 0
    metrics = read_run(tmp_path / "run", *GEODESIC_PICTURES)
    assert metrics["test_accuracy"] > 0.9 and metrics["test_files"] == ["8.obj", "9.obj"]
    assert metrics["geodesic_curve"]["shares"][0] == pytest.approx(metrics["test_accuracy"])
    assert sorted(path.name for path in (tmp_path / "run/errors").iterdir()) == ["8.png", "9.png"]

    assert evaluate(tmp_path / "run", "--data", sheets)["training_examples"] == 8
    for pose in range(8):
        (sheets / f"{pose}.obj").unlink()
    scores = evaluate(tmp_path / "run", "--data", sheets)
    assert scores["test_loss"] == pytest.approx(metrics["test_loss"]) and scores["training_examples"] == 0

    vertices, faces = bumpy_sheet(5, pose=99)
    mesh = {
        "positions": vertices,
        "edges": tf_spline.data.edges_from_faces(faces),
        "node_counts": np.array([25]),
    }
    served = tf.saved_model.load(str(tmp_path / "run/saved_model"))
    logits = served.serve(mesh)
    assert np.mean(np.argmax(logits, axis=1) == np.arange(25)) > 0.9
    write_obj(tmp_path / "new.obj", vertices, faces)
    table = predict(tmp_path / "run", tmp_path / "new.obj")
    np.testing.assert_array_equal(
        np.int64([table["node"], table["prediction"]]), [range(25), np.argmax(logits, 1)]
    )
    write_obj(tmp_path / "seams.obj", vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3))
    on_seams = predict(tmp_path / "run", tmp_path / "seams.obj")["prediction"]
    assert on_seams == np.array(table["prediction"])[faces.ravel()].tolist()


def test_the_papers_recipe_has_the_papers_network(sheets, tmp_path):
    out = tmp_path / "run"
    assert (
        run("train", "correspondence", "--data", sheets, "--out", out, "--epochs", 1, "--recipe", "paper")
        == 0
    )
    assert read_run(out, *GEODESIC_PICTURES)["recipe"]["learning_rate"] == 0.01
    widths = [1, 32, 64, 64, 64, 64, 64]
    convolutions = sum((5**3 + 1) * cin * cout + cout for cin, cout in itertools.pairwise(widths))
    assert keras.saving.load_model(out / "model.keras").count_params() == convolutions + 65 * 256 + 257 * 25


def test_the_demo_reloads_what_it_trained(tmp_path, capsys):
    pytest.importorskip("mlxtend")
    assert run("demo", "--epochs", 1, "--out", tmp_path) == 0
    out = capsys.readouterr().out
    graphs, images = (read_run(tmp_path / name)["test_accuracy"] for name in ("digit_graphs", "rfnn"))
    assert graphs > 0.5 and images > 0.2  # A guess scores 0.1, and an epoch of 300 images is 12 steps.
    assert f"SavedModel reads {graphs:.1%}" in out and f"SavedModel reads {images:.1%}" in out


def test_info(capsys):
    assert run("info") == 0
    out = capsys.readouterr().out
    assert tf.__version__ in out and tf_spline.ops.kernel_info()["cpu"] in out


@pytest.mark.parametrize(
    ("task", "data", "message"),
    [
        ("cora", "missing", "no folder or archive"),
        ("cora", "sheets", "neither Planetoid"),
        ("cora", "cora/cora.cites", "neither a folder nor"),
        ("correspondence", "cora", "no mesh file"),
    ],
)
def test_bad_data_gives_one_line_and_leaves_no_run(cora, sheets, tmp_path, capsys, task, data, message):
    assert run("train", task, "--data", tmp_path / data, "--out", tmp_path / "run") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("tf-spline: error: ") and message in line
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "option",
    [["--epochs", "0"], ["--seed", "-1"], ["--splits", "two"], ["--other"], ["--learning-rate", "nan"]],
)
def test_a_bad_option_gives_one_line(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("train", "cora", "--data", "a", "--out", "b", *option)
    [line] = capsys.readouterr().err.splitlines()
    assert option[0] in line


def test_divergence_is_an_error():
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match="diverged in epoch 1"):
        Trainer().fit(lambda: model, tf.data.Dataset.from_tensors(([[1e30]], [[0.0]])), epochs=3, verbose=0)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "keras_models", "train", "correspondence", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--recipe" in result.stdout
    assert "tensorflow" not in result.stderr and "numpy" not in result.stderr
