"""Times an epoch of the superpixel network on the CPU, and then each of its parts over all of its batches.

The parts run one after another with their gradients, inside one graph with timestamps between them.
"""

import argparse
import collections
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # `tf.timestamp` does not synchronise a GPU.

import keras
import tensorflow as tf

import tf_spline
from keras_models.datasets.mnist import read_mnist
from keras_models.recipes import fitting, superpixels
from keras_models.splinecnn import graph_classifier
from tf_spline.layers import Cartesian, GlobalGraphPool, GraclusPool, SplineConv

_PARTS = {
    Cartesian: "coordinates",
    GraclusPool: "pooling",
    GlobalGraphPool: "pooling",
    SplineConv: "convolutions",
}


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_parts(model: keras.Model, data: tf.data.Dataset) -> dict[str, float]:
    """Runs the model's graph layers on each batch. The activations between them are left out."""
    layers = [layer for layer in model.layers if type(layer) in _PARTS]
    first = next(layer for layer in layers if isinstance(layer, SplineConv))

    @tf.function(input_signature=data.element_spec[:1], autograph=False)
    def timestamps(inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        batch, readings = dict(inputs), [tf.timestamp()]
        for layer in layers:
            names = getattr(layer, "input_names", ("x", "edges", "pseudo"))
            leaves = [weight.value for weight in layer.trainable_weights]
            leaves += [batch["x"]] if "x" in names and layer is not first else []
            with tf.control_dependencies(readings[-1:]), tf.GradientTape() as tape:
                tape.watch(leaves)
                outputs = tf.nest.flatten(layer([batch[name] for name in names], training=True))
            gradients = tape.gradient(outputs[0], leaves, outputs[0]) if leaves else []
            with tf.control_dependencies(outputs + [tf.convert_to_tensor(each) for each in gradients]):
                readings.append(tf.timestamp())
            batch.update(zip(["pseudo"] if isinstance(layer, Cartesian) else names, outputs, strict=False))
        return readings

    totals: dict[str, float] = collections.defaultdict(float)
    for inputs, _ in list(data):  # Loaded beforehand, so that the loader does not compete for the cores.
        readings = [float(reading) for reading in timestamps(inputs)]
        for layer, start, end in zip(layers, readings, readings[1:], strict=False):
            totals[_PARTS[type(layer)]] += end - start
    return totals


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.superpixels", description=__doc__)
    parser.add_argument("--data", type=Path, help="MNIST's idx files (default: Keras's download)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the graphs")
    args = parser.parse_args()
    graphs = tf_spline.data.superpixel_graphs(
        *read_mnist(args.data)[0], **superpixels.GRAPHS, cache=args.cache
    )
    data = tf_spline.data.graph_dataset(graphs, batch_size=64, shuffle=True, seed=0)
    model = graph_classifier(graphs[0], num_classes=10, aggregation=superpixels.Settings().aggregation)
    fitting.compile_graph_classifier(model, fitting.adam(0.005))
    model.fit(data.take(5), shuffle=False, verbose=0)

    times = {"whole epoch": seconds(lambda: model.fit(data, shuffle=False, verbose=0))}
    times["loading"] = seconds(lambda: data.reduce(0, lambda count, _: count + 1))
    times |= time_parts(model, data)
    print(f"{len(graphs):,} graphs in {len(data):,} batches\n")
    print("| Part | Seconds | Milliseconds per batch |\n| --- | --- | --- |")
    for part, elapsed in times.items():
        print(f"| {part} | {elapsed:.2f} | {1e3 * elapsed / len(data):.2f} |")


if __name__ == "__main__":
    main()
