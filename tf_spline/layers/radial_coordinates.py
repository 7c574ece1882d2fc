"""Pseudo-coordinates from each edge's length and direction."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_spline.layers.coordinates import OffsetCoordinates
from tf_spline.layers.graph_layer import Shape
from tf_spline.ops import segments, vectors


class RadialCoordinates(OffsetCoordinates):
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
        radii, offsets = self._radii_and_offsets(inputs)
        return tf.stack([radii, *self._angles(-offsets)], axis=1)

    def _radii_and_offsets(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        offsets, groups = self.scaled_offsets(inputs)
        radii = vectors.norm(offsets)
        if self.scales_by_largest:
            positions, _, node_counts = inputs
            count = tf.shape(positions if self.local else node_counts)[0]
            longest = tf.math.unsorted_segment_max(radii, groups, count)
            radii = tf.math.divide_no_nan(radii, segments.gather(longest, groups))
        else:
            radii = tf.minimum(radii, 1.0)
        return radii, offsets

    def _angles(self, directions: tf.Tensor) -> list[tf.Tensor]:
        return []

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[1][0], self.axes or 1)


@keras.saving.register_keras_serializable(package="tf_spline")
class Distance(RadialCoordinates):
    """One rotation-invariant pseudo-coordinate: an edge's length over the longest in its graph.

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
class Polar(RadialCoordinates):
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

    def _angles(self, directions: tf.Tensor) -> list[tf.Tensor]:
        return [vectors.turns(directions[:, 1], directions[:, 0])]


@keras.saving.register_keras_serializable(package="tf_spline")
class Spherical(RadialCoordinates):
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

    def _angles(self, directions: tf.Tensor) -> list[tf.Tensor]:
        # Unlike acos(z / r), the arc tangent is accurate near the poles and has a finite gradient there.
        inclination = 2 * vectors.turns(vectors.norm(directions[:, :2]), directions[:, 2])
        return [vectors.turns(directions[:, 1], directions[:, 0]), inclination]
