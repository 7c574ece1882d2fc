"""Times an epoch of the superpixel network, and then each of its parts over all batches of an epoch.

The parts run one after another, each as a function of its own with its gradients, and wait for the device.
"""

import argparse
import collections
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import tensorflow as tf

import tf_spline
from keras_models.datasets.mnist import read_mnist
from keras_models.recipes import fitting
from keras_models.recipes.image_graphs import STEPS_PER_CALL, SUPERPIXEL_RECIPES, SUPERPIXELS
from keras_models.splinecnn import graph_classifier
from tf_spline.layers import Cartesian, GlobalGraphPool, GraclusPool, SplineConv

_PARTS = {
    Cartesian: "coordinates",
    GraclusPool: "pooling",
    GlobalGraphPool: "pooling",
    SplineConv: "convolutions",
}


def seconds(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments)
    tf.test.experimental.sync_devices()
    return time.perf_counter() - start, result


def forward_and_backward(layer: keras.Layer, wants_x_gradient: bool) -> Callable:
    @tf.function(input_signature=[[tf.TensorSpec(t.shape, t.dtype) for t in layer.input]], autograph=False)
    def step(inputs: list[tf.Tensor]) -> tuple:
        leaves = [weight.value for weight in layer.trainable_weights] + inputs[:wants_x_gradient]
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            outputs = tf.nest.flatten(layer(inputs, training=True))
        return outputs, tape.gradient(outputs[0], leaves, outputs[0]) if leaves else []

    return step.get_concrete_function()


def time_parts(model: keras.Model, data: tf.data.Dataset) -> dict[str, float]:
    """Runs the model's graph layers on each batch. The activations between them are left out."""
    layers = [layer for layer in model.layers if type(layer) in _PARTS]
    first = next(layer for layer in layers if isinstance(layer, SplineConv))
    steps = [
        forward_and_backward(layer, layer is not first and not isinstance(layer, Cartesian))
        for layer in layers
    ]
    totals: dict[str, float] = collections.defaultdict(float)
    for number, (batch, _) in enumerate(data.take(1).concatenate(data)):
        for layer, step in zip(layers, steps, strict=True):
            names = getattr(layer, "input_names", ("x", "edges", "pseudo"))
            elapsed, (outputs, _) = seconds(step, [batch[name] for name in names])
            totals[_PARTS[type(layer)]] += elapsed if number else 0  # The first call compiles.
            batch.update(zip(["pseudo"] if isinstance(layer, Cartesian) else names, outputs, strict=False))
    return totals


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.superpixels", description=__doc__)
    parser.add_argument("--data", type=Path, help="MNIST's idx files (default: Keras's download)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the graphs")
    args = parser.parse_args()
    graphs = tf_spline.data.superpixel_graphs(*read_mnist(args.data)[0], **SUPERPIXELS, cache=args.cache)
    data = tf_spline.data.graph_dataset(graphs, batch_size=64, shuffle=True, seed=0)
    model = graph_classifier(graphs[0], num_classes=10, **SUPERPIXEL_RECIPES["default"].network)
    fitting.compile_classifier(model, fitting.adam(0.005), steps_per_execution=STEPS_PER_CALL)
    fitting.fit(model, data.take(5), 1, verbose=0)

    times = {"whole epoch": seconds(lambda: fitting.fit(model, data, 1, verbose=0))[0]}
    times["loading"] = seconds(collections.deque, data, 0)[0]
    times |= time_parts(model, data)
    print(f"{len(graphs):,} graphs in {len(data):,} batches\n")
    print("| Part | Seconds | Milliseconds per batch |\n| --- | --- | --- |")
    for part, elapsed in times.items():
        print(f"| {part} | {elapsed:.2f} | {1e3 * elapsed / len(data):.2f} |")


if __name__ == "__main__":
    main()
