"""Layers that normalise or augment the positions of each graph in a batch."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.coordinates import Coordinates
from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, guards, segments, vectors
from tf_spline.ops.batch import graph_of_nodes


@keras.saving.register_keras_serializable(package="tf_spline")
class NormalizeScale(Coordinates):
    """Centres each graph on the mean of its positions, and scales it to fit the unit ball.

    The result does not depend on position or units, and rotates with the graph. PyTorch Geometric's
    transform of this name fits a cube, so its scale changes with the rotation. A graph whose nodes all
    coincide comes out as zeros.

    Example:

    >>> positions, node_counts = np.array([[10.0, 5.0], [14.0, 5.0], [7.0, 7.0]]), np.array([2, 1])
    >>> tf_spline.layers.NormalizeScale()([positions, node_counts]).numpy().tolist()
    [[-1.0, 0.0], [1.0, 0.0], [0.0, 0.0]]

    Input shapes:
        `[positions, node_counts]`: `[N, P]` and `[G]`.

    Output shape:
        `[N, P]`, in float32 also under mixed precision.
    """

    input_names = ("positions", "node_counts")

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        positions, node_counts = inputs
        positions = tf.cast(positions, _precision(positions, self.full_dtype))
        is_finite = tf.abs(positions) <= positions.dtype.max
        positions = guards.require_each(is_finite, "positions", positions, "Positions must be finite")
        graphs, num_graphs = graph_of_nodes(node_counts, positions), tf.size(node_counts)

        def divided_by_largest(rows: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
            largest = tf.math.unsorted_segment_max(sizes, graphs, num_graphs)
            return rows / segments.gather(tf.where(largest > 0, largest, 1.0), graphs)[:, None]

        # Offsets from each graph's first node are exact far from the origin, where a mean is not.
        first_nodes = tf.gather(tf.cumsum(tf.cast(node_counts, tf.int32), exclusive=True), graphs)
        offsets = positions - tf.stop_gradient(tf.gather(positions, first_nodes))
        # Sums and squares of the offsets themselves could overflow or underflow.
        offsets = divided_by_largest(offsets, tf.stop_gradient(tf.reduce_max(tf.abs(offsets), axis=1)))
        offsets = tf.cast(offsets, self.full_dtype)
        sizes = tf.cast(tf.maximum(node_counts, 1), offsets.dtype)[:, None]
        offsets -= segments.gather(segments.segment_sum(offsets, graphs, num_graphs) / sizes, graphs)
        return divided_by_largest(offsets, vectors.norm(offsets))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]


class _RandomTransform(GraphLayer, abc.ABC):
    """An augmentation, which passes the positions through unchanged outside training."""

    input_names = ("positions", "node_counts")

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    @abc.abstractmethod
    def _transform(self, positions: tf.Tensor, graphs: tf.Tensor, num_graphs: tf.Tensor) -> tf.Tensor:
        """Draws and applies a transform. `graphs` holds each node's graph number."""

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        positions, node_counts = inputs
        positions = tf.cast(positions, _precision(positions, self.full_dtype))
        if not training:
            return positions
        return self._transform(positions, graph_of_nodes(node_counts, positions), tf.size(node_counts))

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def compute_output_spec(
        self, inputs: Sequence[keras.KerasTensor], training: bool = False
    ) -> keras.KerasTensor:
        return keras.KerasTensor(inputs[0].shape, _precision(inputs[0], self.full_dtype))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"seed": self.seed}


@keras.saving.register_keras_serializable(package="tf_spline")
class RandomRotate(_RandomTransform):
    """In training, rotates each graph about the origin by its own uniformly drawn rotation.

    Example:

    >>> positions, node_counts = np.array([[3.0, 7.0, 4.0]]), np.array([1])
    >>> x, y, z = tf_spline.layers.RandomRotate(axis=1)([positions, node_counts], training=True)[0]
    >>> float(y), round(float(np.hypot(x, z)), 4)
    (7.0, 5.0)

    Args:
        axis: the axis to rotate about: 0, 1 or 2. By default, any rotation in space, or in the plane.
        seed: makes the draws repeatable, as `keras.utils.set_random_seed` also does. Two layers with the
            same seed draw the same rotations, so a second one can rotate the normals.

    Input shapes:
        `[positions, node_counts]`: `[N, 3]` or `[N, 2]`, and `[G]`.

    Output shape:
        That of `positions`, in float32 also under mixed precision. Positions in float64 keep their type.
    """

    def __init__(self, axis: int | None = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.axis = None if axis is None else arguments.whole_number("axis", axis, 0, 2)

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if input_shape[0][1] not in ((2, 3) if self.axis is None else (3,)):
            raise ValueError(
                "RandomRotate needs `positions` of shape [N, 3], or without an `axis` also [N, 2]. "
                f"Received shape {input_shape[0]}."
            )

    def _transform(self, positions: tf.Tensor, graphs: tf.Tensor, num_graphs: tf.Tensor) -> tf.Tensor:
        # A normalised Gaussian quaternion is a uniform rotation, also if it is confined to one axis.
        axes = positions.shape[1]
        axis = 2 if axes == 2 else self.axis
        draws = keras.random.normal((num_graphs, 4), dtype=positions.dtype, seed=self.seed_generator)
        draws *= [1.0, *(float(axis in (None, each)) for each in range(3))]
        real, imaginary = tf.split(tf.gather(vectors.normalize(draws), graphs), [1, 3], axis=1)
        points = tf.pad(positions, [(0, 0), (0, 3 - axes)])
        doubled = 2 * vectors.cross(imaginary, points)
        return (points + real * doubled + vectors.cross(imaginary, doubled))[:, :axes]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"axis": self.axis}


@keras.saving.register_keras_serializable(package="tf_spline")
class RandomScale(_RandomTransform):
    """In training, multiplies each graph's positions by its own random factor.

    Example:

    >>> positions, node_counts = np.array([[1.0, 2.0]]), np.array([1])
    >>> x, y = tf_spline.layers.RandomScale((2, 3))([positions, node_counts], training=True)[0]
    >>> bool(2 <= x <= 3), float(y / x)
    (True, 2.0)

    Args:
        scales: the smallest and the largest factor. Its logarithm is uniform between theirs.
        per_axis: whether each axis has a factor of its own, which changes a shape's proportions.
        seed: makes the draws repeatable, as `keras.utils.set_random_seed` also does.

    Input shapes:
        `[positions, node_counts]`: `[N, P]` and `[G]`.

    Output shape:
        `[N, P]`, in float32 also under mixed precision. Positions in float64 keep their type.
    """

    def __init__(
        self,
        scales: Sequence[float] = (0.8, 1.25),
        per_axis: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self.scales = list(arguments.positive_numbers("scales", scales))
        if len(self.scales) != 2 or self.scales[0] > self.scales[1]:
            raise ValueError(f"`scales` must be the smallest and the largest factor. Received: {scales}")
        self.per_axis = bool(per_axis)

    def _transform(self, positions: tf.Tensor, graphs: tf.Tensor, num_graphs: tf.Tensor) -> tf.Tensor:
        shape = (num_graphs, tf.shape(positions)[1] if self.per_axis else 1)
        low, high = map(math.log, self.scales)
        logs = keras.random.uniform(shape, low, high, positions.dtype, seed=self.seed_generator)
        return positions * tf.gather(tf.exp(logs), graphs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"scales": self.scales, "per_axis": self.per_axis}


@keras.saving.register_keras_serializable(package="tf_spline")
class RandomJitter(_RandomTransform):
    """In training, adds independent Gaussian noise to every coordinate of every node.

    Example:

    >>> positions, node_counts = np.zeros((10_000, 3)), np.array([10_000])
    >>> noise = tf_spline.layers.RandomJitter(0.5)([positions, node_counts], training=True)
    >>> round(float(np.std(noise)), 1)
    0.5

    Args:
        stddev: the noise's standard deviation, in the units of the positions.
        seed: makes the draws repeatable, as `keras.utils.set_random_seed` also does.

    Input shapes:
        `[positions, node_counts]`: `[N, P]` and `[G]`.

    Output shape:
        `[N, P]`, in float32 also under mixed precision. Positions in float64 keep their type.
    """

    def __init__(self, stddev: float = 0.01, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        if not 0 <= stddev < math.inf:
            raise ValueError(f"`stddev` must be non-negative and finite. Received: {stddev}")
        self.stddev = float(stddev)

    def _transform(self, positions: tf.Tensor, graphs: tf.Tensor, num_graphs: tf.Tensor) -> tf.Tensor:
        noise = keras.random.normal(tf.shape(positions), dtype=positions.dtype, seed=self.seed_generator)
        return positions + self.stddev * noise

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"stddev": self.stddev}


def _precision(positions: tf.Tensor | keras.KerasTensor, full_dtype: str) -> str:
    """Positions in float64 are not rounded before they are centred, since they may be far from the origin."""
    return "float64" if positions.dtype == "float64" else full_dtype
