"""The spline convolution, edge by edge in float64, on SciPy's B-splines."""

import functools

import numpy as np
import tensorflow as tf
from scipy.interpolate import BSpline


def control_values(u, size, is_open, degree, derivative=0):
    """`[E, size]`: each control point's basis function at each u."""
    cells = size - degree if is_open else size
    knots = np.arange(-degree, cells + degree + 1)
    spline = BSpline(knots, np.eye(cells + degree), degree)
    values = spline((np.clip(u, 0, 1) if is_open else u % 1) * cells, nu=derivative) * cells**derivative
    return values @ np.eye(size)[np.arange(cells + degree) % size]


def dense_basis(pseudo, kernel_size, is_open_spline, degree):
    """`[E, K]` as a tensor, with the exact gradient for the tensor `pseudo`."""
    factors = []
    for u, size, is_open in zip(tf.unstack(pseudo, axis=1), kernel_size, is_open_spline, strict=True):
        value, slope = (control_values(u.numpy(), size, is_open, degree, nu) for nu in (0, 1))
        factors.append(value + slope * (u - tf.stop_gradient(u))[:, None])

    def outer(fast, slow):
        return tf.reshape(slow[:, :, None] * fast[:, None], (len(fast), fast.shape[1] * slow.shape[1]))

    return functools.reduce(outer, factors)


def spline_conv(x, edges, pseudo, weight, kernel_size, is_open_spline, degree, aggregation, num_targets):
    basis = dense_basis(pseudo, kernel_size, is_open_spline, degree)
    sources, targets = np.asarray(edges).T
    signals = x if x.ndim == 3 else x[None]
    spread = basis[None, :, :, None] * tf.gather(signals, sources, axis=1)[:, :, None]
    messages = tf.transpose(tf.tensordot(spread, weight, 2), (1, 0, 2))
    counts = np.bincount(targets, minlength=num_targets)[:, None, None]
    if aggregation == "max":
        out = tf.where(counts > 0, tf.math.unsorted_segment_max(messages, targets, num_targets), 0.0)
    else:
        out = tf.math.unsorted_segment_sum(messages, targets, num_targets)
    out = tf.transpose(out / np.maximum(counts, 1) if aggregation == "mean" else out, (1, 0, 2))
    return out if x.ndim == 3 else out[0]
