import json
import re
import signal
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_models.recipes.trainer import Trainer
from keras_models.runs import checkpoints, devices
from tests.support.commands import read_run, run
from tests.support.graph_samples import citation_data, write_linqs
from tests.support.processes import finish, workers

ROWS = tf.data.Dataset.from_tensor_slices((np.arange(10.0)[:, None] / 10, np.arange(10.0) % 3))


@pytest.fixture
def interrupt(monkeypatch):
    """`interrupt(n)` makes the nth epoch from now end in Ctrl-C, and every other in a checkpoint."""
    monkeypatch.setattr(checkpoints, "_INTERVAL", 0)
    record, left = checkpoints.CheckpointCallback.on_epoch_end, []

    def on_epoch_end(*arguments):
        if left and left.pop() == "stop":
            raise KeyboardInterrupt
        record(*arguments)

    monkeypatch.setattr(checkpoints.CheckpointCallback, "on_epoch_end", on_epoch_end)
    return lambda epochs: left.extend(["stop", *["go"] * (epochs - 1)])


def weights(run_folder):
    model = keras.saving.load_model(run_folder / "model.keras", compile=False)
    return np.concatenate([each.ravel() for each in model.get_weights()])


@pytest.mark.parametrize(("steps", "replicas"), [(None, 1), (2, 2)])
def test_a_resumed_training_ends_as_an_unbroken_one(tmp_path, interrupt, steps, replicas):
    def build():
        layers = keras.Input((1,)), keras.layers.Dense(4), keras.layers.Dropout(0.5), keras.layers.Dense(1)
        model = keras.Sequential(layers)
        model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.1, 12)), "mse")
        return model

    def train(folder):
        keras.utils.set_random_seed(0)
        data = ROWS.shuffle(10, seed=0).batch(4)
        trainer = Trainer(strategy, folder)
        model, history = trainer.fit(build, data.repeat() if steps else data, 4, steps, verbose=0)
        return history, [each.tolist() for each in model.get_weights()], trainer.earlier_seconds > 0

    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"][:replicas])
    history, expected, _ = train(None)
    interrupt(3)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert train(tmp_path) == (history, expected, True)


def test_short_epochs_share_a_checkpoint(tmp_path, monkeypatch):
    def pack(_, progress):
        written.append(progress.epochs)
        clock[0] += 1
        return b""

    model, written, clock = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]), [], [0]
    model.compile("sgd")
    model.stop_training = False
    monkeypatch.setattr(checkpoints, "pack", pack)
    monkeypatch.setattr(checkpoints.time, "monotonic", lambda: clock[0])
    recorder = checkpoints.CheckpointCallback(checkpoints.Progress(), tmp_path / "1.npz", lambda _: False)
    callbacks = keras.callbacks.CallbackList([recorder], model=model, epochs=9)
    for epoch, seconds in enumerate([1, 20, 20, 20, 60, 60, 1, 1, 1]):
        clock[0] += seconds
        callbacks.on_epoch_end(epoch, {})
    assert written == [1, 4, 5, 6, 9]


def test_only_the_same_command_and_data_resume_a_run(tmp_path, interrupt, capsys):
    def train(data, *options, out="run"):
        return run(
            "train", "cora", "--data", data, "--out", tmp_path / out, "--splits=2", "--epochs=4", *options
        )

    def contents():
        return {path: path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file()}

    x, labels, citations = citation_data()
    cora = write_linqs(tmp_path / "cora", x, labels, citations)
    interrupt(7)  # In the second split.
    assert train(cora) == 130
    kept = contents()
    assert train(cora, "--epochs=5") == 1 and "differs in its --epochs (4)" in capsys.readouterr().err
    assert train(write_linqs(tmp_path / "other", x, labels, citations[1:])) == 1
    assert "differs in its data" in capsys.readouterr().err
    assert train(tmp_path / "missing") == 1 and contents() == kept

    assert train(cora.rename(tmp_path / "moved")) == 0
    out = capsys.readouterr().out
    assert "Resuming after epoch 4 of 4" in out and "Resuming after epoch 2 of 4" in out
    assert train(tmp_path / "moved", out="unbroken") == 0
    resumed, unbroken = (read_run(tmp_path / name) | {"seconds": 0} for name in ("run", "unbroken"))
    assert resumed == unbroken


def test_two_workers_resume_a_killed_run_from_the_chiefs_folder(tmp_path):
    def command(out):
        data = write_linqs(tmp_path / "cora", *citation_data())
        return ["train", "cora", f"--data={data}", f"--out={tmp_path / out}", "--epochs=60"]

    with workers(["-m", "keras_models", *command("chief")]) as [process]:
        while not (tmp_path / "chief/.unfinished/checkpoints/1.npz").exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
    assert process.returncode == -signal.SIGKILL
    assert [path.name for path in (tmp_path / "chief").iterdir()] == [".unfinished"]

    commands = (["-m", "keras_models", *command(out), "--distribute"] for out in ("chief", "other"))
    with workers(*commands) as processes:
        assert run(*command("alone")) == 0
        for output in finish(processes):
            assert 0 < int(re.search(r"Resuming after epoch (\d+)", output)[1]) < 60
    together, alone = read_run(tmp_path / "chief"), read_run(tmp_path / "alone")
    assert together["devices"] == 2 and not (tmp_path / "other").exists()
    assert together["history"]["loss"] == pytest.approx(alone["history"]["loss"], rel=1e-3)
    np.testing.assert_allclose(weights(tmp_path / "chief"), weights(tmp_path / "alone"), atol=1e-3)


@pytest.mark.parametrize(
    "config",
    [
        "{'cluster': 1}",
        {"cluster": {"worker": ["127.0.0.1:1"]}},
        {"cluster": {"worker": ["127.0.0.1:1"]}, "task": {"type": "worker", "index": 1}},
        {"cluster": {"worker": ["127.0.0.1"]}, "task": {"type": "worker", "index": 0}},
        {"cluster": {"worker": ["127.0.0.1:1"] * 2}, "task": {"type": "worker", "index": 0}},
        {"cluster": {"ps": ["127.0.0.1:1"]}, "task": {"type": "ps", "index": 0}},
    ],
)
def test_a_cluster_that_cannot_form_is_refused(config):
    with pytest.raises(ValueError, match="TF_CONFIG"):
        devices._count_workers(config if isinstance(config, str) else json.dumps(config))
