"""Norms, directions and angles of the rows of a matrix, with finite values and gradients at zero."""

import math

import tensorflow as tf

# A vector whose squared norm is below this has no direction: the angles' gradients would overflow.
_MIN_SQUARED_NORM = 1e-30


def dot(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Dot products along the last axis. Unlike a matrix product, a GPU does not round these to TF32."""
    return tf.reduce_sum(first * second, axis=-1)


def cross(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Cross products of rows. LiteRT has no `tf.linalg.cross`."""
    (a, b, c), (x, y, z) = tf.unstack(first, 3, axis=1), tf.unstack(second, 3, axis=1)
    return tf.stack([b * z - c * y, c * x - a * z, a * y - b * x], axis=1)


def norm(rows: tf.Tensor) -> tf.Tensor:
    """The rows' norms. Both branches of `where` get a gradient, so the root must never see 0."""
    squared = dot(rows, rows)
    return tf.where(squared > _MIN_SQUARED_NORM, tf.sqrt(tf.maximum(squared, _MIN_SQUARED_NORM)), 0.0)


def normalize(rows: tf.Tensor) -> tf.Tensor:
    """The rows scaled to unit length. A row of zeros stays zero."""
    norms = norm(rows)[:, None]
    return rows / tf.where(norms > 0, norms, 1.0)


def soft_normalize(rows: tf.Tensor, softness: float) -> tf.Tensor:
    """As `normalize` for rows much longer than `softness`, while shorter ones shrink smoothly to zero."""
    return rows * tf.math.rsqrt(dot(rows, rows) + softness**2)[:, None]


def turns(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """The angle of `(x, y)` as a fraction of the full circle, in [0, 1]. It is 0 at the origin."""
    has_angle = x * x + y * y > _MIN_SQUARED_NORM
    fractions = tf.atan2(tf.where(has_angle, y, 0.0), tf.where(has_angle, x, 1.0)) / (2 * math.pi)
    return tf.where(fractions < 0, fractions + 1, fractions)
