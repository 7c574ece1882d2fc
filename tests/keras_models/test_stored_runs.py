"""Run folders of earlier releases still open, and predict the same. `stored_runs.py` adds a release."""

import json
import tarfile

import numpy as np
import pytest
import tensorflow as tf

from keras_models import recipes, runs
from tests.support.cohort_samples import without_registration
from tests.support.commands import evaluate, predict
from tests.support.graph_samples import citation_data, write_linqs
from tests.support.stored_models import STORED

ARCHIVES = sorted(STORED.glob("*/runs.tar.xz"))


def stored_tables(archive):
    with tarfile.open(archive) as tar:
        return json.load(tar.extractfile("./predictions.json"))


CASES = [
    pytest.param(archive, name, table, id=f"{archive.parent.name}-{name}")
    for archive in ARCHIVES
    for name, table in stored_tables(archive).items()
]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folders = {archive: tmp_path_factory.mktemp("runs") for archive in ARCHIVES}
    for archive, folder in folders.items():
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
    return folders


@pytest.mark.parametrize(("archive", "name", "expected"), CASES)
def test_stored_runs_give_their_stored_predictions(archive, name, expected, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked[archive])
    with without_registration():
        table = predict(name, *dict.fromkeys(expected["file"]))
    number = "probability" if "probability" in expected else "prediction"
    for column in expected.keys() - {number}:
        assert table[column] == expected[column]
    np.testing.assert_allclose(np.double(table[number]), np.double(expected[number]), rtol=1e-5, atol=2e-4)
    assert "serving_default" in tf.saved_model.load(f"{name}/saved_model").signatures


def test_a_stored_plain_keras_model_is_evaluated_on_its_test_nodes(unpacked, tmp_path):
    run = unpacked[STORED / "0.1.0/runs.tar.xz"] / "cora"
    scores = evaluate(run, "--data", write_linqs(tmp_path / "cora", *citation_data()))
    assert scores["test_accuracy"] == pytest.approx(runs.read_metrics(run)["test_accuracy"])


def test_every_task_is_stored(unpacked):
    folders = [unpacked[archive] / name for archive, name, _ in (case.values for case in CASES)]
    tasks = {runs.read_metrics(folder)["task"] for folder in folders}
    assert tasks >= recipes.all_recipes().keys(), (
        "Add the new task to tests/support/stored_runs.py, and run that."
    )
