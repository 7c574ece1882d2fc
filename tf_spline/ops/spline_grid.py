"""The arguments that describe a B-spline kernel, checked once for ops and layers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments

MAX_DIMENSIONS = 8
MAX_WEIGHTS = 2**24


class Grid(NamedTuple):
    """A kernel's control points, under the names of the ops' attributes."""

    kernel_size: tuple[int, ...]
    is_open_spline: tuple[bool, ...]
    degree: int

    @staticmethod
    def of(kernel_size: Any, is_open_spline: Any, degree: int, pseudo_shape: Sequence[int | None]) -> "Grid":
        """The grid for these pseudo-coordinates. Single values apply to every dimension."""
        if tf.TensorShape(pseudo_shape).rank not in (None, 2):
            raise ValueError(f"pseudo must have shape [edges, dimensions], got {list(pseudo_shape)}")
        width = tf.TensorShape(pseudo_shape).with_rank(2)[1]
        if not np.ndim(kernel_size) and not np.ndim(is_open_spline):
            if width is None:
                raise ValueError("pseudo's width is unknown, so give kernel_size as one value per dimension")
            kernel_size = np.broadcast_to(kernel_size, width)
        grid = Grid.check(kernel_size, is_open_spline, degree)
        if width not in (None, len(grid.kernel_size)):
            raise ValueError(f"pseudo has {width} columns, but kernel_size {grid.kernel_size} needs one each")
        return grid

    @staticmethod
    def check(kernel_size: Any, is_open_spline: Any, degree: int) -> "Grid":
        """The grid with as many dimensions as the arguments list, or with one."""
        dimensions = int(np.size(kernel_size if np.ndim(kernel_size) else is_open_spline))
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ValueError(
                f"kernel_size and pseudo must have 1 to {MAX_DIMENSIONS} dimensions, got {dimensions}"
            )
        degree = arguments.one_of("degree", arguments.whole_number("degree", degree, 1), (1, 2, 3))
        is_open = tuple(map(bool, arguments.per_axis("is_open_spline", is_open_spline, dimensions)))
        sizes = arguments.per_axis("kernel_size", kernel_size, dimensions)
        for size, opened in zip(sizes, is_open, strict=True):
            name = f"kernel_size of an open spline of degree {degree}" if opened else "kernel_size"
            arguments.whole_number(name, size, degree + 1 if opened else 1)
        if math.prod(sizes) > MAX_WEIGHTS:
            raise ValueError(f"kernel_size {sizes} is too large: its product may be at most {MAX_WEIGHTS}")
        return Grid(sizes, is_open, degree)

    @property
    def weights(self) -> int:
        return math.prod(self.kernel_size)

    @property
    def taps(self) -> int:
        return (self.degree + 1) ** len(self.kernel_size)

    @property
    def cells(self) -> list[int]:
        """How many polynomial pieces each dimension has."""
        return [k - self.degree * o for k, o in zip(self.kernel_size, self.is_open_spline, strict=True)]
