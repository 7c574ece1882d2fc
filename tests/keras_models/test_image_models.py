import json
import re

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_models import cli, rfnn, rfnn_3d
from keras_models.datasets.images import read_image
from keras_models.datasets.mnist import Digits
from keras_models.recipes import mnist
from tests.support.checks import assert_close, run_python
from tests.support.commands import evaluate, predict, read_run
from tests.support.image_samples import stripes, write_class_folders, write_mnist, write_pngs


@pytest.fixture(autouse=True)
def _keep_onednn_from_later_processes(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")


def papers_network(images, kernels, dense):
    """The digit network in the paper's order, in stock ops."""
    x = images
    for kernel, padding in zip(kernels, (5, 6, 6), strict=True):
        x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, [[0, 0], [padding] * 2, [padding] * 2, [0, 0]]))
        x = tf.nn.lrn(tf.nn.max_pool2d(x, 3, 2, "VALID"), 4, bias=2, alpha=1e-4, beta=0.75)
    return tf.reshape(x, (-1, 3136)) @ dense


def test_rfnn_and_its_control_are_the_papers_network():
    images = np.float32(stripes(2)[0][..., None] / 255)
    model, control = rfnn.rfnn(), rfnn.cnn_b()
    kernels = [model.get_layer(f"conv{number}").dense_kernel() for number in (1, 2, 3)]
    dense = model.get_layer("logits").kernel.numpy()
    expected = papers_network(images, kernels, dense)
    assert model.count_params() == 81152
    assert_close(model(images), expected, 1e-4)

    transposed = [kernel[::-1, ::-1].swapaxes(2, 3) for kernel in kernels[1:]]
    control.set_weights([kernels[0], *transposed, dense])
    assert_close(control(images), expected, 1e-4)


@pytest.mark.parametrize(
    ("build", "order", "terms"),
    [(rfnn.rfnin, 3, [10] * 5), (rfnn.rfnin_scale, 4, [57, 43, 29, 15, 15])],  # The latter are the authors'.
)
def test_rfnin_has_the_papers_terms_and_takes_any_size(rng, build, order, terms):
    model = build(7, (None, None, 3), order, width=1 / 16)
    kernels = [model.get_layer(f"stage{number}").kernel for number in range(1, 6)]
    assert [kernel.shape[0] for kernel in kernels] == terms
    assert [16 * kernel.shape[2] for kernel in kernels] == [128, 128, 384, 512, 1024]
    for size in ((5, 9), (70, 33)):
        logits = model(rng.uniform(size=(2, *size, 3))).numpy()
        assert logits.shape == (2, 7) and np.ptp(logits, axis=0).min() > 0


@pytest.mark.parametrize("width", [0, -1, np.nan, np.inf])
def test_a_bad_width_is_refused(width):
    with pytest.raises(ValueError, match=f"width .* {width}"):
        rfnn.rfnin(2, width=width)


def test_the_rate_falls_by_epoch_and_each_epoch_has_its_steps():
    digits = Digits.from_pixels(*stripes(60))
    model, metrics = mnist.train((digits, digits), mnist.Settings(epochs=4))
    assert metrics["history"]["learning_rate"] == [5, 3.75, 2.5, 1.25]
    assert model.optimizer.iterations.numpy() == 4 * 3


def test_both_tasks_learn_and_their_models_load_with_tf_spline_alone(tmp_path):
    test_pixels, test_labels = stripes(20, seed=1)
    data = write_mnist(tmp_path / "idx", stripes(80), (test_pixels, test_labels))
    options = f"--data={data}", f"--out={tmp_path}/mnist", "--train-size=50", "--epochs=12"
    assert cli.main(["train", "mnist", *options]) == 0
    digits = json.loads((tmp_path / "mnist/metrics.json").read_text())
    assert digits["test_accuracy"] > 0.9 and digits["recipe"]["train_size"] == 50
    np.savez(tmp_path / "mnist/test.npz", x=np.float32(test_pixels[..., None] / 255), y=test_labels)

    data = write_class_folders(tmp_path / "photos", 80)
    options = f"--data={data}", f"--out={tmp_path}/images", "--width=0.125", "--epochs=20"
    assert cli.main(["train", "images", *options]) == 0
    photos = json.loads((tmp_path / "images/metrics.json").read_text())
    assert photos["test_accuracy"] > 0.9 and len(photos["test_files"]) == 16
    np.savez(
        tmp_path / "images/test.npz",
        x=[
            read_image(data / name, photos["image_size"], **photos["preprocessing"])
            for name in photos["test_files"]
        ],
        y=[photos["classes"].index(name.partition("/")[0]) for name in photos["test_files"]],
    )

    named = predict(tmp_path / "images", *(data / name for name in photos["test_files"]))["prediction"]
    is_right = list(map(str.startswith, photos["test_files"], named))
    assert np.mean(is_right) == pytest.approx(photos["test_accuracy"])
    assert len(photos["history"]["val_accuracy"]) == 20
    assert not set(photos["validation_files"]) & set(photos["test_files"])
    trained = 64 - len(photos["validation_files"])
    assert evaluate(tmp_path / "images", "--data", data)["training_examples"] == trained
    numbered = predict(tmp_path / "mnist", *write_pngs(tmp_path, test_pixels))["prediction"]
    assert np.mean(np.int64(numbered) == test_labels) == pytest.approx(digits["test_accuracy"])

    script = """
import sys, keras, numpy as np, tensorflow as tf, tf_spline
for run in sys.argv[1:]:
    test, served = np.load(f"{run}/test.npz"), tf.saved_model.load(f"{run}/saved_model")
    for model in (keras.saving.load_model(f"{run}/model.keras"), served.serve):
        print(np.mean(keras.losses.sparse_categorical_crossentropy(test["y"], model(test["x"]), True)))
"""
    losses = run_python("-c", script, tmp_path / "mnist", tmp_path / "images").split()
    expected = np.repeat([digits["test_loss"], photos["test_loss"]], 2)
    np.testing.assert_allclose(
        np.float64(losses), expected, rtol=0.02, atol=1e-4
    )  # A GPU may use TF32 there.


def test_rare_12_bit_rods_are_told_from_discs_and_8_bit_copies_refused(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for side, name, count in (
        ("Train", "disc", 57),
        ("Train", "rod", 3),
        ("test_set", "disc", 9),
        ("test_set", "rod", 3),
    ):
        (tmp_path / "data" / side / name).mkdir(parents=True)
        # Both are ellipses that fill their crop, so they are alike once stretched to a square.
        y, x = np.ogrid[-1:1:32j, -1 : 1 : 32j if name == "disc" else 12j]
        cells = np.uint16(3000 * (x**2 + y**2 < 1) + rng.integers(100, 500, (count, len(y), x.size)))
        write_pngs(tmp_path / "data" / side / name, cells)
    options = f"--data={tmp_path}/data", f"--out={tmp_path}/run", "--width=0.125", "--epochs=25"
    assert cli.main(["train", "images", "--model=rfnin", *options]) == 0
    metrics = read_run(tmp_path / "run", "confusion.png")
    assert metrics["confusion_matrix"] == [[9, 0], [0, 3]] and metrics["majority_share"] == 0.75
    assert re.search(
        r"disc +51 +6 +9\nrod +3 +0 +3\n.*Balanced accuracy: 100", capsys.readouterr().out, re.DOTALL
    )
    assert predict(tmp_path / "run", tmp_path / "data/test_set")["prediction"] == ["disc"] * 9 + ["rod"] * 3
    scores = evaluate(tmp_path / "run", "--data", tmp_path / "data/test_set")
    assert scores["confusion_matrix"] == metrics["confusion_matrix"] and scores["training_examples"] == 0
    rods = evaluate(tmp_path / "run", "--data", tmp_path / "data/Train/rod")
    assert rods["confusion_matrix"] == [[0, 0], [0, 3]] and rods["training_examples"] == 3

    assert (
        cli.main(["predict", f"{tmp_path}/run", *map(str, write_pngs(tmp_path, np.uint8(cells >> 4)))]) == 1
    )
    assert "unlike the training images, which have 16-bit values from 100 to 3499" in capsys.readouterr().err


def test_too_large_a_training_size_gives_one_line(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(keras.datasets.mnist, "load_data", lambda: (stripes(6), stripes(2)))
    assert cli.main(["train", "mnist", "--train-size=7", f"--out={tmp_path}/run"]) == 1
    assert capsys.readouterr().err == "tf-spline: error: The training size must be from 1 to 6, not 7.\n"
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "build",
    [
        rfnn.rfnn,
        rfnn.cnn_b,
        lambda: rfnn.rfnin_scale(2, (32, 32, 3), width=0.05),
        lambda: rfnn_3d.rfnn_3d(2, (12, 14, 10, 1)),
        lambda: rfnn_3d.cnn_3d(2, (12, 14, 10, 1)),
    ],
)
def test_models_are_channels_last_under_any_setting(build):
    keras.config.set_image_data_format("channels_first")
    try:
        model = build()
        assert keras.config.image_data_format() == "channels_first"
    finally:
        keras.config.set_image_data_format("channels_last")
    assert {layer.data_format for layer in model.layers if hasattr(layer, "data_format")} == {"channels_last"}
