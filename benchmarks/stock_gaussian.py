"""The structured convolution in stock TensorFlow ops, in the ways that a skilled user might write it.

Each form takes `x` and a kernel `[M, Cin, Cout]`, and does what the given layer would do. The separable
ones return the responses if the kernel is None.
"""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_spline import layers
from tf_spline.layers.gaussian_basis import GaussianBasis

Convolution = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
AlongAxis = Callable[[tf.Tensor, int, np.ndarray, int, tuple[int, int]], tf.Tensor]


def folded(layer: GaussianBasis) -> Convolution:
    """One dense convolution with the basis multiplied into its kernel, as the published code does it."""
    filters = layer.basis_filters()

    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        padding = layer.bank.padding.upper()
        if padding == "FULL":
            margins = [(0, 0), *[(size - 1, size - 1) for size in filters.shape[:-1]], (0, 0)]
            x, padding = tf.pad(x, margins), "VALID"
        return tf.nn.convolution(x, tf.tensordot(filters, kernel, 1), layer.bank.strides, padding)

    return convolve


def depthwise(layer: GaussianBasis) -> Convolution:
    def along(x: tf.Tensor, axis: int, line: np.ndarray, stride: int, margins: tuple[int, int]) -> tf.Tensor:
        flat = tf.reshape(x, (-1, x.shape[axis], math.prod(x.shape[axis + 1 : -1]), x.shape[-1]))
        kernel = np.tile(line[:, None, None, None], (1, 1, x.shape[-1], 1))
        out = tf.nn.depthwise_conv2d(flat, kernel, [1] * 4, [(0, 0), margins, (0, 0), (0, 0)])
        return _restore_shape(x, axis, out if stride == 1 else out[:, ::stride])

    return _separable(layer, along)


def banded(layer: GaussianBasis) -> Convolution:
    def along(x: tf.Tensor, axis: int, line: np.ndarray, stride: int, margins: tuple[int, int]) -> tf.Tensor:
        size = x.shape[axis]
        rows = size + sum(margins) - len(line) + 1
        diagonals = [tap * np.eye(rows, size, j - margins[0], "float32") for j, tap in enumerate(line)]
        band = np.sum(diagonals, axis=0)[::stride]
        if (after := math.prod(x.shape[axis + 1 :])) == 1:
            return _restore_shape(x, axis, tf.reshape(x, (-1, size)) @ band.T)
        return _restore_shape(x, axis, tf.matmul(band, tf.reshape(x, (-1, size, after))))

    return _separable(layer, along)


def _restore_shape(x: tf.Tensor, axis: int, filtered: tf.Tensor) -> tf.Tensor:
    return tf.reshape(filtered, (-1, *x.shape[1:axis], filtered.shape[1], *x.shape[axis + 1 :]))


def _separable(layer: GaussianBasis, along: AlongAxis) -> Convolution:
    """Separable filtering, with the partial results shared between terms."""
    bank, widest = layer.bank, layer.basis_filters().shape[0]
    lines = {
        sigma: layers.GaussianBasis1D(sigma, bank.order, truncate=bank.truncate).basis_filters().T
        for sigma in bank.sigma
    }

    def filtered(x: tf.Tensor, axis: int, line: np.ndarray) -> tf.Tensor:
        size, stride = x.shape[axis + 1], bank.strides[axis]
        same = max((size - 1) // stride * stride + widest - size, 0)
        margin = {"same": same, "full": 2 * (widest - 1)}[bank.padding] - (widest - len(line))
        return along(x, axis + 1, line, stride, (margin // 2, margin - margin // 2))

    def convolve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        partial: dict[tuple[float, tuple[int, ...]], tf.Tensor] = {(sigma, ()): x for sigma in bank.sigma}
        for sigma, orders in layer.terms:
            for axis, n in enumerate(orders):
                if (key := (sigma, orders[: axis + 1])) not in partial:
                    partial[key] = filtered(partial[sigma, orders[:axis]], axis, lines[sigma][n])
        responses = tf.concat([partial[term] for term in layer.terms], -1)
        return responses if kernel is None else responses @ tf.reshape(kernel, (-1, kernel.shape[-1]))

    return convolve
