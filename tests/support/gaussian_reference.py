"""Gaussian-derivative filtering as dense convolution in float64, with filters from SciPy."""

import functools
import itertools
import math

import numpy as np
import tensorflow as tf
from scipy import ndimage, special


def terms(rank, sigma, order, smooth_every_scale=True):
    orders = [o for o in itertools.product(range(order + 1), repeat=rank) if sum(o) <= order]
    orders.sort(key=lambda o: (sum(o), [-n for n in o]))
    return [
        (s, o) for i, s in enumerate(np.atleast_1d(sigma)) for o in orders[i > 0 and not smooth_every_scale :]
    ]


def impulse_response(sigma, n, radius, discretization):
    if discretization == "sampled":
        impulse = np.eye(2 * radius + 1)[radius]
        return ndimage.gaussian_filter1d(impulse, sigma, order=n, radius=radius, mode="constant") * sigma**n
    smooth = line = special.ive(np.arange(-radius - 9, radius + 10), sigma**2)
    for stencil in [[1, -2, 1]] * (n // 2) + [[0.5, 0, -0.5]] * (n % 2):
        line = np.convolve(line, stencil, "same")
    return line[9:-9] / smooth[9:-9].sum() * sigma**n


def axis_matrix(size, line, support, stride, padding):
    """`[new size, size]`: the convolution along one axis, as TensorFlow itself pads and strides it."""
    kernel = np.pad(line[::-1], (support - len(line)) // 2)[:, None, None]
    impulses = np.pad(np.eye(size), [(0, 0), (support - 1,) * 2]) if padding == "full" else np.eye(size)
    return (
        tf.nn.conv1d(impulses[..., None], kernel, stride, "SAME" if padding == "same" else "VALID")[..., 0]
        .numpy()
        .T
    )


def gaussian_basis(x, sigma, order, strides=1, padding="same", truncate=None, spacing=1.0, **options):
    rank, discretization = x.ndim - 2, options.get("discretization", "sampled")
    strides, spacing = np.broadcast_to(strides, rank), np.broadcast_to(spacing, rank)

    def radius(scale, axis):
        reach = math.ceil((truncate or 3 + order / 2) * (scale / spacing[axis]))
        return reach + (math.ceil(order / 2) if discretization == "discrete" else 0)

    @functools.cache
    def matrix(scale, axis, n):
        line = impulse_response(scale / spacing[axis], n, radius(scale, axis), discretization)
        return axis_matrix(
            x.shape[1 + axis], line, 2 * radius(np.max(sigma), axis) + 1, int(strides[axis]), padding
        )

    responses = []
    for scale, orders in terms(rank, sigma, order, options.get("smooth_every_scale", True)):
        response = x
        for axis, n in enumerate(orders):  # each product moves its axis to the end
            response = tf.tensordot(response, matrix(scale, axis, n), [[1], [1]])
        responses.append(tf.transpose(response, [0, *range(2, rank + 2), 1]))
    return tf.concat(responses, -1)


def structured_conv(x, kernel, *arguments, **options):
    return tf.tensordot(
        gaussian_basis(x, *arguments, **options), tf.reshape(kernel, (-1, kernel.shape[-1])), 1
    )
