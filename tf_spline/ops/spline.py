"""B-spline kernels on graphs (Fey, Lenssen, Weichert and Müller, CVPR 2018)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_spline.ops import arguments, mode
from tf_spline.ops.library import native
from tf_spline.ops.portable import spline as portable
from tf_spline.ops.portable import spline_basis as portable_basis
from tf_spline.ops.spline_grid import Grid

AGGREGATIONS = ("sum", "mean", "max")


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
        `basis` and the int32 `weight_index`, both `[E, S]`. Dimension 0 varies fastest in taps and indices.
    """
    pseudo = arguments.as_floats(pseudo)
    grid = Grid.of(kernel_size, is_open_spline, degree, pseudo.shape)
    if mode.is_portable():
        return portable_basis.spline_basis(pseudo, grid)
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
    weight_index = arguments.as_indices("weight_index", weight_index)
    arguments.check_matrices(x=x, basis=basis, weight_index=weight_index)
    weighting = portable.spline_weighting if mode.is_portable() else native.tf_spline_weighting
    return weighting(x, weight, basis, weight_index)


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
            shares. The other inputs and all sums use float32, or float64 if `x` does.
        edges: `[E, 2]`, int32 or int64, with rows `(source, target)` in any order.
        pseudo: `[E, D]`; see `spline_basis` for it, `kernel_size`, `is_open_spline` and `degree`.
        weight: `[prod(kernel_size), Cin, Cout]`.
        aggregation: "sum", "mean" or "max". A target without incoming edges gets 0. With "max", the first
            of several tied edges gets the whole gradient.
        num_targets: The number of targets in a bipartite graph; by default `N`.

    Returns:
        `[num_targets, Cout]` or `[B, num_targets, Cout]`.
    """
    x, edges = arguments.as_features(x), arguments.as_indices("edges", edges)
    pseudo, weight = arguments.as_floats(pseudo, x), arguments.as_floats(weight, x)
    arguments.check_matrices(edges=edges)
    arguments.one_of("aggregation", aggregation, AGGREGATIONS)
    grid = Grid.of(kernel_size, is_open_spline, degree, pseudo.shape)
    if x.shape.rank not in (None, 2, 3):
        raise ValueError(f"x must have shape [nodes, channels] or [signals, nodes, channels], got {x.shape}")
    if num_targets is None:
        known = x.shape[-2] if x.shape.rank else None
        num_targets = tf.shape(x)[-2] if known is None else known
    targets = arguments.as_indices("num_targets", num_targets)
    if mode.is_portable():
        return portable.spline_conv(x, edges, pseudo, weight, grid, aggregation, targets)
    graph = edges, pseudo, targets, _plan(edges, pseudo, grid)
    return native.tf_spline_conv(x, weight, *graph, aggregation=aggregation, **grid._asdict()).out


def _plan(edges: tf.Tensor, pseudo: tf.Tensor, grid: Grid) -> tf.Tensor:
    """The plan depends only on the graph, so common subexpression elimination shares it between layers."""
    plan = native.tf_spline_plan(edges, pseudo, **grid._asdict())
    if not tf.executing_eagerly():
        plan.op.pfor_converter = _no_plan
    return plan


def _no_plan(call: Any) -> Any:
    """`tf.vectorized_map` cannot stack the plans of several graphs. Each convolution then builds its own."""
    return call.input(0)._replace(t=tf.raw_ops.OptionalNone(), is_stacked=False)
