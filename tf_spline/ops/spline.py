"""B-spline kernels on graphs (Fey, Lenssen, Weichert and Müller, CVPR 2018), and their gradients."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_spline.ops import arguments
from tf_spline.ops.library import native

AGGREGATIONS = ("sum", "mean", "max")
MAX_DIMENSIONS = 8
MAX_WEIGHTS = 2**24


class Grid(NamedTuple):
    """A kernel's control points, under the names of the ops' attributes."""

    kernel_size: tuple[int, ...]
    is_open_spline: tuple[bool, ...]
    degree: int

    @staticmethod
    def of(kernel_size: Any, is_open_spline: Any, degree: int, pseudo_shape: Sequence[int | None]) -> "Grid":
        """The grid for these pseudo-coordinates. Single values hold for each of their dimensions."""
        if tf.TensorShape(pseudo_shape).rank not in (None, 2):
            raise ValueError(f"pseudo must have shape [edges, dimensions], got {list(pseudo_shape)}")
        width = tf.TensorShape(pseudo_shape).with_rank(2)[1]
        if not np.ndim(kernel_size) and not np.ndim(is_open_spline):
            if width is None:
                raise ValueError("pseudo's width is unknown, so give kernel_size as one value per dimension")
            kernel_size = [kernel_size] * width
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


def spline_basis(
    pseudo: tf.Tensor,
    kernel_size: int | Sequence[int],
    is_open_spline: bool | Sequence[bool] = True,
    degree: int = 1,
) -> tuple[tf.Tensor, tf.Tensor]:
    """The B-spline products and weight indices of each edge's `S = (degree + 1)^D` taps.

    >>> basis, weight_index = spline_basis([[0.375]], kernel_size=3)
    >>> basis.numpy().tolist(), weight_index.numpy().tolist()
    ([[0.25, 0.75]], [[0, 1]])

    Args:
        pseudo: `[E, D]`, in `[0, 1]` along open dimensions. Closed dimensions wrap any finite value.
        kernel_size: Control points, as one number or one per dimension.
        is_open_spline: False for a periodic dimension; one value or one per dimension.
        degree: 1, 2 or 3.

    Returns:
        `basis` and the int32 `weight_index`, both `[E, S]`. Dimension 0 runs fastest in taps and indices.
    """
    pseudo = arguments.as_floats(pseudo)
    grid = Grid.of(kernel_size, is_open_spline, degree, pseudo.shape)
    basis, weight_index = native.tf_spline_basis(pseudo, **grid._asdict())
    return basis, weight_index


def spline_weighting(x: tf.Tensor, weight: tf.Tensor, basis: tf.Tensor, weight_index: tf.Tensor) -> tf.Tensor:
    """Each edge's message: `sum_s basis[e, s] * (x[e] @ weight[weight_index[e, s]])`.

    >>> spline_weighting([[2.0]], [[[4.0]], [[8.0]]], [[0.25, 0.75]], [[0, 1]]).numpy().tolist()
    [[14.0]]

    Args:
        x: `[E, Cin]`, of any float type; see `spline_conv`.
        weight: `[K, Cin, Cout]`.
        basis: `[E, S]`.
        weight_index: `[E, S]`, int32 or int64, in `[0, K)`.

    Returns:
        `[E, Cout]`.
    """
    x = arguments.as_features(x)
    weight, basis = arguments.as_floats(weight, x), arguments.as_floats(basis, x)
    return native.tf_spline_weighting(x, weight, basis, arguments.as_indices("weight_index", weight_index))


def spline_conv(
    x: tf.Tensor,
    edges: tf.Tensor,
    pseudo: tf.Tensor,
    weight: tf.Tensor,
    kernel_size: int | Sequence[int],
    is_open_spline: bool | Sequence[bool] = True,
    degree: int = 1,
    aggregation: str = "mean",
    num_targets: int | tf.Tensor | None = None,
) -> tf.Tensor:
    """Aggregates, at each target, the messages `x[source] @ kernel(pseudo)` of the edges that reach it.

    >>> x, weight = [[2.0], [0.0]], [[[4.0]], [[8.0]]]
    >>> spline_conv(x, edges=[[0, 1]], pseudo=[[0.75]], weight=weight, kernel_size=2).numpy().tolist()
    [[0.0], [14.0]]

    Args:
        x: `[N, Cin]`, or `[B, N, Cin]` for many signals on one graph, of any float type, which the result
            shares. The other values are taken, and sums are made, in float32, or in float64 if `x` is.
        edges: `[E, 2]`, int32 or int64, with rows `(source, target)` in any order.
        pseudo: `[E, D]`; see `spline_basis` for it, `kernel_size`, `is_open_spline` and `degree`.
        weight: `[prod(kernel_size), Cin, Cout]`.
        aggregation: "sum", "mean" or "max". A target that no edge reaches gets 0.
        num_targets: The number of targets in a bipartite graph; by default `N`.

    Returns:
        `[num_targets, Cout]` or `[B, num_targets, Cout]`.
    """
    x, edges = arguments.as_features(x), arguments.as_indices("edges", edges)
    pseudo, weight = arguments.as_floats(pseudo, x), arguments.as_floats(weight, x)
    arguments.one_of("aggregation", aggregation, AGGREGATIONS)
    grid = Grid.of(kernel_size, is_open_spline, degree, pseudo.shape)._asdict()
    if x.shape.rank not in (None, 2, 3):
        raise ValueError(f"x must have shape [nodes, channels] or [signals, nodes, channels], got {x.shape}")
    if num_targets is None:
        known = x.shape[-2] if x.shape.rank else None
        num_targets = tf.shape(x)[-2] if known is None else known
    targets = arguments.as_indices("num_targets", num_targets)
    # The plan depends on the graph alone, so TensorFlow merges those of all layers on one graph.
    plan = native.tf_spline_plan(edges, pseudo, **grid)
    return native.tf_spline_conv(x, weight, edges, pseudo, targets, plan, aggregation=aggregation, **grid).out


tf.no_gradient("TfSplinePlan")


@tf.RegisterGradient("TfSplineBasis")
def _basis_gradient(op: tf.Operation, basis_grad: tf.Tensor, _: None) -> tf.Tensor:
    return native.tf_spline_basis_grad(op.inputs[0], basis_grad, **arguments.attributes(op, *Grid._fields))


@tf.RegisterGradient("TfSplineWeighting")
def _weighting_gradient(op: tf.Operation, out_grad: tf.Tensor) -> list[tf.Tensor | None]:
    needed = arguments.needed_gradients(op, 0, 1, 2)
    gradients = native.tf_spline_weighting_grad(*op.inputs, out_grad, needed=needed)
    return [*arguments.only_needed(gradients, needed), None]


@tf.RegisterGradient("TfSplineConv")
def _conv_gradient(op: tf.Operation, out_grad: tf.Tensor, _: None) -> list[tf.Tensor | None]:
    inputs = (*op.inputs, op.outputs[1], out_grad)
    attributes = arguments.attributes(op, *Grid._fields, "aggregation")
    *needed, needs_pseudo = arguments.needed_gradients(op, 0, 1, 3)
    gradients = native.tf_spline_conv_grad(*inputs, needed=needed, **attributes)
    pseudo_grad = native.tf_spline_conv_pseudo_grad(*inputs, **attributes) if needs_pseudo else None
    return [*arguments.only_needed(gradients, needed), None, pseudo_grad, None, None]
