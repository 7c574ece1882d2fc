import csv
import functools
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import distribute_cases
from tests.support.distribute_cases import CASES, outcome
from tests.support.graph_samples import one_batch, random_graph, with_all_inputs
from tests.support.processes import finish, workers
from tf_spline import Graph, distribute
from tf_spline.data import graph_dataset
from tf_spline.distribute import shards

on_one_device = functools.cache(outcome)
ROWS = tf.data.Dataset.from_tensor_slices((np.ones((4, 2), "float32"), np.ones(4, "float32"))).batch(2)


@pytest.fixture
def strategy():
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def assert_as_on_one_device(result, case):
    expected = on_one_device(case)
    assert result.keys() == expected.keys()
    tolerance = 2e-3 if case is distribute_cases.float16_overflow else 2e-5
    for name, values in expected.items():
        np.testing.assert_allclose(result[name], values, rtol=tolerance, atol=tolerance / 10, err_msg=name)


def dense_model(*layers, kind=keras.Sequential, **options):
    model = kind([keras.Input((2,)), *layers, keras.layers.Dense(1)])
    model.compile(**{"optimizer": "sgd", "loss": "mse"} | options)
    return model


@pytest.mark.parametrize("case", CASES)
def test_two_devices_train_as_one(strategy, case):
    assert_as_on_one_device(outcome(case, strategy), case)


def test_two_workers_train_as_one_device_or_say_why_not(tmp_path):
    folders = [tmp_path / "chief", tmp_path / "other"]
    for folder in folders:
        folder.mkdir()
    with workers(*([distribute_cases.__file__, folder] for folder in folders)) as processes:
        finish(processes)
    chief, other = (json.loads((folder / "results.json").read_text()) for folder in folders)
    assert chief == other and other["broadcast"] == "the chief's"
    for case in (
        distribute_cases.graph_labels,
        distribute_cases.weighted_volumes,
        distribute_cases.masked_nodes,
        distribute_cases.loaded_tasks,
    ):
        assert_as_on_one_device(chief[case.__name__], case)
    assert "different data in step 1" in chief["shuffled"] and "numbers of batches" in chief["shorter"]
    assert "weights or optimizers differ" in chief["loaded"]

    assert [path.name for path in folders[1].iterdir()] == ["results.json"]
    with (folders[0] / "log.csv").open() as log:
        assert [float(row["val_loss"]) for row in csv.DictReader(log)] == chief["graph_labels"]["val_loss"]
    assert keras.saving.load_model(folders[0] / "model.keras").optimizer.iterations == 6


def test_shards_hold_whole_graphs(strategy, rng):
    sizes = [0, 2, 1, 0, 5, 4, 9]  # The first batch has as many nodes as graphs.
    graphs = [random_graph(rng, size, node_labels=rng.integers(9, size=size)) for size in sizes]
    graphs = [with_all_inputs(rng, each.replace(pseudo=rng.random((each.num_edges, 2)))) for each in graphs]
    cut = [
        shard
        for batch in shards.sharded(graph_dataset(graphs, 3), strategy)
        for shard in batch.shards.values()
    ]
    for shard, part in zip(cut, ([0, 1], [2], [3, 4], [5], [6]), strict=False):
        [expected] = graph_dataset([graphs[number] for number in part], 2)
        tf.nest.map_structure(np.testing.assert_array_equal, shard[:2], expected)
    assert len(cut) == 6 and not any(len(values) for values in tf.nest.flatten(cut[-1][:2]))


def test_shards_of_pairs_follow_the_labelled_side(strategy, rng):
    clouds = [Graph(positions=rng.random((size, 3))) for size in (1, 5)]  # Both sides have 6 nodes.
    meshes = [random_graph(rng, size, node_labels=rng.integers(9, size=size)) for size in (4, 2)]
    pairs = list(zip(clouds, meshes, strict=True))
    [batch] = shards.sharded(graph_dataset(pairs, 2), strategy)
    for shard, pair in zip(batch.shards.values(), pairs, strict=True):
        tf.nest.map_structure(np.testing.assert_array_equal, shard[:2], one_batch([pair]))


def test_signals_on_one_graph_share_it(strategy, rng):
    graph, signals = one_batch([random_graph(rng, 3)]), tf.random.normal((3, 3, 4))
    [batch] = shards.sharded(tf.data.Dataset.from_tensors((dict(graph, x=signals), [7, 8, 9])), strategy)
    for shard, rows in zip(batch.shards.values(), (slice(2), slice(2, 3)), strict=True):
        expected = dict(graph, x=signals[rows]), np.array([7, 8, 9])[rows]
        tf.nest.map_structure(np.testing.assert_array_equal, shard[:2], expected)


def test_callbacks_steer_the_training_even_inside_the_scope(strategy, tmp_path):
    def callbacks():
        return [
            keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 * epoch),  # At last too high.
            keras.callbacks.EarlyStopping(restore_best_weights=True),
            keras.callbacks.ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
            keras.callbacks.TerminateOnNaN(),
        ]

    options = {"epochs": 20, "initial_epoch": 1, "validation_data": ROWS, "verbose": 2}
    plain, weights = dense_model(loss=keras.losses.MeanSquaredError("sum")), [np.zeros((2, 1)), np.zeros(1)]
    plain.set_weights(weights)
    expected = plain.fit(ROWS, callbacks=callbacks(), shuffle=False, **options)
    with strategy.scope():
        model = dense_model(loss=keras.losses.MeanSquaredError("sum"))
        model.set_weights(weights)
        history = distribute.fit(model, ROWS, callbacks=callbacks(), **options)
    assert history.epoch == expected.epoch and history.epoch[-1] < 19
    assert history.history == {name: pytest.approx(each, 1e-3) for name, each in expected.history.items()}
    best = pytest.approx(min(history.history["val_loss"]), 1e-3)
    assert distribute.evaluate(model, ROWS, verbose=0) == {"loss": best}
    assert keras.saving.load_model(tmp_path / "best.keras").evaluate(ROWS, verbose=0) == best


def test_each_replica_draws_its_own_dropout_in_each_step(strategy):
    with strategy.scope():
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((400,)), keras.layers.Dropout(0.5), dense])
        model.compile(keras.optimizers.SGD(1.0), lambda _, outputs: -outputs)
    distribute.fit(model, tf.data.Dataset.from_tensors((tf.ones((2, 400)), tf.ones(2))), epochs=2, verbose=0)
    # A weight counts the masks that kept its input. With masks in common, all counts would be even.
    counts = np.bincount(dense.kernel.numpy().ravel().round().astype(int))
    np.testing.assert_allclose(counts / 400, np.array([1, 4, 6, 4, 1]) / 16, atol=0.07)


def noisy(x):
    return x + keras.random.normal((2,))


class OwnStep(keras.Sequential):
    def train_step(self, data):
        return {}


@pytest.mark.parametrize(
    ("build", "data", "message"),
    [
        (dense_model, ROWS.repeat(), "infinite"),
        (dense_model, ROWS.take(0), "ran out after 0 steps"),
        (dense_model, ROWS.map(lambda x, y: x), r"must be \(inputs, labels\)"),
        (dense_model, ROWS.map(lambda x, y: (x, (y, y))), "several outputs"),
        (dense_model, ROWS.map(lambda x, y: ({"edges": x}, y)), "`node_counts`"),
        (dense_model, ROWS.map(lambda x, y: (tf.sparse.from_dense(x), y)), "dense tensors"),
        (lambda: dense_model(kind=OwnStep), ROWS, "`train_step`"),
        (lambda: dense_model(run_eagerly=True), ROWS, "`run_eagerly`"),
        (lambda: dense_model(keras.layers.Masking()), ROWS, "Keras mask"),
        (lambda: dense_model(keras.layers.Dense(2, activity_regularizer="l2")), ROWS, "activity_regularizer"),
        (lambda: dense_model(loss="dice"), ROWS, "loss dice gives one number for a whole batch"),
        (lambda: dense_model(keras.layers.Lambda(noisy, (2,))), ROWS, "`SeedGenerator` of its own"),
    ],
)
def test_what_shards_would_get_wrong_is_refused(strategy, build, data, message):
    with strategy.scope():
        model = build()
    with pytest.raises(ValueError, match=message):
        distribute.fit(model, data, verbose=0)


def test_an_optimizer_from_outside_the_scope_is_refused(strategy):
    optimizer = keras.optimizers.SGD()
    with strategy.scope():
        model = dense_model(optimizer=optimizer)
    with pytest.raises(ValueError, match="created outside the strategy"):
        distribute.fit(model, ROWS)
