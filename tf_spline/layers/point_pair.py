"""Rotation-invariant pseudo-coordinates from positions and normals."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.coordinates import checked_vectors
from tf_spline.layers.graph_layer import Shape
from tf_spline.layers.radial_coordinates import RadialCoordinates
from tf_spline.ops import vectors


@keras.saving.register_keras_serializable(package="tf_spline")
class PointPair(RadialCoordinates):
    """Rotation-invariant pseudo-coordinates: an edge's length and its angles with the normals at both ends.

    These are point pair features (Drost, Ulrich, Navab and Ilic, CVPR 2010). With
    `d = positions[source] - positions[target]`, the result is

        [|d| / scale, angle(normals[target], d) / pi, angle(normals[source], d) / pi]

    By default, `scale` is the longest edge of the same graph. Normals need not have unit length. An angle
    with a zero normal, or of an edge of length 0, is 0.5.

    Example:

    >>> positions, normals = np.array([[0.0, 0, 0], [2, 0, 0]]), np.array([[0.0, 0, 1], [1, 0, 0]])
    >>> edges, node_counts = np.array([[1, 0], [0, 1]]), np.array([2])
    >>> tf_spline.layers.PointPair()([positions, normals, edges, node_counts]).numpy().tolist()
    [[1.0, 0.5, 0.0], [1.0, 1.0, 0.5]]

    Args:
        max_value: a fixed scale, in the units of the positions. Longer edges get 1.
        local, robust: as for `Distance`.
        signed: whether to add a fourth coordinate, which tells a shape from its mirror image:
            `(1 + det(normals[target], normals[source], d)) / 2`, of unit vectors. It needs three axes.

    Input shapes:
        `[positions, normals, edges, node_counts]`: `[N, P]`, `[N, P]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, 3]`, or `[E, 4]` if `signed`, in float32 also under mixed precision.
    """

    input_names = ("positions", "normals", "edges", "node_counts")  # type: ignore[assignment]

    def __init__(
        self,
        max_value: float | None = None,
        local: bool = False,
        robust: bool = False,
        signed: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_value, local, robust, **kwargs)
        if isinstance(self.max_value, list):
            raise ValueError(f"`max_value` must be one length, the same on all axes. Received: {max_value}")
        self.signed = bool(signed)

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        positions, normals = input_shape[:2]
        if positions[1] != normals[1] or (self.signed and positions[1] != 3):
            raise ValueError(
                f"PointPair needs `positions` and `normals` both of shape [N, {3 if self.signed else 'P'}]. "
                f"Received shapes {positions} and {normals}."
            )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        positions, normals, edges, node_counts = inputs
        radii, offsets = self._radii_and_offsets([positions, edges, node_counts])
        directions = vectors.normalize(offsets)
        normals = _unit(checked_vectors("normals", tf.cast(normals, self.full_dtype), positions))
        with tf.control_dependencies([offsets]):  # which have checked the edges
            at_source, at_target = (tf.gather(normals, edges[:, end]) for end in (0, 1))
        coordinates = [radii, _angle(at_target, directions), _angle(at_source, directions)]
        if self.signed:
            twist = vectors.dot(vectors.cross(at_target, at_source), directions)
            coordinates.append(tf.clip_by_value(twist * 0.5 + 0.5, 0.0, 1.0))
        return tf.stack(coordinates, axis=1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[2][0], 3 + self.signed)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"signed": self.signed}


def _unit(rows: tf.Tensor) -> tf.Tensor:
    """Normalises vectors of any magnitude, whose squares could overflow or underflow."""
    largest = tf.stop_gradient(tf.reduce_max(tf.abs(rows), axis=1, keepdims=True))
    return vectors.normalize(rows / tf.where(largest > 0, largest, 1.0))


def _angle(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The angle between unit vectors, over pi. Unlike the arc cosine, this is accurate near 0 and pi."""
    apart, together = vectors.norm(first - second), vectors.norm(first + second)
    return tf.where(apart + together > 0, tf.minimum(4 * vectors.turns(apart, together), 1.0), 0.5)
