"""Pseudo-coordinates from each edge's length and direction."""

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_spline.layers.coordinates import OffsetCoordinates
from tf_spline.layers.graph_layer import Shape
from tf_spline.ops import segments

# A scaled offset whose square is below this has no direction: the angles' gradients would overflow.
_NEGLIGIBLE = 1e-30


class _Radial(OffsetCoordinates):
    """A radius in [0, 1], followed by the angles of the vector from source to target."""

    axes: int | None = None

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if self.axes not in (None, input_shape[0][1]):
            raise ValueError(
                f"{type(self).__name__} needs `positions` of shape [N, {self.axes}]. Received shape "
                f"{input_shape[0]}. Polar is for 2 axes, Spherical for 3, and Distance for any number."
            )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        offsets, groups = self.scaled_offsets(inputs)
        radii = _length(offsets)
        if self.scales_by_largest:
            positions, _, node_counts = inputs
            count = tf.shape(positions if self.local else node_counts)[0]
            longest = tf.math.unsorted_segment_max(radii, groups, count)
            radii = tf.math.divide_no_nan(radii, segments.gather(longest, groups))
        else:
            radii = tf.minimum(radii, 1.0)
        return tf.stack([radii, *self._angles(-offsets)], axis=1)

    def _angles(self, vectors: tf.Tensor) -> list[tf.Tensor]:
        return []

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[1][0], self.axes or 1)


@keras.saving.register_keras_serializable(package="tf_spline")
class Distance(_Radial):
    """One pseudo-coordinate that rotations leave alone: an edge's length over the longest in its graph.

    Example:

    >>> positions = np.array([[0.0, 0.0], [0.0, 4.0], [1.0, 0.0]])
    >>> edges, node_counts = np.array([[1, 0], [2, 0]]), np.array([3])
    >>> tf_spline.layers.Distance()([positions, edges, node_counts]).numpy().tolist()
    [[1.0], [0.25]]

    Args:
        max_value: a fixed length to divide by; longer edges get 1. With one value per axis, each axis is
            divided by its own before anything is measured.
        local: whether to divide by the longest edge into the same target.
        robust: whether to divide by three times the graph's typical edge length, which a few long edges do
            not change. These get 1.

    Input shapes:
        `[positions, edges, node_counts]`: `[N, P]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, 1]`, in float32 also under mixed precision.
    """


@keras.saving.register_keras_serializable(package="tf_spline")
class Polar(_Radial):
    """Pseudo-coordinates in the plane: `Distance`, and the azimuth from source to target over `2 pi`.

    The azimuth is periodic, so give the convolution `is_open_spline=[True, False]`. It is 0 for an edge of
    length 0.

    Example:

    >>> positions = np.array([[0.0, 0.0], [0.0, 2.0]])
    >>> edges, node_counts = np.array([[0, 1], [1, 0]]), np.array([2])
    >>> tf_spline.layers.Polar()([positions, edges, node_counts]).numpy().tolist()
    [[1.0, 0.25], [1.0, 0.75]]

    Args:
        max_value, local, robust: as for `Distance`.

    Input shapes:
        `[positions, edges, node_counts]`: `[N, 2]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, 2]`, in float32 also under mixed precision.
    """

    axes = 2

    def _angles(self, vectors: tf.Tensor) -> list[tf.Tensor]:
        return [_turns(vectors[:, 1], vectors[:, 0])]


@keras.saving.register_keras_serializable(package="tf_spline")
class Spherical(_Radial):
    """Pseudo-coordinates in space: those of `Polar`, and the angle from the z axis over `pi`.

    The azimuth is periodic, so give the convolution `is_open_spline=[True, False, True]`. An angle that an
    edge does not have, being vertical or of length 0, is 0.

    Example:

    >>> positions = np.array([[0.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, -1.0]])
    >>> edges, node_counts = np.array([[0, 1], [0, 2]]), np.array([3])
    >>> tf_spline.layers.Spherical()([positions, edges, node_counts]).numpy().tolist()
    [[1.0, 0.25, 0.5], [0.5, 0.0, 1.0]]

    Args:
        max_value, local, robust: as for `Distance`.

    Input shapes:
        `[positions, edges, node_counts]`: `[N, 3]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, 3]`, in float32 also under mixed precision.
    """

    axes = 3

    def _angles(self, vectors: tf.Tensor) -> list[tf.Tensor]:
        # Unlike acos(z / r), the arc tangent is accurate near the poles and has a finite gradient there.
        return [_turns(vectors[:, 1], vectors[:, 0]), 2 * _turns(_length(vectors[:, :2]), vectors[:, 2])]


def _length(vectors: tf.Tensor) -> tf.Tensor:
    """The rows' norms. Both branches of `where` get a gradient, so the root must never see 0."""
    squared = tf.reduce_sum(tf.square(vectors), axis=1)
    return tf.where(squared > _NEGLIGIBLE, tf.sqrt(tf.maximum(squared, _NEGLIGIBLE)), 0.0)


def _turns(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """The angle of `(x, y)` as a fraction of the full circle, in [0, 1]."""
    has_angle = x * x + y * y > _NEGLIGIBLE
    turns = tf.atan2(tf.where(has_angle, y, 0.0), tf.where(has_angle, x, 1.0)) / (2 * math.pi)
    return tf.where(turns < 0, turns + 1, turns)
