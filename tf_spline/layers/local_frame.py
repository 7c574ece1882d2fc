"""Cartesian pseudo-coordinates in a frame that rotates with the shape."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_spline.layers.coordinates import Coordinates, checked_vectors
from tf_spline.layers.graph_layer import Shape
from tf_spline.ops import segments, vectors
from tf_spline.ops.batch import graph_of_nodes
from tf_spline.ops.graph import edge_offsets

_MEAN_LENGTHS = 1.6  # From the kernel's centre to its border. Nearly all edges of a k-NN graph fit.
_WEAK_TANGENT = 0.2  # A shorter tangent shrinks, instead of following noise.


@keras.saving.register_keras_serializable(package="tf_spline")
class LocalFrame(Coordinates):
    """Rotation-invariant pseudo-coordinates: each edge's offset in a right-handed frame at its target.

    The frame's axes are the normal, the part of the direction that is tangent to the surface, and their
    cross product. So, unlike with `PointPair`, a kernel tells forward from backward and left from right.
    The kernel's border is at 1.6 times the graph's mean edge length. Where a normal is shorter than 1, or a
    tangent is shorter than about 0.2, the coordinates along it shrink smoothly towards 0.5.

    Example:

    >>> positions, edges, node_counts = np.array([[0.0, 0, 0], [0, 0, 3]]), np.array([[1, 0]]), np.array([2])
    >>> normals, directions = np.array([[0.0, 0, 1], [0, 0, 1]]), np.array([[1.0, 0, 0], [1, 0, 0]])
    >>> tf_spline.layers.LocalFrame()([positions, normals, directions, edges, node_counts]).numpy().tolist()
    [[0.8125, 0.5, 0.5]]

    Input shapes:
        `[positions, normals, directions, edges, node_counts]`: three times `[N, 3]`, `[E, 2]` and `[G]`.
        `ShapeFeatures` gives normals and directions. The positions of a centred shape are directions too.

    Output shape:
        `[E, 3]`, in float32 also under mixed precision.
    """

    input_names = ("positions", "normals", "directions", "edges", "node_counts")

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if any(shape[1] != 3 for shape in input_shape[:3]):
            raise ValueError(f"LocalFrame needs three inputs of shape [N, 3]. Received: {input_shape[:3]}")

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        positions, normals, directions = (tf.cast(each, self.full_dtype) for each in inputs[:3])
        edges, node_counts = inputs[3:]
        normals = checked_vectors("normals", normals, positions)
        directions = checked_vectors("directions", directions, positions)
        normals /= tf.maximum(vectors.norm(normals), 1.0)[:, None]
        tangents = directions - normals * vectors.dot(directions, normals)[:, None]
        tangents = vectors.soft_normalize(tangents, _WEAK_TANGENT)
        frames = tf.concat([normals, tangents, vectors.cross(normals, tangents)], axis=1)

        offsets, targets = edge_offsets(positions, edges, node_counts, "unscaled")
        lengths = vectors.norm(offsets)
        per_edge = tf.stack([lengths, tf.ones_like(lengths)], axis=1)
        per_node = tf.math.unsorted_segment_sum(per_edge, targets, tf.shape(positions)[0])
        graphs = graph_of_nodes(node_counts, positions)
        sums = segments.gather(segments.segment_sum(per_node, graphs, tf.size(node_counts)), graphs)
        frames *= sums[:, 1:] / tf.where(sums[:, :1] > 0, _MEAN_LENGTHS * sums[:, :1], 1.0)

        local = vectors.dot(tf.reshape(tf.gather(frames, targets), (-1, 3, 3)), offsets[:, None])
        return tf.clip_by_value(local * 0.5 + 0.5, 0.0, 1.0)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[3][0], 3)
