"""Memory stays flat while a model trains on graphs of varying size. `--steps` says for how long."""

import ctypes
import gc

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

from tests.support.capped import memory
from tests.support.graph_samples import pooling_model, random_graph
from tf_spline.data import graph_dataset

READINGS = 5


class _MallocInfo(ctypes.Structure):
    _fields_ = (("counters", ctypes.c_size_t * 10),)


def bytes_in_use():
    """Unlike the resident size, this leaves out what malloc keeps for later, and so has little noise."""
    context.context().zeros_cache().flush()  # A tape keeps zeros of the last 256 small shapes.
    gc.collect()
    info = ctypes.CFUNCTYPE(_MallocInfo)(("mallinfo2", ctypes.CDLL(None)))()
    return info.counters[4] + info.counters[7]  # hblkhd and uordblks


def through_fit(model, batches):
    model.compile(keras.optimizers.SGD(1e-3), "mse")
    return lambda: model.fit(batches, verbose=0, shuffle=False)


def eagerly(model, batches):
    weights = [weight.value for weight in model.trainable_weights]

    def epoch():
        for inputs, labels in batches:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(inputs, training=True)[:, 0] - labels) ** 2)
            for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
                weight.assign_sub(1e-3 * gradient)

    return epoch


@pytest.mark.parametrize("training", [through_fit, eagerly])
def test_memory_stays_flat(rng, training, pytestconfig):
    steps = pytestconfig.getoption("steps") // READINGS
    graphs = [random_graph(rng, int(rng.integers(20, 400)), label=rng.normal()) for _ in range(4 * steps)]
    model = pooling_model(graphs[0])
    epoch, readings = training(model, graph_dataset(graphs, batch_size=4, shuffle=True)), []
    for _ in range(READINGS):
        epoch()
        readings.append(bytes_in_use())
        print(f"{readings[-1] / 2**20:.2f} MiB in use, {memory('VmRSS') / 2**20:.1f} MiB resident")
    # A batch's edges alone are 20 kB. The median passes over caches that grow now and then.
    assert np.median(np.diff(readings)) / steps < 5000
