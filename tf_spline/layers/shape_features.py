"""Rotation-invariant features and local frames of a point cloud, from its positions alone.

Around each point, at each of four scales, the neighbours have a weighted mean and a covariance. The offset
from that mean is a discrete mean curvature normal: it points outwards wherever the surface is convex, needs
no consistent orientation, and varies continuously with the points. At coarse scales it points along a limb.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, search, segments, vectors
from tf_spline.ops.batch import graph_of_nodes

_THINNINGS = (4, 4, 2)  # From each scale's points to the next one's.
_VECTORS = len(_THINNINGS) + 3  # The normal, an offset per scale, and the position.
_OFFSET_GAIN = 4  # Brings a typical offset, as a share of the neighbourhood's radius, to about 1.
_WEAK_NORMAL = 0.1  # Where a surface is flatter than this, its normal shrinks instead of following noise.
_EPSILON = 1e-6


@keras.saving.register_keras_serializable(package="tf_spline")
class ShapeFeatures(GraphLayer):
    """Describes each point of a cloud by the shape around it, whatever its position, units and rotation.

    The scales are the `k` nearest of all points, and of an even sample of a 4th, a 16th and a 32nd of them.
    So give it evenly spread points, and equally many in training and inference, as `FarthestPointSample`
    does. The features have different ranges: follow it with batch normalisation.

    Example:

    >>> positions, node_counts = np.random.default_rng(0).normal(size=(100, 3)), np.array([100])
    >>> x, normals, directions = tf_spline.layers.ShapeFeatures()([positions, node_counts])
    >>> tuple(x.shape), tuple(normals.shape), tuple(directions.shape)
    ((100, 39), (100, 3), (100, 3))

    Args:
        k: neighbours at each scale.
        signed: whether to add triple products, which tell a shape from its mirror image.
        axes: the axes whose direction the features may depend on, such as `[1]` if y is vertical. They then
            stay the same only under rotations that keep these axes.

    Input shapes:
        `[positions, node_counts]`: `[N, 3]` and `[G]`.

    Output shapes:
        `x [N, C]`, and two fields of vectors `[N, 3]` that rotate with the cloud, for `PointPair` and
        `LocalFrame`. `normals` point out of convex surfaces, and shrink from length 1 to 0 on flat ones.
        `directions` point away from the bulk of the shape. The vectors are float32 under mixed precision.
    """

    input_names = ("positions", "node_counts")

    def __init__(self, k: int = 24, signed: bool = True, axes: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k, self.signed = arguments.whole_number("k", k, 2), bool(signed)
        self.axes = [arguments.whole_number("axes", axis, 0, 2) for axis in axes]

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if input_shape[0][1] != 3:
            raise ValueError(f"ShapeFeatures needs `positions` of shape [N, 3]. Received: {input_shape[0]}")

    def call(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        positions = tf.cast(inputs[0], self.full_dtype)
        graphs, counts = graph_of_nodes(inputs[1], positions), tf.cast(inputs[1], tf.int32)

        def graph_mean(rows: tf.Tensor) -> tf.Tensor:
            sizes = tf.cast(tf.maximum(counts, 1), rows.dtype)[:, None]
            return segments.gather(segments.segment_sum(rows, graphs, tf.size(counts)) / sizes, graphs)

        positions -= graph_mean(positions)
        variance = graph_mean(vectors.dot(positions, positions)[:, None])
        positions *= tf.math.rsqrt(tf.where(variance > 0, variance, 1.0))

        offsets, scalars = [], []
        anchors, anchor_counts = positions, counts
        for thinning in (1, *_THINNINGS):
            if thinning > 1:
                kept_counts = (anchor_counts + thinning - 1) // thinning
                kept, _ = search.farthest_points(anchors, anchor_counts, kept_counts)
                anchors, anchor_counts = tf.gather(anchors, kept), kept_counts
            edges = search.neighbors(anchors, anchor_counts, self.k, queries=positions, query_counts=counts)
            degrees = tf.gather(tf.minimum(anchor_counts, self.k), graphs)
            offset, moments = _neighborhoods(positions, anchors, edges[:, 0], degrees, self.k)
            offsets.append(offset * _OFFSET_GAIN)
            scalars.append(moments)

        normals = vectors.soft_normalize(offsets[0] + offsets[1], _WEAK_NORMAL)
        x = tf.concat([*scalars, self._products([normals, *offsets, positions])], axis=1)
        return tf.cast(x, self.compute_dtype), normals, offsets[-1] + positions

    def _products(self, fields: list[tf.Tensor]) -> tf.Tensor:
        """The invariants of some vectors at each point."""
        pairs = itertools.combinations_with_replacement(fields, 2)
        products = [vectors.dot(first, second) for first, second in pairs]
        if self.signed:
            coarse_pairs = itertools.combinations(fields[2:], 2)
            products += [vectors.dot(fields[0], vectors.cross(*pair)) for pair in coarse_pairs]
        products += [field[:, axis] for field in fields for axis in self.axes]
        stacked = tf.stack(products, axis=1)
        return stacked * tf.math.rsqrt(tf.abs(stacked) + _WEAK_NORMAL)  # A smooth, signed square root.

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, Shape, Shape]:
        dots, triples = _VECTORS * (_VECTORS + 1) // 2, (_VECTORS - 2) * (_VECTORS - 3) // 2
        channels = 3 * (len(_THINNINGS) + 1) + dots + triples * self.signed + _VECTORS * len(self.axes)
        return (input_shape[0][0], channels), input_shape[0], input_shape[0]

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> tuple:
        shapes = self.compute_output_shape([tensor.shape for tensor in inputs])
        return tuple(map(keras.KerasTensor, shapes, (self.compute_dtype, self.full_dtype, self.full_dtype)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"k": self.k, "signed": self.signed, "axes": self.axes}


def _neighborhoods(
    positions: tf.Tensor, anchors: tf.Tensor, sources: tf.Tensor, degrees: tf.Tensor, k: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each point's offset from its neighbours' mean, over their radius, and three scalars.

    These are the log radius, and the trace and the anisotropy of the covariance. A neighbour's weight falls
    to 0 at the radius, so it makes no difference which of several equally far ones was chosen.
    """
    # Each array is [k, N], so that sums over neighbours are vectorised. Missing neighbours repeat the last.
    slots = tf.range(k)[:, None]
    neighbors = tf.gather(sources, tf.cumsum(degrees, exclusive=True) + tf.minimum(slots, degrees - 1))
    offsets = [positions[:, axis] - tf.gather(anchors[:, axis], neighbors) for axis in range(3)]
    squares = tf.add_n([tf.square(each) for each in offsets])
    squared_radii = tf.reduce_max(squares, axis=0) + _EPSILON
    weights = (squared_radii - squares) * tf.cast(slots < degrees, squares.dtype)
    totals = tf.reduce_sum(weights, axis=0) + _EPSILON**2

    weighted = [weights * each for each in offsets]
    means = [tf.reduce_sum(each, axis=0) / totals for each in weighted]
    covariance = {
        (i, j): (tf.reduce_sum(weighted[i] * offsets[j], axis=0) / totals - means[i] * means[j])
        / squared_radii
        for i, j in itertools.combinations_with_replacement(range(3), 2)
    }
    trace = tf.add_n([covariance[i, i] for i in range(3)])
    squared_norm = tf.add_n([tf.square(value) * (1 + (i != j)) for (i, j), value in covariance.items()])
    scalars = [tf.math.log(squared_radii), trace, squared_norm / (tf.square(trace) + _EPSILON)]
    return tf.stack(means, axis=1) * tf.math.rsqrt(squared_radii)[:, None], tf.stack(scalars, axis=1)
