"""The base class and argument checks of the layers that work on a batch of graphs."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.ops import arguments

_SHAPES = {
    "x": "[N, C]",
    "positions": "[N, P]",
    "normals": "[N, P]",
    "directions": "[N, 3]",
    "events": "[N, 3 or more]",
    "edges": "[E, 2]",
    "node_counts": "[G]",
    "coarse_positions": "[M, P]",
    "coarse_counts": "[G]",
    "cluster": "[N]",
    "basis": "[E, S]",
    "weight_index": "[E, S]",
}
_MIN_LENGTH, _MAX_LENGTH = 1e-37, 1e37  # float32 must hold both a length and its inverse.


class GraphLayer(FullPrecisionLayer):
    """A layer whose inputs are the fields of a batch, listed in `input_names`."""

    input_names: tuple[str, ...]
    takes_signals = False  # Whether `x` may also be [B, N, C].

    def build(self, input_shape: Sequence[Shape]) -> None:
        layer, names = type(self).__name__, self.input_names
        is_list = isinstance(input_shape, list | tuple) and len(input_shape) == len(names)
        if not is_list or not all(isinstance(shape, list | tuple | tf.TensorShape) for shape in input_shape):
            raise ValueError(f"{layer} takes the list [{', '.join(names)}]. Received shapes: {input_shape}")
        for name, shape in zip(names, input_shape, strict=True):
            rank = 1 if name in ("node_counts", "coarse_counts", "cluster") else 2
            ranks = (2, 3) if name == "x" and self.takes_signals else (rank,)
            if len(shape) not in ranks or (name == "edges" and shape[1] not in (2, None)):
                raise ValueError(f"{layer} needs `{name}` of shape {_SHAPES[name]}. Received shape {shape}.")


def lengths(name: str, value: float | Sequence[float]) -> float | list[float]:
    """Returns an argument that is a length, or a length per axis, as JSON-serialisable numbers."""
    values = arguments.positive_numbers(name, value)
    if not _MIN_LENGTH <= min(values) <= max(values) <= _MAX_LENGTH:
        raise ValueError(f"{name} must be from {_MIN_LENGTH:g} to {_MAX_LENGTH:g}, got {value!r}")
    return list(values) if np.ndim(value) else values[0]


def check_axes(name: str, value: float | Sequence[float] | None, positions_shape: Shape) -> None:
    """Checks that `value` fits positions of this shape, if it has a length per axis."""
    axes = positions_shape[1]
    if isinstance(value, Sequence) and len(value) != axes:
        raise ValueError(f"`{name}` needs one value, or {axes} for {axes} axes. Received: {value}")
