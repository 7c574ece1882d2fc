"""Shapes that may be known only when a graph runs."""

from typing import TypeAlias

import tensorflow as tf

Size: TypeAlias = int | tf.Tensor


def sizes(tensor: tf.Tensor) -> list[Size]:
    """A tensor's shape: plain numbers where they are known, and otherwise int32 scalars."""
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def columns(matrix: tf.Tensor) -> list[tf.Tensor]:
    """As `tf.unstack`, which in LiteRT fails on a matrix without rows."""
    return [matrix[:, column] for column in range(matrix.shape[1])]
