import numpy as np
import pytest
import tensorflow as tf

import tf_spline
from keras_models.datasets.recordings import read_recording, recording_folder
from keras_models.prediction import Predictor
from keras_models.recipes.events import Settings, scales
from tests.support.checks import assert_close
from tests.support.commands import evaluate, predict, read_run, run
from tests.support.event_streams import moving_edge, write_bin, write_recordings


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    data = write_recordings(folder / "data", per_class=12)
    assert (
        run("train", "events", "--data", data, "--out", folder / "run", "--epochs", 8, "--batch-size", 4) == 0
    )
    return folder


def test_it_learns_and_records_what_it_chose(folder):
    metrics = read_run(folder / "run", "confusion.png", "accuracy_over_time.png")
    assert metrics["test_accuracy"] == 1 and len(metrics["history"]["val_accuracy"]) == 8
    assert metrics["sensor_size"] == [12, 12] and metrics["radius"] == 3 and metrics["time_scale"] > 0
    scores = evaluate(folder / "run", "--data", folder / "data")
    assert scores["test_accuracy"] == 1 and scores["examples"] == 24
    assert scores["training_examples"] == 24 - len(metrics["test_files"] + metrics["validation_files"])


def test_the_stream_ends_with_what_the_exported_model_gives(folder):
    file = folder / "data/down/0.bin"
    events = read_recording(file)
    elapsed = events[:, 2] - events[0, 2]
    table = predict(folder / "run", file, "--stream", 30)
    assert list(map(float, table["time_ms"])) == [30, 60, 90, elapsed[-1] / 1000]
    assert list(map(int, table["events"])) == [
        *np.searchsorted(elapsed, [30_000, 60_000, 90_000]),
        len(events),
    ]
    exported = tf.saved_model.load(str(folder / "run/saved_model"))
    served = exported.serve(tf_spline.Graph(events=events).inputs())
    classes, probabilities = Predictor(folder / "run")(file)
    assert classes == [table["prediction"][-1]] == ["down"]
    assert_close([float(table["probability"][-1]), *probabilities], [np.max(tf.nn.softmax(served))] * 2, 1e-4)


def test_the_stream_has_a_row_for_a_pause_and_one_for_the_end(folder, tmp_path):
    write_bin(tmp_path / "a.bin", np.array([(1, 1, t, 0) for t in (600, 500, 2600, 4500)]))
    table = predict(folder / "run", tmp_path, "--stream", 1)
    assert table["time_ms"] == ["1", "2", "3", "4"] and table["events"] == ["2", "2", "3", "4"]
    assert table["probability"][0] == table["probability"][1]


@pytest.mark.parametrize("options", [[], ["--stream", 60]])
def test_a_bad_recording_is_named_and_stops_no_other(folder, tmp_path, rng, capsys, options):
    write_bin(tmp_path / "large.bin", moving_edge(rng, 0, size=100))
    write_bin(tmp_path / "unsorted.bin", moving_edge(rng, 0)[[1, 0, *range(2, 300)]])
    assert run("predict", folder / "run", tmp_path, *options) == 1
    out, error = capsys.readouterr()
    assert "large.bin" not in out and "large.bin lie outside the 12 x 12" in error
    assert "unsorted.bin" in (last := out.splitlines()[-1]) and ",right," in last


def test_the_time_scale_follows_the_rate_of_events(tmp_path, rng):
    recordings, chosen = [moving_edge(rng, axis, count=3000) for axis in (0, 1)], []
    for slowness in (1, 10):
        for axis, events in enumerate(recordings):
            write_bin(tmp_path / f"{axis}/0.bin", events * [1, 1, slowness, 1])
        with recording_folder(tmp_path) as data:
            chosen.append(scales.choose(data, np.arange(2), Settings())[0].time_scale)
    assert chosen[1] / chosen[0] == pytest.approx(10, rel=0.15)
