"""Small trainings that must end alike on any number of devices. As a script, this is one worker."""

import json
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from graph_samples import random_graph

import tf_spline
from tf_spline import distribute, layers
from tf_spline.data import graph_dataset, graph_inputs

SIZES = 12, 3, 30, 0, 7, 1, 18  # In batches of 3, replicas get 2 and 1 graphs, and at last 1 and none.


def graph_model(graph, pooled, **options):
    inputs = graph_inputs(graph)
    pseudo = layers.Cartesian()([inputs["positions"], inputs["edges"], inputs["node_counts"]])
    x = layers.SplineConv(4, 2, kernel_regularizer="l2")([inputs["x"], inputs["edges"], pseudo])
    x = layers.GlobalGraphPool()([x, inputs["node_counts"]]) if pooled else x
    model = keras.Model(inputs, keras.layers.Dense(3, "softmax")(x))
    model.compile(weighted_metrics=["accuracy"], **options)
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
    return model, graph_dataset(graphs, 3), {}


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


CASES = graph_labels, masked_nodes, weighted_volumes, float16_overflow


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
    results = {"weighted_volumes": outcome(weighted_volumes, strategy)}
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
