"""Networks on the points of a surface, whose results do not depend on position, units or rotation.

Each takes a batch of raw clouds, `positions [N, 3]` and `node_counts [G]`, and returns logits. It keeps an
even sample of each cloud, describes those points by `ShapeFeatures`, and convolves them on a hierarchy of
k-nearest-neighbour graphs. The models hold only layers of Keras and `tf_spline`.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import keras
import numpy as np

import tf_spline
from tf_spline import layers
from tf_spline.ops import arguments

_NEIGHBORS = 12
_KERNEL_SIZE = 3
_THINNING, _MIN_LEVEL_POINTS = 4, 16
_HEAD_UNITS = 128
_MOMENTUM = 0.9  # Of batch normalisation. Keras's 0.99 lags behind a short training.

Tensor: TypeAlias = keras.KerasTensor


class _Level(NamedTuple):
    """One resolution of the hierarchy."""

    positions: Tensor
    counts: Tensor
    edges: Tensor
    point_pair: Tensor
    local_frame: Tensor

    @property
    def cloud(self) -> list[Tensor]:
        return [self.positions, self.counts]


def shape_classifier(
    num_classes: int,
    points: int = 512,
    filters: Sequence[int] = (32, 64, 96, 128),
    axes: Sequence[int] = (),
    dropout: float = 0.2,
) -> tf_spline.GraphModel:
    """Classifies whole shapes.

    Args:
        num_classes: the width of the output, `[G, num_classes]`.
        points: the size of the even sample, at least 64. Clouds should have at least half as many again.
        filters: the channels of each level; the last number repeats. Each level has a quarter of the points
            of the one before, down to at least 16.
        axes: the axes whose direction the model may use, such as `[1]` for upright shapes with y up.
        dropout: the rate before the last layer.
    """
    inputs, cloud = _inputs()
    means = [
        layers.GlobalGraphPool()([_dense(x, _HEAD_UNITS), level.counts])
        for x, level in _encode(cloud, points, filters, axes)[1:]
    ]
    x = keras.layers.Dropout(dropout)(keras.ops.concatenate(means, axis=1))
    return tf_spline.GraphModel(inputs, keras.layers.Dense(num_classes)(x), name="shape_classifier")


def shape_segmenter(
    num_classes: int,
    points: int = 1024,
    filters: Sequence[int] = (32, 48, 64, 96, 128),
    axes: Sequence[int] = (),
) -> tf_spline.GraphModel:
    """A U-Net that classifies every point of a shape.

    Args:
        num_classes: the width of the output, `[N, num_classes]`.
        points, filters, axes: as for `shape_classifier`.
    """
    inputs, cloud = _inputs()
    *finer, (x, coarse) = _encode(cloud, points, filters, axes)
    for number, (skip, level) in reversed(list(enumerate(finer))):
        x = layers.KNNInterpolate()([x, *coarse.cloud, *level.cloud])
        x = _dense(keras.layers.Concatenate()([x, skip]), max(skip.shape[-1], filters[1]))
        for pseudo in (level.local_frame, level.point_pair, level.local_frame)[: 3 if number else 1]:
            x = _convolve(x, level.edges, pseudo)
        coarse = level
    x = layers.KNNInterpolate()([_dense(x, 2 * x.shape[-1]), *coarse.cloud, *cloud])
    return tf_spline.GraphModel(inputs, keras.layers.Dense(num_classes)(x), name="shape_segmenter")


def _inputs() -> tuple[dict[str, Tensor], list[Tensor]]:
    """Returns a model's inputs, and their normalised positions and counts."""
    inputs = tf_spline.data.graph_inputs(tf_spline.Graph(positions=np.eye(3)))
    counts = inputs["node_counts"]
    return inputs, [layers.NormalizeScale()([inputs["positions"], counts]), counts]


def _encode(
    cloud: list[Tensor], points: int, filters: Sequence[int], axes: Sequence[int]
) -> list[tuple[Tensor, _Level]]:
    """Returns the features and the graph of each level, from the finest."""
    arguments.whole_number("points", points, _THINNING * _MIN_LEVEL_POINTS)
    positions, counts = layers.FarthestPointSample(points)(cloud)
    x, *fields = layers.ShapeFeatures(axes=axes)([positions, counts])
    x = keras.layers.BatchNormalization(momentum=_MOMENTUM, center=False, scale=False)(x)
    encoded: list[tuple[Tensor, _Level]] = []
    while points >= _MIN_LEVEL_POINTS:
        if encoded:
            fine = [positions, counts]
            x, positions, counts, _ = layers.FarthestPointPool(1 / _THINNING, "mean")([x, *fine])
            # A kept point keeps its own vectors, since those around a limb would average to zero.
            own = layers.KNNInterpolate(1, dtype="float32")
            fields = [own([field, *fine, positions, counts]) for field in fields]
        edges = layers.KNNGraph(_NEIGHBORS)([positions, counts])
        point_pair = layers.PointPair(local=True)([positions, fields[0], edges, counts])
        local_frame = layers.LocalFrame()([positions, *fields, edges, counts])
        x = _convolve(_dense(x, filters[min(len(encoded), len(filters) - 1)]), edges, point_pair)
        if encoded:
            x = _convolve(x, edges, local_frame)
        encoded.append((x, _Level(positions, counts, edges, point_pair, local_frame)))
        points //= _THINNING
    return encoded


def _convolve(x: Tensor, edges: Tensor, pseudo: Tensor) -> Tensor:
    """A residual block. The larger initial kernel makes up for the mean over neighbours."""
    width = x.shape[-1]
    initializer = keras.initializers.RandomNormal(stddev=width**-0.5)
    conv = layers.SplineConv(width, _KERNEL_SIZE, use_bias=False, kernel_initializer=initializer)
    return keras.layers.Add()([x, _activate(conv([x, edges, pseudo]))])


def _dense(x: Tensor, units: int) -> Tensor:
    return _activate(keras.layers.Dense(units, use_bias=False)(x))


def _activate(x: Tensor) -> Tensor:
    return keras.layers.Activation("relu")(keras.layers.BatchNormalization(momentum=_MOMENTUM)(x))
