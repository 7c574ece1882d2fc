"""Small trainings that must end alike on any number of devices. As a script, this is one worker."""

import json
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_spline
from tests.support.graph_samples import random_graph
from tf_spline import distribute, layers
from tf_spline.data import graph_dataset, graph_inputs

SIZES = 12, 3, 30, 0, 7, 1, 18  # In batches of 3, replicas get 2 and 1 graphs, and at last 1 and none.


@keras.saving.register_keras_serializable(package="tests")
def spread(_, outputs):
    """One number for a batch."""
    return tf.math.reduce_std(outputs)


def graph_model(graph, pooled, **options):
    inputs = graph_inputs(graph)
    pseudo = layers.Cartesian()([inputs["positions"], inputs["edges"], inputs["node_counts"]])
    x = layers.SplineConv(4, 2, kernel_regularizer="l2")([inputs["x"], inputs["edges"], pseudo])
    x = layers.GlobalGraphPool()([x, inputs["node_counts"]]) if pooled else x
    model = tf_spline.GraphModel(inputs, keras.layers.Dense(3, "softmax")(x))
    model.compile(metrics=[spread], weighted_metrics=["accuracy"], **options)
    return model


def graph_labels(rng):
    graphs = [random_graph(rng, size, label=rng.integers(3)) for size in SIZES]
    optimizer = keras.optimizers.SGD(0.3, momentum=0.9, global_clipnorm=0.2, use_ema=True, ema_momentum=0.5)
    model = graph_model(
        graphs[0], True, optimizer=optimizer, loss="sparse_categorical_crossentropy", steps_per_execution=2
    )
    return (
        model,
        graph_dataset(graphs, 3, shuffle=True, seed=1),
        {"validation_data": graph_dataset(graphs, 5)},
    )


def masked_nodes(rng):
    graphs = [
        random_graph(rng, size, node_labels=rng.integers(3, size=size), mask=rng.random(size) < 0.5)
        for size in SIZES
    ]
    loss = keras.losses.SparseCategoricalCrossentropy(reduction="mean_with_sample_weight")
    model = graph_model(graphs[0], False, optimizer=keras.optimizers.SGD(0.3), loss=loss, loss_weights=[0.5])
    graphs[-1] = graphs[-1].replace(mask=np.zeros(SIZES[-1]))  # The last batch has no label.
    return model, graph_dataset(graphs, 3), {"class_weight": {0: 0.5, 2: 3}}


def loaded_pairs(rng):
    graphs = [random_graph(rng, size) for size in SIZES]
    sides = graph_inputs(graphs[0], "left_"), graph_inputs(graphs[0], "right_")
    left, right = (layers.GlobalGraphPool()([each["x"], each["node_counts"]]) for each in sides)
    model = tf_spline.GraphModel(sides, keras.layers.Dense(1)(left - right))
    model.compile(keras.optimizers.SGD(0.1), "mse")
    pairs = [(str(number), str(6 - number), number / 7) for number in range(7)]
    return model, graph_dataset(pairs, 3, shuffle=True, seed=1, load=lambda name: graphs[int(name)]), {}


def loaded_tasks(rng):
    """The last batch has no age, and no output uses the task `site`."""
    graphs = [
        random_graph(
            rng,
            size,
            label={"age": rng.normal() if number % 3 else np.nan, "site": 1},
            node_labels=rng.integers(3, size=size),
            mask=rng.random(size) < 0.7,
        )
        for number, size in enumerate(SIZES)
    ]
    inputs = graph_inputs(graphs[0])
    parts = keras.layers.Dense(3, "softmax", kernel_regularizer="l2")(inputs["x"])
    age = keras.layers.Dense(1)(layers.GlobalGraphPool()([parts, inputs["node_counts"]]))
    model = tf_spline.GraphModel(inputs, {"node_labels": parts, "age": age})
    model.compile(
        keras.optimizers.SGD(0.1),
        {"node_labels": "sparse_categorical_crossentropy", "age": "mse"},
        loss_weights={"node_labels": 1.0, "age": 0.5},
        metrics={"node_labels": ["accuracy"], "age": [spread]},
    )
    return model, graph_dataset(range(7), 3, load=graphs.__getitem__), {}


def named_task(rng):
    graphs = [random_graph(rng, size, label={"kind": rng.integers(3)}) for size in SIZES]
    model = graph_model(graphs[0], True, optimizer="sgd", loss="sparse_categorical_crossentropy")
    return model, graph_dataset(graphs, 4), {"class_weight": {1: 2}}


def ignored_class(rng, reduction="mean"):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3)])
    loss = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=-1, reduction=reduction)
    model.compile(keras.optimizers.SGD(0.3), loss)
    rows = rng.normal(size=(9, 2)), [0, 1, -1, -1, -1, 2, -1, 1, 0], rng.random(9)
    return model, tf.data.Dataset.from_tensor_slices(rows).batch(4), {}


def ignored_class_by_weight(rng):
    return ignored_class(rng, "mean_with_sample_weight")


class Largest(keras.metrics.Sum):
    def update_state(self, labels, outputs, sample_weight=None):
        self.total.assign(tf.maximum(self.total, tf.reduce_max(tf.abs(outputs))))


def metrics_of_whole_batches(rng):
    def centred_error(labels, outputs):
        return tf.abs(labels - outputs + tf.reduce_mean(outputs))

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    metrics = [Largest(), centred_error, keras.metrics.PearsonCorrelation(axis=0), keras.metrics.R2Score()]
    model.compile(keras.optimizers.SGD(0.1), "mse", metrics=metrics)
    return model, tf.data.Dataset.from_tensor_slices(tuple(rng.standard_normal((2, 11, 2), "f"))).batch(6), {}


def weighted_volumes(rng):
    model = keras.Sequential(
        [
            keras.Input((4, 4, 4, 1)),
            layers.StructuredConv3D(2, sigma=1, order=1, use_bias=False),
            keras.layers.BatchNormalization(momentum=0.5),
            keras.layers.Dense(1),
        ]
    )
    model.compile(keras.optimizers.SGD(0.1, weight_decay=0.1), "mse", metrics=["mae"])
    volumes = rng.normal(size=(7, 4, 4, 4, 1)).astype("float32")
    data = tf.data.Dataset.from_tensor_slices((volumes, volumes**2, rng.random((7, 4, 4, 4), "float32")))
    return model, data.shuffle(7, seed=1).batch(3).repeat(), {"steps_per_epoch": 2}


def float16_overflow(rng):
    """Only the last replica's shard of the first batch overflows."""
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, dtype="mixed_float16")])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1e-3), initial_scale=256.0)
    model.compile(optimizer, "mae")
    x = rng.normal(size=(6, 2)).astype("float32")
    x[2] = 2000
    return model, tf.data.Dataset.from_tensor_slices((x, rng.normal(size=6))).batch(3).take(2), {}


CASES = (
    graph_labels,
    masked_nodes,
    loaded_pairs,
    loaded_tasks,
    named_task,
    ignored_class,
    ignored_class_by_weight,
    metrics_of_whole_batches,
    weighted_volumes,
    float16_overflow,
)


def outcome(case, strategy=None, callbacks=None):
    """Returns the history, weights and optimizer state after 2 epochs. Without a strategy, Keras trains."""
    keras.utils.set_random_seed(0)
    with (strategy or tf.distribute.get_strategy()).scope():
        model, data, options = case(np.random.default_rng(0))
    fit = partial(distribute.fit, model) if strategy else partial(model.fit, shuffle=False)
    history = fit(data, epochs=2, verbose=0, callbacks=callbacks, **options).history
    state = [each.numpy().ravel() for each in (*model.weights, *model.optimizer.variables)]
    return history | {"state": np.concatenate(state).tolist()}


def _work(out):
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    number = strategy.cluster_resolver.task_id
    results = {
        case.__name__: outcome(case, strategy) for case in (weighted_volumes, masked_nodes, loaded_tasks)
    }
    writers = [
        keras.callbacks.CSVLogger(out / "log.csv"),
        keras.callbacks.ModelCheckpoint(out / "model.keras"),
    ]
    results["graph_labels"] = outcome(graph_labels, strategy, writers)

    with strategy.scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
    rows = tf.data.Dataset.from_tensor_slices((np.arange(8.0)[:, None], np.zeros(8)))

    def refusal(data):
        try:
            distribute.fit(model, data.batch(2), verbose=0)
        except ValueError as error:
            return str(error)

    results["shuffled"] = refusal(rows.shuffle(8, seed=number))
    results["shorter"] = refusal(rows.take(8 - 2 * number))
    model.layers[0].bias.assign([float(number)])
    results["loaded"] = refusal(rows)
    results["broadcast"] = tf_spline.distribute.broadcast(
        strategy, b"the chief's" if number == 0 else b""
    ).decode()
    (out / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
