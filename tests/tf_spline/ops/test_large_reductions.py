"""The graph and Gaussian ops' float32 sums over millions of terms.

Inputs are constant where they can be, because rounding errors then add up instead of cancelling.
"""

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tf_spline.layers import Unpool
from tf_spline.ops import graph
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank

NODES = 1_000_000
SMALL = float(np.float32(0.1))


def value_and_gradients(function, *arrays):
    """In float32, with SMALL as every value of the incoming gradient."""
    leaves = [tf.constant(array, "float32") for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        value = function(*leaves)
    gradients = tape.gradient(value, leaves, tf.fill(value.shape, SMALL))
    return [tf.convert_to_tensor(tensor).numpy().astype(float) for tensor in (value, *gradients)]


def test_the_mean_position_of_a_huge_cluster_far_from_the_origin(rng):
    positions = (5e6 + 100 * rng.random((NODES, 2))).astype("float32")
    leaders = np.zeros(NODES, "int32")
    mean, gradient = value_and_gradients(lambda p: graph.coarsen(p, [[0, 1]], [NODES], leaders)[1], positions)
    np.testing.assert_array_equal(mean[0], positions.astype(float).mean(0).astype("float32"))
    np.testing.assert_allclose(gradient, SMALL / NODES, rtol=1e-6)


@pytest.mark.parametrize("scope", ["unscaled", "graph", "target"])
def test_the_gradient_of_edge_offsets_at_a_hub(scope):
    """The hub is at 0 and the leaves are at 1, but for the last, which sets the scale."""
    leaves, scale = NODES - 1, 1 if scope == "unscaled" else 4
    edges = np.stack([np.arange(1, NODES), np.zeros(leaves, int)], 1)
    positions = np.concatenate([[0], np.ones(leaves - 1), [4]])[:, None]
    _, gradient = value_and_gradients(lambda p: graph.edge_offsets(p, edges, [NODES], scope)[0], positions)
    expected = np.full(NODES, SMALL / scale)
    expected[-1] = SMALL if scope == "unscaled" else -SMALL * (leaves - 1) / scale**2
    expected[0] = -expected[1:].sum()
    np.testing.assert_allclose(gradient[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("shape", [(1, 2), (2, 1, 1)], ids=str)
def test_the_gradient_of_unpooling_a_huge_cluster(form, shape):
    _, gradient = value_and_gradients(lambda x: Unpool()([x, np.zeros(NODES, "int32")]), np.ones(shape))
    np.testing.assert_allclose(gradient, SMALL * NODES, rtol=1e-5)


def smoothed_total(shape, sigma, radius):
    """The sum of a smoothed image of ones, which is a product over its axes."""
    lines = [
        ndimage.gaussian_filter1d(np.ones(n), sigma, radius=radius, mode="constant") for n in shape[1:-1]
    ]
    return shape[0] * np.prod([line.sum() for line in lines])


@pytest.mark.parametrize(
    "shape", [(1, 8_000_000, 1), (1, 1_000_000, 4, 2), (8192, 32, 32, 1), (1, 200, 200, 200, 1)], ids=str
)
def test_the_kernel_gradient_over_millions_of_voxels(shape):
    bank = Bank.of(len(shape) - 2, 1, 0, truncate=2)
    x, kernel = tf.fill(shape, 0.7), np.ones((1, shape[-1], 1))
    _, gradient = value_and_gradients(lambda kernel: apply_bank(bank, x, kernel), kernel)
    np.testing.assert_allclose(gradient, 0.7 * SMALL * smoothed_total(shape, 1, 2), rtol=1e-5)


@pytest.mark.parametrize("kernel", [None, np.ones((2, 2, 1))], ids=["basis", "conv"])
def test_the_sigma_gradient_over_millions_of_voxels(kernel):
    shape, step = (250_001, 4, 4, 2), 1e-5
    bank, x = Bank.of(2, (1.5, 1.5), 0, truncate=2), tf.fill(shape, 0.7)
    _, gradient = value_and_gradients(lambda sigma: apply_bank(bank, x, kernel, sigma), [1.25, 1.25])
    slope = (smoothed_total(shape, 1.25 + step, 3) - smoothed_total(shape, 1.25 - step, 3)) / (2 * step)
    np.testing.assert_allclose(gradient, 0.7 * SMALL * shape[-1] * slope, rtol=1e-5)
