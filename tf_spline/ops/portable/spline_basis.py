"""The B-spline basis, by the formulas of cc/spline/grid.h."""

import math

import numpy as np
import tensorflow as tf

from tf_spline.ops import guards
from tf_spline.ops.shapes import columns
from tf_spline.ops.spline_grid import Grid

_CLAMP_TOLERANCE = 1e-4  # An open dimension is clamped from this far outside [0, 1].


@guards.nan_if_invalid
def spline_basis(pseudo: tf.Tensor, grid: Grid) -> tuple[tf.Tensor, tf.Tensor]:
    pseudo = guards.require_shape("pseudo", pseudo, [None, len(grid.kernel_size)], "edges, dimensions")
    low = np.where(grid.is_open_spline, -_CLAMP_TOLERANCE, pseudo.dtype.min)
    high = np.where(grid.is_open_spline, 1 + _CLAMP_TOLERANCE, pseudo.dtype.max)
    rule = "pseudo must be finite, and lie in the range [0, 1] along open dimensions"
    return taps(guards.require_each((pseudo >= low) & (pseudo <= high), "pseudo", pseudo, rule), grid)


def taps(pseudo: tf.Tensor, grid: Grid) -> tuple[tf.Tensor, tf.Tensor]:
    """`spline_basis` of coordinates that are known to be valid."""
    bases, indices = [], []
    for d, u in enumerate(columns(pseudo)):
        cell, fraction = _locate(u, grid.cells[d], grid.is_open_spline[d])
        points = (tf.expand_dims(cell, 1) + np.arange(grid.degree + 1)) % grid.kernel_size[d]
        bases.append(tf.stack(_pieces(fraction, grid.degree), axis=1))
        indices.append(points * math.prod(grid.kernel_size[:d]))
    basis, index = bases[0], indices[0]
    for factor, offset in zip(bases[1:], indices[1:], strict=True):
        shape = (-1, basis.shape[1] * factor.shape[1])
        basis = tf.reshape(tf.expand_dims(factor, 2) * tf.expand_dims(basis, 1), shape)
        index = tf.reshape(tf.expand_dims(offset, 2) + tf.expand_dims(index, 1), shape)
    return basis, index


def _locate(u: tf.Tensor, cells: int, is_open: bool) -> tuple[tf.Tensor, tf.Tensor]:
    """The cell of `u`, and its fraction of that cell. Clamping or wrapping leaves the gradient unchanged."""
    v = (u + tf.stop_gradient(tf.clip_by_value(u, 0, 1) - u if is_open else -tf.floor(u))) * cells
    cell = tf.clip_by_value(tf.cast(v, tf.int32), 0, cells - 1)
    return cell, v - tf.cast(cell, v.dtype)


def _pieces(t: tf.Tensor, degree: int) -> list[tf.Tensor]:
    r = 1 - t
    if degree == 1:
        return [r, t]
    if degree == 2:
        return [r * r / 2, t * r + 0.5, t * t / 2]
    return [r * r * r / 6, (t * t * (3 * t - 6) + 4) / 6, (r * r * (3 * r - 6) + 4) / 6, t * t * t / 6]
